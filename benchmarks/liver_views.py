"""Other views of a liver, drawn from a real one."""

import cv2
import numpy as np

from benchmarks.liver_drawing import (
    BEAMS,
    BEARING,
    DEPTH,
    ROWS,
    Rng,
    abdomen,
    grain_of,
    level_of,
    noise,
    outside,
    patchy,
    ridge,
    under_a_wall,
)


def with_other_anatomy(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """Still a liver, seen from elsewhere: it ends at a diaphragm or at bowel, and holds vessels, a mass or bile."""
    level = level_of(sheet)
    for _ in range(rng.integers(0, 9)):
        size = rng.uniform(0.008, 0.025)
        distance = outside(rng, tuple(rng.uniform((0.15, 0.22), (0.85, 0.7))), (size * rng.uniform(1, 4), size))
        sheet = (
            sheet * (1 + rng.uniform(0, 0.7) * ridge(distance - 0.3, 0.4)) * (1 - 0.8 * np.clip(-4 * distance, 0, 1))
        )
    if rng.random() < 0.5:
        distance = outside(rng, tuple(rng.uniform((0.2, 0.3), (0.8, 0.6))), tuple(rng.uniform(0.05, 0.13, 2)))
        sheet = sheet * (1 + rng.choice([-0.9, -0.4, -0.25, 0.3, 0.6]) * np.clip(-6 * distance, 0, 1))
    offset = BEARING - rng.uniform(0.1, 0.6)
    border = rng.uniform(0.5, 0.95) - rng.uniform(0, 1.5) * offset**2 - rng.uniform(-0.1, 0.4) * offset
    behind = DEPTH - np.maximum(border, 0.25) - 0.015 * noise(rng, (1, 8))
    beyond = (
        level
        * grain_of(sheet)
        * rng.uniform(0.8, 1.7)
        * patchy(rng)
        * np.exp(-rng.uniform(0.5, 7) * np.maximum(behind, 0))
    )
    glint = np.clip(rng.uniform(0.3, 1.2) + 0.6 * noise(rng, (1, 4)), 0, 2) * ridge(behind, rng.uniform(0.008, 0.022))
    wall = 1 + rng.uniform(0, 0.9) * (rng.uniform(0.05, 0.18) > DEPTH) * np.abs(noise(rng, (90, 5)))
    return np.where(behind > 0, beyond, sheet * wall) + level * glint


def _parenchyma(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """With veins at any angle, and sometimes a mottled mass in a dark rim."""
    if rng.random() < 0.5:
        sheet = cv2.resize(sheet[: int(ROWS * rng.uniform(0.5, 0.7))], (BEAMS, ROWS))
    for _ in range(rng.integers(0, 7)):
        x, y, turn, width = rng.uniform((0.2, 0.22, 0, 0.005), (0.8, 0.65, np.pi, 0.018))
        offset = (BEARING - x + 1j * (DEPTH - y)) * np.exp(-1j * turn)
        distance = np.hypot(offset.real / rng.uniform(1, 10), offset.imag) / width - 1
        sheet = sheet * (1 + rng.random() * ridge(distance - 0.4, 0.5)) * (1 - 0.75 * np.clip(-3 * distance, 0, 1))
    if rng.random() < 0.4:
        radii = rng.uniform(0.06, 0.18) * rng.uniform(0.8, 1.2, 2)
        distance = outside(rng, tuple(rng.uniform((0.25, 0.28), (0.75, 0.55))), tuple(radii))
        mass = rng.uniform(0.65, 1.4) * np.exp(0.12 * noise(rng, (40, 24)))
        sheet = sheet * np.where(distance < 0, mass, 1) * (1 - rng.uniform(0, 0.35) * ridge(distance, 0.12))
    return sheet


def _beside_a_rib(view: np.ndarray, darkness: float, rng: Rng) -> np.ndarray:
    shadow = np.clip((BEARING - rng.uniform(0.5, 0.8)) / rng.uniform(0.07, 0.3), 0, 1)
    return view * (1 - darkness * shadow * np.minimum(1, 6 * DEPTH))


def lobe(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """A wedge or a rounded lobe, which may fill little of the view, in front of brighter organs."""
    liver, grain, side = _parenchyma(sheet, rng), grain_of(sheet), BEARING - rng.uniform(0.15, 0.5)
    if rng.random() < 0.55:
        border = rng.uniform(0.45, 0.7) - np.where(side > 0, rng.uniform(0.1, 0.7), rng.uniform(0, 1.2)) * np.abs(side)
        shine = rng.uniform(0.2, 1.2)
    else:
        border = rng.uniform(0.7, 0.97) - np.where(side > 0, rng.uniform(0, 1.8), rng.uniform(0, 4)) * side**2
        shine = rng.uniform(0.5, 3)
    border = np.maximum(border + 0.02 * noise(rng, (1, 7)), 0.15)
    beyond = np.clip((DEPTH - border) / 0.015 + 0.5, 0, 1)
    glint = shine * np.clip(0.6 + 0.6 * noise(rng, (1, 4)), 0, 1.5) * ridge(DEPTH - border, rng.uniform(0.006, 0.02))
    view = liver * (1 - beyond) + abdomen(sheet, border, rng) * beyond + level_of(liver) * glint * grain
    view = under_a_wall(view, grain, rng) if rng.random() < 0.7 else view
    return _beside_a_rib(view, rng.uniform(0.6, 0.95), rng) if rng.random() < 0.3 else view


def dome(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """Between the ribs: a dim liver, and a bright arc of diaphragm at one side."""
    liver, grain = _parenchyma(sheet, rng) * np.exp(-rng.uniform(0, 1.5) * DEPTH), grain_of(sheet)
    behind = DEPTH - rng.uniform(0.8, 1.05) + rng.uniform(0.8, 3) * np.maximum(rng.uniform(0.35, 0.6) - BEARING, 0) ** 2
    arc = ridge(BEARING - rng.uniform(0.1, 0.35), rng.uniform(0.1, 0.25)) * ridge(behind, rng.uniform(0.012, 0.03))
    view = liver * np.where(behind > 0, rng.uniform(0.2, 1.2) * patchy(rng), 1)
    view = under_a_wall(view, grain, rng) if rng.random() < 0.7 else view
    return _beside_a_rib(view, rng.uniform(0, 0.95), rng) + level_of(liver) * rng.uniform(1, 4) * arc * grain


def fatty(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """Fat blurs the vessels and dims the depths."""
    level, below_wall = level_of(sheet) + 5, np.clip((DEPTH - 0.15) / 0.1, 0, 1)
    anatomy = ((cv2.GaussianBlur(sheet, (0, 0), 2.5) + 8) / level) ** (1 - rng.uniform(0.3, 0.7) * below_wall)
    speckle = rng.uniform(0, 0.15) * noise(rng, (int(rng.uniform(150, ROWS)), int(rng.uniform(60, 150))))
    loss = rng.uniform(0, 1.5) * np.maximum(DEPTH - 0.25, 0)
    return level * anatomy * grain_of(sheet) ** rng.uniform(0.5, 1) * np.exp(speckle - loss)
