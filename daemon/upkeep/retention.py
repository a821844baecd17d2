"""Removing what has been kept long enough. Unfinished work is never removed, however old."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from sqlalchemy import ColumnElement, delete, select

from liverd.config.settings import Settings
from liverd.daemon.clock import steady_time
from liverd.daemon.labels import store as labels
from liverd.daemon.labs import upkeep as labs
from liverd.daemon.store import audit
from liverd.daemon.store.database import Database
from liverd.daemon.store.spool import Spool
from liverd.daemon.store.tables import core
from liverd.daemon.store.tables.core import exams, images, outbox, pull_requests, reports, results

log = logging.getLogger(__name__)

DAY = 86400
# Short transactions, so that receiving never waits long.
_BATCH = 200
# Far longer than any object takes to get its row.
_ORPHAN_SECONDS = 6 * 3600

_IS_WAITING = select(outbox.c.id).where(outbox.c.report_id == reports.c.id, outbox.c.state == "waiting").exists()
_OWES_REPORT = (
    select(outbox.c.id)
    .select_from(results.join(reports).join(outbox))
    .where(results.c.exam_id == exams.c.id, outbox.c.state == "waiting")
    .correlate(exams)
    .exists()
)
_IS_ANALYSING = select(images.c.id).where(images.c.exam_id == exams.c.id, images.c.state == "received")
_IS_FINISHED = (exams.c.state == "done") & ~_OWES_REPORT & ~_IS_ANALYSING.correlate(exams).exists()


def keep_house(settings: Settings, database: Database, now: float | None = None) -> None:
    # A clock that jumps ahead must not age everything at once.
    now = now or min(time.time(), steady_time())
    spool, keep = Spool(settings.state_dir), settings.retention
    expired = now - keep.result_days * DAY
    image_count = _remove_pixels(database, spool, now - keep.image_days * DAY)
    exam_count = _remove_exams(database, spool, _IS_FINISHED & (exams.c.changed_at < expired))
    with database.write() as connection:
        old_scores = reports.c.result_id.is_(None) & (reports.c.created_at < now - keep.message_days * DAY)
        connection.execute(delete(reports).where(old_scores, ~_IS_WAITING))
        connection.execute(delete(pull_requests).where(pull_requests.c.requested_at < expired))
        connection.execute(delete(core.audit).where(core.audit.c.at < expired))
        if image_count or exam_count:
            audit.record(connection, "liverd", "retention", f"removed {image_count} images and {exam_count} exams")
    labs.apply_retention(database, settings, now)
    labels.apply_retention(database, settings, now)
    remove_orphans(database, spool, now - _ORPHAN_SECONDS)


def _remove_exams(database: Database, spool: Spool, which: ColumnElement[bool]) -> int:
    """Everything else that belongs to an exam goes with its row."""
    removed = 0
    while True:
        with database.write() as connection:
            ids = connection.scalars(select(exams.c.id).where(which).limit(_BATCH)).all()
            files = connection.scalars(select(images.c.file).where(images.c.exam_id.in_(ids))).all()
            connection.execute(delete(exams).where(exams.c.id.in_(ids)))
        if not ids:
            return removed
        _unlink(spool, files)
        removed += len(ids)


def remove_orphans(database: Database, spool: Spool, older_than: float) -> None:
    """Files that a crash left without a row. None of them was acknowledged."""
    names = spool.names()
    while batch := set(islice(names, 500)):
        with database.read() as connection:
            batch -= set(connection.scalars(select(images.c.file).where(images.c.file.in_(batch))))
        for name in batch:
            with suppress(FileNotFoundError):
                if spool.path(name).stat().st_mtime < older_than:
                    spool.remove(name)


def _remove_pixels(database: Database, spool: Spool, before: float) -> int:
    """The features stay, so the cohort keeps growing."""
    old = (
        select(images.c.id)
        .join_from(images, exams)
        .where(images.c.file > "", exams.c.changed_at < before, _IS_FINISHED)
    )
    with database.read() as connection:
        candidates = iter(connection.scalars(old).all())
    removed = 0
    while batch := list(islice(candidates, _BATCH)):
        with database.write() as connection:
            rows = connection.execute(old.add_columns(images.c.file).where(images.c.id.in_(batch))).all()
            connection.execute(images.update().where(images.c.id.in_([row.id for row in rows])).values(file=None))
        _unlink(spool, [row.file for row in rows])
        removed += len(rows)
    return removed


def _unlink(spool: Spool, files: Sequence[str | None]) -> None:
    for name in filter(None, files):
        spool.remove(name)
