"""Frames altered so that scanner, fan shape and size say nothing about the organ."""

import cv2
import numpy as np

from liverd.models.ultrasound.frames import CleanFrame
from liverd.models.ultrasound.polar import polar_with_mask

Rng = np.random.Generator
# A sheet is a frame with depth down the rows and one beam in each column, as floats from 0 to 255.
ROWS, BEAMS = 288, 192
_DEPTH, _BEARING = np.mgrid[0 : 1 : ROWS * 1j, 0 : 1 : BEAMS * 1j].astype(np.float32)


def sheet_of(frame: CleanFrame) -> np.ndarray:
    """Corners that the screen cut off are filled by reflection, or they would give the source away."""
    pixels, mask = polar_with_mask(frame, ROWS, BEAMS)
    last = np.maximum(ROWS - 3 - mask[::-1].argmax(axis=0), 8)
    rows = last - np.abs(np.arange(ROWS)[:, None] % (2 * last) - last)
    return np.take_along_axis(pixels, rows, axis=0).astype(np.float32)


def in_random_fan(sheet: np.ndarray, rng: Rng) -> CleanFrame:
    depth = rng.uniform(240, 460)
    near, half = (
        (0.0, rng.uniform(0.6, 0.95)),
        (depth * rng.uniform(0.15, 0.5), rng.uniform(0.45, 0.68)),
        (depth * 50, rng.uniform(0.008, 0.014)),
    )[rng.choice(3, p=[0.36, 0.58, 0.06])]
    far = near + depth
    reach, top, bottom = far * np.sin(half), near * np.cos(half), far
    if rng.random() < 0.3:
        reach, bottom = reach * rng.uniform(0.75, 1), far - depth * rng.uniform(0, 0.12)
    x, y = np.meshgrid(np.arange(-reach, reach, dtype=np.float32), np.arange(top, bottom, dtype=np.float32))
    along, across = (cv2.magnitude(x, y) - near) / depth, np.arctan2(x, y) / (2 * half) + 0.5
    mask = (along >= 0) & (along <= 1) & (across >= 0) & (across <= 1)
    maps = (across * (sheet.shape[1] - 1)).astype(np.float32), (along * (len(sheet) - 1)).astype(np.float32)
    pixels = cv2.remap(sheet, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return CleanFrame(pixels.clip(0, 255).astype(np.uint8) * mask, mask, (), (float(reach), float(-top)))


def other_settings(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """Another depth, width, side, focus, gain curve and grey map, and sometimes a rib's shadow."""
    left, right = (rng.uniform(0, 0.15, 2) * BEAMS).astype(int)
    window = sheet[int(rng.uniform(0, 0.04) * ROWS) : int(rng.uniform(0.75, 1) * ROWS), left : BEAMS - right]
    sheet = cv2.resize(window[:, :: rng.choice([-1, 1])], (BEAMS, ROWS)) / 255
    if rng.random() < 0.4:
        sheet = cv2.GaussianBlur(sheet, (0, 0), rng.uniform(0.6, 2.0))
    elif rng.random() < 0.4:
        sheet = sheet + rng.uniform(0.3, 1.2) * (sheet - cv2.GaussianBlur(sheet, (0, 0), 2))
    sheet = sheet * np.exp(rng.uniform(-0.8, 0.4) * _DEPTH)
    for edge in (_BEARING, 1 - _BEARING):
        if rng.random() < 0.45:
            shadow = np.clip((rng.uniform(0.05, 0.33) - edge) / rng.uniform(0.05, 0.3) + 0.5, 0, 1)
            sheet = sheet * (1 - rng.uniform(0.5, 1) * shadow * np.minimum(1, rng.uniform(6, 40) * _DEPTH))
    bright = float(np.quantile(sheet[::4, ::4], 0.9)) + 0.01
    black = rng.uniform(-0.25, 0.25)
    levels = np.maximum((sheet / bright - black) / (1 - black), 0) ** float(np.exp(rng.uniform(-0.35, 0.4)))
    haze = rng.uniform(10, 60) if rng.random() < 0.25 else 0
    return np.maximum(levels * rng.uniform(75, 190), haze).astype(np.float32)


def with_speckle_of(sheet: np.ndarray, donor: np.ndarray) -> np.ndarray:
    """One frame's anatomy under another scanner's grain."""
    grain = _grain(donor) - 1
    # Even out its strength, or the donor's edges would show through.
    strength = cv2.blur(np.abs(grain), (9, 9)) + 0.005
    return cv2.GaussianBlur(sheet, (0, 0), 1.6) * (1 + grain * np.minimum(1, np.median(strength[::4, ::4]) / strength))


def _noise(rng: Rng, cells: tuple[int, int]) -> np.ndarray:
    return cv2.resize(rng.normal(size=cells).astype(np.float32), (BEAMS, ROWS), interpolation=cv2.INTER_CUBIC)


def _outside(rng: Rng, centre: tuple[float, float], radii: tuple[float, float]) -> np.ndarray:
    """Below 0 inside an uneven ellipse, and 1 at twice its size."""
    across, down, shear = (_BEARING - centre[0]) / radii[0], (_DEPTH - centre[1]) / radii[1], rng.uniform(-0.4, 0.4)
    return np.hypot(across + shear * down, down) - 1 + 0.09 * _noise(rng, (7, 7))


def _grain(sheet: np.ndarray) -> np.ndarray:
    return np.clip((sheet + 8) / (cv2.GaussianBlur(sheet, (0, 0), 2.5) + 8), 0.4, 1.6)


def _ridge(distance: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-np.minimum((distance / width) ** 2, 20))


def _patchy(rng: Rng) -> np.ndarray:
    return np.exp(rng.uniform(0.15, 0.35) * _noise(rng, (18, 10)) + 0.17 * _noise(rng, (56, 20)))


def with_other_anatomy(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """Still a liver, seen from elsewhere: it ends at a diaphragm or at bowel, and holds vessels, a mass or bile."""
    level = float(np.median(sheet[ROWS // 5 : ROWS // 2, BEAMS // 4 : -BEAMS // 4]))
    for _ in range(rng.integers(0, 9)):
        size = rng.uniform(0.008, 0.025)
        distance = _outside(rng, tuple(rng.uniform((0.15, 0.22), (0.85, 0.7))), (size * rng.uniform(1, 4), size))
        sheet = (
            sheet * (1 + rng.uniform(0, 0.7) * _ridge(distance - 0.3, 0.4)) * (1 - 0.8 * np.clip(-4 * distance, 0, 1))
        )
    if rng.random() < 0.5:
        distance = _outside(rng, tuple(rng.uniform((0.2, 0.3), (0.8, 0.6))), tuple(rng.uniform(0.05, 0.13, 2)))
        sheet = sheet * (1 + rng.choice([-0.9, -0.4, -0.25, 0.3, 0.6]) * np.clip(-6 * distance, 0, 1))
    offset = _BEARING - rng.uniform(0.1, 0.6)
    border = rng.uniform(0.5, 0.95) - rng.uniform(0, 1.5) * offset**2 - rng.uniform(-0.1, 0.4) * offset
    behind = _DEPTH - np.maximum(border, 0.25) - 0.015 * _noise(rng, (1, 8))
    beyond = (
        level
        * _grain(sheet)
        * rng.uniform(0.8, 1.7)
        * _patchy(rng)
        * np.exp(-rng.uniform(0.5, 7) * np.maximum(behind, 0))
    )
    glint = np.clip(rng.uniform(0.3, 1.2) + 0.6 * _noise(rng, (1, 4)), 0, 2) * _ridge(behind, rng.uniform(0.008, 0.022))
    wall = 1 + rng.uniform(0, 0.9) * (rng.uniform(0.05, 0.18) > _DEPTH) * np.abs(_noise(rng, (90, 5)))
    return np.where(behind > 0, beyond, sheet * wall) + level * glint


def _chambers(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """A heart, a bladder or a pregnancy: fluid with bright walls in the middle of the view."""
    count = int(rng.integers(1, 5))
    size = 0.29 / count**0.4
    if rng.random() < 0.6:
        sheet = sheet * _patchy(rng) * np.exp(rng.uniform(-0.3, 1) * _DEPTH)
    if rng.random() < 0.5:
        sheet = sheet * np.exp(
            rng.uniform(0.1, 0.35) * _noise(rng, (int(rng.uniform(80, 160)), int(rng.uniform(30, 70))))
        )
    centres = rng.uniform(-1, 1, (count, 2)) * (0.08 if count == 1 else 0.22) + (0.5, 0.47)
    distance = np.min(
        [_outside(rng, tuple(centre), tuple(size * rng.uniform(0.8, 1.3, 2))) for centre in centres], axis=0
    )
    wall = rng.uniform(0, 1.2) * _ridge(distance - 0.15, 0.17) * np.maximum(1 + 0.8 * _noise(rng, (6, 6)), 0)
    around = 1 - rng.choice([0, 0.7]) * np.clip(distance - 0.4, 0, 1)
    return sheet * (around + wall) * (1 - rng.uniform(0.6, 0.97) * np.clip(-distance * rng.uniform(4, 12), 0, 1))


def _skull(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """A closed bright ring around darker tissue, with pockets of fluid outside."""
    size = rng.uniform(0.13, 0.33)
    distance = _outside(rng, tuple(rng.uniform((0.42, 0.4), (0.58, 0.55))), (size * rng.uniform(0.9, 1.3), size))
    pockets = 1 - rng.uniform(0.3, 0.9) * np.clip(3 * _noise(rng, (6, 6)), 0, 1) * (_DEPTH > 0.15)
    bone = rng.uniform(0.8, 2) * np.median(sheet[: ROWS // 2]) * _ridge(distance, rng.uniform(0.012, 0.022) / size)
    return sheet * _patchy(rng) * np.where(distance < 0, rng.uniform(0.25, 0.8), pockets) + bone * _grain(sheet)


def _wall_only(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """Skin, fat and muscle all the way down, as in a small-parts scan."""
    wall = sheet[: int(rng.uniform(0.1, 0.16) * ROWS)]
    layers = [np.roll(wall, rng.integers(-40, 40), axis=1)[:: rng.choice([-1, 1])] for _ in range(rng.integers(1, 4))]
    return cv2.resize(np.vstack([wall, *layers]), (BEAMS, ROWS))


def _bowel(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """Patchy loops under the wall, and gas that hides what lies behind them."""
    patches = np.exp(rng.uniform(0.25, 0.45) * _noise(rng, (22, 12)) + 0.2 * _noise(rng, (48, 20)))
    behind = _DEPTH - rng.uniform(0.15, 0.35) - 0.05 * _noise(rng, (1, 8))
    gas = (1 + 0.8 * np.exp(-((behind / 0.025) ** 2))) * np.exp(-rng.uniform(2, 9) * np.maximum(behind, 0))
    return sheet * np.where(_DEPTH > 0.1, patches, 1) * gas


def _no_contact(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """The probe rings in air or gel, over noise."""
    rings = 1 + rng.uniform(0, 0.7) * np.cos(_DEPTH * rng.uniform(60, 200))
    floor = rng.uniform(2, 25) * (1 + rng.uniform(0, 2) * _DEPTH)
    return rng.uniform(100, 200) * rings * np.exp(-_DEPTH / rng.uniform(0.04, 0.25)) + floor * _grain(sheet)


def without_the_liver(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    changes = (_chambers, _skull, _wall_only, _bowel, _no_contact)
    return changes[rng.choice(len(changes), p=[0.47, 0.17, 0.16, 0.1, 0.1])](sheet, rng).astype(np.float32)
