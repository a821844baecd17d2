"""Features of files seen before, so that training again or comparing settings skips the encoder."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from liverd.config.settings import Settings
from liverd.daemon.base.result_cache import ResultCache, cache_key
from liverd.daemon.base.user_cache import cache_folder
from liverd.daemon.offline.task_batches import analyse_all
from liverd.daemon.tasks.analysis import Analysis
from liverd.daemon.tasks.encoder_weights import sha256_of
from liverd.daemon.tasks.executors import open_workers
from liverd.daemon.tasks.image_reading import ViewRules
from liverd.daemon.tasks.model_files import EncoderFiles
from liverd.models.ultrasound.features.spec import FeatureSpec
from liverd.models.ultrasound.results import SetAside


def cached_analyses(paths: Sequence[Path], spec: FeatureSpec, settings: Settings) -> Iterator[Analysis]:
    """The analysis of each file, in order.

    The cache is in the user's home. It holds features alone, named by the file's digest: no pixels, names or ids.
    """
    setup = cache_key([spec.key, ViewRules.of(settings.ultrasound)])[:16]
    folder = cache_folder("features") / setup
    cache, keys = ResultCache(folder), [sha256_of(path) for path in paths]
    is_new = [key not in cache for key in keys]
    with ExitStack() as stack:
        if any(is_new):
            encoder = EncoderFiles.locate(spec, settings, download=True)
            workers = stack.enter_context(open_workers(settings, live=False))
            fresh = analyse_all(
                workers, encoder, [path for path, new in zip(paths, is_new, strict=True) if new], settings.limits
            )
        for key, new in zip(keys, is_new, strict=True):
            yield _remember(cache, key, next(fresh)) if new else _recall(cache[key])


def _remember(cache: ResultCache, key: str, analysis: Analysis) -> Analysis:
    # A failure may not happen again, and a read-only home only costs speed.
    if analysis.set_aside not in (SetAside.UNREADABLE, SetAside.TOO_LARGE):
        with suppress(OSError):
            cache[key] = f"{analysis.set_aside or len(analysis.frames)}\n".encode() + (analysis.features or b"")
    return analysis


def _recall(entry: bytes) -> Analysis:
    outcome, features = entry.split(b"\n", 1)
    if not features:
        return Analysis(SetAside(outcome.decode()))
    # Training needs only how many frames there are.
    return Analysis(None, ((0, ()),) * int(outcome), features)
