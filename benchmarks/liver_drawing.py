"""Shapes and textures for drawing anatomy with a real frame's speckle."""

import cv2
import numpy as np

Rng = np.random.Generator
# A sheet is a frame with depth down the rows and one beam in each column, as floats from 0 to 255.
ROWS, BEAMS = 288, 192
DEPTH, BEARING = np.mgrid[0 : 1 : ROWS * 1j, 0 : 1 : BEAMS * 1j].astype(np.float32)


def noise(rng: Rng, cells: tuple[int, int]) -> np.ndarray:
    return cv2.resize(rng.normal(size=cells).astype(np.float32), (BEAMS, ROWS), interpolation=cv2.INTER_CUBIC)


def outside(rng: Rng, centre: tuple[float, float], radii: tuple[float, float]) -> np.ndarray:
    """Below 0 inside an uneven ellipse, and 1 at twice its size."""
    across, down, shear = (BEARING - centre[0]) / radii[0], (DEPTH - centre[1]) / radii[1], rng.uniform(-0.4, 0.4)
    return np.hypot(across + shear * down, down) - 1 + 0.09 * noise(rng, (7, 7))


def grain_of(sheet: np.ndarray) -> np.ndarray:
    return np.clip((sheet + 8) / (cv2.GaussianBlur(sheet, (0, 0), 2.5) + 8), 0.4, 1.6)


def ridge(distance: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-np.minimum((distance / width) ** 2, 20))


def patchy(rng: Rng) -> np.ndarray:
    return np.exp(rng.uniform(0.15, 0.35) * noise(rng, (18, 10)) + 0.17 * noise(rng, (56, 20)))


def sampled(sheet: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    maps = (across * (BEAMS - 1)).astype(np.float32), (down * (ROWS - 1)).astype(np.float32)
    return cv2.remap(sheet, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def layers(rng: Rng, depth: np.ndarray, count: int) -> np.ndarray:
    """Streaks that run along the lines of equal `depth`."""
    return sampled(noise(rng, (count, int(rng.integers(4, 12)))), BEARING, np.abs(depth))


def level_of(sheet: np.ndarray) -> float:
    """The brightness of the liver, in a view that shows one."""
    return float(np.median(sheet[ROWS // 5 : ROWS // 2, BEAMS // 4 : -BEAMS // 4]))


def under_a_wall(inside: np.ndarray, grain: np.ndarray, rng: Rng) -> np.ndarray:
    behind = DEPTH - rng.uniform(0.07, 0.2) - rng.uniform(0, 0.25) * (BEARING - 0.5) ** 2 - 0.006 * noise(rng, (1, 5))
    wall = rng.uniform(0.8, 1.7) * np.exp(rng.uniform(0.15, 0.5) * np.clip(layers(rng, behind + 0.3, 70), -2, 1.6))
    level = level_of(inside)
    return np.where(behind < 0, level * wall * grain, inside) + level * rng.uniform(0, 0.8) * ridge(behind, 0.006)


def abdomen(sheet: np.ndarray, border: np.ndarray, rng: Rng) -> np.ndarray:
    """Gut, fat and great vessels from `border` down. Both classes get them, so that only the liver tells them apart."""
    deep = np.maximum(DEPTH - border, 0)
    structure = rng.uniform(0.1, 0.35) * layers(rng, DEPTH - rng.uniform(0, 1) * border, 45)
    structure += rng.uniform(0.1, 0.35) * noise(rng, (14, 9))
    tissue = np.exp(
        structure * np.exp(-rng.uniform(0, 5) * deep) + 0.15 * noise(rng, (1, 9)) - rng.uniform(0.5, 4) * deep
    )
    for _ in range(rng.integers(0, 3)):
        centre = rng.uniform(0.3, 0.7), float(border.mean()) + rng.uniform(0.05, 0.25)
        distance = outside(rng, centre, (rng.uniform(0.05, 0.5), rng.uniform(0.025, 0.05)))
        tissue *= (1 + 0.5 * ridge(distance - 0.2, 0.3)) * (1 - rng.uniform(0.4, 0.85) * np.clip(-4 * distance, 0, 1))
    return level_of(sheet) * rng.uniform(1, 2.3) * tissue * grain_of(sheet) ** rng.uniform(0.4, 1)
