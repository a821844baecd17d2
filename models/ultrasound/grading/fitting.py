"""Fitting one graph model to labelled exams."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from liverd.models.ultrasound.grading.cohort import CohortLabels
from liverd.models.ultrasound.grading.graph import ExamGraph
from liverd.models.ultrasound.grading.linear import fit_linear, known_mean
from liverd.models.ultrasound.grading.model import GraphModel, Scaling
from liverd.models.ultrasound.grading.networks import ExamNetwork
from liverd.models.ultrasound.grading.recipe import Recipe
from liverd.models.ultrasound.inference.network import in_torch

# With this many patients the network's correction counts half. Few patients can't tell it from noise.
HALF_TRUST_PATIENTS = 200

# From the network's outputs and their rows in the cohort to a loss for each.
Loss = Callable[[Tensor, np.ndarray], Tensor]


def fit(
    graphs: Sequence[ExamGraph], labels: CohortLabels, classes: int, recipe: Recipe, start: np.ndarray | None = None
) -> GraphModel:
    """`start` is where an ordinal model's linear path begins. See `fit_linear`."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(recipe.seed)
        if recipe.head == "ordinal":
            return _fit_ordinal(graphs, labels, recipe, start)
        return _fit_softmax(graphs, labels, classes, recipe)


def _fit_ordinal(
    graphs: Sequence[ExamGraph], labels: CohortLabels, recipe: Recipe, start: np.ndarray | None
) -> GraphModel:
    linear = fit_linear(graphs, labels, recipe, start)
    inputs = [linear.scaling(graph.nodes) for graph in graphs]
    network = ExamNetwork(recipe, inputs[0].shape[1], 1)
    torch.nn.init.zeros_(network.head.weight)
    torch.nn.init.zeros_(network.head.bias)
    missed = torch.from_numpy(linear.missed).float()

    def loss(outputs: Tensor, rows: np.ndarray) -> Tensor:
        return (outputs[:, 0] - missed[rows]) ** 2

    _descend(network, inputs.__getitem__, graphs, loss, labels.weights(), recipe)
    trust = labels.weights().sum() / (labels.weights().sum() + HALF_TRUST_PATIENTS)
    with torch.no_grad():
        network.head.weight.mul_(trust)
        network.head.bias.mul_(trust).add_(linear.intercept)
    return _frozen(linear.scaling, network, recipe)


def _fit_softmax(graphs: Sequence[ExamGraph], labels: CohortLabels, classes: int, recipe: Recipe) -> GraphModel:
    centre = known_mean(np.stack([graph.mean for graph in graphs]))
    variance = known_mean(np.stack([np.square(graph.nodes - centre).mean(axis=0) for graph in graphs]))
    scale = 1 / np.sqrt(variance + 0.01 * variance.mean() + 1e-12)
    scaling = Scaling(centre.astype(np.float32), scale.astype(np.float32))
    network, truth = ExamNetwork(recipe, len(centre), classes), labels.classes(classes)
    ruled_out = torch.from_numpy(~labels.allowed(classes))

    def loss(outputs: Tensor, rows: np.ndarray) -> Tensor:
        """Cross-entropy, in which a loose label is met by any of its classes."""
        return -outputs.log_softmax(1).masked_fill(ruled_out[rows], -math.inf).logsumexp(1)

    # The paper balances the classes by dropping patients. Weights do the same and keep them.
    weights = labels.weights() / np.bincount(truth, labels.weights())[truth]
    _descend(network, lambda row: scaling(graphs[row].nodes), graphs, loss, weights, recipe)
    return _frozen(scaling, network, recipe)


def _frozen(scaling: Scaling, network: ExamNetwork, recipe: Recipe) -> GraphModel:
    state = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    return GraphModel.of(scaling, state, recipe, partial(in_torch, device="cpu"))


def _descend(
    network: ExamNetwork,
    inputs: Callable[[int], np.ndarray],
    graphs: Sequence[ExamGraph],
    loss: Loss,
    weights: np.ndarray,
    recipe: Recipe,
) -> None:
    """Adam with cosine annealing."""
    batches = math.ceil(len(graphs) / recipe.batch_size)
    optimiser = torch.optim.Adam(network.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.epochs * batches)
    random, weight = np.random.default_rng(recipe.seed), torch.from_numpy(weights / weights.mean()).float()
    for _ in range(recipe.epochs):
        for rows in np.array_split(random.permutation(len(graphs)), batches):
            sizes = np.array([len(graphs[row].nodes) for row in rows])
            nodes = np.concatenate([inputs(row) for row in rows])
            edges = np.hstack([graphs[row].edges + end for row, end in zip(rows, sizes.cumsum() - sizes, strict=True)])
            outputs = network(*map(torch.from_numpy, (nodes, edges, np.repeat(np.arange(len(rows)), sizes))))
            optimiser.zero_grad()
            (loss(outputs, rows) * weight[rows]).mean().backward()
            optimiser.step()
            schedule.step()
