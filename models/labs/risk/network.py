"""A linear model plus one smooth hidden layer. An ensemble of these is again one of these, only wider."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

BATCH = 256


def logistic(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * values)


def _bend(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A smooth rectifier that needs no exponential, and its slope."""
    root = np.sqrt(values * values + 1)
    bent = 0.5 * (values + root)
    return bent, bent / root


@dataclass(frozen=True)
class Network:
    hidden_weights: np.ndarray
    hidden_bias: np.ndarray
    output_weights: np.ndarray
    linear_weights: np.ndarray
    output_bias: np.ndarray

    def logits(self, features: np.ndarray) -> np.ndarray:
        hidden = _bend(features @ self.hidden_weights + self.hidden_bias)[0]
        return hidden @ self.output_weights + features @ self.linear_weights + self.output_bias

    def mean_slopes(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The gradient averaged along the line between two rows. Times their difference, it sums to the change."""
        first, last = (features @ self.hidden_weights + self.hidden_bias for features in (start, end))
        secant = 0.5 + 0.5 * (first + last) / (np.sqrt(first * first + 1) + np.sqrt(last * last + 1))
        return (secant * self.output_weights) @ self.hidden_weights.T + self.linear_weights


@dataclass(frozen=True)
class Schedule:
    members: int = 4
    width: int = 32
    steps: int = 1500
    rate: float = 0.01
    # The penalty on squared weights, per patient, so that a small table gets a nearly linear model.
    penalty: float = 7.0
    linear_penalty: float = 20.0


def fit_network(
    copies: Sequence[np.ndarray], targets: np.ndarray, importance: np.ndarray, schedule: Schedule, seed: int
) -> Network:
    """Adam on cross-entropy. `copies` are the same rows under different gaps.

    Targets lie in [0, 1], with NaN for unknown. The first is the one that is kept; the others share the hidden layer.
    """
    random = np.random.default_rng(seed)
    features = np.concatenate(copies).astype(np.float32)
    (patients, outputs), inputs, members, width = targets.shape, features.shape[1], schedule.members, schedule.width
    weight = (~np.isnan(targets) * importance / BATCH).astype(np.float32)
    prevalence = np.nanmean(targets, axis=0).clip(0.001, 0.999)
    wanted = np.nan_to_num(targets).astype(np.float32)
    initial = (
        random.normal(0, 1 / np.sqrt(inputs), (members, inputs, width)),
        random.normal(0, 1, (members, 1, width)),
        random.normal(0, 0.02, (members, width, outputs)),
        np.zeros((members, inputs, outputs)),
        np.tile(np.log(prevalence / (1 - prevalence)), (members, 1, 1)),
    )
    parameters = [array.astype(np.float32) for array in initial]
    first, first_bias, second, linear, bias = parameters
    penalties = [value / patients for value in (schedule.penalty, 0, schedule.penalty, schedule.linear_penalty, 0)]
    momenta, squares = ([np.zeros_like(array) for array in parameters] for _ in range(2))
    for step in range(1, schedule.steps + 1):
        rows = random.integers(len(features), size=(members, BATCH))
        batch, people = features[rows], rows % patients
        hidden, slope = _bend(batch @ first + first_bias)
        error = (logistic(hidden @ second + batch @ linear + bias) - wanted[people]) * weight[people]
        back = (error @ second.mT) * slope
        gradients = (
            batch.mT @ back,
            back.sum(axis=1, keepdims=True),
            hidden.mT @ error,
            batch.mT @ error,
            error.sum(axis=1, keepdims=True),
        )
        rate = schedule.rate * (1 - step / schedule.steps) * (1 - 0.99**step) ** 0.5
        for array, gradient, penalty, momentum, square in zip(
            parameters, gradients, penalties, momenta, squares, strict=True
        ):
            gradient += penalty * array
            momentum += 0.1 * (gradient - momentum)
            square += 0.01 * (gradient * gradient - square)
            # The offset stops unused weights from sinking into denormal numbers, which are slow.
            array -= rate * (momentum + 1e-12) / (np.sqrt(square) + 1e-6)
    return Network(
        np.hstack(list(first)),
        first_bias.ravel(),
        second[:, :, 0].ravel() / members,
        linear[:, :, 0].mean(axis=0),
        bias[:, 0, :1].mean(axis=0),
    )
