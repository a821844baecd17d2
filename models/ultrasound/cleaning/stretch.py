"""Screens whose pixels are not square, such as video captures and pictures scaled to fit a display."""

from dataclasses import replace

import cv2
import numpy as np

from liverd.models.ultrasound.cleaning.fan import Fan, fit_fan
from liverd.models.ultrasound.cleaning.screen import Echoes

_WIDENINGS = np.exp(np.linspace(-0.3, 0.3, 41))
_NEGLIGIBLE = 0.025


def fit_stretched(grey: np.ndarray, echoes: Echoes, fan: Fan) -> tuple[Fan, float] | None:
    """The fan fitted again on square pixels but placed on the screen as it is, and the factor on its width."""
    if (factor := _widening(echoes, fan)) == 1:
        return None
    filled = widened(echoes.filled() * 255, factor) > 127
    outlines, _ = cv2.findContours(filled.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    square = fit_fan(widened(grey, factor), replace(echoes, patches=[max(outlines, key=cv2.contourArea)[:, 0]]))
    apex = ((square.apex[0] + 0.5) / factor - 0.5, square.apex[1])
    return replace(square, outline=(square.outline + 0.5) / (factor, 1) - 0.5, apex=apex), factor


def widened(image: np.ndarray, factor: float) -> np.ndarray:
    return cv2.resize(image, None, fx=factor, fy=1, interpolation=cv2.INTER_LINEAR)


def _widening(echoes: Echoes, fan: Fan) -> float:
    """The factor on the screen's width that makes the far edge of the fan a circle. 1 unless that edge is plain."""
    if fan.linear or len(echoes.patches[0]) < 100:
        return 1.0
    across, down = (echoes.patches[0] - np.divide(fan.apex, echoes.step)).T
    # The lowest echo of each column.
    columns, column_of = np.unique(across, return_inverse=True)
    lowest = np.zeros(len(columns))
    np.maximum.at(lowest, column_of, down)
    radii = np.hypot(columns * _WIDENINGS[:, None], lowest)
    on_arc = np.abs(radii - np.sort(radii, axis=1)[:, len(columns) // 2, None]) < 1
    support = on_arc.mean(axis=1)
    if support.max() < 0.8 or support[len(support) // 2] > 0.8 * support.max():
        return 1.0
    arc = on_arc[support.argmax()]
    factor = float(np.sqrt(max(0, -np.polyfit(columns[arc] ** 2, lowest[arc] ** 2, 1)[0])))
    return factor if _WIDENINGS[0] < factor < _WIDENINGS[-1] and abs(factor - 1) > _NEGLIGIBLE else 1.0
