"""From clean frames to the numbers that are stored in their place."""

import hashlib
from collections.abc import Sequence

import cv2
import numpy as np

from liverd.models.ultrasound import liver_check
from liverd.models.ultrasound.acoustics import measure
from liverd.models.ultrasound.encoders import Encoder, Weights
from liverd.models.ultrasound.frames import CleanFrame, Features
from liverd.models.ultrasound.polar import polar_with_mask
from liverd.models.ultrasound.spec import FeatureSpec


class Extractor:
    def __init__(self, spec: FeatureSpec, weights: Weights, device: str = "auto") -> None:
        self.spec = spec
        self.encoders = {name: Encoder(trunk, weights, device) for name, trunk in spec.trunks.items()}

    def extract(self, frames: Sequence[CleanFrame]) -> Features:
        grids = [polar_with_mask(frame, 128, 96) for frame in frames]
        features = {
            "fingerprint": np.stack([_fingerprint(frame) for frame in frames]),
            "acoustic": np.stack([measure(*grid) for grid in grids]),
        }
        features["appearance"] = features["acoustic"][:, :6]
        for name, encoder in self.encoders.items():
            if self.spec.trunks[name].view == "polar":
                pictures = [grid[0] for grid in grids]
            else:
                pictures = [cv2.resize(f.pixels, encoder.size[::-1], interpolation=cv2.INTER_AREA) for f in frames]
            features[name] = encoder(np.stack(pictures).astype(np.float32) / 255).astype(np.float16)
        return features | liver_check.describe(frames)


def _fingerprint(frame: CleanFrame) -> np.ndarray:
    return np.frombuffer(hashlib.sha256(np.ascontiguousarray(frame.pixels).data).digest()[:8], np.uint8)
