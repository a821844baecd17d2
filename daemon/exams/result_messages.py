"""An exam's result for the HL7 destinations that take one, under its accession number."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from types import SimpleNamespace

from sqlalchemy import Connection, Row, bindparam, select

from liverd.config.settings import Settings
from liverd.daemon.formats.hl7.exam_message import exam_message
from liverd.daemon.store import outbox, told
from liverd.daemon.store.exams import note_grades_seen
from liverd.daemon.store.patients import current_identities
from liverd.daemon.store.tables import core
from liverd.daemon.store.tables.core import reports, results
from liverd.models.identity.details import Mention
from liverd.models.labs.pathway.exam_context import ExamContext
from liverd.models.ultrasound.results import Grading

_EARLIER = (
    select(*reports.c["topic", "result_id", "is_withdrawal", "patient_id", "issuer"])
    .select_from(results.join(reports).join(core.outbox))
    .where(results.c.exam_id == bindparam("exam_id"), reports.c.kind == "hl7")
    .where(core.outbox.c.offered | core.outbox.c.state.in_(outbox.UNSENT))
    .order_by(reports.c.id)
)


@dataclass(frozen=True)
class ExamResult:
    """An exam's current result, and the patient whom its reports are filed under."""

    result_id: int
    patient: Mention
    grading: Grading
    context: ExamContext | None


def tell_result(connection: Connection, settings: Settings, exam: Row, result: ExamResult, is_news: bool) -> None:
    """Queue the result if it has changed, and take back what went out for a withdrawn exam or another accession."""
    configured = [peer.name for peer in settings.destination if peer.protocol == "hl7" and peer.exam_results]
    last_said = {row.topic: row for row in connection.execute(_EARLIER, {"exam_id": exam.id})}
    topic = None if exam.withdrawn else told.result_topic(exam.id, exam.accession)
    standing = [row for row in last_said.values() if not row.is_withdrawal]
    for row in standing:
        if row.topic != topic:
            # Under the accession that it went out with, and for its own patient, whose id may have changed.
            present = current_identities(connection, settings, [exam])[exam.id]
            patient_id, issuer = (row.patient_id, row.issuer) if present[0] == row.patient_id else present
            accession = row.topic.removeprefix(told.result_topic(exam.id, ""))
            named = exam._asdict() | {"accession": accession, "patient_id": patient_id, "issuer": issuer}
            destinations = told.audience(connection, row.topic, configured, is_news=False, is_withdrawal=True)
            _queue(connection, settings, row.topic, SimpleNamespace(**named), result, destinations, is_withdrawal=True)
    if topic is None or any((row.topic, row.result_id) == (topic, result.result_id) for row in standing):
        return
    destinations = told.audience(connection, topic, configured, is_news or bool(standing))
    _queue(
        connection, settings, topic, SimpleNamespace(**exam._asdict() | _columns(result.patient)), result, destinations
    )
    if destinations and result.grading.probabilities:
        note_grades_seen(connection, [exam.id])


def _columns(patient: Mention) -> dict[str, object]:
    born = datetime.strptime(patient.birth, "%Y%m%d").date() if len(patient.birth) == 8 else None
    named = {"patient_id": patient.patient_id, "issuer": patient.issuer, "patient_name": patient.name}
    return named | {"birth_date": born, "sex": patient.sex}


def _queue(
    connection: Connection,
    settings: Settings,
    topic: str,
    exam: SimpleNamespace,
    result: ExamResult,
    destinations: list[str],
    is_withdrawal: bool = False,
) -> None:
    if not (destinations or is_withdrawal):
        return
    is_correction = bool(told.audience(connection, topic, (), is_news=False, is_withdrawal=True))
    told.supersede(connection, [topic])
    # A record system can't file a result without a patient id.
    if destinations and exam.patient_id:
        control_id, grading = secrets.token_hex(10), None if is_withdrawal else result.grading
        row = {"result_id": result.result_id, "patient_id": exam.patient_id, "issuer": exam.issuer, "kind": "hl7"}
        row |= {"uid": control_id, "topic": topic, "is_withdrawal": is_withdrawal}
        content = exam_message(control_id, exam, grading, result.context, is_correction, settings.labs.facility)
        outbox.enqueue(connection, row | {"content": content}, destinations)
