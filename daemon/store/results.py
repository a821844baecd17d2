"""An exam's results, the reports that were written from them, and which of those have gone out."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select, union

from liverd.daemon.store.exams import note_grades_seen
from liverd.daemon.store.outbox import UNSENT, enqueue
from liverd.daemon.store.tables.core import exams, outbox, reports, results
from liverd.daemon.store.told import study_topic, supersede
from liverd.daemon.tasks.conclusion import Conclusion, EncodedReport
from liverd.daemon.tasks.verdict import VERDICT, Verdict
from liverd.dicom_sr.content import ReportKind, ReportReference
from liverd.models.identity.details import Identity

_CURRENT = select(results).where(results.c.exam_id == bindparam("exam_id")).order_by(results.c.version.desc()).limit(1)
_EXAM = select(*exams.c["id", "study_uid", "erased_versions"]).where(exams.c.id == bindparam("exam_id"))
_RELATED = union(
    select(exams.c.id).where(exams.c.study_uid == bindparam("study_uid")),
    select(exams.c.id).where(exams.c.heir_id == bindparam("exam_id")),
)
_QUEUED = (
    select(
        results.c.exam_id,
        *reports.c["result_id", "topic", "is_withdrawal", "kind", "sop_class_uid", "uid", "series_uid", "created_at"],
        *outbox.c["destination", "state", "offered"],
    )
    .select_from(results.join(reports).join(outbox))
    .where(results.c.exam_id.in_(_RELATED), reports.c.kind.in_([kind.value for kind in ReportKind]))
    .order_by(reports.c.id)
)


@dataclass(frozen=True)
class ExamHistory:
    """An exam's current result, and the reports on its study that readers have, or are about to have."""

    version: int = 0
    result_id: int | None = None
    verdict: Verdict | None = None
    lab_sentences: tuple[str, ...] = ()
    context: dict[str, Any] | None = None
    # Reports that stayed in shadow are not counted. Those of other exams on the same images are.
    times_sent: int = 0
    # What the study's next report must name: the newest, and any older one that a destination was left with.
    last_sent: tuple[ReportReference, ...] = ()
    # The exam whose result stands in the study. None if nothing was sent, or the last word was a withdrawal.
    standing_exam_id: int | None = None
    current_was_sent: bool = False
    # The exam's own results that may have reached a destination.
    offered: tuple[ReportReference, ...] = ()
    # A report on these images went out under another patient.
    follows_other_patient: bool = False


def exam_history(connection: Connection, exam_id: int) -> ExamHistory:
    if (exam := connection.execute(_EXAM, {"exam_id": exam_id}).first()) is None:
        return ExamHistory()
    current = connection.execute(_CURRENT, {"exam_id": exam.id}).first()
    queued = connection.execute(_QUEUED, {"exam_id": exam.id, "study_uid": exam.study_uid}).all()
    in_study = [row for row in queued if row.topic == study_topic(exam.study_uid)]
    told = [row for row in in_study if row.offered or row.state in UNSENT]
    offered = [row for row in queued if row.offered and not row.is_withdrawal]
    last_of_each = {row.destination: row.result_id for row in told if row.offered}
    named = {*last_of_each.values(), *(row.result_id for row in told[-1:])}
    # A PACS that moves a study to new UIDs takes liverd's reports along, so their series numbers are spent too.
    spent = [*(in_study if told else ()), *offered]
    return ExamHistory(
        version=current.version if current else 0,
        result_id=current.id if current else None,
        verdict=VERDICT.validate_python(dict(current._mapping)) if current else None,
        lab_sentences=tuple(current.lab_sentences) if current else (),
        context=current.context if current else None,
        times_sent=len({row.result_id for row in spent}) + exam.erased_versions,
        last_sent=_references(row for row in told if row.result_id in named),
        standing_exam_id=told[-1].exam_id if told and not told[-1].is_withdrawal else None,
        current_was_sent=bool(told and current and told[-1].result_id == current.id),
        offered=_references(row for row in offered if row.exam_id == exam.id),
        follows_other_patient=exam.erased_versions > 0 or any(row.exam_id != exam.id for row in offered),
    )


def bequeath_versions(connection: Connection, exam: Row) -> None:
    """Before an exam is erased, note on those that took over its images that its reports are still out there."""
    queued = connection.execute(_QUEUED, {"exam_id": exam.id, "study_uid": exam.study_uid})
    own = [row for row in queued if row.exam_id == exam.id]
    if any(row.offered for row in own):
        heirs = (exams.c.study_uid == exam.study_uid) | exams.c.id.in_([exam.heir_id] if exam.heir_id else [])
        spent = exams.c.erased_versions + len({row.result_id for row in own})
        connection.execute(exams.update().where(heirs).values(erased_versions=spent))


def store_result(connection: Connection, exam: Row, version: int, verdict: Verdict, **columns: Any) -> int:
    """Store a new result as the exam's current one, and return its id."""
    grading = verdict.grading
    if version > 1:
        connection.execute(results.update().where(results.c.exam_id == exam.id).values(current=False))
    probabilities = grading.probabilities or {}
    row = VERDICT.dump_python(verdict, mode="json") | {
        "exam_id": exam.id,
        "version": version,
        "current": True,
        "status": grading.status.value,
        "reason": grading.reason and grading.reason.value,
        "model_id": verdict.model.id,
        "top_class": max(probabilities, key=probabilities.__getitem__, default=None),
        "prediction_set": ",".join(grading.prediction_set) if grading.prediction_set else None,
        "novelty": grading.novelty,
        "signature": list(grading.signature),
        "created_at": time.time(),
    }
    return connection.execute(results.insert().returning(results.c.id), row | columns).scalar_one()


def queue_reports(
    connection: Connection,
    exam: Row,
    result_id: int,
    filed_under: Identity,
    conclusion: Conclusion,
    destinations: Sequence[str],
    taking_notes: Sequence[str],
) -> None:
    """Store a result's reports, and queue them in place of any that still wait for its study."""
    topic = study_topic(exam.study_uid)
    own = {"result_id": result_id, "patient_id": filed_under[0], "issuer": filed_under[1]}
    own |= {"is_withdrawal": bool(exam.withdrawn)}
    if conclusion.reports:
        supersede(connection, [topic])
    for report in conclusion.reports:
        enqueue(connection, own | _columns(report) | {"topic": topic}, destinations)
    if conclusion.rejection_note:
        enqueue(connection, own | _columns(conclusion.rejection_note) | {"kind": "rejection"}, taking_notes)
    if destinations and conclusion.reports and conclusion.verdict.grading.probabilities:
        note_grades_seen(connection, [exam.id])


def _columns(report: EncodedReport) -> dict[str, Any]:
    reference = report.reference
    return {
        "kind": reference.kind.value,
        "uid": reference.sop_instance_uid,
        "sop_class_uid": reference.sop_class_uid,
        "series_uid": reference.series_uid,
        "created_at": reference.created.timestamp(),
        "content": report.content,
    }


def _references(rows: Iterable[Row]) -> tuple[ReportReference, ...]:
    return tuple(
        ReportReference(
            ReportKind(row.kind),
            row.sop_class_uid,
            uid,
            row.series_uid,
            datetime.fromtimestamp(row.created_at).astimezone(),
        )
        for uid, row in {row.uid: row for row in rows}.items()
    )
