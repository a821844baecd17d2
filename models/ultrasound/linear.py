"""The linear path of the ordinal model: ridge regression of severity on an exam's mean features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import rankdata

from liverd.models.ultrasound.cohort import Labels
from liverd.models.ultrasound.graph import ExamGraph
from liverd.models.ultrasound.model import Scaling
from liverd.models.ultrasound.recipe import Recipe

PENALTY = 0.3
VIEW_COMPONENTS = 16
SAMPLED_FRAMES = 2000


@dataclass(frozen=True)
class Linear:
    scaling: Scaling
    intercept: float
    # What it misses of each exam's severity when that exam is left out.
    missed: np.ndarray


def severity(labels: Labels) -> np.ndarray:
    """The grade, moved by up to half a step by the rank of the fat percentage within it, whatever its scale."""
    target = labels.grades.astype(float)
    for grade in np.unique(labels.grades):
        rows = (labels.grades == grade) & np.isfinite(labels.fat)
        target[rows] += (rankdata(labels.fat[rows]) - 0.5) / max(rows.sum(), 1) - 0.5
    return target


def fit_linear(graphs: Sequence[ExamGraph], labels: Labels, recipe: Recipe) -> Linear:
    means, weights, target = np.stack([graph.mean for graph in graphs]), labels.weights(), severity(labels)
    centre, intercept = np.average(means, 0, weights), float(np.average(target, 0, weights))
    variance = np.average((means - centre) ** 2, 0, weights)
    scale = 1 / np.sqrt((variance + 0.01 * np.median(variance) + 1e-12) * len(centre))
    rows = (means - centre) * scale
    inverse = np.linalg.inv(rows @ rows.T + np.diag(PENALTY / weights))
    dual = inverse @ (target - intercept)
    scaling = Scaling(centre.astype(np.float32), scale.astype(np.float32))
    projection = np.column_stack([rows.T @ dual, _view_components(graphs, scaling)]).astype(np.float32)
    return Linear(Scaling(scaling.centre, scaling.scale, projection), intercept, dual / np.diag(inverse))


def _view_components(graphs: Sequence[ExamGraph], scaling: Scaling) -> np.ndarray:
    """The main ways in which frames differ, from which the network can tell one view from another."""
    stride = 1 + sum(len(graph.nodes) for graph in graphs) // SAMPLED_FRAMES
    frames = scaling(np.concatenate([graph.nodes[row % stride :: stride] for row, graph in enumerate(graphs)]))
    return torch.svd_lowrank(torch.from_numpy(frames), min(VIEW_COMPONENTS, *frames.shape))[2].numpy()
