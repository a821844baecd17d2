"""Frames on their way from a decoder to a model."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum

import numpy as np

# Named arrays whose first axis is the frame. Only the models look inside.
Features = dict[str, np.ndarray]


# The feature that holds the default encoder's output. Stored features have it under this name.
DEFAULT_EMBEDDING = "generic"


class Part(IntEnum):
    """What a pixel shows, as far as the anatomy network tells."""

    OTHER = 0
    LIVER = 1
    RENAL_CORTEX = 2
    RENAL_SINUS = 3
    MASS = 4


class RegionKind(StrEnum):
    """What a part of the screen shows."""

    TISSUE = "tissue"
    DOPPLER = "doppler"
    M_MODE = "m_mode"
    OTHER = "other"


@dataclass(frozen=True)
class Region:
    """A part of the screen that the scanner declared, in pixels. The far edges are exclusive."""

    kind: RegionKind
    left: int
    top: int
    right: int
    bottom: int
    cm_per_pixel: float | None = None


@dataclass(frozen=True)
class Frame:
    """One screen as uint8, either rows x columns or rows x columns x RGB."""

    pixels: np.ndarray
    # Counted from 1, as DICOM references count.
    number: int = 1
    regions: tuple[Region, ...] = ()


@dataclass(frozen=True)
class CleanFrame:
    """The fan alone: grey uint8, cropped to its bounding box, zero outside the mask, markers filled in.

    Its pixels are square, so on a stretched screen it is wider or narrower than its outline.
    """

    pixels: np.ndarray
    mask: np.ndarray
    # The fan as (x, y) corners on the original screen.
    outline: tuple[tuple[float, float], ...]
    # Where the beams meet, as (x, y) in `pixels`. Far above the image for a linear probe.
    apex: tuple[float, float]
    # True where a marker was filled in.
    filled: np.ndarray | None = None
    # From the header, where it gives a scale.
    cm_per_pixel: float | None = None
    # The fan opened upwards on the screen, and was turned over.
    was_flipped: bool = False
    # The `Organ` that the screen's text named, where that has been read.
    named_organ: str = "none"
    # On the first frame of an image: a digest of its first and last usable screens, as decoded.
    screen_digest: str | None = None

    def on_screen(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Places in `pixels` as (x, y) rows on the original screen."""
        (left, top), (right, bottom) = np.ceil(np.min(self.outline, axis=0)), np.floor(np.max(self.outline, axis=0))
        across = left + (x + 0.5) * (right + 1 - left) / self.pixels.shape[1] - 0.5
        down = (y + 0.5) * (bottom + 1 - top) / self.pixels.shape[0] - 0.5
        return np.column_stack([across, bottom - down if self.was_flipped else top + down])
