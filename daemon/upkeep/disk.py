"""Keeping room on the disk. Finished exams' pixels go before any input is refused."""

import logging
import threading
import time
from concurrent.futures import Executor
from contextlib import suppress

from sqlalchemy import ColumnElement, func, select, true
from sqlalchemy.exc import SQLAlchemyError

from liverd.config.settings import Settings
from liverd.daemon.base.loop import POLL_SECONDS, Loop
from liverd.daemon.store import audit, counters
from liverd.daemon.store.database import Database
from liverd.daemon.store.spool import Spool
from liverd.daemon.store.tables.core import exams, images
from liverd.daemon.upkeep.health.disk_space import DiskSpace
from liverd.daemon.upkeep.kept_frames import awaits_keeping, keep_labelled_frames
from liverd.daemon.upkeep.retention import HAS_PIXELS, IS_FINISHED

log = logging.getLogger(__name__)

# After finding nothing to drop. The search is too costly to repeat for every refused image.
_REST_SECONDS, _TIDY_SECONDS = 2, 20
_ROOM_FOR_FRAMES = 64 * 2**20


class DiskKeeper(Loop):
    """Drops the pixels of finished exams while the disk is short: the oldest first, and labelled ones last."""

    def __init__(self, settings: Settings, database: Database, executor: Executor) -> None:
        super().__init__("Freeing disk space")
        self._settings, self._database, self._executor = settings, database, executor
        self._spool = Spool(settings.state_dir)
        self._dropping = threading.Lock()
        self._rests_until = self._tidies_at = 0.0
        # Keeping frames waits for the workers.
        self.pulse.patience = float("inf")

    def step(self) -> float:
        space = DiskSpace.of(self._settings)
        if space.free < space.drop_below and time.monotonic() >= self._tidies_at:
            # Some way past the level, so that this is not repeated for every image.
            wanted_free = (2 * space.drop_below + space.warn_below) // 3
            if not self._drop_until(wanted_free, ~self._awaits_keeping()):
                self._tidies_at = time.monotonic() + _TIDY_SECONDS
                if self._spool.free_bytes() > _ROOM_FOR_FRAMES:
                    keep_labelled_frames(self._settings, self._database, self._executor, time.time())
                    self._drop_until(wanted_free, ~self._awaits_keeping())
        if self._spool.free_bytes() < space.refuse_below:
            self.make_room()
        return POLL_SECONDS

    def make_room(self) -> None:
        """Free enough to take input again, even of labelled exams whose frames are not kept. Any thread may call it."""
        if time.monotonic() < self._rests_until:
            return
        space = DiskSpace.of(self._settings)
        wanted_free = (3 * space.refuse_below + space.drop_below) // 4
        with suppress(SQLAlchemyError):
            self._drop_until(wanted_free, ~self._awaits_keeping())
            # A labelled exam's last pixels are given up only where that ends the refusals.
            if 0 <= space.refuse_below - self._spool.free_bytes() < self._droppable_bytes():
                self._drop_until(wanted_free, true())
        if self._spool.free_bytes() < space.refuse_below:
            self._rests_until = time.monotonic() + _REST_SECONDS

    def _awaits_keeping(self) -> ColumnElement[bool]:
        return awaits_keeping(self._settings, time.time())

    def _droppable_bytes(self) -> int:
        sizes = select(func.sum(images.c.size)).join(exams).where(images.c.file > "", IS_FINISHED)
        with self._database.read() as connection:
            return int(connection.scalar(sizes) or 0)

    def _drop_until(self, wanted_free: int, which: ColumnElement[bool]) -> bool:
        """Return whether so much is free in the end."""
        while self._spool.free_bytes() < wanted_free:
            if not self._drop_oldest(which, wanted_free):
                return False
        return True

    def _drop_oldest(self, which: ColumnElement[bool], wanted_free: int) -> bool:
        """Drop the pixels of a few exams, and return whether there were any."""
        droppable = select(exams.c.id).where(HAS_PIXELS, IS_FINISHED, which)
        with self._dropping:
            with self._database.read() as connection:
                oldest = connection.scalars(droppable.order_by(exams.c.changed_at).limit(20)).all()
            if not oldest:
                return False
            dropped = []
            with self._database.write() as connection:
                still = select(exams.c.id).where(exams.c.id.in_(oldest), IS_FINISHED).order_by(exams.c.changed_at)
                for exam_id in connection.scalars(still).all():
                    if self._spool.free_bytes() >= wanted_free:
                        break
                    # The files go before the commit, because a full disk has no room for one.
                    for name in connection.scalars(
                        select(images.c.file).where(images.c.exam_id == exam_id, images.c.file > "")
                    ):
                        self._spool.remove(name)
                    dropped.append(exam_id)
                if dropped:
                    connection.execute(images.update().where(images.c.exam_id.in_(dropped)).values(file=None))
                    counters.count(connection, "exams_stripped_early", len(dropped))
                    audit.record(
                        connection, "liverd", "retention", f"the disk is short: the pixels of {len(dropped)} exams"
                    )
        if dropped:
            log.warning("The disk is short, so %d finished exams lost their pixels early", len(dropped))
        return True
