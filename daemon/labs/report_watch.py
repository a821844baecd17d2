"""Reopening an exam when a value that its report used has given way, and not for every later result."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, Row, delete, select

from liverd.config.settings import Settings
from liverd.daemon.base.batching import batches
from liverd.daemon.labs.exam_scores import exam_scores
from liverd.daemon.labs.reissuing import Amending
from liverd.daemon.store.exams import reopen
from liverd.daemon.store.patients import by_id, match_exam
from liverd.daemon.store.tables.core import exams, outbox, reports, results
from liverd.daemon.store.tables.labs import lab_report_bases
from liverd.daemon.store.told import is_misaddressed
from liverd.models.labs.circumstances import conditions_on, is_pregnant
from liverd.models.labs.evidence import Evidence
from liverd.models.labs.observations import DAY_SECONDS
from liverd.models.labs.pathway.exam_context import ExamContext
from liverd.models.labs.patients import Patient
from liverd.models.ultrasound.results import Reason

# Blood drawn on the day of the scan is often reported after it. For so long, a report may still gain a score.
FRESH_DAYS = 3
_ADULT_YEARS = 18
# To and from JSON.
CONTEXT = TypeAdapter(ExamContext)

_REPORTS = select(
    exams,
    results.c.id.label("result_id"),
    *results.c["current", "reason", "lab_sentences", "context"],
    *lab_report_bases.c["basis", "outdated"],
).select_from(exams.join(results).outerjoin(lab_report_bases))
_QUEUED = select(outbox.c.id).select_from(results.join(reports).join(outbox)).limit(1)


@dataclass
class ReportReview:
    """The exams to reopen because their lab values changed, and what each other report rests on."""

    to_reopen: list[int] = field(default_factory=list)
    # By result, its basis and whether it is outdated.
    bases: dict[int, tuple[Evidence, bool]] = field(default_factory=dict)

    def apply(self, connection: Connection) -> None:
        reopen(connection, self.to_reopen)
        for batch in batches(self.bases):
            # An exam may have got a newer result meanwhile.
            found = connection.execute(select(results.c.id, results.c.current).where(results.c.id.in_(batch)))
            connection.execute(delete(lab_report_bases).where(lab_report_bases.c.result_id.in_(batch)))
            rows = [(key, *self.bases[key]) for key, is_current in found.all() if is_current]
            if rows:
                names = ("result_id", "basis", "outdated")
                connection.execute(lab_report_bases.insert(), [dict(zip(names, row, strict=True)) for row in rows])


def note_basis(connection: Connection, exam_id: int, result_id: int, basis: Evidence | None) -> None:
    """Record what an exam's current result rests on. None for one that says nothing of lab values."""
    theirs = select(results.c.id).where(results.c.exam_id == exam_id)
    connection.execute(delete(lab_report_bases).where(lab_report_bases.c.result_id.in_(theirs)))
    if basis is not None:
        connection.execute(lab_report_bases.insert(), {"result_id": result_id, "basis": basis})


def patient_group(connection: Connection, settings: Settings, exam: Any, patients: Sequence[Patient]) -> Reason | None:
    """Which of the `PATIENT_GROUPS` the exam's patient was in on its day, as far as the feed says."""
    patient = match_exam(connection, settings, exam, patients).person
    day = exam.study_date or date.fromtimestamp(exam.received_at)
    if patient is None:
        return None
    if (age := patient.age_on(day)) is not None and age < _ADULT_YEARS:
        return Reason.CHILD
    if is_pregnant(patient.diagnoses, day):
        return Reason.PREGNANT
    # A visit's diagnoses are often coded a few days after its exam.
    conditions = conditions_on(patient.diagnoses, day, known_by=day + timedelta(FRESH_DAYS))
    return Reason.TRANSPLANT if "liver_transplant" in conditions else None


def quotes_another_result(reported: dict[str, Any] | None, today: dict[str, Any] | None) -> bool:
    """Whether a report's context quotes an earlier exam's result, which has since been replaced or withdrawn."""
    quoted, now = (reported or {}).get("earlier"), (today or {}).get("earlier")
    # An exam that arrives late and falls between the two is no correction.
    return bool(quoted and today and quoted != now and not (now and now["day"] > quoted["day"]))


def review_reports(
    connection: Connection, amending: Amending, ids: Collection[str], patients: Sequence[Patient]
) -> ReportReview:
    """Compare the reports of the exams under these ids with what is true now."""
    bearers, review = by_id(patients), ReportReview()
    for batch in batches(ids):
        for exam in connection.execute(_REPORTS.where(exams.c.patient_id.in_(batch))).all():
            # Filtered here, since a database may prefer the index on `current`, and then walk every result.
            if exam.current and exam.origin == "live" and not exam.withdrawn:
                _review(connection, amending, exam, bearers[exam.patient_id], review)
    return review


def _review(
    connection: Connection, amending: Amending, exam: Row, patients: list[Patient], review: ReportReview
) -> None:
    if amending.live and any(len(patient.ids) > 1 for patient in patients):
        person = match_exam(connection, amending.settings, exam, patients).person
        if person and is_misaddressed(connection, exam.id, person.identity[0]):
            review.to_reopen.append(exam.id)
    is_fresh = amending.live and time.time() - exam.received_at < FRESH_DAYS * DAY_SECONDS
    if is_fresh and exam.reason is None and patient_group(connection, amending.settings, exam, patients):
        review.to_reopen.append(exam.id)
    is_quoting = amending.live and bool(exam.context and exam.context.get("earlier"))
    if not (exam.lab_sentences or is_fresh or is_quoting):
        return
    today, basis = exam_scores(connection, amending.settings, exam, patients), exam.basis or {}
    if is_quoting and quotes_another_result(exam.context, CONTEXT.dump_python(today.context, mode="json")):
        review.to_reopen.append(exam.id)
        return
    if list(today.sentences) == list(exam.lab_sentences):
        noted = amending.stamped(today.evidence), False
    elif is_fresh and set(today.evidence.get("keys", ())) - set(basis.get("keys", ())):
        review.to_reopen.append(exam.id)
        return
    elif not exam.lab_sentences or amending.holds(basis, today.patient):
        noted = amending.stamped(basis), False
    elif amending.may_replace(basis, today.patient) or not connection.scalar(
        _QUEUED.where(results.c.exam_id == exam.id)
    ):
        review.to_reopen.append(exam.id)
        return
    else:
        noted = basis, True
    if exam.lab_sentences and noted != (exam.basis, exam.outdated):
        review.bases[exam.result_id] = noted
