"""Finding a patient, and settling whose data something is, in the console."""

import pytest

from liverd.daemon.exams.intake import Intake
from liverd.daemon.simulation.datasets import part10_bytes
from liverd.daemon.store.tables.core import exams, images, outbox
from tests.support.hl7_messages import case, merge, patient_history
from tests.support.stored_exams import add_exam, add_report, add_result, graded


@pytest.mark.parametrize(
    ("name", "typed"),
    [("MÜLLER^ANNA", "muller"), ("NOWAK^Łukasz", "lukasz"), ("O'Brien^Pat", "obrien"), ("MULLER", "Müller")],
)
def test_search_ignores_accents_and_apostrophes(start_console, database, name, typed):
    with database.write() as connection:
        add_exam(connection, patient_name=name, accession="FOUND")
        add_exam(connection, accession="OTHER")
    page = start_console().submit("/exams", words=typed).text
    assert "FOUND" in page and "OTHER" not in page


def test_search_and_audit_follow_a_merge_in_any_letter_case(start_console, database, lab_site):
    with database.write() as connection:
        add_exam(connection, patient_id="Temp7", accession="FOUND", sex="M")
    lab_site.feed(merge("New7", "Temp7"))
    lab_site.job()
    client = start_console()
    assert "was Temp7" in client.submit("/exams", words="New7").text
    for typed in ("new7", "TEMP7"):
        assert "Listed" in client.submit("/audit", words=typed).text


def test_an_exam_is_withdrawn_only_after_a_confirmation(start_console, database, rows, audit_rows, lab_site):
    with database.write() as connection:
        exam_id = add_exam(connection)
        add_report(connection, add_result(connection, exam_id, graded("mild")))
    lab_site.deliver()
    client = start_console()
    assert "will tell pacs" in client.get(f"/exams/{exam_id}/confirm/withdraw").text and not rows(exams)[0].withdrawn
    assert client.submit(f"/exams/{exam_id}/dismiss").status_code == 409
    assert "A report had already gone out" in client.submit(f"/exams/{exam_id}/withdraw").text
    assert [entry.actor for entry in audit_rows("withdraw")] == ["ada"]


def test_held_results_are_shown_and_settled(start_console, lab_site, audit_rows):
    lab_site.feed(*case("stranger-then-update")[1:3])
    lab_site.job()
    client = start_console()
    assert "3 results for BAKER, BOB, born 1990-06-01" in client.get("/held").text
    client.submit("/held", patient_id="MR1", issuer="HOSP", doubt="19900601", whose="swapped")
    lab_site.job()
    assert "No lab result is held" in client.get("/held").text and audit_rows("results_disowned")
    assert lab_site.ask(patient_history, "MR1", "")["values"]["ast_u_l"] == 140


def test_a_parked_report_is_retried_or_dropped(start_console, database, rows):
    with database.write() as connection:
        result_id = add_result(connection, add_exam(connection), graded("mild"))
        for _ in range(2):
            add_report(connection, result_id)
        connection.execute(outbox.update().values(state="parked"))
    client = start_console()
    assert client.get("/outbox").text.count(">Parked<") == 2
    client.submit("/outbox/1/retry")
    client.submit("/outbox/2/drop")
    assert [entry.state for entry in rows(outbox)] == ["waiting", "dropped"]


def test_a_reader_excludes_an_image_and_includes_it_again(start_console, settings, database, rows, audit_rows, tiny):
    for number in (1, 2):
        image = tiny(number, PatientID="P1", StudyInstanceUID="1.2")
        Intake(settings, database).admit_bytes(part10_bytes(image), "live")
    client, before = start_console(), rows(exams)[0].revision
    assert "Include again" in client.submit("/exams/1/images/2/exclude").text
    assert [row.excluded for row in rows(images)] == [None, "person"] and rows(exams)[0].revision > before
    assert "Include again" not in client.submit("/exams/1/images/2/include").text
    assert [row.excluded for row in rows(images)] == [None, None]
    assert len(audit_rows("exclude_image")) == len(audit_rows("include_image")) == 1
