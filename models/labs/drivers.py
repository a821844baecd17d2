"""Picks the inputs that moved each patient's score most."""

from collections.abc import Sequence

import numpy as np

from liverd.models.labs.results import Driver

MOST = 3
SMALLEST = 0.02


def top_drivers(names: Sequence[str], effects: np.ndarray) -> list[tuple[Driver, ...]]:
    """`effects` has a row per patient and a column per name."""
    effects = np.nan_to_num(effects)
    order = np.argsort(-np.abs(effects), axis=1)[:, :MOST]
    largest = np.take_along_axis(effects, order, axis=1).astype(float).round(2)
    return [
        tuple([Driver(names[index], effect) for index, effect in zip(*row, strict=True) if abs(effect) >= SMALLEST])
        for row in zip(order.tolist(), largest.tolist(), strict=True)
    ]
