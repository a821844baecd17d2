"""What destinations are told when an exam, its patient or its lab values turn out to be wrong."""

import json
import time

import pytest
from typer.testing import CliRunner

from liverd.daemon.cli.main import app
from liverd.daemon.exams.intake import Admission
from liverd.daemon.simulation.datasets import part10_bytes
from liverd.daemon.store.analyses import exam_images
from liverd.daemon.store.attention import needing_a_person
from liverd.daemon.store.tables.core import audit, exams, images, outbox, results
from liverd.models.errors import InputError
from tests.support.hl7_messages import later, merge, message, msh, obr, obx, oru, panel, pid
from tests.support.quick_daemon import DESTINATIONS, QuickDaemon
from tests.support.rejection_notes import rejection_note

ALEX = {"PatientID": "P1", "PatientName": "Test^Alex", "PatientBirthDate": "19710115", "PatientSex": "M"}
ALEX |= {"StudyDate": "20260312", "StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.2.1"}
BOB = {"PatientID": "P2", "PatientName": "BAKER^BOB", "PatientBirthDate": "19900601"}


@pytest.fixture
def daemon(settings, database, monkeypatch, tiny, config_file):
    """With `image`, `forward`, `run` for a command, and `told` for what each destination has got since last asked."""
    daemon = QuickDaemon(settings, database, monkeypatch)
    daemon.restart(shadow=False)

    def told(name="pacs"):
        got = {peer.name: [] for peer in daemon.settings.destination}
        for _ in range(2):
            daemon.job()
            daemon.conclude()
        daemon.send({peer: found.append for peer, found in got.items()})
        return [content.decode() if name == "emr" else json.loads(content) for content in got[name]]

    def run(*arguments, **options):
        return (
            CliRunner()
            .invoke(app, [*map(str, arguments), "--config", str(config_file)], catch_exceptions=False, **options)
            .output
        )

    daemon.image = lambda number=1, **changes: tiny(number, **ALEX | {"SOPInstanceUID": f"1.2.1.{number}"} | changes)
    daemon.forward = lambda *datasets: [daemon.intake.admit_bytes(part10_bytes(each), "live") for each in datasets]
    daemon.told, daemon.run = told, run
    daemon.waiting = lambda: daemon.ask(lambda connection, _: needing_a_person(connection))
    return daemon


def test_a_corrected_spelling_or_accession_is_taken_and_searched(daemon, rows):
    daemon.forward(daemon.image(PatientName="Tset^Alex", AccessionNumber="A0"))
    assert "|A0" in daemon.told("emr")[0]
    assert daemon.forward(daemon.image()) == [Admission.DUPLICATE]
    (exam,) = rows(exams)
    assert (exam.patient_name, exam.search_text, len(rows(images))) == ("Test^Alex", "test^alex p1 a1", 1)
    withdrawn, result = daemon.told("emr")
    assert "|A0" in withdrawn and "must not be used" in withdrawn and "|A1" in result
    daemon.forward(daemon.image(2, PatientName="Tset^Alex"))
    assert daemon.told()[0]["name"] == "Test^Alex"


@pytest.mark.parametrize("patient_id", ["P1", None])
def test_another_person_under_the_same_id_or_none_is_held(daemon, rows, patient_id):
    daemon.forward(daemon.image(PatientID=patient_id), daemon.image(2, **BOB | {"PatientID": patient_id}))
    assert [exam.state for exam in rows(exams)] == ["held", "held"] and daemon.told() == []
    daemon.run("release", 2)
    assert [(report["name"], report["version"], report["images"]) for report in daemon.told()] == [
        ("BAKER^BOB", 1, ["1.2.1.2"])
    ]
    assert [(exam.state, exam.withdrawn) for exam in rows(exams)] == [("done", "not_this_patient"), ("done", None)]


@pytest.mark.parametrize(("released", "names"), [(1, ["Test^Alex"]), (2, [])])
def test_a_study_that_is_moved_back_is_held_again(daemon, rows, released, names):
    for image in (daemon.image(), daemon.image(**BOB)):
        daemon.forward(image)
        daemon.told()
    daemon.run("release", 2)
    daemon.told()
    daemon.forward(daemon.image())
    assert [exam.state for exam in rows(exams)] == ["held", "held"]
    daemon.run("release", released)
    assert [report["name"] for report in daemon.told()] == names
    assert [(exam.state, bool(exam.withdrawn)) for exam in rows(exams)] == [("done", n != released) for n in (1, 2)]


def test_an_exam_over_the_limit_gets_no_grade(daemon, rows):
    daemon.configure(limits={"images_per_exam": 1})
    daemon.variants.clear()
    daemon.restart(shadow=False)
    daemon.forward(daemon.image(1), daemon.image(2))
    daemon.conclude()
    assert [result.reason for result in rows(results)] == ["too_many_images"]


def test_everything_follows_a_merge(daemon, rows):
    daemon.forward(daemon.image(PatientID="TEMP", PatientName="UNKNOWN^MALE"))
    daemon.told()
    daemon.run("exams")
    daemon.feed(merge("P1", "TEMP"))
    daemon.forward(daemon.image(2, PatientID="TEMP", PatientName="UNKNOWN^MALE"))
    assert [(report["version"], report["name"]) for report in daemon.told()] == [(2, "Test^Alex")]
    assert "TEMP" in daemon.run("exams", "--patient", "P1") and "TEMP" in daemon.run("audit", "--patient", "p1")
    daemon.forward(daemon.image())
    assert [(exam.patient_id, exam.state) for exam in rows(exams)] == [("P1", "open")]


@pytest.mark.parametrize(
    ("title", "counting"), [("113001", 1), ("113037", 1), ("113038", 1), ("113039", 2), ("113000", 2)]
)
def test_a_rejection_note_stops_an_image_counting_also_before_it_arrives(daemon, title, counting):
    daemon.forward(rejection_note([daemon.image(2)], title), daemon.image(1), daemon.image(2))
    assert (
        len(daemon.told()[0]["images"])
        == len(daemon.ask(lambda connection, _: exam_images(connection, 1, ["key"])))
        == counting
    )


def test_rejecting_the_wrong_patients_images_settles_the_hold(daemon, rows):
    daemon.forward(daemon.image())
    daemon.told()
    daemon.forward(daemon.image(**BOB, StudyInstanceUID="1.3", SOPInstanceUID="1.3.1.1"))
    assert daemon.told() == [] and [exam.state for exam in rows(exams)] == ["held", "held"]
    daemon.forward(rejection_note([daemon.image()], "113038"))
    assert {(report["study"], report["is_withdrawal"]) for report in daemon.told()} == {("1.2", True), ("1.3", False)}


def test_one_misfiled_image_costs_its_exam_only_that_image(daemon):
    daemon.forward(daemon.image(1), daemon.image(2), daemon.image(2, **BOB, StudyInstanceUID="1.3"))
    daemon.run("release", 2)
    assert {report["study"]: report["images"] for report in daemon.told()} == {"1.2": ["1.2.1.1"], "1.3": ["1.2.1.2"]}


def test_withdrawing_is_confirmed_audited_told_to_all_and_can_be_undone(daemon, rows):
    daemon.forward(daemon.image())
    daemon.told()
    with pytest.raises(InputError, match="Nothing was changed"):
        daemon.run("withdraw", 1, input="n\n")
    assert "gone out to emr, pacs" in daemon.run("withdraw", 1, input="y\n")
    assert "must not be used" in daemon.told("emr")[0]
    assert daemon.ask(lambda connection, _: exam_images(connection, 1, ["key"])) == []
    daemon.forward(daemon.image(2))
    assert daemon.told() == []
    daemon.run("release", 1)
    assert [(report["version"], report["is_withdrawal"]) for report in daemon.told()] == [(3, False)]
    assert [entry.action for entry in rows(audit) if entry.action != "list"] == ["withdraw", "release"]


def test_what_never_left_is_not_withdrawn(daemon):
    daemon.forward(daemon.image())
    daemon.conclude()
    daemon.forward(daemon.image(**BOB))
    assert daemon.waiting()["held_reports"] == {"emr": 1, "pacs": 1} and daemon.run("retry").startswith("0 waiting")
    daemon.run("dismiss", 1, "--yes")
    assert daemon.told() == [] and not daemon.waiting()["held_reports"]


def test_a_correction_in_shadow_goes_out_when_shadow_ends(daemon):
    daemon.feed(panel())
    daemon.forward(daemon.image())
    daemon.told()
    daemon.restart(shadow=True)
    daemon.feed(oru(header=later(15), status="C", ast=80))
    assert daemon.told() == []
    daemon.restart(shadow=False)
    assert "AST 80" in daemon.told()[0]["sentences"][0]


def test_a_renamed_destination_never_gets_an_older_report_after_a_newer(daemon):
    daemon.forward(daemon.image())
    daemon.conclude()
    got = []
    for name in ("renamed", "pacs"):
        daemon.configure(destination=[DESTINATIONS[0] | {"name": name}])
        daemon.variants.clear()
        daemon.restart(shadow=False)
        daemon.forward(daemon.image(2))
        got += [report["version"] for report in daemon.told(name)]
    assert got == [2, 2]


def test_reprocess_shows_the_count_asks_and_leaves_shadow_exams_unsent(daemon, rows):
    daemon.restart(shadow=True)
    daemon.forward(daemon.image())
    daemon.conclude()
    daemon.restart(shadow=False)
    command = ("reprocess", "--reason", "unfamiliar_scanner")
    assert "up to 0 of them reported" in daemon.run(*command, "--dry-run") and rows(exams)[0].state == "done"
    with pytest.raises(InputError, match="--yes"):
        daemon.run(*command)
    daemon.run(*command, "--yes")
    assert daemon.told() == [] and rows(outbox) == []
    daemon.run(*command, "--yes", "--send-shadow")
    assert len(daemon.told()) == 1


def test_a_mistyped_issuer_reissues_nothing_until_a_person_agrees(daemon):
    daemon.feed(panel(), panel(ids="P1^^^OTHER^MR", ast=90))
    daemon.restart(shadow=False, issuer="HOSP")
    daemon.forward(daemon.image())
    assert "AST 40" in daemon.told()[0]["sentences"][0]
    for issuer, outdated in (("HSOP", 2), ("OTHER", 2), ("HOSP", 0)):
        daemon.restart(shadow=False, issuer=issuer)
        daemon.job()
        daemon.feed(message(later(16, kind="ADT^A08", control=issuer), pid()))
        assert (daemon.told(), daemon.waiting()["outdated"]) == ([], outdated)
    daemon.restart(shadow=False, issuer="OTHER")
    daemon.told()
    assert "1 exams' reports and 1 score messages" in daemon.run("reissue", "--dry-run") and daemon.told() == []
    daemon.run("reissue", "--yes")
    assert "AST 90" in daemon.told()[0]["sentences"][0] and daemon.waiting()["outdated"] == 0


def test_a_correction_that_comes_while_messages_are_read_again_is_sent(daemon, monkeypatch):
    def zoneless(clock, ast, status):
        return message(msh(sent=f"20260310{clock}"), pid(), obr(), obx("ast", ast, status=status))

    daemon.feed(panel(header=msh(sent="202603091200")), zoneless("1200", 50, "C"))
    daemon.forward(daemon.image())
    daemon.told()
    with monkeypatch.context() as moved:
        moved.setenv("TZ", "Pacific/Auckland")
        time.tzset()
        try:
            daemon.feed(zoneless("1300", 60, "C"))
            assert "AST 60" in daemon.told()[0]["sentences"][0]
        finally:
            moved.undo()
            time.tzset()


@pytest.mark.parametrize(("choice", "scores"), [("--theirs", 1), ("--not-theirs", 0)])
def test_a_person_settles_held_results(daemon, choice, scores):
    daemon.feed(message(later(11, kind="ADT^A04"), pid()), panel(birth="19710116"))
    assert daemon.told("emr") == [] and daemon.waiting()["held_results"] == 1
    (held,) = map(json.loads, daemon.run("patients", "held", "--json").splitlines())
    with pytest.raises(InputError, match="registry"):
        daemon.run("patients", "settle", "P1", "1971-01-15", "--not-theirs", "--yes")
    daemon.run("patients", "settle", "P1", held["key"], choice, "--yes")
    assert (len(daemon.told("emr")), daemon.waiting()["held_results"]) == (scores, 0)


def test_erasure_waits_until_a_withdrawal_has_been_delivered(daemon, rows):
    daemon.forward(daemon.image())
    daemon.told()
    daemon.run("withdraw", 1, "--yes")
    # First it is not written yet, and then it waits in the outbox.
    for _ in range(2):
        with pytest.raises(InputError, match="Nothing was erased"):
            daemon.run("erase", "P1", "--yes")
        daemon.conclude()
    assert daemon.told()[0]["is_withdrawal"]
    assert "Erased 1 exams" in daemon.run("erase", "P1", "--yes") and not rows(exams)


def test_erasure_drops_a_first_report_but_a_correction_only_when_told_to(daemon, rows):
    daemon.feed(panel())
    daemon.forward(daemon.image())
    daemon.told()
    daemon.feed(oru(header=later(15), status="C", ast=80))
    daemon.job()
    daemon.forward(daemon.image(2, **BOB, StudyInstanceUID="1.3"))
    daemon.conclude()
    assert "Erased 1 exams" in daemon.run("erase", "P2", "--yes")
    with pytest.raises(InputError, match="--drop-corrections"):
        daemon.run("erase", "P1", "--yes")
    daemon.run("erase", "P1", "--yes", "--drop-corrections")
    assert not rows(exams) and daemon.told() == []
