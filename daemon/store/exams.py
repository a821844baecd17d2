"""The life of an exam: open while it gathers and is graded, then done, or held for a person. Any can be withdrawn."""

import time
from collections.abc import Collection, Iterable

from sqlalchemy import ColumnElement, Connection, case, select

from liverd.daemon.base.batching import batches
from liverd.daemon.store import outbox as queue
from liverd.daemon.store.changes import mark_changed
from liverd.daemon.store.tables.core import analyses, exams, images, outbox, reports
from liverd.models.ultrasound.results import Exclusion, SetAside, Withdrawal

# In place of a deadline: the exam is graded again, after those that have just arrived.
BACKGROUND = 0.0
# The images that count.
COUNTING = (images.c.state != "conflict") & images.c.excluded.is_(None)
OPEN_UNLESS_HELD = case((exams.c.state == "held", "held"), else_="open")


def reopen(connection: Connection, exam_ids: Iterable[int], regrade: bool = False) -> None:
    """Have exams looked at again. Without `regrade` the grade stands. Only a changed report is sent."""
    for batch in batches(exam_ids):
        revise(connection, exams.c.id.in_(batch), **({"regrade": True} if regrade else {}))


def reprocess(connection: Connection, exam_id: int) -> None:
    """Grade again with the current model, giving images that could not be read another try."""
    stored = (images.c.exam_id == exam_id) & images.c.file.is_not(None) & COUNTING
    connection.execute(images.update().where(stored).values(state="received", attempts=0, urgent=False))
    deadline = case((exams.c.state == "done", BACKGROUND), else_=exams.c.quiet_until)
    revise(connection, exams.c.id == exam_id, regrade=True, quiet_until=deadline)


def withdraw(connection: Connection, exam_id: int, cause: Withdrawal, heir_id: int | None = None) -> None:
    """Make an exam count for nothing. What has not left stays, and what has is taken back by the exam stage."""
    revise(connection, exams.c.id == exam_id, state="open", hold_reason=None, withdrawn=cause.value, heir_id=heir_id)
    unsent = queue.unsent(connection, queue.of_exam(exam_id), ~reports.c.is_withdrawal)
    connection.execute(
        outbox.update().where(outbox.c.id.in_([entry.id for entry in unsent])).values(state="superseded")
    )


def exclude_images(connection: Connection, exam_id: int, sop_instance_uids: Collection[str], why: Exclusion) -> int:
    """Stop images counting, for grading and for training. Return how many did until now.

    The exam is graded again on the rest, or withdrawn if none is left.
    """
    count = _mark(connection, exam_id, sop_instance_uids, images.c.excluded.is_(None), why.value)
    is_standing = connection.scalar(select(exams.c.withdrawn.is_(None)).where(exams.c.id == exam_id))
    if count and is_standing:
        if connection.scalar(select(images.c.id).where(images.c.exam_id == exam_id, COUNTING).limit(1)):
            reopen(connection, [exam_id], regrade=True)
        else:
            withdraw(connection, exam_id, Withdrawal.NO_IMAGES_LEFT)
    return count


def include_images(connection: Connection, exam_id: int, sop_instance_uids: Collection[str], why: Exclusion) -> int:
    """Undo `exclude_images` for the images that were excluded for this reason, and return how many."""
    if count := _mark(connection, exam_id, sop_instance_uids, images.c.excluded == why.value, None):
        note_more_images(connection, exam_id)
        reopen(connection, [exam_id], regrade=True)
    return count


def note_more_images(connection: Connection, exam_id: int) -> None:
    """An exam that was withdrawn only for want of images counts again."""
    emptied = (exams.c.id == exam_id) & (exams.c.withdrawn == Withdrawal.NO_IMAGES_LEFT.value)
    connection.execute(exams.update().where(emptied).values(withdrawn=None))


def _mark(
    connection: Connection, exam_id: int, uids: Collection[str], which: ColumnElement[bool], excluded: str | None
) -> int:
    change = images.update().where(images.c.exam_id == exam_id, which).values(excluded=excluded)
    return sum(
        connection.execute(change.where(images.c.sop_instance_uid.in_(batch))).rowcount for batch in batches(uids)
    )


def replace_unreadable(connection: Connection, exam_id: int, sop_instance_uid: str) -> bool:
    """Let a later copy stand in for one that could not be read, so that sending it again repairs the exam."""
    copies = (images.c.exam_id == exam_id) & (images.c.sop_instance_uid == sop_instance_uid)
    unreadable = connection.scalar(
        select(images.c.id)
        .join(analyses)
        .where(copies, images.c.state == "analysed", analyses.c.set_aside == SetAside.UNREADABLE.value)
    )
    if unreadable is None:
        return False
    later = connection.scalar(select(images.c.id).where(copies, images.c.id > unreadable).order_by(images.c.id))
    if later is None:
        return False
    connection.execute(images.update().where(images.c.id == unreadable).values(state="conflict"))
    connection.execute(images.update().where(images.c.id == later).values(state="received"))
    return True


def revise(connection: Connection, which: ColumnElement[bool], **values: object) -> int:
    """Change exams, and have the exam stage take them up again. A held one stays held, unless `state` is given."""
    change = {"state": OPEN_UNLESS_HELD, "revision": exams.c.revision + 1, "changed_at": time.time()} | values
    return connection.execute(exams.update().where(which).values(change)).rowcount


def note_grades_seen(connection: Connection, exam_ids: Collection[int]) -> None:
    """From now on, a label of these exams may be swayed by liverd's grade, and the worklist may use that grade."""
    unseen = exams.update().where(exams.c.id.in_(exam_ids), exams.c.grade_visible_at.is_(None))
    patient_ids = connection.scalars(unseen.values(grade_visible_at=time.time()).returning(exams.c.patient_id)).all()
    mark_changed(connection, set(patient_ids), live=False)
