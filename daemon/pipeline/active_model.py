"""The ultrasound model in force. A promotion takes effect here, without a restart."""

import logging
import time
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from liverd.config.settings import Settings
from liverd.daemon.compute import Workers
from liverd.daemon.encoders import EncoderWeights
from liverd.daemon.logs import describe
from liverd.daemon.pipeline.model_files import EncoderFiles, warm_up
from liverd.daemon.registry import active_bundle
from liverd.daemon.store.database import Database
from liverd.models.bundle import Bundle, read_bundle
from liverd.models.errors import InputError
from liverd.models.ultrasound.spec import FeatureSpec

log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.25
_RETRY_SECONDS = 10


@dataclass(frozen=True)
class Model:
    bundle: Bundle
    encoder: EncoderFiles
    feature_key: str

    @classmethod
    def load(cls, path: Path | None, settings: Settings, download: bool = False) -> Self:
        if path is None:
            raise InputError("The bundled ultrasound model is missing. Install liverd again.")
        bundle = read_bundle(path, "ultrasound")
        spec = FeatureSpec.of(bundle)
        weights = EncoderWeights(settings.encoder_dir, download)
        return cls(bundle, EncoderFiles.locate(spec, weights, settings.compute.device), spec.key)


class ActiveModel:
    """Offers a model only once a worker has loaded it, so that a broken model is never blamed on an image."""

    def __init__(self, settings: Settings, database: Database, workers: Workers) -> None:
        self.device = "cpu"
        self.is_failing = False
        self._settings, self._database, self._workers = settings, database, workers
        self._model = Model.load(self._path_in_force(), settings)
        self._is_ready = False
        self._warming: list[Future[str]] = []
        self._next_check = 0.0

    def current(self) -> Model | None:
        if time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + _CHECK_SECONDS
            self._refresh()
        return self._model if self._is_ready else None

    def doubt(self) -> None:
        """After a failed task, prove the model and the device again before giving out more work."""
        self._is_ready, self._next_check = False, 0.0

    @property
    def is_warming(self) -> bool:
        return bool(self._warming)

    def _refresh(self) -> None:
        path = self._path_in_force()
        try:
            if path != self._model.bundle.path:
                self._is_ready, self._warming = False, []
                self._model = Model.load(path, self._settings)
        except InputError as error:
            self._fail(error)
            return
        if self._is_ready:
            return
        if not self._warming:
            task = (self._model.encoder, self._model.bundle)
            self._warming = [self._workers.submit(warm_up, *task) for _ in range(max(1, self._workers.capacity))]
        if not all(future.done() for future in self._warming):
            self._next_check = 0.0
            return
        warmed, self._warming = self._warming, []
        if failure := next(filter(None, (future.exception() for future in warmed)), None):
            self._fail(failure)
            return
        self.device, self._is_ready, self.is_failing = warmed[0].result(), True, False
        log.info("Grading with %s on %s", self._model.bundle.id, self.device)

    def _fail(self, error: BaseException) -> None:
        self.is_failing, self._next_check = True, time.monotonic() + _RETRY_SECONDS
        log.error(
            "The model can't be loaded, so exams wait: %s", error if isinstance(error, InputError) else describe(error)
        )

    def _path_in_force(self) -> Path | None:
        with self._database.read() as connection:
            return active_bundle(connection, self._settings.state_dir, "ultrasound")
