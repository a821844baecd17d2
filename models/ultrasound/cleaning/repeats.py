"""Frames of a clip that show the same picture again, as a frozen screen and a video capture do."""

from collections.abc import Sequence

import cv2
import numpy as np

from liverd.models.ultrasound.frames import Frame

# In blocks of 4 x 4 pixels. Noise and compression move none by more grey levels, and live speckle moves most.
_HALVINGS, _SAME_LEVEL = 2, 3
# Room for a frame counter, and too little for a label or a colour box.
_MOST_CHANGED_SHARE = 0.0005


def without_repeats(frames: Sequence[Frame]) -> list[Frame]:
    """The first of each run of like frames. Grading counts a copy of a frame once in any case."""
    if len(frames) < 2:
        return list(frames)
    kept, last = [frames[0]], _blocks(frames[0].pixels)
    for frame in frames[1:]:
        blocks = _blocks(frame.pixels)
        if blocks.shape != last.shape or np.mean(cv2.absdiff(blocks, last) > _SAME_LEVEL) > _MOST_CHANGED_SHARE:
            kept.append(frame)
            last = blocks
    return kept


def _blocks(pixels: np.ndarray) -> np.ndarray:
    # OpenCV halves far more quickly than it quarters.
    for _ in range(_HALVINGS if min(pixels.shape[:2]) >> _HALVINGS else 0):
        even = pixels[: len(pixels) // 2 * 2, : pixels.shape[1] // 2 * 2]
        pixels = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return pixels
