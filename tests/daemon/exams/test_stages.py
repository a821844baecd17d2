import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pydicom import uid

from liverd.daemon.simulation.datasets import ultrasound_dataset
from liverd.daemon.simulation.studies import simulated_exam
from liverd.daemon.store import outbox
from liverd.daemon.store.holds import release
from liverd.daemon.store.tables.core import analyses, exams, reports
from tests.support.environment import free_port, wait_for
from tests.support.lab_feed import is_accepted, panel
from tests.support.pacs import send, text_of
from tests.support.relay import Relay

PATIENT = {"PatientSex": "M", "PatientBirthDate": "19700101"}


def test_an_exam_over_several_associations_gets_one_pair_of_reports(site, pacs):
    exam = simulated_exam(
        "P1", 80, 1, PatientName="Müller^Zoë", SpecificCharacterSet="ISO_IR 100", IssuerOfPatientID="H1"
    )
    with site(dicom={"quiet_seconds": 3}) as daemon:
        for image in exam:
            daemon.send([image])
        (result,) = daemon.results()
        # The PACS forwards the exam again, and liverd's own reports with it.
        daemon.send(exam + pacs.stored)
        assert len(daemon.results()) == 1
    assert (result.status, len(result.images)) == ("assessed", 4)
    assert "normal" not in result.prediction_set
    assert len({report.SeriesInstanceUID for report in pacs.of_study(exam[0])}) == len(pacs.stored) == 2
    assert {(str(report.PatientName), report.PatientID, report.IssuerOfPatientID) for report in pacs.stored} == {
        ("Müller^Zoë", "P1", "H1")
    }


def test_a_late_image_gives_reports_that_name_those_they_replace(site, pacs):
    *early, late = simulated_exam("P1", 1, 1)
    with site() as daemon:
        daemon.send(early)
        daemon.settle()
        first = {report.SOPInstanceUID for report in pacs.stored}
        daemon.send([late])
        assert [(result.version, result.current, len(result.images)) for result in daemon.results()] == [
            (1, False, 3),
            (2, True, 4),
        ]
    named = {
        element.value
        for report in pacs.stored[2:]
        for element in report.PredecessorDocumentsSequence[0].iterall()
        if element.keyword == "ReferencedSOPInstanceUID"
    }
    assert named == first


def test_a_slow_transfer_holds_the_quiet_time_of_its_own_exam_alone(site, pacs):
    slow, other = simulated_exam("SLOW", 50, 1), simulated_exam("OTHER", 50, 1)
    with site(dicom={"quiet_seconds": 2}) as daemon, ThreadPoolExecutor(1) as sender:
        with Relay(daemon.port, stall_after=len(slow[0].PixelData) * 1.7) as relay:
            statuses = sender.submit(send, relay.port, slow[:2])
            wait_for(lambda: relay.is_stalled, "the stall")
            daemon.send(other)
            wait_for(lambda: len(pacs.of_study(other[0])) == 2, "the other exam")
            assert not pacs.of_study(slow[0])
            relay.resume()
            assert statuses.result() == [0, 0]
        assert [len(result.images) for result in daemon.results()] == [4, 2]


def test_a_deadline_survives_a_restart(site, pacs):
    with site(dicom={"quiet_seconds": 6}) as daemon:
        daemon.send(simulated_exam("P1", 50, 1))
        (before,) = daemon.rows(exams.select())
    assert not pacs.stored
    with daemon:
        assert daemon.rows(exams.select())[0].quiet_until == before.quiet_until
        assert daemon.results()[0].created_at >= before.quiet_until - 0.5
    assert len(pacs.stored) == 2


def test_exams_that_cannot_be_graded(site, pacs):
    heart, foreign = (
        simulated_exam("HEART", 0, 1, views=["heart", "heart", "air"]),
        simulated_exam("FOREIGN", 50, 1, scanner="sector"),
    )
    broken = simulated_exam("BROKEN", 0, 1, views=["liver", "heart"])
    heart[1].PixelData = heart[1].PixelData[:1000]
    broken[0].PixelData = broken[0].PixelData[:1000]
    with site() as daemon:
        for exam in (heart, foreign, broken):
            daemon.send(exam)
        outcomes = {result.exam_id: (result.status, result.reason) for result in daemon.results()}
        assert outcomes == {
            1: ("not_assessed", "no_liver_view"),
            2: ("not_assessed", "unfamiliar_scanner"),
            3: ("failed", "unreadable"),
        }
        assert not pacs.of_study(heart[0])
        assert all("Not graded" in text_of(pacs.of_study(exam[0])[-1]) for exam in (foreign, broken))
        # A whole copy under the same UID repairs the exam.
        daemon.send(simulated_exam("BROKEN", 0, 1, views=["liver", "heart"]))
        assert daemon.results()[-1].status == "assessed"


def test_shadow_does_everything_but_send_and_leaving_it_sends_no_backlog(site, pacs):
    hl7 = {"port": free_port()}
    with site(reports={"shadow": True}, hl7=hl7, labs={"job_seconds": 0.3}) as daemon:
        daemon.send(simulated_exam("P1", 50, 1, **PATIENT))
        assert daemon.results()[0].status == "assessed"
        assert len(daemon.rows(reports.select())) == 2
    daemon.configure(reports={})
    with daemon:
        assert is_accepted(hl7["port"], panel("P1", 1))
        daemon.send(simulated_exam("P2", 50, 1))
        daemon.settle()
    assert {report.PatientID for report in pacs.stored} == {"P2"}
    assert daemon.rows(exams.select().order_by(exams.c.id))[0].grade_visible_at is None


def test_lab_scores_enter_the_report_and_a_correction_replaces_it_with_the_same_grade(site, pacs):
    hl7 = {"port": free_port()}
    with site(hl7=hl7, labs={"job_seconds": 0.3}) as daemon:
        assert is_accepted(hl7["port"], panel("P1", 1))
        daemon.send(simulated_exam("P1", 50, 1, **PATIENT))
        daemon.settle()
        daemon.run("models", "rollback")
        assert is_accepted(hl7["port"], panel("P1", 2, ast=80, status="C"))
        wait_for(lambda: len(pacs.stored) == 4, "the amended reports")
        first, second = daemon.results()
    assert "1.43" in " ".join(map(text_of, pacs.stored[:2]))
    assert "2.85" in " ".join(map(text_of, pacs.stored[2:]))
    assert (second.grading, second.model_id) == (first.grading, first.model_id)


def test_a_rollback_needs_no_restart_and_reprocess_reports_only_changes(site, pacs):
    with site() as daemon:
        daemon.send(simulated_exam("P1", 50, 1))
        daemon.settle()
        daemon.run("reprocess", 1)
        assert len(daemon.results()) == 1
        daemon.run("models", "rollback")
        daemon.run("reprocess", 1)
        assert [result.reason for result in daemon.results()] == [None, "unfamiliar_scanner"]
    assert len(pacs.stored) == 4


def test_a_held_study_waits_for_a_person(site, pacs):
    exam = simulated_exam("P1", 50, 1, StudyInstanceUID="1.2.3")
    with site(dicom={"quiet_seconds": 2}) as daemon:
        daemon.send(exam + simulated_exam("P2", 50, 2, StudyInstanceUID="1.2.3"))
        wait_for(lambda: len(daemon.rows(analyses.select())) == 8, "analysis")
        time.sleep(2)
        held = [json.loads(line) for line in daemon.run("exams", "--state", "held", "--json").stdout.splitlines()]
        assert ([item["patient_id"] for item in held], pacs.stored) == (["P2", "P1"], [])
        daemon.run("release", held[1]["id"])
        daemon.settle()
    assert [report.PatientID for report in pacs.stored] == ["P1", "P1"]


def test_the_summary_image_is_sent_and_never_graded(site, pacs):
    with site(reports={"summary_image": True}) as daemon:
        daemon.send(simulated_exam("P1", 50, 1))
        daemon.settle()
        daemon.send(pacs.stored)
        assert len(daemon.results()) == 1
    assert [report.SOPClassUID for report in pacs.stored].count(uid.SecondaryCaptureImageStorage) == 1


def test_one_cine_gives_the_result_of_its_frames(site):
    exam = simulated_exam("STILLS", 25, 1)
    cine = ultrasound_dataset(np.stack([image.pixel_array for image in exam]), PatientID="CINE")
    cine.SequenceOfUltrasoundRegions = exam[0].SequenceOfUltrasoundRegions
    cine.compress(uid.RLELossless)
    with site() as daemon:
        daemon.send([*exam[::-1], cine])
        stills, clip = (result.grading for result in daemon.results())
    assert clip["status"] == "assessed"
    assert clip["probabilities"] == pytest.approx(stills["probabilities"], abs=1e-3)
    assert clip["prediction_set"] == stills["prediction_set"]


def test_waiting_reports_stay_when_their_exam_becomes_held(site, pacs, database):
    pacs.behaviour = 0xA700
    with site() as daemon:
        daemon.send(simulated_exam("P1", 50, 1, StudyInstanceUID="1.2.3"))
        wait_for(lambda: len(pacs.attempts) >= 2, "a refusal")
        daemon.send(simulated_exam("P2", 50, 2, StudyInstanceUID="1.2.3", views=["liver"]))
    with database.write() as connection:
        assert (outbox.retry(connection), outbox.due(connection, "pacs")) == (0, [])
        release(connection, 1)
        assert outbox.retry(connection) == len(outbox.due(connection, "pacs")) == 2


def test_a_daemon_that_starts_without_its_model_receives_and_grades_once_it_is_back(site, pacs, tmp_path):
    daemon = site()
    models = daemon.settings.state_dir / "models"
    models.rename(tmp_path / "away")
    with daemon:
        daemon.send(simulated_exam("P1", 50, 1))
        assert "missing or damaged" in daemon.run("status").stdout
        assert not pacs.stored
        (tmp_path / "away").rename(models)
        assert [result.status for result in daemon.results()] == ["assessed"]
    assert "the view check" in " ".join(map(text_of, pacs.stored))


def test_children_pregnant_patients_and_transplants_get_no_grade(site, pacs):
    hl7, pregnant = {"port": free_port()}, {"PatientSex": "F", "PregnancyStatus": 3}
    coded = "MSH|^~\\&|ADT||||20250110||ADT^A08|1|P|2.5\rPID|1||CODED||||19700101|F\rDG1|1||Z34.0^^I10||20250101"
    with site(hl7=hl7) as daemon:
        assert is_accepted(hl7["port"], coded)
        assert is_accepted(hl7["port"], coded.replace("CODED", "GRAFT").replace("Z34.0", "Z94.4"))
        daemon.send(simulated_exam("CHILD", 50, 1, PatientBirthDate="20150101"))
        daemon.send(simulated_exam("TAGGED", 50, 1, **pregnant))
        daemon.send(simulated_exam("CODED", 50, 1, **PATIENT | {"PatientSex": "F"}))
        daemon.send(simulated_exam("OTHER ORGAN", 0, 1, views=["heart", "air"], **pregnant))
        daemon.send(simulated_exam("GRAFT", 50, 1, **PATIENT | {"PatientSex": "F"}))
        daemon.send(simulated_exam("ORDERED", 50, 1, StudyDescription="US Liver Transplant"))
        results = sorted(daemon.results(), key=lambda result: result.exam_id)
    assert [result.reason for result in results] == [
        "child",
        "pregnant",
        "pregnant",
        "no_liver_view",
        "transplant",
        "transplant",
    ]
    assert not any(result.grading["probabilities"] for result in results)
    assert {report.PatientID for report in pacs.stored} == {"CHILD", "TAGGED", "CODED", "GRAFT", "ORDERED"}


def test_a_copy_under_another_patient_is_held_though_it_was_compressed_anew(site, pacs, rows):
    exam = simulated_exam("P1", 50, 1, views=["liver"])
    copy = ultrasound_dataset(exam[0].pixel_array, PatientID="P2", PatientName="OTHER^PERSON")
    copy.compress(uid.RLELossless)
    with site() as daemon:
        daemon.send(exam)
        daemon.settle()
        daemon.send([copy])
        wait_for(lambda: [row.state for row in rows(exams)] == ["held", "held"], "both exams to be held")
    assert {report.PatientID for report in pacs.stored} == {"P1"}
