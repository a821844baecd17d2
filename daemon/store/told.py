"""What each destination has been told, and so what it must be told next.

Every report has a topic: a study, a patient's scores under one order number, or an exam's result under its accession.
A report says all there is to say on its topic, so only the newest ever waits. It is owed to every destination that may
hold an older one, in shadow mode too, and even if the settings no longer name that destination.
"""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, Row, bindparam, delete, select

from liverd.daemon.store.outbox import UNSENT, of_exam, unsent
from liverd.daemon.store.tables.core import outbox, rejections, reports, results
from liverd.daemon.store.tables.labs import hl7_orders

_ON_TOPIC = (
    select(outbox.c.id, outbox.c.destination, outbox.c.state, outbox.c.offered)
    .join_from(reports, outbox)
    .where(reports.c.topic == bindparam("topic"))
)
_WAS_GIVEN_UP = (
    select(outbox.c.id).where(outbox.c.state == "dropped", outbox.c.destination == bindparam("name")).limit(1)
)


def study_topic(study_uid: str) -> str:
    return f"study {study_uid}"


def scores_topic(order_number: str) -> str:
    return f"scores {order_number}"


def result_topic(exam_id: int, accession: str) -> str:
    return f"result {exam_id} {accession}"


def was_offered(connection: Connection, topic: str) -> bool:
    """Whether a destination may hold a report on a topic that has had one. Retention may have removed its trace."""
    entries = connection.execute(_ON_TOPIC, {"topic": topic}).all()
    return not entries or any(entry.offered for entry in entries)


def is_correction(connection: Connection, entry: Row) -> bool:
    """Whether an unsent report replaces or withdraws one that its destination may hold."""
    older = _ON_TOPIC.where(outbox.c.id < entry.id, outbox.c.destination == entry.destination, outbox.c.offered)
    same_kind = older.where(reports.c.kind == entry.kind).limit(1)
    return entry.is_withdrawal or connection.scalar(same_kind, {"topic": entry.topic}) is not None


def is_unsent(connection: Connection, topic: str) -> bool:
    return any(entry.state in UNSENT for entry in connection.execute(_ON_TOPIC, {"topic": topic}))


def is_misaddressed(connection: Connection, exam_id: int, patient_id: str) -> bool:
    """Whether a result of the exam still waits under another id than this, which someone else may have by now."""
    return bool(
        unsent(connection, of_exam(exam_id), reports.c.patient_id != patient_id, ~reports.c.is_withdrawal, limit=1)
    )


def holders_of(connection: Connection, exam_id: int) -> list[str]:
    """The destinations that may have got a result of the exam."""
    query = select(outbox.c.destination).select_from(results.join(reports).join(outbox)).distinct()
    return sorted(
        connection.scalars(query.where(results.c.exam_id == exam_id, outbox.c.offered, ~reports.c.is_withdrawal))
    )


def audience(
    connection: Connection, topic: str, configured: Collection[str], is_news: bool, is_withdrawal: bool = False
) -> list[str]:
    """The destinations that the topic's next report must reach. News also goes to those that have heard nothing."""
    entries = connection.execute(_ON_TOPIC, {"topic": topic}).all()
    owed = {entry.destination for entry in entries if entry.offered or (entry.state in UNSENT and not is_withdrawal)}
    missing = owed.difference(configured)
    # A destination that is missing may only have been renamed.
    if missing or (is_news and not (is_withdrawal and entries)):
        owed.update(configured)
    return sorted(owed - {name for name in missing if connection.scalar(_WAS_GIVEN_UP, {"name": name})})


def supersede(connection: Connection, topics: Sequence[str]) -> None:
    """Take what has not been delivered on these topics out of the queue."""
    entries = [entry for topic in topics for entry in connection.execute(_ON_TOPIC, {"topic": topic})]
    if owed := [entry.id for entry in entries if entry.state in UNSENT]:
        connection.execute(outbox.update().where(outbox.c.id.in_(owed)).values(state="superseded"))


def expire(connection: Connection, before: float) -> None:
    """Forget the score orders and rejection notes from before that time."""
    connection.execute(delete(hl7_orders).where(hl7_orders.c.told_at < before))
    connection.execute(delete(rejections).where(rejections.c.received_at < before))
