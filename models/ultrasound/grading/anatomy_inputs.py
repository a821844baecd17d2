"""What the anatomy adds to each node of an exam's graph. NaN stands for what could not be measured."""

import numpy as np

from liverd.models.ultrasound.anatomy.exam_index import index_weights
from liverd.models.ultrasound.features.acoustics import DEEP_GAIN
from liverd.models.ultrasound.features.liver_signs import SIGNS, USUAL_DEPTH_CM
from liverd.models.ultrasound.frames import Features, Part

# In the order of the columns. `parts` is each organ's share of the fan, and only the network reads it.
GROUPS = {"liver_signs": len(SIGNS), "index": 1, "parts": len(Part)}
COLUMNS = sum(GROUPS.values())


def anatomy_inputs(features: Features) -> np.ndarray:
    """Frames x `COLUMNS`. Every node gets the exam's index, and the exam's mean for what it lacks itself."""
    weights = index_weights(features, "index_for_grade")
    logs = np.log(features["index_for_grade"][weights > 0, 0])
    index = np.average(logs, weights=weights[weights > 0]) if len(logs) else np.nan
    columns = np.column_stack([features["liver_signs"], np.full(len(weights), index), features["part_shares"]])
    known = np.ma.masked_invalid(columns)
    return np.where(np.isnan(columns), known.mean(axis=0).filled(np.nan), columns).astype(np.float32)


def deep_gain_shift() -> np.ndarray:
    """How the columns move when the gain is raised with depth. All but one compare echoes of one depth."""
    shift = np.zeros(COLUMNS)
    shift[SIGNS.index("attenuation_per_cm")] = -np.log(DEEP_GAIN) / USUAL_DEPTH_CM
    return shift


def mostly_surveyed(exams: list[Features]) -> bool:
    """False where most features were stored by release 0.1.0, which knew no anatomy."""
    return 2 * sum(bool(np.isfinite(exam["part_shares"]).any()) for exam in exams) > len(exams)
