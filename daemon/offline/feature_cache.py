"""Features of files seen before, so that training again or comparing settings skips the encoder."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from liverd.config.settings import Settings
from liverd.daemon.compute import open_workers
from liverd.daemon.encoders import EncoderWeights, sha256_of
from liverd.daemon.offline.batches import analyse_all
from liverd.daemon.pipeline.analysis import Analysis
from liverd.daemon.pipeline.model_files import EncoderFiles
from liverd.models.ultrasound.results import SetAside
from liverd.models.ultrasound.spec import FeatureSpec


def cached_analyses(paths: Sequence[Path], spec: FeatureSpec, settings: Settings) -> Iterator[Analysis]:
    """The cache holds features alone, named by the digest of the file: no pixels, names or ids."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "liverd", "features", spec.key)
    entries = [folder / sha256_of(path) for path in paths]
    is_new = [not entry.exists() for entry in entries]
    with ExitStack() as stack:
        if any(is_new):
            encoder = EncoderFiles.locate(
                spec, EncoderWeights(settings.encoder_dir, download=True), settings.compute.device
            )
            workers = stack.enter_context(open_workers(settings, live=False))
            fresh = analyse_all(
                workers, encoder, [path for path, new in zip(paths, is_new, strict=True) if new], settings.limits
            )
        for entry, new in zip(entries, is_new, strict=True):
            yield _remember(entry, next(fresh)) if new else _recall(entry)


def _remember(entry: Path, analysis: Analysis) -> Analysis:
    # A failure may not happen again, and a read-only home only costs speed.
    if analysis.set_aside not in (SetAside.UNREADABLE, SetAside.TOO_LARGE):
        with suppress(OSError):
            entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = entry.with_suffix(f".{os.getpid()}")
            draft.write_bytes(f"{analysis.set_aside or len(analysis.frames)}\n".encode() + (analysis.features or b""))
            draft.replace(entry)
    return analysis


def _recall(entry: Path) -> Analysis:
    outcome, features = entry.read_bytes().split(b"\n", 1)
    if not features:
        return Analysis(SetAside(outcome.decode()))
    # Training needs only how many frames there are.
    return Analysis(None, ((0, ()),) * int(outcome), features)
