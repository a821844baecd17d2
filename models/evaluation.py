"""Figures with 95% intervals, and folds. `groups` names each row's patient, the unit of resampling and splitting."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from liverd.models.bundle import Estimate
from liverd.models.errors import InputError

RESAMPLES = 1000
Z = 1.959964
CELLS_AT_ONCE = 500_000

# Takes how often each row was drawn, one line per resample, and gives the figure for each line.
Statistic = Callable[[np.ndarray], np.ndarray]


class Undefined(InputError):
    """The figure does not exist for these patients, as with an AUC where all are healthy."""


def auc_value(positive: ArrayLike, scores: ArrayLike) -> float:
    """The area under the ROC curve alone, which is quick enough for inner loops."""
    return float(auc_statistic(positive, scores)(np.ones((1, np.size(scores))))[0])


def auc(positive: ArrayLike, scores: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    truth = np.asarray(positive, bool)
    found = bootstrap(auc_statistic(truth, scores), len(truth), groups)
    if found.low > 0 and found.high < 1:
        return found
    # Resampling a few well-separated patients shows no doubt at all, so Newcombe's score interval widens it.
    patients = _patient_numbers(groups, len(truth))
    m, n = len(np.unique(patients[truth])), len(np.unique(patients[~truth]))
    area = np.linspace(0, 1, 2001)
    variance = area * (1 - area) * (1 + ((m + n) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))) / (m * n)
    plausible = area[np.abs(area - found.value) <= Z * np.sqrt(variance)]
    return Estimate(found.value, float(plausible.min(initial=found.low)), float(plausible.max(initial=found.high)))


def auc_difference(
    positive: ArrayLike, scores: ArrayLike, baseline: ArrayLike, groups: ArrayLike | None = None
) -> Estimate:
    """How much the AUC of `scores` exceeds that of `baseline` on the same patients."""
    first, second = auc_statistic(positive, scores), auc_statistic(positive, baseline)
    return bootstrap(lambda drawn: first(drawn) - second(drawn), np.size(scores), groups)


def spearman(first: ArrayLike, second: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    rankers = _ranker(first), _ranker(second)

    def correlation(drawn: np.ndarray) -> np.ndarray:
        x, y = (ranks(drawn) - drawn.sum(axis=1, keepdims=True) / 2 for ranks in rankers)
        return (drawn * x * y).sum(axis=1) / np.sqrt((drawn * x * x).sum(axis=1) * (drawn * y * y).sum(axis=1))

    return bootstrap(correlation, np.size(first), groups)


def mean(values: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    numbers = _finite(values)
    return bootstrap(_mean_statistic(numbers), len(numbers), groups)


def mae(observed: ArrayLike, predicted: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    return mean(np.abs(_finite(observed) - _finite(predicted)), groups)


def proportion(hits: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    """Wilson's interval. Where patients repeat, the bootstrap tells how many independent rows they are worth."""
    flags = np.asarray(hits, bool).astype(float)
    if not len(flags):
        raise Undefined("There are no patients to measure.")
    share, patients = float(flags.mean()), _patient_numbers(groups, len(flags))
    size = float(patients.max() + 1)
    if size < len(flags) and (variance := _resampled(_mean_statistic(flags), patients).var()) > 1e-15:
        size = float(np.clip(share * (1 - share) / variance, 1, len(flags)))
    centre = (share + Z**2 / (2 * size)) / (1 + Z**2 / size)
    reach = Z * math.sqrt(share * (1 - share) / size + Z**2 / (4 * size**2)) / (1 + Z**2 / size)
    return Estimate(share, min(share, max(0.0, centre - reach)), max(share, min(1.0, centre + reach)))


def coverage(sets: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    """The share of rows whose set, a boolean for each class, holds the true class."""
    truth = np.asarray(labels, int)
    return proportion(np.asarray(sets, bool)[np.arange(len(truth)), truth] if len(truth) else [], groups)


def set_size(sets: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    return mean(np.asarray(sets, bool).sum(axis=-1) if np.size(sets) else [], groups)


def bootstrap(statistic: Statistic, rows: int, groups: ArrayLike | None = None) -> Estimate:
    """A seeded percentile interval. Resamples in which the figure does not exist are left out."""
    if not rows:
        raise Undefined("There are no patients to measure.")
    with np.errstate(invalid="ignore", divide="ignore"):
        value = float(statistic(np.ones((1, rows)))[0])
        if not math.isfinite(value):
            raise Undefined("The figure can't be measured, because the patients do not differ.")
        figures = _resampled(statistic, _patient_numbers(groups, rows))
    low, high = np.quantile(figures[np.isfinite(figures)], [0.025, 0.975])
    return Estimate(value, min(value, float(low)), max(value, float(high)))


def fold_numbers(labels: ArrayLike, groups: ArrayLike | None = None, count: int = 5, seed: int = 0) -> np.ndarray:
    """Each row's fold. A patient stays in one, and is dealt out with those who share their highest label."""
    classes = np.unique(np.asarray(labels), return_inverse=True)[1]
    patients = _patient_numbers(groups, len(classes))
    stratum = np.zeros(patients.max(initial=-1) + 1, int)
    np.maximum.at(stratum, patients, classes)
    if len(stratum) < 2:
        raise Undefined("Cross-validation needs at least two patients.")
    order = np.lexsort((np.random.default_rng(seed).random(len(stratum)), stratum))
    return (order.argsort() % count)[patients]


def folds(
    labels: ArrayLike, groups: ArrayLike | None = None, count: int = 5, seed: int = 0
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Training and test rows of each fold. There are fewer folds if there are fewer patients."""
    numbers = fold_numbers(labels, groups, count, seed)
    for number in np.unique(numbers):
        yield np.flatnonzero(numbers != number), np.flatnonzero(numbers == number)


def _resampled(statistic: Statistic, patients: np.ndarray) -> np.ndarray:
    random, count = np.random.default_rng(0), int(patients.max()) + 1
    batch = max(1, CELLS_AT_ONCE // len(patients))
    figures = []
    for done in range(0, RESAMPLES, batch):
        lines = min(batch, RESAMPLES - done)
        picks = random.integers(count, size=(lines, count)) + count * np.arange(lines)[:, None]
        drawn = np.bincount(picks.ravel(), minlength=lines * count).reshape(lines, count)
        figures.append(statistic(drawn.take(patients, axis=1).astype(float)))
    return np.concatenate(figures)


def _mean_statistic(values: np.ndarray) -> Statistic:
    return lambda drawn: drawn @ values / drawn.sum(axis=1)


def auc_statistic(positive: ArrayLike, scores: ArrayLike) -> Statistic:
    truth, ranks = np.asarray(positive, bool).astype(float), _ranker(scores)
    if truth.all() or not truth.any():
        raise Undefined("An AUC needs patients both with and without the condition.")

    def area(drawn: np.ndarray) -> np.ndarray:
        with_it, without = drawn @ truth, drawn @ (1 - truth)
        return ((drawn * ranks(drawn)) @ truth - with_it**2 / 2) / (with_it * without)

    return area


def _ranker(values: ArrayLike) -> Statistic:
    """Gives each row's count of drawn rows below it, ties counting half, without sorting each resample."""
    _, level, repeats = np.unique(_finite(values), return_inverse=True, return_counts=True)
    order, starts = level.argsort(), repeats.cumsum() - repeats

    def ranks(drawn: np.ndarray) -> np.ndarray:
        at_level = drawn.take(order, axis=1)
        if len(starts) < len(order):
            at_level = np.add.reduceat(at_level, starts, axis=1)
        return (at_level.cumsum(axis=1) - at_level / 2).take(level, axis=1)

    return ranks


def _patient_numbers(groups: ArrayLike | None, rows: int) -> np.ndarray:
    if groups is None:
        return np.arange(rows)
    if np.shape(groups) != (rows,):
        raise ValueError("groups must name one patient for each row.")
    return np.unique(np.asarray(groups), return_inverse=True)[1]


def _finite(values: ArrayLike) -> np.ndarray:
    numbers = np.asarray(values, float)
    if not np.isfinite(numbers).all():
        raise ValueError("Leave out the rows that have no value before measuring.")
    return numbers
