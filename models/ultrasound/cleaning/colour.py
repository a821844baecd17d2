"""Colour inside the fan: a tint is tissue, thin strokes are markers, and solid patches are flow or stiffness maps."""

import cv2
import numpy as np

_NEUTRAL, _COLOURED = 5, 36
_SOLID_SHARE, _TOTAL_SHARE = 0.003, 0.15
_BANDS = 8


def coloured_pixels(rgb: np.ndarray, grey: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    """Where the colour departs from the tint of the tissue. None if nowhere."""
    red, green, blue = cv2.split(rgb)
    chroma = cv2.max(cv2.absdiff(red, green), cv2.absdiff(blue, green)) & mask
    if chroma.max() <= _COLOURED:
        return None
    tissue = (mask[::4, ::4] > 0) & (grey[::4, ::4] > 24)
    if tissue.any() and np.mean(chroma[::4, ::4][tissue] <= _NEUTRAL) < 0.3:
        tint = _tint(rgb[::4, ::4][tissue], grey[::4, ::4][tissue])
        red, green, blue = (
            cv2.absdiff(plane, cv2.LUT(grey, curve)) for plane, curve in zip((red, green, blue), tint, strict=True)
        )
        chroma = cv2.max(cv2.max(red, green), blue) & mask
    coloured = cv2.threshold(chroma, _COLOURED, 255, cv2.THRESH_BINARY)[1]
    return coloured if cv2.countNonZero(coloured) else None


def _tint(colours: np.ndarray, levels: np.ndarray) -> list[np.ndarray]:
    """The usual red, green and blue of each grey level."""
    bands = np.array_split(np.argsort(levels, kind="stable"), min(_BANDS, len(levels)))
    centres = [0, *(float(levels[band].mean()) for band in bands)]
    shifts = np.array(
        [(0, 0, 0), *(np.median(colours[band] - levels[band, None].astype(int), axis=0) for band in bands)]
    )
    # Above the commonest levels the tint keeps its proportions, until a channel saturates.
    centres, shifts = [*centres, 256], np.vstack([shifts, shifts[-1] * min(1.5, 256 / centres[-1])])
    ramp = np.arange(256)
    return [np.clip(ramp + np.interp(ramp, centres, shift), 0, 255).astype(np.uint8) for shift in shifts.T]


def shows_flow(coloured: np.ndarray, grey: np.ndarray, mask: np.ndarray) -> bool:
    area = cv2.countNonZero(mask)
    total = cv2.countNonZero(coloured)
    if total < _SOLID_SHARE * area:
        return False
    wider_than_a_stroke = max(5, round(area**0.5 / 55))
    # JPEG smears the colour of letters into a patch, but their brightness keeps its edges.
    even = cv2.compare(cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), 90, cv2.CMP_LT)
    solid = cv2.morphologyEx(coloured & even, cv2.MORPH_OPEN, np.ones((wider_than_a_stroke,) * 2, np.uint8))
    solid_area = cv2.countNonZero(solid)
    # Bold letters fill in here and there, but stay mostly strokes.
    patches = solid_area > _SOLID_SHARE * area and (solid_area > 0.25 * total or solid_area > 0.02 * area)
    return patches or total > _TOTAL_SHARE * area or _has_flow_box(coloured, solid, area)


def _has_flow_box(coloured: np.ndarray, solid: np.ndarray, fan_area: int) -> bool:
    """A large coloured outline with a speck of flow in it. An empty one may be a measurement."""
    if not cv2.countNonZero(solid):
        return False
    outlines, _ = cv2.findContours(coloured, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(outlines, key=cv2.contourArea)
    left, top, width, height = cv2.boundingRect(largest)
    inside = solid[top + height // 10 : top + height * 9 // 10, left + width // 10 : left + width * 9 // 10]
    return cv2.contourArea(largest) > 0.08 * fan_area and bool(inside.any())
