"""Colour inside the fan: a tint is tissue, thin strokes are markers, and solid patches are flow or stiffness maps."""

import cv2
import numpy as np

_NEUTRAL, _COLOURED = 5, 36
_SOLID_SHARE, _TOTAL_SHARE = 0.003, 0.15
_BANDS = 8
_VESSEL = np.ones((9, 9), np.uint8)
_SPECK = np.ones((5, 5), np.uint8)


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


def label_plates(coloured: np.ndarray, grey: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Low boxes of one colour with writing on them."""
    plates = np.zeros_like(coloured)
    for outline in cv2.findContours(coloured, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, rows = cv2.boundingRect(outline)
        if 10 <= rows <= min(width / 1.5, len(grey) / 7):
            box = np.s_[top : top + rows, left : left + width]
            levels = grey[box][mask[box] > 0]
            apart = np.abs(levels - np.median(levels))
            backing = (apart <= 8) & (coloured[box][mask[box] > 0] > 0)
            if backing.mean() > 0.5 and np.mean(apart > 80) > 0.02:
                plates[box] = mask[box]
    return plates


def shows_flow(rgb: np.ndarray, coloured: np.ndarray, grey: np.ndarray, mask: np.ndarray) -> bool:
    # Colour near the top is the probe's orientation mark, or a banner that the fan shows through.
    coloured = coloured.copy()
    coloured[: len(coloured) // 8] = 0
    area, total = cv2.countNonZero(mask), cv2.countNonZero(coloured)
    if total < _VESSEL.size:
        return False
    left, top, width, rows = cv2.boundingRect(coloured)
    box = np.s_[max(0, top - 3) : top + rows + 3, max(0, left - 3) : left + width + 3]
    rgb, coloured = rgb[box], coloured[box]
    unsmeared = coloured & _unsmeared(rgb, grey[box])
    wider_than_a_stroke = np.ones((max(5, round(area**0.5 / 55)),) * 2, np.uint8)
    solid = cv2.countNonZero(cv2.morphologyEx(unsmeared, cv2.MORPH_OPEN, wider_than_a_stroke))
    # Bold letters fill in here and there, but stay mostly strokes.
    patches = solid > _SOLID_SHARE * area and (solid > 0.25 * total or solid > 0.02 * area)
    return (
        patches
        or total > _TOTAL_SHARE * area
        or _has_vessel(rgb, unsmeared)
        or _has_flow_box(coloured, unsmeared, area)
    )


def _unsmeared(rgb: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """JPEG smears the colour of letters into a patch, but it is paler between them, and their edges stay."""
    red, green, blue = cv2.split(rgb)
    chroma = cv2.subtract(cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue))
    full = chroma >= cv2.convertScaleAbs(cv2.dilate(chroma, _SPECK), alpha=0.55)
    even = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) < 90
    return (full & even) * np.uint8(255)


def _has_vessel(rgb: np.ndarray, coloured: np.ndarray) -> bool:
    """A solid spot of strong red or blue."""
    if not coloured.size or not cv2.erode(coloured, _VESSEL, borderValue=(0,)).any():
        return False
    red, green, blue = rgb.transpose(2, 0, 1).astype(np.int16)
    strong = ((np.abs(red - blue) > 70) & (np.maximum(red, blue) - green > 40)) * coloured
    spots = cv2.dilate(cv2.erode(strong, _VESSEL, borderValue=(0,)), _VESSEL)
    return cv2.countNonZero(spots) > 0.2 * cv2.countNonZero(strong)


def _has_flow_box(coloured: np.ndarray, unsmeared: np.ndarray, fan_area: int) -> bool:
    """A coloured frame that holds a speck of flow, or is too large to be a measurement."""
    outlines, _ = cv2.findContours(coloured, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = max((cv2.convexHull(outline) for outline in outlines), key=cv2.contourArea)
    enclosed, (_, sides, _) = cv2.contourArea(hull), cv2.minAreaRect(hull)
    if enclosed < 0.06 * fan_area or enclosed < 0.7 * sides[0] * sides[1]:
        return False
    rim = cv2.polylines(np.zeros_like(coloured), [hull], True, (255,))
    if cv2.countNonZero(cv2.bitwise_and(rim, cv2.dilate(coloured, _SPECK))) < 0.6 * cv2.countNonZero(rim):
        return False
    inside = cv2.erode(cv2.fillPoly(rim, [hull], (255,)), _SPECK, iterations=2)
    # Traced lesions are round, and a colour box has corners.
    cornered = len(cv2.approxPolyDP(hull, 0.02 * cv2.arcLength(hull, True), True)) <= 6
    return (cornered and enclosed > 0.15 * fan_area) or bool(cv2.erode(unsmeared & inside, _SPECK).any())
