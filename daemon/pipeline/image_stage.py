"""Analysing images as they arrive, so that little is left to do when an exam ends."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row

from liverd.config.settings import Settings
from liverd.daemon.compute import failure_of
from liverd.daemon.pipeline.active_model import Model
from liverd.daemon.pipeline.analysis import BATCH_IMAGES, Analysis, analyse_images
from liverd.daemon.store.analyses import count_attempt, store_analyses, waiting_images
from liverd.daemon.store.database import Database
from liverd.daemon.store.spool import Spool
from liverd.models.ultrasound.results import SetAside

log = logging.getLogger(__name__)

# The first failure may be a neighbour's in the batch, and a worker may be killed for no fault of the image.
MAX_ATTEMPTS = 4

Submit = Callable[..., Future[Any]]


@dataclass(frozen=True)
class _Task:
    images: list[Row]
    feature_key: str


class ImageStage:
    def __init__(self, settings: Settings, database: Database, submit: Submit) -> None:
        self.running: dict[Future[list[Analysis]], _Task] = {}
        self._limits, self._database, self._submit = settings.limits, database, submit
        self._spool = Spool(settings.state_dir)

    def dispatch(self, model: Model, device: str, free_workers: int) -> None:
        if free_workers <= 0:
            return
        under_way = {image.id for task in self.running.values() for image in task.images}
        with self._database.read() as connection:
            waiting = waiting_images(connection, free_workers * BATCH_IMAGES[device], under_way)
        # An image that was in a failed task runs alone, so that it fails alone.
        batches = [[image] for image in waiting if image.attempts]
        if fresh := [image for image in waiting if not image.attempts]:
            size = -(-len(fresh) // free_workers)
            batches += [fresh[start : start + size] for start in range(0, len(fresh), size)]
        for batch in batches[:free_workers]:
            sources = [self._spool.path(image.file) for image in batch]
            future = self._submit(analyse_images, model.encoder, sources, self._limits)
            self.running[future] = _Task(batch, model.feature_key)

    def collect(self) -> None:
        for future in [future for future in self.running if future.done()]:
            task = self.running[future]
            with self._database.write() as connection:
                if not (failure := failure_of(future)):
                    store_analyses(connection, task.feature_key, list(zip(task.images, future.result(), strict=True)))
                elif (first := task.images[0]).attempts + 1 >= MAX_ATTEMPTS:
                    log.error("Image %d of exam %d is set aside as unreadable: %s", first.id, first.exam_id, failure)
                    store_analyses(connection, task.feature_key, [(first, Analysis(SetAside.UNREADABLE))])
                else:
                    log.warning("Analysing %d images failed, and will be tried again: %s", len(task.images), failure)
                    count_attempt(connection, [image.id for image in task.images])
            del self.running[future]
