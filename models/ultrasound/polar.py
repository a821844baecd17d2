"""Undoing scan conversion: depth runs down the rows and each column is one beam, whatever the probe or screen."""

from dataclasses import dataclass

import cv2
import numpy as np

from liverd.models.ultrasound.frames import CleanFrame

# The share of the fan's area left beyond each side, so that a ragged edge can't move the grid.
_TRIM = 0.005


@dataclass(frozen=True)
class Sector:
    """The fan's extent around its apex, in pixels and in radians from straight down."""

    near: float
    far: float
    left: float
    right: float


def sector_of(frame: CleanFrame) -> Sector:
    step = max(1, min(frame.mask.shape) // 80)
    rows, columns = np.nonzero(frame.mask[::step, ::step])
    across, down = columns * step - frame.apex[0], rows * step - frame.apex[1]
    near, far = np.quantile(np.hypot(across, down), [_TRIM / 2, 1 - _TRIM])
    left, right = np.quantile(np.arctan2(across, down), [_TRIM, 1 - _TRIM])
    return Sector(float(near), float(max(far, near + 1)), float(left), float(right))


def to_polar(frame: CleanFrame, depth: int, beams: int) -> np.ndarray:
    """The fan as `depth` x `beams` uint8, zero where the screen cut it off."""
    return polar_with_mask(frame, depth, beams)[0]


def polar_with_mask(frame: CleanFrame, depth: int, beams: int) -> tuple[np.ndarray, np.ndarray]:
    sector = sector_of(frame)
    # Sample about once a pixel and then average, because sparse samples of speckle would alias.
    rows = depth * int(np.clip(round((sector.far - sector.near) / depth), 1, 8))
    columns = beams * int(np.clip(round(0.75 * sector.far * (sector.right - sector.left) / beams), 1, 8))
    pixels = _sampled(frame.pixels, frame.apex, sector, rows, columns, cv2.INTER_LINEAR)
    pixels = cv2.resize(pixels, (beams, depth), interpolation=cv2.INTER_AREA)
    mask = _sampled(frame.mask.astype(np.uint8), frame.apex, sector, depth, beams, cv2.INTER_NEAREST) > 0
    return pixels * mask, mask


def _sampled(
    image: np.ndarray, apex: tuple[float, float], sector: Sector, rows: int, columns: int, interpolation: int
) -> np.ndarray:
    radii = (sector.near + (np.arange(rows) + 0.5) / rows * (sector.far - sector.near)).astype(np.float32)
    angles = (sector.left + (np.arange(columns) + 0.5) / columns * (sector.right - sector.left)).astype(np.float32)
    across = np.outer(radii, np.sin(angles)) + np.float32(apex[0])
    down = np.outer(radii, np.cos(angles)) + np.float32(apex[1])
    return cv2.remap(image, across, down, interpolation)
