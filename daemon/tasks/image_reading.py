"""From one stored image to its cleaned frames, each with the organ that its label names."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from xxhash import xxh3_128

from liverd.config.operation import Limits
from liverd.config.ultrasound import Ultrasound
from liverd.models.ultrasound.anatomy.orders import OrderRules, set_aside_by_order
from liverd.models.ultrasound.frames import CleanFrame, Frame
from liverd.models.ultrasound.results import SetAside

if TYPE_CHECKING:
    from liverd.models.ultrasound.anatomy.label_reader import LabelReader

# A DICOM file, or the packed frames that were kept from one.
ImageSource = Path | bytes
# Each usable frame with its number, or why there is none.
ReadImage = list[tuple[int, CleanFrame]] | SetAside
_one_reader = threading.Lock()


@dataclass(frozen=True)
class ViewRules:
    """A site's own words for burned-in labels, and its own terms for orders."""

    words: tuple[tuple[str, str], ...] = ()
    orders: OrderRules = field(default_factory=OrderRules)

    @classmethod
    def of(cls, table: Ultrasound) -> Self:
        lists = (table.liver_studies, table.other_studies, table.contrast_studies, table.ignored_terms)
        return cls(tuple(table.words.items()), OrderRules(*map(tuple, lists)))


def read_image(source: ImageSource, rules: ViewRules, limits: Limits) -> ReadImage:
    """An image that its order sets aside is not decoded, and of a clip of another organ only the two ends are."""
    from liverd.daemon.formats.dicom.decoding import FrameDecoder, Undecodable
    from liverd.daemon.formats.dicom.order import read_order
    from liverd.models.ultrasound.cleaning.packing import unpack_frames
    from liverd.models.ultrasound.cleaning.repeats import without_repeats

    if isinstance(source, bytes):
        return unpack_frames(source)
    if reason := set_aside_by_order(read_order(source), rules.orders):
        return reason
    screens = _Screens(rules)
    try:
        with source.open("rb") as stream:
            decoder = FrameDecoder(stream, limits)
            ends = decoder.ends()
            frames = ends if len(ends) == 2 and screens.name_one_other_organ(ends) else decoder.sample().frames
    except Undecodable as error:
        return error.reason
    return screens.usable(without_repeats(frames))


class _Screens:
    """Cleans the frames of one image and reads their labels, each at most once."""

    def __init__(self, rules: ViewRules) -> None:
        self._rules = rules
        self._cleaned: dict[int, CleanFrame | SetAside] = {}
        self._organs: dict[int, str] = {}

    def name_one_other_organ(self, frames: Sequence[Frame]) -> bool:
        from liverd.models.ultrasound.anatomy.views import may_show_liver

        organs = [self._organ(*pair) for pair in self._clean(frames)]
        return len(organs) == len(frames) and len(set(organs)) == 1 and not may_show_liver(organs[0])

    def usable(self, frames: Sequence[Frame]) -> ReadImage:
        """A clip whose first and last usable frames agree is taken to keep its label."""
        if not (pairs := self._clean(frames)):
            reasons = Counter(reason for reason in self._cleaned.values() if isinstance(reason, SetAside))
            return max(reasons, key=reasons.__getitem__)
        digest, ends = xxh3_128(), (pairs[0], pairs[-1])
        for frame, _ in ends:
            digest.update(np.ascontiguousarray(frame.pixels).data)
        first, last = (self._organ(*pair) for pair in ends)
        organs = [first if first == last else self._organ(*pair) for pair in pairs]
        return [
            (frame.number, replace(cleaned, named_organ=organ, screen_digest=digest.hexdigest()))
            for (frame, cleaned), organ in zip(pairs, organs, strict=True)
        ]

    def _clean(self, frames: Sequence[Frame]) -> list[tuple[Frame, CleanFrame]]:
        """Each frame that has a fan, with that fan."""
        from liverd.models.ultrasound.cleaning import clean_frame

        self._cleaned |= {frame.number: clean_frame(frame) for frame in frames if frame.number not in self._cleaned}
        return [(frame, fan) for frame in frames if isinstance(fan := self._cleaned[frame.number], CleanFrame)]

    def _organ(self, frame: Frame, cleaned: CleanFrame) -> str:
        if frame.number not in self._organs:
            self._organs[frame.number] = read_label(frame, cleaned, self._rules)
        return self._organs[frame.number]


def read_label(frame: Frame, cleaned: CleanFrame, rules: ViewRules) -> str:
    """The organ that the text on a screen names."""
    with _one_reader:
        reader = _label_reader(rules.words)
    return reader.organ(frame.pixels, 0 if cleaned.was_flipped else min(y for _, y in cleaned.outline))


@lru_cache(maxsize=2)
def _label_reader(words: tuple[tuple[str, str], ...]) -> "LabelReader":
    from liverd.models.ultrasound.anatomy.label_reader import LabelReader

    return LabelReader(dict(words))
