"""Other organs, drawn from a real liver frame so that they keep its scanner's look."""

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
    layers,
    level_of,
    noise,
    outside,
    patchy,
    ridge,
    under_a_wall,
)


def _chambers(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """A heart, a bladder or a pregnancy: fluid with bright walls in the middle of the view."""
    count = int(rng.integers(1, 5))
    size = 0.29 / count**0.4
    if rng.random() < 0.6:
        sheet = sheet * patchy(rng) * np.exp(rng.uniform(-0.3, 1) * DEPTH)
    if rng.random() < 0.5:
        sheet = sheet * np.exp(
            rng.uniform(0.1, 0.35) * noise(rng, (int(rng.uniform(80, 160)), int(rng.uniform(30, 70))))
        )
    centres = rng.uniform(-1, 1, (count, 2)) * (0.08 if count == 1 else 0.22) + (0.5, 0.47)
    distance = np.min(
        [outside(rng, tuple(centre), tuple(size * rng.uniform(0.8, 1.3, 2))) for centre in centres], axis=0
    )
    wall = rng.uniform(0, 1.2) * ridge(distance - 0.15, 0.17) * np.maximum(1 + 0.8 * noise(rng, (6, 6)), 0)
    around = 1 - rng.choice([0, 0.7]) * np.clip(distance - 0.4, 0, 1)
    return sheet * (around + wall) * (1 - rng.uniform(0.6, 0.97) * np.clip(-distance * rng.uniform(4, 12), 0, 1))


def _skull(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """A closed bright ring around darker tissue, with pockets of fluid outside."""
    size = rng.uniform(0.13, 0.33)
    distance = outside(rng, tuple(rng.uniform((0.42, 0.4), (0.58, 0.55))), (size * rng.uniform(0.9, 1.3), size))
    pockets = 1 - rng.uniform(0.3, 0.9) * np.clip(3 * noise(rng, (6, 6)), 0, 1) * (DEPTH > 0.15)
    bone = rng.uniform(0.8, 2) * np.median(sheet[: ROWS // 2]) * ridge(distance, rng.uniform(0.012, 0.022) / size)
    return sheet * patchy(rng) * np.where(distance < 0, rng.uniform(0.25, 0.8), pockets) + bone * grain_of(sheet)


def _wall_only(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """Skin, fat and muscle all the way down, as in a small-parts scan."""
    wall = sheet[: int(rng.uniform(0.1, 0.16) * ROWS)]
    layers = [np.roll(wall, rng.integers(-40, 40), axis=1)[:: rng.choice([-1, 1])] for _ in range(rng.integers(1, 4))]
    return cv2.resize(np.vstack([wall, *layers]), (BEAMS, ROWS))


def _bowel(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """Patchy loops under the wall, and gas that hides what lies behind them."""
    patches = np.exp(rng.uniform(0.25, 0.45) * noise(rng, (22, 12)) + 0.2 * noise(rng, (48, 20)))
    behind = DEPTH - rng.uniform(0.15, 0.35) - 0.05 * noise(rng, (1, 8))
    gas = (1 + 0.8 * np.exp(-((behind / 0.025) ** 2))) * np.exp(-rng.uniform(2, 9) * np.maximum(behind, 0))
    return sheet * np.where(DEPTH > 0.1, patches, 1) * gas


def _no_contact(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """The probe rings in air or gel, over noise."""
    rings = 1 + rng.uniform(0, 0.7) * np.cos(DEPTH * rng.uniform(60, 200))
    floor = rng.uniform(2, 25) * (1 + rng.uniform(0, 2) * DEPTH)
    return rng.uniform(100, 200) * rings * np.exp(-DEPTH / rng.uniform(0.04, 0.25)) + floor * grain_of(sheet)


def without_the_liver(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    changes = (_chambers, _skull, _wall_only, _bowel, _no_contact)
    return changes[rng.choice(len(changes), p=[0.47, 0.17, 0.16, 0.1, 0.1])](sheet, rng).astype(np.float32)


def gut(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    border = rng.uniform(0.05, 0.2) + 0.03 * noise(rng, (1, 6))
    return under_a_wall(abdomen(sheet, border, rng) * patchy(rng), grain_of(sheet), rng)


def kidney(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """For Byra frames, whose kidney lies deep on the left. It moves up to the wall, with the contrast of a near one."""
    organ = sheet[int(ROWS * rng.uniform(0.4, 0.48)) :, : int(BEAMS * rng.uniform(0.5, 0.6))]
    organ, top = cv2.resize(organ, (BEAMS, int(ROWS * rng.uniform(0.55, 0.8)))), int(ROWS * rng.uniform(0.1, 0.17))
    echo = np.log(cv2.GaussianBlur(np.vstack([organ, organ[::-1]])[: ROWS - top], (0, 0), 2.5) + 5)
    echo = np.clip((echo - echo.mean()) / echo.std(), -2.5, 2.5) * rng.uniform(0.3, 0.55)
    return np.vstack([sheet[:top], level_of(sheet) * np.exp(echo) * grain_of(sheet)[top:]])


def heart(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """Chambers through a poor window: blurred, full of clutter, and coarsely speckled."""
    chambers = _chambers(cv2.GaussianBlur(sheet, (0, 0), 6) * patchy(rng), rng)
    clutter = level_of(sheet) * rng.uniform(0.03, 0.25) * (1 + 2 * np.exp(-DEPTH / 0.15))
    speckle = rng.uniform(0.15, 0.45) * noise(rng, (int(rng.uniform(70, 200)), int(rng.uniform(25, 80))))
    return (cv2.GaussianBlur(chambers, (0, 0), rng.uniform(1, 5)) + clutter) * np.exp(speckle)


def head(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """A skull that may fill the view, brightest where it faces the probe, around a brain as even as a liver."""
    size = rng.uniform(0.15, 0.42)
    down = DEPTH - min(0.55, size + rng.uniform(0.03, 0.25))
    across = (BEARING - rng.uniform(0.43, 0.57)) * (1 + rng.uniform(0.3, 1.3) * down) / rng.uniform(0.9, 1.5)
    radius = np.hypot(across, down) + 1e-3
    distance, facing = radius / size - 1 + 0.03 * noise(rng, (5, 5)), np.abs(down) / radius
    brain = rng.uniform(0.25, 0.9) * np.exp(rng.uniform(0.05, 0.3) * noise(rng, (30, 14)))
    midline = (
        rng.random() * ridge(down - rng.uniform(-0.3, 0.3) * across, 0.008) * np.clip(1 + noise(rng, (1, 14)), 0, 2)
    )
    pockets = 1 - rng.uniform(0, 0.9) * np.clip(3 * noise(rng, (6, 6)), 0, 1)
    around = patchy(rng) * pockets * np.where(down > 0, rng.uniform(0.1, 0.8), 1)
    bone = rng.uniform(1, 3) * facing ** rng.uniform(0.5, 3) * ridge(distance, rng.uniform(0.01, 0.025) / size)
    return level_of(sheet) * grain_of(sheet) * (np.where(distance < 0, brain + midline, around) + bone)


def soft_tissue(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """Lobules of fat between bright septa, over striped muscle."""
    behind = DEPTH - rng.uniform(0.3, 0.7) - 0.04 * noise(rng, (1, 5)) - rng.uniform(-0.2, 0.2) * (BEARING - 0.5)
    septa = ridge(noise(rng, (int(rng.uniform(8, 24)), int(rng.uniform(4, 9)))), 0.18)
    septa *= rng.uniform(0.4, 1.5) * np.clip(1 + 0.7 * noise(rng, (12, 12)), 0, 2)
    fat = rng.uniform(0.5, 1) * np.exp(rng.uniform(0.1, 0.25) * layers(rng, DEPTH + 0.03 * noise(rng, (5, 6)), 80))
    stripes = rng.uniform(0.2, 0.5) * layers(rng, behind + 0.7, 60)
    muscle = rng.uniform(0.8, 1.5) * np.exp(stripes - rng.uniform(0, 5) * np.maximum(behind, 0))
    return level_of(sheet) * grain_of(sheet) * np.where(behind < 0, fat + septa, muscle)


def lung(sheet: np.ndarray, rng: Rng) -> np.ndarray:
    """The pleura, its repeated echoes, and rays down the beams."""
    pleura, depth = rng.uniform(0.1, 0.25), DEPTH - rng.uniform(0, 0.2) * (BEARING - 0.5) ** 2
    echoes = sum(ridge(depth - turn * pleura, 0.008 + 0.003 * turn) * 0.6**turn for turn in range(1, 5))
    haze = rng.uniform(0.5, 1) * np.exp(0.15 * noise(rng, (50, 10)) - rng.uniform(1, 4) * depth)
    rays = np.exp(rng.uniform(0.1, 0.6) * noise(rng, (1, int(rng.uniform(5, 25)))))
    air = level_of(sheet) * grain_of(sheet) * (haze + rng.uniform(1, 4) * echoes) * rays
    return np.where(depth < pleura - 0.02, sheet, air)
