"""Whether a frame shows a liver."""

from collections.abc import Sequence

import numpy as np

from liverd.models.ultrasound.frames import CleanFrame, Features

VERSION = 0


def describe(frames: Sequence[CleanFrame]) -> Features:
    return {}


def liver_frames(features: Features) -> np.ndarray:
    return np.ones(len(features["generic"]), bool)
