"""What fat does to the liver's own echoes, measured inside the liver and in centimetres.

Most signs compare cells of one depth, so the depth gain does not move them. Arrays are polar.
"""

import cv2
import numpy as np

from liverd.models.ultrasound.features.acoustics import quantiles

SIGNS = ("vessel_contrast", "bright_walls", "dark_lumens", "over_surroundings", "attenuation_per_cm")
# Assumed where the header gives no scale.
USUAL_DEPTH_CM = 16.0
_FEWEST_CELLS = 200
_VESSEL_CM, _SURROUNDINGS_CM = 0.15, 0.9


def measure_liver(levels: np.ndarray, liver: np.ndarray, fan: np.ndarray, depth_cm: float) -> np.ndarray:
    """The `SIGNS`, or NaN where there is too little liver. `liver` leaves out masses and shadows."""
    if liver.sum() < _FEWEST_CELLS:
        return np.full(len(SIGNS), np.nan, np.float32)
    rows_per_cm, counts, inside = len(levels) / depth_cm, liver.sum(axis=1), liver.astype(np.float32)
    by_depth = (levels * inside).sum(axis=1) / np.maximum(counts, 1) + 1
    relative = np.where(liver, (levels + 1) / by_depth[:, None], 0).astype(np.float32)
    fine, broad = (
        cv2.GaussianBlur(relative, (0, 0), cm * rows_per_cm)
        / (cv2.GaussianBlur(inside, (0, 0), cm * rows_per_cm) + 1e-6)
        for cm in (_VESSEL_CM, _SURROUNDINGS_CM)
    )
    # Fat blurs the portal walls and fills the lumens.
    detail = (fine - broad)[liver]
    dark, bright = quantiles(detail, 0.02, 0.98)
    around = fan & ~liver
    beside = (levels * around).sum(axis=1) / np.maximum(around.sum(axis=1), 1) + 1
    paired = np.minimum(counts, around.sum(axis=1)) + 1e-6
    depths = np.arange(len(levels)) / rows_per_cm
    centred = depths - np.average(depths, weights=counts)
    slope = np.average(centred * np.log(by_depth), weights=counts) / (np.average(centred**2, weights=counts) + 0.5)
    over = np.average(np.log(by_depth / beside), weights=paired)
    return np.array(
        [np.log(detail.std() + 0.005), np.log(abs(bright) + 0.01), np.log(abs(dark) + 0.01), over, -slope], np.float32
    )
