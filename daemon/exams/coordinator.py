"""The thread that hands stored work to the workers and stores what comes back."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from liverd.config.settings import Settings
from liverd.daemon.base.clock import steady_time
from liverd.daemon.base.loop import POLL_SECONDS, STALL_SECONDS, Loop
from liverd.daemon.exams.active_model import ActiveModel
from liverd.daemon.exams.exam_stage import ExamStage
from liverd.daemon.exams.image_stage import ImageStage
from liverd.daemon.store.database import Database
from liverd.daemon.store.tables.core import exams
from liverd.daemon.tasks.executors import Workers, failure_of

# Arrivals wake the loop only this often, so that a burst is analysed in batches.
_GATHER_SECONDS = 0.05


class Coordinator(Loop):
    """The loop that gives waiting images and finished exams to the workers, and stores their results."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        workers: Workers,
        device_uid: str,
        is_receiving: Callable[[str, float], bool],
        on_queued: Callable[[], None],
    ) -> None:
        super().__init__("The pipeline")
        self.model = ActiveModel(settings, database, workers)
        self._workers = workers
        self._images = ImageStage(settings, database, self._submit)
        self._exams = ExamStage(settings, database, self._submit, device_uid, is_receiving, on_queued)
        self._awake_until = 0.0
        self._longest_task = settings.compute.task_seconds + STALL_SECONDS
        self._unfinished: set[Future[Any]] = set()
        self._waiting_since = self._had_workers_at = time.monotonic()
        with database.write() as connection:
            # Only a clock that has been set back can leave a deadline this far ahead.
            latest = steady_time() + settings.dicom.quiet_seconds
            unfinished = exams.c.state.in_(["open", "held"]) & (exams.c.quiet_until > latest)
            connection.execute(exams.update().where(unfinished).values(quiet_until=latest))

    def note_arrival(self) -> None:
        """Tell the loop that an image has been stored. Safe to call from any thread."""
        was_asleep = time.monotonic() >= self._awake_until
        self._awake_until = time.monotonic() + 2 * _GATHER_SECONDS
        if was_asleep:
            self.wake()

    def step(self) -> float:
        self._images.collect()
        if self._workers.capacity:
            self._had_workers_at = time.monotonic()
        model = self.model.current()
        if model is None:
            return _GATHER_SECONDS if self.model.is_warming else POLL_SECONDS
        # A draft may queue behind a batch, as finishing an exam comes before starting another.
        delay = self._exams.advance(model, self._workers.capacity - self._exams.running)
        if not self.stopping.is_set():
            capacity = self._workers.capacity
            self._images.dispatch(model, self.model.device, max(1, capacity) - len(self._images.running), capacity)
        return min(delay, _GATHER_SECONDS) if time.monotonic() < self._awake_until else delay

    def is_drained(self) -> bool:
        return not (self._images.running or self._exams.running)

    def are_workers_stuck(self) -> bool:
        """Whether a cluster has lost all its workers, or no task has ended for longer than one may run."""
        if time.monotonic() - self._had_workers_at > STALL_SECONDS and not self._workers.capacity:
            return True
        return bool(self._unfinished) and time.monotonic() - self._waiting_since > self._longest_task

    def _submit(self, task: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future = self._workers.submit(task, *arguments)
        if not self._unfinished:
            self._waiting_since = time.monotonic()
        self._unfinished.add(future)
        future.add_done_callback(self._on_done)
        return future

    def _on_done(self, future: Future[Any]) -> None:
        self._waiting_since = time.monotonic()
        self._unfinished.discard(future)
        if failure_of(future):
            self.model.distrust()
        self.wake()
