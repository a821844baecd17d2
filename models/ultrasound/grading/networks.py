"""The networks that turn an exam's frames into one answer. The blocks are a reconstruction of the paper's."""

import warnings
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from liverd.models.ultrasound.grading.recipe import Network, Recipe

with warnings.catch_warnings():
    # Importing it calls a deprecated part of torch, which is nothing that a user can act on.
    warnings.simplefilter("ignore", FutureWarning)
    from torch_geometric.nn import GATConv, GINConv, MessagePassing, global_max_pool


class ExamNetwork(nn.Module):
    """Blocks over the frames, the maximum of each channel, then one linear layer."""

    def __init__(self, recipe: Recipe, inputs: int, outputs: int) -> None:
        super().__init__()
        widths = [inputs, *[recipe.width] * (0 if recipe.network == "max" else recipe.blocks)]
        self.blocks = nn.ModuleList(_block(recipe.network, width, recipe.width) for width in widths[:-1])
        self.head = nn.Linear(widths[-1], outputs)

    def frames(self, nodes: Tensor, edges: Tensor) -> Tensor:
        for block in self.blocks:
            nodes = torch.relu(block(nodes, edges) if isinstance(block, MessagePassing) else block(nodes))
        return nodes

    def forward(self, nodes: Tensor, edges: Tensor, exam_of_node: Tensor) -> Tensor:
        return self.head(global_max_pool(self.frames(nodes, edges), exam_of_node))


class FrameShares(nn.Module):
    """One exam's output, split among its frames: each takes the channels in which it is the maximum."""

    def __init__(self, recipe: Recipe, inputs: int, state: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        self.inputs, self.network = inputs, ExamNetwork(recipe, inputs, len(state["head.bias"]))
        self.network.load_state_dict({name: torch.tensor(array) for name, array in state.items()})

    def forward(self, nodes: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        frames, head = self.network.frames(nodes, edges), self.network.head
        won = frames == frames.amax(0)
        return (frames * won / won.sum(0)) @ head.weight.T + head.bias * weights[:, None]

    def example_inputs(self) -> list[tuple[np.ndarray, ...]]:
        """Exams of several sizes, as a traced network could otherwise keep to the size of the first."""
        chance = np.random.default_rng(0)
        return [
            (
                chance.standard_normal((count, self.inputs), np.float32),
                chance.integers(count, size=(2, links)),
                np.full(count, 1 / count),
            )
            for count, links in ((5, 9), (1, 0), (40, 120))
        ]


def _block(kind: Network, inputs: int, width: int) -> nn.Module:
    if kind == "gat":
        return GATConv(inputs, width)
    if kind == "gin":
        return GINConv(nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width)))
    return nn.Linear(inputs, width)
