import json
import time
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from liverd.config.labels import Labels
from liverd.daemon.cli.labels import app
from liverd.daemon.formats.tables import write_table
from liverd.daemon.labels import store
from liverd.daemon.labels.cohort import cohort_counts
from liverd.daemon.labels.importing import import_labels, import_reports
from liverd.daemon.labels.listing import EXPORT_COLUMNS, label_rows
from liverd.daemon.labels.reports import reread
from liverd.daemon.store.tables.core import exams, results
from liverd.daemon.store.tables.labels import label_claims
from liverd.models.errors import InputError
from liverd.models.labels.label import Label
from tests.support.labelling_site import SEEN, Site


@pytest.fixture
def site(settings, database, tmp_path):
    return Site(settings, database, tmp_path)


def test_labels_may_arrive_before_their_exams(site):
    assert site.file("A,mild").counts["waiting for an exam"] == 1
    site.report("B", "Possible mild steatosis.")
    assert (site.labels, site.queue, len(site.read(store.waiting_claims))) == ({}, [], 2)
    first, second = site.exam("A", seen=time.time()), site.exam("B")
    before = site.read(cohort_counts)
    for bound in (2, 0):
        assert (site.labels, site.queue, site.read(store.waiting_claims)) == ({first: Label(1)}, [second], [])
        assert [claim.text for claim in site.read(store.exam_claims, second)] == ["Possible mild steatosis."]
        assert site.read(cohort_counts) == before
        assert site.write(store.bind_waiting) == bound


def test_a_person_outranks_a_file_and_a_file_a_report(site):
    exam = site.exam("A")
    site.report("A", "Mild steatosis.")
    assert site.labels == {exam: Label(1)}
    site.file("A,2")
    assert site.labels == {exam: Label(2)}
    site.write(store.set_label, exam, 3, "me")
    site.file("A,2")
    assert (site.labels, site.read(store.exam_entry, exam).claim.author) == ({exam: Label(3)}, "me")
    site.file("A,0")
    assert (site.labels, site.queue) == ({}, [exam])
    site.write(store.set_label, exam, None, "me")
    assert (site.labels, site.queue) == ({}, [])


def test_files_that_disagree_go_to_review_unless_one_replaces_the_other(site):
    exam = site.exam("A")
    site.file("A,1\nB,1")
    site.file("A,2")
    assert (site.labels, site.queue) == ({}, [exam])
    site.file("A,2\nB,3", replace=True)
    later = site.exam("B")
    assert site.labels == {exam: Label(2), later: Label(3)}


def test_a_report_can_be_repeated_corrected_and_withdrawn(site):
    exam = site.exam("A")
    site.report("A", "Severe steatosis.", status="P")
    for text in ("Mild steatosis.", "Mild steatosis.", "Addendum: a renal cyst."):
        site.report("A", text)
    assert (site.labels, site.claim_count) == ({exam: Label(1)}, 1)
    site.report("A", "Please disregard the report.", status="C")
    assert (site.labels, site.queue) == ({}, [exam])
    site.report("A", "", status="X")
    assert (site.labels, site.queue) == ({}, [])


def test_a_new_doubt_reopens_a_settled_review(site):
    exam = site.exam("A")
    site.report("A", "Possible mild steatosis.")
    site.write(store.set_label, exam, 1, "me")
    site.report("A", "Possible mild steatosis.")
    assert site.labels == {exam: Label(1)}
    site.report("A", "Addendum: this was the wrong patient.", status="C")
    assert site.queue == [exam]


def test_a_label_never_goes_to_another_patient_or_visit(site):
    site.exam("A", "P1")
    site.exam("B", "P1")
    site.exam("B", "P2")
    site.report("A", "Severe steatosis.", patient_id="P9")
    problems = site.file("B,,1\n,P1,1", "accession,patient_id,grade").problems
    assert site.labels == {}
    assert "fits 2 patients" in problems[0] and "has 2 exams" in problems[1]


@pytest.mark.parametrize(
    ("written_at", "independent"),
    [(SEEN - 5, True), (SEEN + 5, False), (None, False), (0, False), (datetime(2025, 3, 1, tzinfo=UTC), False)],
)
def test_a_report_is_independent_only_if_surely_written_first(site, written_at, independent):
    exam = site.exam("A", seen=SEEN)
    site.report("A", "Mild steatosis.", written_at)
    assert site.labels == {exam: Label(1, independent=independent)}


def test_an_amendment_does_not_borrow_the_first_reports_time(site):
    exam = site.exam("A", seen=SEEN)
    site.report("A", "Possible mild steatosis.", SEEN - 5)
    site.report("A", "Mild steatosis.", SEEN - 5, "C")
    site.write(store.set_label, exam, 1, "me")
    assert site.labels == {exam: Label(1, independent=False)}


def test_independence_can_be_stated_but_not_for_a_quotation(site):
    exam, quoted = site.exam("A", seen=SEEN), site.exam("B")
    site.file("A,1")
    assert not site.labels[exam].independent
    site.file("A,1", independent=True)
    assert site.labels[exam].independent
    site.report("B", "liverd: mild steatosis.", SEEN)
    assert site.queue == [quoted]
    site.write(store.set_label, quoted, 1, "me")
    assert not site.labels[quoted].independent


def test_a_swayed_choice_between_independent_labels_is_swayed(site):
    chosen, confirmed = site.exam("A", seen=SEEN), site.exam("B", seen=SEEN)
    for accession, text in (("A", "Mild steatosis."), ("A", "Severe steatosis."), ("B", "Mild steatosis.")):
        site.report(accession, text, SEEN - 5)
    for exam in (chosen, confirmed):
        site.write(store.set_label, exam, 1, "me")
    assert site.labels == {chosen: Label(1, independent=False), confirmed: Label(1)}


def test_a_grade_typed_over_an_export_does_not_inherit_its_independence(site):
    kept, edited = site.exam("A", seen=SEEN), site.exam("B", seen=SEEN)
    site.file("A,1\nB,1", independent=True)
    rows = site.read(label_rows)
    rows[1] |= {"grade": "severe", "written_at": "2020-01-01"}
    write_table(site.folder / "export.xlsx", EXPORT_COLUMNS, rows)
    import_labels(site.database, site.settings, site.folder / "export.xlsx", "me", replace=True)
    assert site.labels == {kept: Label(1), edited: Label(3, independent=False)}


def test_an_unknown_status_never_turns_into_a_label(site):
    exam, path = site.exam("A"), site.folder / "reports.txt"
    path.write_text("RIS export\n\nAccession No.\tReport\tStatus\nA\tMild steatosis.\tOn hold\n", encoding="utf-16")
    with pytest.raises(InputError, match="line 4, column status: 'On hold' is not"):
        import_reports(site.database, site.settings, [path], "me")
    site.report("A", "Mild steatosis.", status="Z")
    assert (reread(site.database, site.settings), site.queue) == (0, [exam])


def test_a_report_that_is_exported_a_line_to_a_row_is_read_whole(site):
    exam, path = site.exam("A"), site.folder / "reports.csv"
    lines = ("HISTORY:", "Severe steatosis.", "FINDINGS:", "There is no", "steatosis.")
    write_table(path, ("accession", "text"), [("A", line) for line in lines])
    import_reports(site.database, site.settings, [path], "me")
    assert site.labels == {exam: Label(0)}


def test_the_cohort_counts_independent_patients_with_a_liver_view(site):
    for accession, patient_id in ("A1", "B1", "C2", "D3", "E4"):
        last = site.exam(accession, patient_id, seen=SEEN if accession == "D" else None)
    site.exam("F", ManufacturerModelName="New")
    blank = dict.fromkeys(("signature", "grading", "images", "lab_sentences"), ())
    result = {"version": 1, "current": True, "status": "not_assessed", "reason": "no_liver_view", "model_id": "m"}
    site.write(
        lambda connection: connection.execute(results.insert(), blank | result | {"exam_id": last, "created_at": 0})
    )
    site.file("A,2\nB,3\nC,3\nD,1\nE,0")
    known, new = site.read(cohort_counts)
    assert known["labelled"] == {"normal": 1, "mild": 1, "moderate": 1, "severe": 2}
    assert (known["swayed"], known["needed"]) == (1, {"normal": 10, "steatosis": 8})
    assert set(new["needed"].values()) == {10}


def test_a_withdrawn_exam_has_no_label_and_leaves_a_new_one_to_its_twin(site):
    dismissed = site.exam("A", "P1")
    site.file("A,1")
    site.write(lambda connection: connection.execute(exams.update().values(withdrawn="wrong_patient")))
    assert site.labels == {} and not any(site.read(cohort_counts)[0]["patients"].values())
    assert not any(site.read(cohort_counts)[0]["labelled"].values())
    right = site.exam("A", "P2")
    site.report("A", "Severe steatosis.")
    assert site.labels == {right: Label(3)} and right != dismissed


def test_retention_drops_text_but_keeps_labels_and_open_reviews(site):
    done, doubtful = site.exam("A"), site.exam("B")
    for accession, text in (("A", "Mild steatosis."), ("B", "Fatty liver?"), ("C", "Mild steatosis.")):
        site.report(accession, text)
    store.apply_retention(site.database, site.settings, time.time())
    assert site.claim_count == 3
    store.apply_retention(site.database, site.settings, time.time() + 401 * 86_400)
    assert [site.read(store.exam_claims, exam)[0].text for exam in (done, doubtful)] == [None, "Fatty liver?"]
    assert (site.labels, site.claim_count) == ({done: Label(1)}, 2)


def test_broken_phrases_lose_no_report(site):
    exam, path = site.exam("A"), site.folder / "phrases.toml"
    site.settings = site.settings.model_copy(update={"labels": Labels(phrases=path)})
    site.report("A", "Minimal steatosis.")
    assert site.queue == [exam]
    path.write_text('[grades]\nmild = ["minimal"]\n')
    assert reread(site.database, site.settings) == 1
    assert site.labels == {exam: Label(1)}


def test_the_commands_import_review_and_export(site, config_file, tmp_path, audit_rows):
    def labels(*arguments):
        done = CliRunner().invoke(app, [*map(str, arguments), "--config", str(config_file)], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    clear, doubtful = site.exam("007", "=P1"), site.exam("008", seen=SEEN)
    (tmp_path / "reports.csv").write_text(
        'Accession;Findings;Impression\n007;"Bright liver.\nNo mass.";Severe steatosis\n'
    )
    (tmp_path / "008.txt").write_text("Possible mild steatosis.", encoding="utf-16")
    assert "1 with a label, 1 for review" in labels("import-reports", tmp_path / "reports.csv", tmp_path / "008.txt")
    assert json.loads(labels("review", "--json"))["exam"] == doubtful
    assert "not its accession" in CliRunner().invoke(app, ["set", f"00{clear}", "mild"]).output
    assert "accession 008" in labels("set", doubtful, "mild", "--fat-percent", "12.5")
    assert "Wrote 0 labels" in labels("export", tmp_path / "none.csv", "--since", "2100-01-01")
    expected = {clear: Label(3), doubtful: Label(1, 12.5, independent=False)}
    assert site.labels == expected
    assert [line.split()[3] for line in labels("list").splitlines()] == ["grade", "severe", "mild"]
    for name in ("out.csv", "out.xlsx"):
        labels("export", tmp_path / name)
        site.write(lambda connection: connection.execute(label_claims.delete()))
        labels("import", tmp_path / name, "--independent")
        assert site.labels == expected
    for action in ("listed", "export_labels"):
        assert {row.patient_id for row in audit_rows(action)} == {"=P1", "P008"}
