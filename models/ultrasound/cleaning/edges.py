"""Placing the fan's edges to a fraction of a pixel, so that the crop does not depend on the coarse grid."""

import cv2
import numpy as np

_SEGMENTS, _RAYS, _RAYS_KEPT = 16, 12, 8
_ALONG = np.linspace(0, 1, _SEGMENTS * _RAYS, dtype=np.float32)[:, None]
_CENTRES = _ALONG.reshape(_SEGMENTS, _RAYS).mean(axis=1).astype(float)
_PAIRS = np.triu_indices(_SEGMENTS, 4)
_MIN_CONTRAST = 3.0


def sharpen_side(
    grey: np.ndarray, line: tuple[float, float], top: float, bottom: float, step: int
) -> tuple[float, float]:
    """Move the line `x = start + slope * y` onto the edge beside it."""
    start, slope = line
    y, centres = top + (bottom - top) * _ALONG, top + (bottom - top) * _CENTRES
    for reach in (2 * step + 8, 5):
        across = np.arange(-reach, reach + 1, dtype=np.float32)
        offsets = _edge_offsets(grey, start + slope * y + across, y + 0 * across)
        # The line through two segments that most others agree with.
        upper, lower = _PAIRS
        tilts = (offsets[lower] - offsets[upper]) / (centres[lower] - centres[upper])
        misses = np.abs(offsets - offsets[upper, None] - tilts[:, None] * (centres - centres[upper, None]))
        agree = misses[np.fmin(misses, 1).sum(axis=1).argmin()] < 0.8
        if agree.sum() < _SEGMENTS // 2:
            break
        centred = centres[agree] - centres[agree].mean()
        tilt = centred @ offsets[agree] / (centred @ centred)
        if abs(tilt) > 0.5 * abs(slope):
            break
        start, slope = start + offsets[agree].mean() - tilt * centres[agree].mean(), slope + tilt
    return start, slope


def sharpen_arc(grey: np.ndarray, apex: np.ndarray, radius: float, angles: tuple[float, float], step: int) -> float:
    bearing = angles[0] + (angles[1] - angles[0]) * _ALONG
    radii = radius + np.arange(-2 * step - 5, 2 * step + 6, dtype=np.float32)
    offsets = _edge_offsets(grey, apex[0] + radii * np.sin(bearing), apex[1] + radii * np.cos(bearing))
    close = np.abs(offsets - offsets[:, None]) < 0.8
    agree = close[close.sum(axis=1).argmax()]
    return radius + float(offsets[agree].mean()) if agree.sum() >= _SEGMENTS // 3 else radius


def _edge_offsets(grey: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each segment of rays, how far from their middle the steepest step lies. NaN where there is none."""
    rays = cv2.remap(
        grey, x.astype(np.float32), y.astype(np.float32), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    # The brightest rays may run along the ticks of a ruler.
    dimmer = np.sort(rays.reshape(_SEGMENTS, _RAYS, -1), axis=1)[:, :_RAYS_KEPT]
    steps = np.diff(dimmer.sum(axis=1, dtype=np.int32), axis=1) / _RAYS_KEPT
    steps = np.maximum(steps * np.sign(steps.sum()), 0)
    peaks = steps[:, 1:-1].argmax(axis=1) + 1
    before, peak, after = steps[np.arange(_SEGMENTS), peaks + np.array([[-1], [0], [1]])]
    offsets = peaks + (after - before) / (before + peak + after + 1e-9) - (steps.shape[1] - 1) / 2
    return np.where(peak > _MIN_CONTRAST, offsets, np.nan)
