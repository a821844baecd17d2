"""Finding the lines of text on a scanner's screen.

A general text detector takes twenty times as long as all else that is done to a frame. Screens are simpler than
photographs: their letters are bright, sharp and level, and no echo is all three.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

import cv2
import numpy as np

# Larger screens are shrunk to about this many rows, at which letters are 7 to 40 pixels high.
_ROWS = 700
_LOWEST, _HIGHEST, _NARROWEST = 6, 48, 12
# In grey levels: how bright ink is, how far above its background, and how abruptly it ends.
_LEAST_INK, _LEAST_CONTRAST, _LEAST_STEP = 110, 36, 52
_MOST_LINES = 40
# In boxes, of which a letter with a hole may have two.
_SHORT_LINE = 4
# Left, top, width and height.
Box = Sequence[int]
_AROUND_A_STROKE = np.ones((7, 7), np.uint8)


def text_lines(screen: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Each line as bright ink on black, with the screen's row at its middle. The largest letters come first."""
    shrink = max(1, round(len(screen) / _ROWS))
    if shrink > 1:
        screen = cv2.resize(screen, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    # The brightest channel, in which coloured ink is as bright as white.
    grey = screen if screen.ndim == 2 else reduce(cv2.max, cv2.split(screen))
    background = cv2.resize(cv2.medianBlur(np.ascontiguousarray(grey[::6, ::6]), 5), grey.shape[::-1])
    contrast = cv2.subtract(grey, background)
    for left, top, width, height in sorted(_lines(_letters(grey, contrast), grey.shape), key=lambda box: -box[3])[
        :_MOST_LINES
    ]:
        margin = max(2, height // 4)
        ink = contrast[max(0, top - margin) : top + height + margin, max(0, left - margin) : left + width + margin]
        # What is left of the tissue behind a label goes, so that the same label gives the same picture.
        yield shrink * (top + height / 2), cv2.threshold(ink, 0.3 * float(ink.max()), 0, cv2.THRESH_TOZERO)[1]


def _letters(grey: np.ndarray, contrast: np.ndarray) -> list[Box]:
    """The boxes of letter-sized strokes."""
    # A stroke has more than half the contrast of the brightest ink nearby.
    is_stroke = contrast > cv2.dilate(contrast, _AROUND_A_STROKE) // 2
    ink = (is_stroke & (contrast >= _LEAST_CONTRAST) & (grey >= _LEAST_INK)).view(np.uint8)
    outlines: Sequence[np.ndarray] = cv2.findContours(ink, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    boxed = [(outline, cv2.boundingRect(outline)) for outline in outlines if len(outline) >= 2 * (_LOWEST - 1)]
    if not (
        sized := [(outline, box) for outline, box in boxed if _LOWEST <= box[3] <= _HIGHEST and box[2] <= 12 * box[3]]
    ):
        return []
    # Across the beams an echo never ends abruptly.
    x, y = np.concatenate([outline for outline, _ in sized])[:, 0].T
    beside = grey[y, np.clip(x + np.array([[-1], [0], [1]]), 0, grey.shape[1] - 1)]
    lengths = np.array([len(outline) for outline, _ in sized])
    abrupt = np.add.reduceat(np.ptp(beside, axis=0) >= _LEAST_STEP, lengths.cumsum() - lengths, dtype=int) / lengths
    return [box for (_, box), share in zip(sized, abrupt.tolist(), strict=True) if share > 0.42]


def _lines(letters: list[Box], shape: tuple[int, ...]) -> list[Box]:
    """Letters that stand level and close together, as the boxes of lines."""
    bands = np.zeros(shape, np.uint8)
    for left, top, width, height in letters:
        reach, inset = round(0.7 * height), height // 3
        bands[top + inset : top + height - inset, max(0, left - reach) : left + width + reach] = 1
    lines, middles = [], [(box, box[1] + box[3] // 2) for box in letters]
    for outline in cv2.findContours(bands, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        _, top, _, rows = cv2.boundingRect(outline)
        level = [(box, row) for box, row in middles if top <= row < top + rows]
        own = [box for box, row in level if cv2.pointPolygonTest(outline, (box[0], row), False) >= 0]
        if own := _without_strays(own):
            corners = [(x + right, y + down) for x, y, w, h in own for right, down in ((0, 0), (w - 1, h - 1))]
            line = cv2.boundingRect(np.array(corners, np.int32))
            # One narrow blob is speckle or an arrowhead. Letters that touch make a wide one.
            if line[2] >= max(_NARROWEST, (1.1 if len(own) > 1 else 1.8) * line[3]):
                lines.append(line)
    return lines


def _without_strays(boxes: list[Box]) -> list[Box]:
    """A short label's letters share a baseline, which a ruler's number and its tick do not."""
    if len(boxes) > _SHORT_LINE:
        return boxes
    bottoms = [top + height for _, top, _, height in boxes]
    return [
        box
        for box, bottom in zip(boxes, bottoms, strict=True)
        if box[2] >= 1.8 * box[3] or sum(abs(bottom - other) <= 1 + box[3] // 12 for other in bottoms) > 1
    ]
