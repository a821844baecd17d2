"""A fitted graph model, before calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from safetensors.numpy import save
from xxhash import xxh3_128_hexdigest

from liverd.models.ultrasound.grading.graph import ExamGraph
from liverd.models.ultrasound.grading.recipe import Recipe
from liverd.models.ultrasound.inference.network import FrozenNetwork, Loader, Runner, in_torch


@dataclass(frozen=True)
class Scaling:
    """How a frame's features become the network's input."""

    centre: np.ndarray
    scale: np.ndarray
    # With an ordinal head, its first column gives the frame's linear score and the others describe the view.
    projection: np.ndarray | None = None
    # The last columns may be unknown. This estimates them from the others, once scaled.
    filler: np.ndarray | None = None
    # For each of those columns, the severity by which its estimate is usually off.
    doubts: np.ndarray | None = None

    def __call__(self, nodes: np.ndarray) -> np.ndarray:
        scaled = (nodes.astype(np.float32) - self.centre) * self.scale
        if self.filler is not None:
            sure, unsure = np.split(scaled, [len(self.filler)], axis=1)
            np.copyto(unsure, sure @ self.filler, where=np.isnan(unsure))
        return np.nan_to_num(scaled) if self.projection is None else scaled @ self.projection

    def slack(self, graph: ExamGraph) -> float:
        """How far the exam's severity may be off for what could not be measured in it."""
        if self.doubts is None:
            return 0.0
        return float(np.linalg.norm(self.doubts[np.isnan(graph.mean[-len(self.doubts) :])]))


@dataclass(frozen=True)
class GraphModel:
    """The fitted scaling and network.

    Its output is one severity score under an ordinal head, and a logit for each class under a softmax head.
    """

    scaling: Scaling
    # The network's weights, by torch's names for them.
    state: Mapping[str, np.ndarray]
    runner: Runner

    def shares(self, graph: ExamGraph) -> np.ndarray:
        """Each frame's part of the output. The parts add up to it."""
        nodes = self.scaling(graph.nodes)
        shares = self.runner(nodes, graph.edges, graph.weights)
        return shares if self.scaling.projection is None else shares + nodes[:, :1] * graph.weights[:, None]

    def outputs(self, graphs: Sequence[ExamGraph]) -> np.ndarray:
        return np.stack([self.shares(graph).sum(axis=0) for graph in graphs])

    def arrays(self) -> dict[str, np.ndarray]:
        scaling = {f"scaling.{name}": array for name, array in vars(self.scaling).items() if array is not None}
        return scaling | {f"network.{name}": array for name, array in self.state.items()}

    @classmethod
    def of(cls, scaling: Scaling, state: Mapping[str, np.ndarray], recipe: Recipe, load: Loader = in_torch) -> Self:
        return cls(scaling, state, load(graph_network(scaling, state, recipe)))


def stored_parts(arrays: Mapping[str, np.ndarray]) -> tuple[Scaling, dict[str, np.ndarray]]:
    """The scaling and the network's weights, from what `GraphModel.arrays` gave."""
    return Scaling(**part_of(arrays, "scaling")), part_of(arrays, "network")


def graph_network(scaling: Scaling, state: Mapping[str, np.ndarray], recipe: Recipe) -> FrozenNetwork:
    inputs = len(scaling.centre) if scaling.projection is None else scaling.projection.shape[1]
    identity = f"{recipe.network} {xxh3_128_hexdigest(save(dict(state)))}"
    builder = "liverd.models.ultrasound.grading.networks:FrameShares"
    return FrozenNetwork(builder, (recipe, inputs, state), identity, takes_pictures=False)


def part_of(arrays: Mapping[str, np.ndarray], part: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(f"{part}."): array for name, array in arrays.items() if name.startswith(f"{part}.")}
