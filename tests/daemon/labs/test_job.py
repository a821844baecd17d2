"""The job, reading again, the status, radiology reports, erasure and retention."""

import subprocess
import sys
import threading
import time
from datetime import date

import pytest

from liverd.daemon.labels.store import labelled_exams, review_queue, set_label
from liverd.daemon.labs import forecasts, job
from liverd.daemon.labs.forecasts import site_histories
from liverd.daemon.labs.upkeep import apply_retention
from liverd.daemon.labs.views import feed_lines, feed_status
from liverd.daemon.store.tables import labs as tables
from liverd.daemon.store.tables.labs import hl7_messages, lab_changes, lab_scores
from liverd.models.errors import InputError
from liverd.models.labs.results import Score
from tests.support.hl7_messages import later, merge, message, msh, obr, obx, oru, panel, patient_history, pid, segment

DAY = 86400
LOCAL = panel().replace(b"1742-6^alt^LN", b"GPT^ALAT")
LAB_TABLES = (hl7_messages, tables.lab_subjects, tables.lab_observations, lab_scores, lab_changes)


def status(lab_site):
    return lab_site.ask(lambda connection, _: feed_status(connection))


def history(lab_site, patient="P1", issuer=""):
    return lab_site.ask(patient_history, patient, issuer)


def erase(lab_site, patient, issuer=None):
    return lab_site.erase(patient, issuer)


def test_the_job_scores_only_patients_whose_data_changed(lab_site):
    lab_site.feed(panel(), panel(ids="P2"))
    assert (status(lab_site)["patients_waiting"], lab_site.job(), lab_site.job()) == (2, 2, 0)
    lab_site.feed(panel(), oru("P2", header=later(15), status="C", ast=80))
    assert lab_site.job() == 1
    assert {row.patient_id: row.scores["fib4"] for row in lab_site.rows(lab_scores)} == {"P1": 1.4259, "P2": 2.8518}


def test_a_result_that_arrives_during_scoring_is_not_missed(lab_site, monkeypatch):
    def interrupted(*arguments):
        lab_site.feed(oru(header=later(15), status="C", ast=80))
        return score_all(*arguments)

    score_all = job.score_all
    monkeypatch.setattr(job, "score_all", interrupted)
    lab_site.feed(panel())
    assert (lab_site.job(), lab_site.job()) == (1, 1)
    assert lab_site.rows(lab_scores)[0].scores["fib4"] == 2.8518


def test_a_patient_erased_during_scoring_stays_erased(lab_site, monkeypatch):
    score_all = job.score_all

    def interrupted(*arguments):
        monkeypatch.undo()
        erase(lab_site, "P1")
        return score_all(*arguments)

    monkeypatch.setattr(job, "score_all", interrupted)
    lab_site.feed(panel(), panel(ids="P2"))
    lab_site.job()
    assert [row.patient_id for row in lab_site.rows(lab_scores)] == ["P2"]


def test_status_lists_what_was_passed_over_until_the_map_covers_it(lab_site):
    lab_site.feed(LOCAL, LOCAL.replace(b"P1", b"P2").replace(b"10*9/L", b"f\x1bL"), panel(ids="A^^^X~B^^^Y"))
    lab_site.job()
    feed = status(lab_site)
    assert feed["unmapped_codes"] == [{"code": "GPT", "name": "ALAT (U/L)", "count": 2}]
    assert feed["refused_units"] == [{"code": "777-3", "unit": "f\x1bL", "count": 1}]
    assert "labs.issuer" in feed["refused_messages"][0]["cause"]
    assert "777-3: f L" in "\n".join(feed_lines(feed)) and "P1" not in str(feed)
    lab_site.configure(labs={"codes": {"GPT": "alt_u_l"}})
    lab_site.job()
    feed = status(lab_site)
    assert (feed["unmapped_codes"], feed["refused_units"][0]["count"], feed["messages"]) == ([], 1, 3)
    assert history(lab_site)["scores"]["fib4"] == 1.4259 and len(history(lab_site)["results"]) == 3


def test_messages_are_read_again_under_a_new_issuer_and_zone(lab_site):
    lab_site.feed(panel(ids="P1^^^HOSP~B^^^Y", header=msh(sent="20260310120000")))
    assert history(lab_site) is None
    times = []
    for zone in ("UTC", "Asia/Tokyo"):
        lab_site.configure(labs={"issuer": "HOSP", "timezone": zone})
        lab_site.job()
        times.append(lab_site.rows(tables.lab_observations)[0].collected_at)
    assert history(lab_site)["scores"]["fib4"] == 1.4259 and times[0] - times[1] == 9 * 3600
    assert lab_site.rows(hl7_messages)[0].refusal is None


def test_visits_carry_diagnoses_and_reference_labels(lab_site):
    diagnosis = message(msh("ADT^A08"), pid(), segment("DG1", f3="K76.0^^I10", f5="20260310"))
    lab_site.feed(panel(order="F0", at="20240310"), panel(), diagnosis, merge("P1", "OLD"))
    exam = lab_site.exam(patient_id="OLD", study_date=date(2024, 3, 12))
    with lab_site.database.write() as connection:
        set_label(connection, exam.id, 0, "test")
    (found,) = lab_site.ask(site_histories)
    assert found.female is False
    visits = [
        (str(visit.day), visit.values.get("alt_u_l"), visit.values["age_y"], visit.steatosis) for visit in found.visits
    ]
    assert visits == [("2024-03-10", 45, 53, None), ("2024-03-12", None, 53, False), ("2026-03-10", 45, 55, True)]


@pytest.mark.parametrize("clinical", [True, False])
def test_a_promoted_forecast_is_scored_on_the_executor_and_reported_only_if_clinical(
    lab_site, monkeypatch, tmp_path, clinical
):
    def score(bundle, histories):
        assert threading.current_thread() is not threading.main_thread()
        return [
            Score("forecast_probability", len(found.visits) / 10, clinical=clinical, model="m") for found in histories
        ]

    lab_site.feed(panel(order="F0", at="20250310"), panel())
    lab_site.job()
    monkeypatch.setattr(job, "active_bundle", lambda *_: tmp_path)
    monkeypatch.setattr(forecasts, "score_forecasts", score)
    assert lab_site.job() == 1
    assert history(lab_site)["scores"]["forecast_probability"] == 0.2
    assert ("is 20%. It uses the visits from 2025-03-10 to 2026-03-10." in lab_site.sentences()[-1]) == clinical
    lab_site.feed(oru(header=later(15), status="C", ast=80))
    assert "forecast_probability" not in history(lab_site)["scores"]


def test_a_failing_forecast_holds_up_no_other_score(lab_site, monkeypatch, tmp_path):
    monkeypatch.setattr(job, "active_bundle", lambda *_: tmp_path)
    monkeypatch.setattr(forecasts, "score_forecasts", lambda *_: 1 / 0)
    lab_site.feed(panel())
    assert lab_site.job() == 1
    assert "could not be computed" in history(lab_site)["reasons"]["forecast_probability"]


def radiology(*lines, hour=12, status="F", **fields):
    rows = [obx(code, text, status=status, kind="TX") for code, text in lines]
    return message(later(hour, sender="RIS"), pid(), obr(**{"order": "A1", "f25": status} | fields), *rows)


def grades(lab_site):
    return [label.grade for label in lab_site.ask(lambda connection, _: labelled_exams(connection)).values()]


@pytest.mark.parametrize("fields", [{}, {"order": "X", "f18": "A1"}, {"order": "X", "f2": "A1"}])
def test_a_radiologists_report_labels_its_exam(lab_site, fields):
    lab_site.exam(accession="A1")
    lab_site.feed(
        radiology(("HX^History", "Severe steatosis."), ("US&IMP", "Mild hepatic steatosis.\\.br\\No mass."), **fields)
    )
    assert grades(lab_site) == [1]


def test_corrected_and_cancelled_radiology_reports(lab_site):
    lab_site.exam(accession="A1")
    lab_site.feed(
        radiology(("US", "Severe hepatic steatosis."), status="P"), radiology(("US", "Severe steatosis."), f24="SP")
    )
    assert grades(lab_site) == []
    lab_site.feed(radiology(("US", "Mild hepatic steatosis."), hour=13))
    lab_site.feed(radiology(("US", "Moderate hepatic steatosis."), hour=14, status="C"))
    (entry,) = lab_site.ask(lambda connection, _: review_queue(connection))
    assert "mild" in entry.doubt and "moderate" in entry.doubt
    lab_site.feed(radiology(hour=15, status="X"))
    assert grades(lab_site) == lab_site.ask(lambda connection, _: review_queue(connection)) == []


def test_a_report_in_an_mdm_message(lab_site):
    lab_site.exam(accession="A1")
    lab_site.feed(
        message(
            msh("MDM^T02"), pid(), segment("TXA", f15="A1", f17="AU"), obx("US", "Mild hepatic steatosis.", kind="TX")
        )
    )
    assert grades(lab_site) == [1]


def test_erasure_follows_merges_and_shared_messages(lab_site):
    shared = message(
        msh(), pid("OLD^^^HOSP"), obr(), obx("ggt", 77), pid("P2", name="Other"), obr("F2"), obx("alt", 25)
    )
    refused, order = panel(ids="P1^^^HOSP~Z^^^Y"), panel(header=msh("ORM^O01"))
    lab_site.feed(panel(ids="P1^^^HOSP^MR~N55^^^NHS"), shared, refused, order, merge("P1", "OLD"))
    lab_site.feed(message(msh(), pid("P1^^^ELSEWHERE", name="Other"), obr(), obx("alt", 30)))
    lab_site.job()
    with pytest.raises(InputError, match="--issuer"):
        erase(lab_site, "P1")
    assert erase(lab_site, "P1", "HOSP") == 4
    left = str([lab_site.rows(table) for table in LAB_TABLES])
    assert not [word for word in ("Alex", "OLD", "N55", "^HOSP", "ggt") if word in left]
    lab_site.configure(labs={"timezone": "UTC"})
    lab_site.job()
    assert history(lab_site, "P2")["values"] == {"alt_u_l": 25} and history(lab_site)["values"] == {"alt_u_l": 30}


def test_erasure_by_a_second_id_refuses_when_that_is_ambiguous(lab_site):
    lab_site.feed(panel(ids="P1^^^HOSP^MR~55^^^A"), panel(ids="P2^^^HOSP^MR~55^^^B"))
    with pytest.raises(InputError, match="--issuer"):
        erase(lab_site, "55")
    assert erase(lab_site, "55", "A") == 1
    assert history(lab_site) is None and history(lab_site, "P2")["scores"]["fib4"] == 1.4259


def test_retention_drops_text_then_results_and_keeps_merges(lab_site):
    lab_site.configure(labs={"codes": {"GPT": "alt_u_l"}})
    lab_site.feed(LOCAL, merge("P1", "OLD"), panel(ids="P2"), panel(header=msh("ORM^O01")), at=time.time() - 500 * DAY)
    lab_site.feed(oru(header=later(15), status="C", ast=80))
    apply_retention(lab_site.database, lab_site.settings, time.time())
    assert [bool(row.content) for row in sorted(lab_site.rows(hl7_messages))] == [False, False, False, False, True]
    lab_site.configure(labs={"codes": {"GPT": "alt_u_l", "GOT": "ast_u_l"}})
    lab_site.job()
    assert history(lab_site)["scores"]["fib4"] == 2.8518
    lab_site.configure(labs={})
    assert "alt_u_l" not in history(lab_site)["values"]
    lab_site.job()
    apply_retention(lab_site.database, lab_site.settings, time.time() + 4000 * DAY)
    assert history(lab_site, "OLD")["results"] == [] and history(lab_site, "P2") is None
    assert "P2" not in str([lab_site.rows(table) for table in LAB_TABLES])


def test_retention_never_removes_unread_or_unscored_work(lab_site):
    lab_site.feed(LOCAL)
    lab_site.configure(labs={"codes": {"GPT": "alt_u_l"}})
    lab_site.feed(panel(ids="P2"))
    apply_retention(lab_site.database, lab_site.settings, time.time() + 4000 * DAY)
    lab_site.job()
    assert [row.scores["fib4"] for row in lab_site.rows(lab_scores)] == [1.4259, 1.4259]


def test_imports_stay_light():
    code = (
        "import sys, liverd.daemon.labs.views; assert not {'numpy', 'hl7'} & set(sys.modules);"
        "import liverd.daemon.service.status; assert 'pydicom' not in sys.modules;"
        "import liverd.daemon.labs.job, liverd.daemon.network.mllp.listener; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
