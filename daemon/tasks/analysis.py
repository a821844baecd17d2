"""From stored images to features. The daemon, `replay` and `train` all run this on their workers."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors.numpy import load, save

from liverd.config.operation import Limits
from liverd.daemon.tasks.devices import device_kind, thread_count
from liverd.daemon.tasks.image_reading import ImageSource, ReadImage, ViewRules, read_image
from liverd.daemon.tasks.model_files import EncoderFiles, extractor_for
from liverd.models.ultrasound.frames import Features
from liverd.models.ultrasound.results import SetAside

if TYPE_CHECKING:
    from liverd.models.ultrasound.features.extraction import Extractor

# Images in one task. A GPU wants many, from whatever exams, and a CPU gains little past a few.
BATCH_IMAGES = {"cpu": 16, "cuda": 64}
# Bounds the graph and the memory for an exam of hundreds of clips.
MAX_EXAM_FRAMES = 2000
_FRAMES_PER_PASS = 32


@dataclass(frozen=True)
class Analysis:
    """One image's usable frames, or why it has none."""

    set_aside: SetAside | None = None
    # The number and the outline of each usable frame.
    frames: tuple[tuple[int, Any], ...] = ()
    # In the safetensors format.
    features: bytes | None = None
    # Of its screens as decoded, by which a copy is known under another patient.
    screen_digest: str | None = None


def analyse_images(encoder: EncoderFiles, sources: Sequence[ImageSource], limits: Limits) -> list[Analysis]:
    """Decode, clean and encode images. One analysis for each, in order."""
    extractor = extractor_for(encoder)
    analyses: list[Analysis] = []
    waiting: list[ReadImage] = []
    for cleaned in _read_ahead(sources, encoder.rules, limits, device_kind(encoder.device)):
        waiting.append(cleaned)
        if sum(len(item) for item in waiting if isinstance(item, list)) >= _FRAMES_PER_PASS:
            analyses += _encode(extractor, waiting)
            waiting = []
    return analyses + _encode(extractor, waiting)


def frames_to_keep(sources: Sequence[Path], frames_each: int, rules: ViewRules, limits: Limits) -> list[bytes | None]:
    """For each image, an even sample of its cleaned frames, packed. None where it has none, or its file is lost."""
    from liverd.models.ultrasound.cleaning.packing import pack_frames

    packed: list[bytes | None] = []
    for source in sources:
        frames = read_image(source, rules, limits) if source.exists() else SetAside.UNREADABLE
        packed.append(None if isinstance(frames, SetAside) else pack_frames(frames[:: -(-len(frames) // frames_each)]))
    return packed


def join_features(analyses: Sequence[Analysis]) -> tuple[Features, list[tuple[int, int]]]:
    """An exam's features, and for each of their rows the position of its image and of its frame."""
    from liverd.models.ultrasound.features.survey import with_survey

    # Contrast stays in the liver for minutes, so it spoils the plain images of its study too.
    if any(analysis.set_aside == SetAside.CONTRAST for analysis in analyses):
        return {}, []
    usable = {position: analysis for position, analysis in enumerate(analyses) if analysis.features}
    is_large = sum(len(analysis.frames) for analysis in usable.values()) > MAX_EXAM_FRAMES
    parts, places = [], []
    for position, analysis in usable.items():
        count = len(analysis.frames)
        kept = min(count, max(1, MAX_EXAM_FRAMES // len(usable))) if is_large else count
        rows = np.arange(kept) * count // kept
        parts.append({name: array[rows] for name, array in with_survey(load(analysis.features or b"")).items()})
        places += [(position, int(row)) for row in rows]
    return {name: np.concatenate([part[name] for part in parts]) for name in (parts[0] if parts else ())}, places


def _read_ahead(sources: Sequence[ImageSource], rules: ViewRules, limits: Limits, device: str) -> Iterator[ReadImage]:
    """Spare threads decode while the encoder runs, a bounded way ahead of it."""
    threads = thread_count()
    if threads == 1 and device == "cpu":
        yield from (read_image(source, rules, limits) for source in sources)
        return
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[ReadImage]] = deque()
        for source in sources:
            ahead.append(pool.submit(read_image, source, rules, limits))
            if len(ahead) > 2 * threads:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def _encode(extractor: "Extractor", images: Sequence[ReadImage]) -> list[Analysis]:
    frames = [frame for image in images if isinstance(image, list) for _, frame in image]
    features = extractor.extract(frames) if frames else {}
    analyses, start = [], 0
    for image in images:
        if isinstance(image, SetAside):
            analyses.append(Analysis(image))
            continue
        own = {name: np.ascontiguousarray(array[start : start + len(image)]) for name, array in features.items()}
        outlines = tuple((number, np.round(frame.outline, 1).tolist()) for number, frame in image)
        analyses.append(Analysis(None, outlines, save(own), image[0][1].screen_digest))
        start += len(image)
    return analyses
