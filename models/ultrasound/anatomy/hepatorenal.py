"""The hepatorenal index of one frame: the liver's mean grey level over the renal cortex's.

The two regions should lie at the same depth and in equally well-lit beams. Where the liver at the kidney's depth is in
a rib's shadow, or lies only above the kidney, both can't be had. The light then matters more, so the liver's region
moves up by as little as will do. All arrays here are polar: depth runs down the rows, with one beam in each column.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from liverd.models.ultrasound.frames import Part

# Rows and columns: of the grid, and of each region, which is then about a centimetre across.
GRID = (128, 96)
_LIVER_BOX, _CORTEX_BOX = (7, 7), (5, 7)
# Regions further apart than a sixth of the depth, or a quarter of the fan, give no index.
_MOST_ROWS_APART, _MOST_BEAMS_APART = 21, 24
_SURE, _SURE_OF_REGION = 0.55, 0.75
# Shares of the fan. Less is a vessel, a muscle or a mass that looks like part of a kidney.
_LEAST_KIDNEY, _LEAST_SINUS = 0.025, 0.002
# Against the best-lit beams. Below the first lies a shadow.
_LEAST_LIGHT, _FULL_LIGHT = 0.72, 0.97
# Below this grey level a region is clipped to black, and above the other to white.
_DARKEST, _BRIGHTEST = 8, 240
# What a pair of regions pays for each row and each beam between them, and for light that either lacks.
_COST_PER_ROW, _COST_PER_BEAM, _COST_OF_DIM_LIVER, _COST_OF_DIM_CORTEX = 0.01, 0.003, 5, 2
_NEARLY_AS_GOOD = 0.2

Cells = tuple[slice, slice]


@dataclass(frozen=True)
class ClearTissue:
    """What a frame offers to measure."""

    # Cells that are surely of the organ, and in no shadow or mass.
    liver: np.ndarray
    cortex: np.ndarray
    # How well the beam reaches each cell, where 1 is as well as the best beams.
    light: np.ndarray
    cortex_probability: np.ndarray
    # The grey levels without their speckle.
    smooth: np.ndarray


@dataclass(frozen=True)
class RegionPair:
    """A region of liver and one of renal cortex."""

    index: float
    # From 0 to 1. Higher for regions that are level and well lit.
    weight: float
    # How far the regions' centres differ in depth, as a share of the fan's.
    depth_gap: float
    liver: Cells
    cortex: Cells
    # The index over all pairs that could have been chosen, and the best one's weight. No single pair shows this index,
    # but it does not jump when a marker or noise changes the choice.
    pooled: tuple[float, float]


def clear_tissue(levels: np.ndarray, parts: np.ndarray, usable: np.ndarray) -> ClearTissue:
    """`parts` holds each cell's probability of each `Part`. `usable` is where a region may lie at all."""
    kidney = (parts[Part.RENAL_CORTEX] + parts[Part.RENAL_SINUS] > 0.5) & usable
    smooth = cv2.GaussianBlur(levels, (0, 0), 1.2)
    light = _light(smooth, usable & ~kidney)
    liver, cortex = (
        (parts[part] > _SURE) & usable & (light >= _LEAST_LIGHT) for part in (Part.LIVER, Part.RENAL_CORTEX)
    )
    is_kidney = kidney.mean() >= _LEAST_KIDNEY and (parts[Part.RENAL_SINUS] > _SURE).mean() >= _LEAST_SINUS
    return ClearTissue(liver, cortex & is_kidney, light, parts[Part.RENAL_CORTEX], smooth)


def place_regions(levels: np.ndarray, tissue: ClearTissue) -> RegionPair | None:
    """The best pair of regions, or None where none can be placed."""
    if not tissue.cortex.any():
        return None
    sureness = cv2.blur(tissue.cortex_probability, _CORTEX_BOX[::-1])
    liver = np.nonzero(_region_centres(levels, tissue.smooth, tissue.liver, _LIVER_BOX, 0.75, 1.3))
    cortex = np.nonzero(
        _region_centres(levels, tissue.smooth, tissue.cortex, _CORTEX_BOX, 0.6, 1.35) & (sureness >= _SURE_OF_REGION)
    )
    if not (len(liver[0]) and len(cortex[0])):
        return None
    rows, beams = (
        np.abs(in_liver.astype(np.int16)[:, None] - in_cortex.astype(np.int16))
        for in_liver, in_cortex in zip(liver, cortex, strict=True)
    )
    full = _FULL_LIGHT * min(1, np.quantile(tissue.light[liver], 0.9))
    cost = _COST_PER_ROW * rows + _COST_PER_BEAM * beams + (1 - sureness[cortex])
    cost += _COST_OF_DIM_LIVER * np.maximum(full - tissue.light[liver], 0)[:, None]
    cost += _COST_OF_DIM_CORTEX * np.maximum(full - 0.1 - tissue.light[cortex], 0)
    cost[(rows > _MOST_ROWS_APART) | (beams > _MOST_BEAMS_APART)] = np.inf
    if np.isinf(cost.flat[cheapest := cost.argmin()]):
        return None
    # One pair may sit on a chance bright patch, so the median of the good pairs about as level is taken.
    is_good = (cost <= cost.flat[cheapest] + _NEARLY_AS_GOOD) & (rows <= 2 * rows.flat[cheapest] + 2)
    good = np.divmod(np.flatnonzero(is_good), cost.shape[1])
    of_liver, of_cortex = cv2.blur(levels, _LIVER_BOX[::-1])[liver], cv2.blur(levels, _CORTEX_BOX[::-1])[cortex]
    ratios = of_liver[good[0]] / of_cortex[good[1]]
    middle = np.argsort(ratios, kind="stable")[len(ratios) // 2]
    best = good[0][middle], good[1][middle]
    boxes = _box(liver, int(best[0]), _LIVER_BOX), _box(cortex, int(best[1]), _CORTEX_BOX)
    bright, dark = (float(levels[box].mean()) for box in boxes)
    pooled = _pooled_index(of_liver, of_cortex, cost), _weight(cost.flat[cheapest])
    return RegionPair(bright / dark, _weight(cost[best]), float(rows[best] / len(levels)), *boxes, pooled)


def _weight(cost: float) -> float:
    return float(np.exp(-2 * cost))


def _pooled_index(of_liver: np.ndarray, of_cortex: np.ndarray, cost: np.ndarray) -> float:
    """The geometric mean of every pair's ratio of grey levels, in which a pair fades as its cost rises."""
    shares = np.exp((cost.min() - cost) / _NEARLY_AS_GOOD, dtype=np.float32)
    shares /= shares.sum()
    return float(np.exp(shares.sum(axis=1) @ np.log(of_liver) - shares.sum(axis=0) @ np.log(of_cortex)))


def _light(smooth: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """The brightness of all that lies above each cell. Only cells of one depth are compared, so no gain shows in it."""
    by_depth = (smooth * tissue).sum(axis=1, keepdims=True) / np.maximum(tissue.sum(axis=1, keepdims=True), 1)
    relative = np.minimum(smooth / (by_depth + 1), 1.5) * tissue
    above = cv2.blur(relative.cumsum(axis=0) / np.maximum(tissue.cumsum(axis=0), 1), (5, 1))
    return above / (np.sort(above, axis=1)[:, [round(0.9 * above.shape[1])]] + 1e-6)


def _region_centres(
    levels: np.ndarray, smooth: np.ndarray, organ: np.ndarray, box: tuple[int, int], lowest: float, highest: float
) -> np.ndarray:
    """Every other cell around which a whole region lies in the organ, clear of vessels, cysts and bright walls."""
    beside = (25, 5)
    around = cv2.blur(smooth * organ, beside) / np.maximum(cv2.blur(organ.astype(np.float32), beside), 1e-3)
    is_even = organ & (smooth > lowest * around) & (smooth < highest * around)
    centres = cv2.erode(is_even.view(np.uint8), np.ones(box, np.uint8), borderValue=(0,)) > 0
    centres[::2] = centres[:, ::2] = False
    mean = cv2.blur(levels, box[::-1])
    return centres & (mean >= _DARKEST) & (mean <= _BRIGHTEST)


def _box(centres: tuple[np.ndarray, ...], which: int, size: tuple[int, int]) -> Cells:
    row, column = int(centres[0][which]), int(centres[1][which])
    return slice(row - size[0] // 2, row + size[0] // 2 + 1), slice(column - size[1] // 2, column + size[1] // 2 + 1)
