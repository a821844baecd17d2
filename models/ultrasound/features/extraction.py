"""From clean frames to the numbers that are stored in their place."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from liverd.models.bundle import Bundle
from liverd.models.ultrasound.anatomy.segmenter import Segmenter
from liverd.models.ultrasound.features import acoustics, appearance
from liverd.models.ultrasound.features.polar import Sector, polar_with_mask, sector_of, standard_view
from liverd.models.ultrasound.features.spec import FeatureSpec, Trunk, anatomy_bundle
from liverd.models.ultrasound.features.survey import survey_frames
from liverd.models.ultrasound.frames import CleanFrame, Features
from liverd.models.ultrasound.inference.network import FrozenNetwork, Loader, file_digest, in_torch

# Maps the levels of a standard view, whose mean is 1, to about the brightness and contrast of a photograph.
PHOTO_MEAN, PHOTO_CONTRAST = 0.45, 0.65
_MEASURED_WIDTHS = {"appearance": len(appearance.UNITS)} | dict.fromkeys(
    ("acoustic", "acoustic_shallow", "acoustic_deep_gain"), sum(acoustics.GROUPS.values())
)
# In bfloat16 the default trunk is no faster, and the paper's other two move a probability by more than 0.02.
_BFLOAT16_TRUNKS = (Trunk.named("densenet121.tv_in1k"),)

# From a timm name and its checksum, if one is known, to the file of weights.
Weights = Callable[[str, str | None], Path]


def encoder_network(trunk: Trunk, weights: Weights) -> FrozenNetwork:
    path = weights(trunk.name, trunk.sha256)
    builder, identity = "liverd.models.ultrasound.features.encoders:Pooled", f"{trunk} {file_digest(path)}"
    return FrozenNetwork(builder, (trunk, path), identity, suits_bfloat16=trunk in _BFLOAT16_TRUNKS)


class Extractor:
    """Computes the features of cleaned frames. Each frame's depend on it alone, and give no picture back."""

    def __init__(
        self, spec: FeatureSpec, weights: Weights, load: Loader = in_torch, anatomy: Bundle | None = None
    ) -> None:
        """`anatomy` takes the place of the shipped anatomy network, for validating that on patients it has not seen."""
        self.spec = spec
        self.encoders = {name: load(encoder_network(trunk, weights)) for name, trunk in spec.trunks.items()}
        self.segmenter = Segmenter(anatomy or anatomy_bundle(), load)
        # Running each network once proves the device, and shows how wide each encoder's output is.
        self.segmenter([CleanFrame(np.zeros((8, 8), np.uint8), np.ones((8, 8), bool), (), (0, 0))])
        self._widths = {
            name: encoder(np.zeros((1, 1, *encoder.picture_size), np.float32)).shape[1]
            for name, encoder in self.encoders.items()
        }

    def extract(self, frames: Sequence[CleanFrame]) -> Features:
        """Only frames that show the liver are measured and encoded. The others get zeros."""
        if not frames:
            return {}
        sectors = list(map(sector_of, frames))
        features = survey_frames(frames, sectors, self.segmenter)
        features["fingerprint"] = np.stack(list(map(_fingerprint, frames)))
        features |= {name: np.zeros((len(frames), width), np.float32) for name, width in _MEASURED_WIDTHS.items()}
        features |= {name: np.zeros((len(frames), width), np.float16) for name, width in self._widths.items()}
        rows, levels = np.flatnonzero(features["liver_view"]).tolist(), {}
        for row in rows:
            levels[row], measured = _measure(frames[row], sectors[row])
            for name, values in measured.items():
                features[name][row] = values
        for name, encoder in self.encoders.items() if rows else ():
            pictures = [
                _picture(frames[row], levels[row], self.spec.trunks[name], encoder.picture_size) for row in rows
            ]
            features[name][rows] = encoder(np.stack(pictures, dtype=np.float32)[:, None])
        return features


def _fingerprint(frame: CleanFrame) -> np.ndarray:
    return np.frombuffer(hashlib.sha256(np.ascontiguousarray(frame.pixels).data).digest()[:8], np.uint8)


def _measure(frame: CleanFrame, sector: Sector) -> tuple[np.ndarray, Features]:
    """The frame's standard view, and what is measured on it without a network."""
    pixels, mask = polar_with_mask(frame, *acoustics.GRID, sector)
    level, turned_mask = standard_view(pixels, mask)
    return level, {
        "acoustic": acoustics.measure(level, turned_mask),
        "acoustic_shallow": acoustics.measure_shallow(level, turned_mask),
        "acoustic_deep_gain": acoustics.measure_deep_gain(level, turned_mask),
        "appearance": appearance.describe(pixels, mask, sector),
    }


def _picture(frame: CleanFrame, level: np.ndarray, trunk: Trunk, size: tuple[int, int]) -> np.ndarray:
    if trunk.view == "fan":
        return cv2.resize(frame.pixels, size[::-1], interpolation=cv2.INTER_AREA) / 255
    if level.shape != size:
        level = standard_view(*polar_with_mask(frame, *size))[0]
    return PHOTO_MEAN + PHOTO_CONTRAST * (np.minimum(level, 4) - 1)
