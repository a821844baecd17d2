"""An exam's hepatorenal index, from those of its frames."""

import numpy as np

from liverd.models.ultrasound.anatomy.views import liver_frames, named_organs
from liverd.models.ultrasound.anatomy.vocabulary import Organ
from liverd.models.ultrasound.frames import Features
from liverd.models.ultrasound.results import HepatorenalIndex

_RIGHT_SIDE = (Organ.LIVER, Organ.RIGHT_KIDNEY)


def index_weights(features: Features, measured: str = "hepatorenal") -> np.ndarray:
    """How much each frame's index counts, and zero where it has none.

    An unlabelled frame could be a spleen beside the left kidney, so it counts only where no labelled one has an index.
    """
    is_named = np.isin(named_organs(features), _RIGHT_SIDE)
    weights = features[measured][:, 1] * (liver_frames(features) | is_named)
    # A copy of a frame is no second measurement.
    _, first = np.unique(features["fingerprint"], axis=0, return_index=True)
    weights = weights * np.isin(np.arange(len(weights)), first)
    return weights * is_named if weights[is_named].any() else weights


def exam_index(features: Features) -> tuple[HepatorenalIndex, int] | None:
    """The weighted median over the frames, and the row of the frame that shows it best."""
    weights = index_weights(features)
    if not len(rows := np.flatnonzero(weights)):
        return None
    values, weights = features["hepatorenal"][rows, 0].astype(float), weights[rows]
    order = np.argsort(values, kind="stable")
    reached = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
    value = float(np.interp(0.5, reached, values[order]))
    # Well-placed regions whose own index is close to the exam's, so that a reader who checks them finds that value.
    best = int(rows[(weights * np.exp(-10 * np.abs(np.log(values / value)))).argmax()])
    liver, kidney = (
        tuple((round(x, 1), round(y, 1)) for x, y in outline)
        for outline in features["hepatorenal_regions"][best].tolist()
    )
    spread = (round(float(values.min()), 3), round(float(values.max()), 3))
    gap, is_named = round(float(features["hepatorenal"][best, 2]), 3), named_organs(features)[best] in _RIGHT_SIDE
    return HepatorenalIndex(round(value, 3), spread, len(rows), gap, is_named, liver, kidney), best
