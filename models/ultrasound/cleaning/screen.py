"""Telling echoes from the rest of the screen, on a coarse grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from liverd.models.ultrasound.frames import Region

_GRID_CELLS = 190
_SQUARE = np.ones((3, 3), np.uint8)
_THICKER_THAN_TEXT = np.ones((5, 5), np.uint8)
# JPEG rings around an edge in proportion to its height.
_RINGING = 0.12
_PANEL_CELLS, _PANEL_LEVEL = 8, 80


@dataclass(frozen=True)
class Echoes:
    """Solid patches of picture, largest first. Each is an outline of (x, y) cells, `step` pixels apart."""

    patches: list[np.ndarray]
    step: int
    # Grey bars and other evenly painted shapes, as left, top, width and height in pixels.
    panels: list[tuple[int, ...]]

    def filled(self, count: int = 1) -> np.ndarray:
        chosen = self.patches[:count]
        columns, rows = np.max([patch.max(axis=0) for patch in chosen], axis=0) + 1
        return cv2.drawContours(np.zeros((rows, columns), np.uint8), chosen, -1, (1,), cv2.FILLED)


def find_echoes(grey: np.ndarray, declared: Region | None) -> Echoes:
    step = max(1, round(grey.size**0.5 / _GRID_CELLS))
    cells = np.ascontiguousarray(grey[::step, ::step])
    lit = _differs(cells, 0, 1) & ~_banners(cells)
    patches = _patches(lit)
    # Backgrounds nest when a capture sits on a larger screen.
    for _ in range(3):
        if not patches or (background := _surrounding_level(cells, patches[0])) is None:
            break
        lit &= cv2.morphologyEx(_differs(cells, *background), cv2.MORPH_CLOSE, _SQUARE)
        patches = _patches(lit)
    panels = _panels(cells, lit)
    for left, top, width, height in panels:
        lit[top : top + height, left : left + width] = 0
    if panels:
        patches = _patches(lit)
    if patches and declared:
        patches = _inside(lit, patches, declared, step)
    return Echoes(patches, step, [tuple(step * side for side in panel) for panel in panels])


def _differs(cells: np.ndarray, level: int, noise: int) -> np.ndarray:
    distance = cv2.absdiff(cells, np.full_like(cells, level))
    ringing = cv2.convertScaleAbs(cv2.dilate(distance, _THICKER_THAN_TEXT), alpha=_RINGING)
    return cv2.compare(distance, np.maximum(ringing, noise), cv2.CMP_GT)


def _banners(cells: np.ndarray) -> np.ndarray:
    """The backing of banners and side panels: a level that holds at both ends of a line and for much of its length."""
    found = np.zeros_like(cells)
    for lines, marks in ((cells, found), (cells.T, found.T)):
        first, last = lines[:, 0].astype(np.int16), lines[:, -1]
        chosen = np.flatnonzero((first > 4) & (np.abs(first - last) <= 3))
        if len(chosen):
            backing = np.abs(lines[chosen] - first[chosen, None]) <= 3
            # A background that shades from line to line may show only at their ends.
            shaded = len(chosen) > 0.9 * len(lines) and np.median(np.abs(first - np.median(first))) > 1
            backing[backing.sum(axis=1) < (0.05 if shaded else 0.35) * lines.shape[1]] = False
            marks[chosen] |= backing * np.uint8(255)
    return found


def _panels(cells: np.ndarray, lit: np.ndarray) -> list[Sequence[int]]:
    """Narrow boxes of one level along each row, such as a grey bar, which would join the fan where it touches it."""
    even = cv2.morphologyEx(cells, cv2.MORPH_GRADIENT, np.ones((1, 3), np.uint8)) <= 2
    cores = cv2.morphologyEx(lit * even, cv2.MORPH_OPEN, np.ones((_PANEL_CELLS, 1), np.uint8))
    found: list[Sequence[int]] = []
    for outline in cv2.findContours(cores, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(outline)
        box = np.s_[top : top + height, left : left + width]
        # Fluid and shadows are even too, but dark.
        if width > 2 * _PANEL_CELLS or (cells[box] & cores[box]).max() <= _PANEL_LEVEL:
            continue
        # A smooth stretch of picture has more picture on both sides.
        if lit[box[0], np.clip([left - 3, left + width + 2], 0, lit.shape[1] - 1)].mean(axis=0).min() < 0.7 * 255:
            found.append((max(0, left - 1), top, width + 2, height))
    return found


def _patches(lit: np.ndarray) -> list[np.ndarray]:
    solid = cv2.morphologyEx(cv2.medianBlur(lit, 3), cv2.MORPH_OPEN, _THICKER_THAN_TEXT)
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return [outline[:, 0] for outline in sorted(outlines, key=cv2.contourArea, reverse=True)]


def _surrounding_level(cells: np.ndarray, patch: np.ndarray) -> tuple[int, int] | None:
    """The grey level and noise of a background that lines the patch's bounding box."""
    left, top, width, height = cv2.boundingRect(patch)
    if min(width, height) < 16:
        return None
    box = cells[top + 3 : top + height - 3, left + 3 : left + width - 3]
    rim = np.concatenate([box[0], box[-1], box[:, 0], box[:, -1]])
    near = np.convolve(np.bincount(rim, minlength=256), [1, 1.01, 1], "same")
    near[:3] = 0
    level = int(near.argmax())
    if near[level] < 0.33 * len(rim):
        return None
    spread = np.abs(rim.astype(int) - level)
    return level, 2 + round(2 * float(spread[spread <= 6].mean()))


def _inside(lit: np.ndarray, patches: list[np.ndarray], region: Region, step: int) -> list[np.ndarray]:
    """Keep to the declared region, unless it misses the picture, as it does once a screen has been rescaled."""
    window = np.s_[
        max(0, region.top // step) : -(-region.bottom // step), max(0, region.left // step) : -(-region.right // step)
    ]
    clipped = np.zeros_like(lit)
    clipped[window] = lit[window]
    kept = _patches(clipped)
    return kept if kept and cv2.contourArea(kept[0]) > 0.9 * cv2.contourArea(patches[0]) else patches
