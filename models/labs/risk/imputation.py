"""Standardises values, and fills each gap with its expectation given the values that were measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from liverd.models.labs.panels import patterns
from liverd.models.labs.risk.inputs import NOT_LOGGED

# Keeps weight, height and BMI, which determine one another, from making the covariance singular.
RIDGE = 0.02


def _logged(values: np.ndarray, names: Sequence[str]) -> np.ndarray:
    return np.log(values, out=values.copy(), where=np.array([name not in NOT_LOGGED for name in names]))


@dataclass(frozen=True)
class Imputer:
    """A Gaussian over the logs of the values."""

    # Values are held inside the range seen in training, so that nothing is extrapolated.
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    covariance: np.ndarray

    def standardised(self, values: np.ndarray, names: Sequence[str]) -> np.ndarray:
        return (np.clip(_logged(values, names), self.low, self.high) - self.mean) / self.spread

    def regressions(self, known: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each pattern of gaps: its rows, its known columns, and the matrix that takes those to all columns."""
        distinct, place = patterns(known)
        groups = np.split(np.argsort(place, kind="stable"), np.cumsum(np.bincount(place))[:-1])
        for pattern, rows in zip(distinct, groups, strict=True):
            columns = np.flatnonzero(pattern)
            shared = self.covariance[columns]
            yield rows, columns, np.linalg.solve(shared[:, columns], shared)

    def filled(self, standard: np.ndarray, known: np.ndarray) -> np.ndarray:
        result = np.empty(standard.shape)
        for rows, columns, regression in self.regressions(known):
            result[rows] = standard[rows][:, columns] @ regression
        return result


def fit_imputer(values: np.ndarray, names: Sequence[str], rounds: int = 6) -> Imputer:
    """Expectation-maximisation of the covariance, around the means of what was measured."""
    logs, known, identity = _logged(values, names), ~np.isnan(values), np.eye(len(names))
    low, high = np.nanquantile(logs, [0.001, 0.999], axis=0)
    clipped = np.clip(logs, low, high)
    mean, spread = np.nanmean(clipped, axis=0), np.maximum(np.nanstd(clipped, axis=0), 1e-6)
    imputer = Imputer(low, high, mean, spread, identity)
    standard = imputer.standardised(values, names)
    # A small table's correlations are shrunk further.
    ridge = RIDGE + len(names) / len(values)
    for _ in range(rounds):
        moments = np.zeros_like(identity)
        for rows, columns, regression in imputer.regressions(known):
            filled = standard[rows][:, columns] @ regression
            unexplained = imputer.covariance - imputer.covariance[:, columns] @ regression
            moments += filled.T @ filled + len(rows) * unexplained
        imputer = Imputer(low, high, mean, spread, (moments / len(values) + ridge * identity) / (1 + ridge))
    return imputer
