"""Running a comparison's fits on the workers. Each result is kept, so an interrupted comparison resumes."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np

from liverd.config.settings import Settings
from liverd.daemon.compute import failure_of, open_workers
from liverd.daemon.offline.batches import run_ahead
from liverd.daemon.offline.progress import with_progress
from liverd.models.errors import InputError
from liverd.models.ultrasound.comparison import Job

_LONGEST_FIT_SECONDS = 7 * 24 * 3600.0


@dataclass(frozen=True)
class ResumingRunner:
    folder: Path
    settings: Settings

    def __call__(self, jobs: Sequence[Job]) -> list[np.ndarray]:
        paths = self.paths(jobs)
        if missing := [(job, path) for job, path in zip(jobs, paths, strict=True) if not path.exists()]:
            self._run(missing)
        return [np.load(path, allow_pickle=False) for path in paths]

    def paths(self, jobs: Sequence[Job]) -> list[Path]:
        """Named by the inputs and by the models' code, so that a stale result is never reused."""
        sources = sorted(Path(str(files("liverd.models.ultrasound"))).rglob("*.py"))
        code = _digest(source.read_text(encoding="utf-8") for source in sources)
        return [self.folder / f"{_digest([code, type(job).__name__, *job.inputs()])}.npy" for job in jobs]

    def _run(self, missing: Sequence[tuple[Job, Path]]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        # These networks are too small to share between threads, and a fit may outlast the limit meant for one exam.
        count = self.settings.compute.workers or min(len(os.sched_getaffinity(0)), len(missing), 16)
        compute = self.settings.compute.model_copy(update={"workers": count, "task_seconds": _LONGEST_FIT_SECONDS})
        with open_workers(self.settings.model_copy(update={"compute": compute}), live=False) as workers:
            finished = run_ahead(missing, lambda item: workers.submit(item[0]), 4 * max(1, workers.capacity))
            for (_, path), future in with_progress(finished, len(missing), "Fitting"):
                if isinstance(error := future.exception(), InputError):
                    raise error
                if failure := failure_of(future):
                    raise InputError(f"A fit failed: {failure}. Run the command again to resume.")
                np.save(draft := path.with_suffix(".part.npy"), future.result())
                draft.replace(path)


def _digest(parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()[:32]
