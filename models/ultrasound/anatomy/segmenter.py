"""Showing cleaned frames to the anatomy network."""

from collections.abc import Sequence

import cv2
import numpy as np

from liverd.models.bundle import Bundle
from liverd.models.ultrasound.frames import CleanFrame
from liverd.models.ultrasound.inference.network import FrozenNetwork, Loader, in_torch

# Rows and columns. Every fan is scaled to fill them, which is too coarse for a scanner's speckle to show.
INPUT_SIZE = (160, 192)


def anatomy_network(bundle: Bundle) -> FrozenNetwork:
    return FrozenNetwork("liverd.models.ultrasound.anatomy.network:PartProbabilities", (bundle,), bundle.id)


class Segmenter:
    """A loaded anatomy bundle."""

    def __init__(self, bundle: Bundle, load: Loader = in_torch) -> None:
        self._run = load(anatomy_network(bundle))

    def __call__(self, frames: Sequence[CleanFrame]) -> np.ndarray:
        """Frames x parts x rows x columns. Each coarse map covers its whole frame."""
        return self._run(np.array([shrunk(frame.pixels, frame.mask) for frame in frames], np.float32))


def shrunk(pixels: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A fan and its mask at the network's size."""
    rows, columns = INPUT_SIZE
    # OpenCV averages quickly only by whole factors.
    fine = cv2.resize(pixels, (3 * columns, 3 * rows), interpolation=cv2.INTER_LINEAR)
    small = cv2.resize(fine, (columns, rows), interpolation=cv2.INTER_AREA)
    return small, cv2.resize(mask.view(np.uint8), (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT) > 0
