"""Fuzzy granules: a trapezoid for each attribute, class and level of specificity."""

from itertools import combinations

import numpy as np

TRIM = 0.01


def reaches(distances: np.ndarray, levels: int) -> np.ndarray:
    """How far one bound lies from the median at each level, from the whole range down to the nearest value.

    `distances` are those of the values on that side. The bound maximises count * exp(-alpha * distance).
    """
    candidates, repeats = np.unique(distances[distances > 0], return_counts=True)
    if len(candidates) < 2:
        return np.full(levels, candidates.max(initial=0))
    counts = np.log(repeats.cumsum())
    alpha_max = ((counts[1:] - counts[0]) / (candidates[1:] - candidates[0])).max()
    # At alpha_max the nearest value ties with another, and rounding must not decide that.
    alphas = np.linspace(0, alpha_max * (1 + 1e-9), levels)
    return candidates[(counts - alphas[:, None] * candidates).argmax(axis=1)]


def trapezoids(values: np.ndarray, levels: int, widening: float) -> np.ndarray:
    """For each level: left foot, left shoulder, right shoulder, right foot."""
    # Otherwise the largest class would own every extreme value, just by having seen one.
    dropped = int(TRIM * len(values))
    values = np.sort(values)[dropped : len(values) - dropped]
    median, push = np.median(values), widening * np.ptp(values)
    # Rounding keeps two equal measurements equally far from the median.
    offsets = (values - median).round(9)
    left, right = median - reaches(-offsets, levels), median + reaches(offsets, levels)
    return np.column_stack([np.full(levels, left[0] - push), left, right, np.full(levels, right[0] + push)]).round(9)


def build(values: np.ndarray, classes: np.ndarray, count: int, levels: int, widening: float) -> np.ndarray:
    """Indexed by attribute, class, level and corner. Every class must have a value of every attribute."""
    return np.array(
        [
            [trapezoids(column[(classes == number) & ~np.isnan(column)], levels, widening) for number in range(count)]
            for column in values.T
        ]
    )


def membership(granules: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of one attribute's values, indexed by value, class and level."""
    foot, shoulder, far_shoulder, far_foot = np.moveaxis(granules, -1, 0)
    x = values[:, None, None]
    rising = np.where(x >= shoulder, 1, (x - foot) / np.maximum(shoulder - foot, 1e-12))
    falling = np.where(x <= far_shoulder, 1, (far_foot - x) / np.maximum(far_foot - far_shoulder, 1e-12))
    return np.minimum(rising, falling).clip(0, 1)


def votes(granules: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Membership averaged over levels, indexed by patient, attribute and class. A missing value casts none."""
    cast = [membership(attribute, column).mean(axis=2) for attribute, column in zip(granules, values.T, strict=True)]
    return np.nan_to_num(np.stack(cast, axis=1))


def weights(cast: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each class's mean vote over the attributes that the patient has."""
    return cast.sum(axis=1) / np.maximum(known.sum(axis=1, keepdims=True), 1)


def overlaps(granules: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each attribute, intersection over union of its classes' granules, measured where patients' values lie."""
    found = []
    for attribute, column in zip(granules, values.T, strict=True):
        grades = membership(attribute, np.nanquantile(column, np.linspace(0.005, 0.995, 100)))
        pairs = list(combinations(grades.swapaxes(0, 1), 2))
        found.append(sum(np.minimum(*pair).sum() for pair in pairs) / sum(np.maximum(*pair).sum() for pair in pairs))
    return np.array(found)
