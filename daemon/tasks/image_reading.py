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
    """An image that its order sets aside is not even decoded."""
    from liverd.daemon.formats.dicom.decoding import Undecodable, decode_frames
    from liverd.daemon.formats.dicom.order import read_order
    from liverd.models.ultrasound.cleaning.packing import unpack_frames
    from liverd.models.ultrasound.cleaning.repeats import without_repeats

    if isinstance(source, bytes):
        return unpack_frames(source)
    if reason := set_aside_by_order(read_order(source), rules.orders):
        return reason
    try:
        frames = without_repeats(decode_frames(source, limits).frames)
    except Undecodable as error:
        return error.reason
    outcomes = _clean_wanted(frames, rules)
    if usable := [(frame, cleaned) for frame, cleaned in outcomes if isinstance(cleaned, CleanFrame)]:
        (screen, first), digest = usable[0], xxh3_128()
        for frame in (screen, usable[-1][0]):
            digest.update(np.ascontiguousarray(frame.pixels).data)
        return with_labels([(screen, replace(first, screen_digest=digest.hexdigest())), *usable[1:]], rules)
    reasons = Counter(reason for _, reason in outcomes if isinstance(reason, SetAside))
    return max(reasons, key=reasons.__getitem__, default=SetAside.UNREADABLE)


def _clean_wanted(frames: Sequence[Frame], rules: ViewRules) -> list[tuple[Frame, CleanFrame | SetAside]]:
    """Of a clip that is labelled as one other organ at both ends, only those two frames."""
    from liverd.models.ultrasound.anatomy.views import may_show_liver
    from liverd.models.ultrasound.cleaning import clean_frame

    if len(frames) <= 2:
        return [(frame, clean_frame(frame)) for frame in frames]
    first, last = ((frame, clean_frame(frame)) for frame in (frames[0], frames[-1]))
    ends = [(frame, cleaned) for frame, cleaned in (first, last) if isinstance(cleaned, CleanFrame)]
    organs = {cleaned.named_organ for _, cleaned in with_labels(ends, rules)} if len(ends) == 2 else set()
    if len(organs) == 1 and not may_show_liver(*organs):
        return [first, last]
    return [first, *((frame, clean_frame(frame)) for frame in frames[1:-1]), last]


def with_labels(frames: Sequence[tuple[Frame, CleanFrame]], rules: ViewRules) -> list[tuple[int, CleanFrame]]:
    """Read the label off each screen. A clip whose first and last frames agree is taken to keep its label."""
    with _one_reader:
        reader = _label_reader(rules.words)

    def organ(screen: Frame, cleaned: CleanFrame) -> str:
        return reader.organ(screen.pixels, 0 if cleaned.was_flipped else min(y for _, y in cleaned.outline))

    ends = {organ(*frames[row]) for row in {0, len(frames) - 1}}
    organs = [*ends] * len(frames) if len(ends) == 1 else [organ(*pair) for pair in frames]
    return [
        (frame.number, replace(cleaned, named_organ=named))
        for (frame, cleaned), named in zip(frames, organs, strict=True)
    ]


@lru_cache(maxsize=2)
def _label_reader(words: tuple[tuple[str, str], ...]) -> "LabelReader":
    from liverd.models.ultrasound.anatomy.label_reader import LabelReader

    return LabelReader(dict(words))
