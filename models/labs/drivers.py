"""Picks the inputs that moved each patient's score most."""

from collections.abc import Sequence

import numpy as np

from liverd.models.labs.results import Driver

MOST = 3
SMALLEST_HUNDREDTHS = 2


def top_drivers(names: Sequence[str], effects: np.ndarray) -> list[tuple[Driver, ...]]:
    """`effects` has a row per patient and a column per name."""
    effects = np.nan_to_num(effects)
    order = np.argsort(-np.abs(effects), axis=1)[:, :MOST]
    hundredths = np.rint(100 * np.take_along_axis(effects, order, axis=1)).astype(np.int64)
    # Patients share their equal drivers, since making an object for each would be most of the cost of scoring.
    codes, place = np.unique(hundredths * len(names) + order, return_inverse=True)
    drivers = [Driver(names[code % len(names)], code // len(names) / 100) for code in codes.tolist()]
    rows = np.fromiter(drivers, dtype=object, count=len(drivers))[place.reshape(order.shape)].tolist()
    counts = (np.abs(hundredths) >= SMALLEST_HUNDREDTHS).sum(axis=1).tolist()
    return [tuple(row[:count]) for row, count in zip(rows, counts, strict=True)]
