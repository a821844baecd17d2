"""A task together with the files that it names, so that workers need no shared disk.

Images travel with each task. Bundles and encoder weights are sent only to a worker that lacks them.
"""

import hashlib
import io
import pickle
import signal
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from liverd.daemon.tasks.executors import outcome_of


class ModelsMissing(Exception):
    """The worker has not been sent these models yet."""


@dataclass(frozen=True, repr=False)
class Parcel:
    """A pickled task with the contents of the files that it names."""

    task: bytes
    # As arrays, which Dask sends without copying them into the pickle.
    images: dict[str, np.ndarray]
    # Where each model is on the sender, and its files by their place on the worker once they are enclosed.
    models: dict[str, Path]
    model_files: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, task: Callable[[], Any]) -> Self:
        images: dict[str, np.ndarray] = {}
        models: dict[str, Path] = {}

        class Packer(pickle.Pickler):
            def persistent_id(self, item: Any) -> str | None:
                if not isinstance(item, Path):
                    return None
                if item.is_dir() or item.suffix == ".safetensors":
                    models[name := _model_name(item, item.stat().st_mtime_ns)] = item
                else:
                    images[name := f"{len(images)}.dcm"] = np.fromfile(item, np.uint8)
                return name

        Packer(packed := io.BytesIO()).dump(task)
        return cls(packed.getvalue(), images, models)

    def with_models(self) -> Self:
        files = {
            str(name / file.relative_to(path)): np.fromfile(file, np.uint8)
            for name, path in self.models.items()
            for file in _files_of(path)
        }
        return replace(self, model_files=files)


def open_parcel(parcel: Parcel, seconds: float) -> tuple[Any, Exception | None]:
    """Unpack a parcel on a Dask worker, and run its task."""
    from distributed import get_worker

    home = Path(get_worker().local_directory)
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        for name, content in (parcel.images | parcel.model_files).items():
            Path(scratch, name).parent.mkdir(exist_ok=True)
            Path(scratch, name).write_bytes(content.data)
        for name in parcel.models:
            if not (home / name).exists():
                if not parcel.model_files:
                    return None, ModelsMissing()
                Path(scratch, name).rename(home / name)

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, name: str) -> Path:
                return Path(home if name in parcel.models else scratch, name)

        # Nothing can interrupt a hung decoder, so the alarm ends the process and its supervisor starts another.
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            return outcome_of(lambda: Unpacker(io.BytesIO(parcel.task)).load()())
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


def _files_of(path: Path) -> list[Path]:
    return sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]


@lru_cache(maxsize=32)
def _model_name(path: Path, _changed: int) -> str:
    digest = hashlib.sha256()
    for file in _files_of(path):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:24] + path.suffix
