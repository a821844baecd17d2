"""A trained network as a description, from which any process can build and run it. Light to import."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol

import numpy as np
from xxhash import xxh3_128_hexdigest


@dataclass(frozen=True)
class FrozenNetwork:
    """How to build a torch module with its weights, for processes that may never import torch."""

    # As `module:name`. What it builds has `example_inputs()`, a list of arguments for `forward` as arrays.
    builder: str
    arguments: tuple[Any, ...]
    # Equal for equal weights and settings, wherever their files lie.
    identity: str
    # True where the one input is a stack of pictures of a fixed size, each of which has its own output.
    takes_pictures: bool = True
    # Lets a processor that has bfloat16 use it. `benchmarks.precision` measures how far that moves a grade.
    suits_bfloat16: bool = False

    def build(self) -> Any:
        return resolve_name(self.builder)(*self.arguments).eval().requires_grad_(False)


class Runner(Protocol):
    """A loaded network, with arrays in and one array out. One thread may use it at a time."""

    @property
    def picture_size(self) -> tuple[int, int]:
        """The rows and columns of the pictures that it takes."""

    def __call__(self, *inputs: np.ndarray) -> np.ndarray: ...


Loader = Callable[[FrozenNetwork], Runner]


def in_torch(network: FrozenNetwork, device: str = "auto") -> Runner:
    """The `Loader` that needs no compiling. Compiled networks are checked against it."""
    from liverd.models.ultrasound.inference.torch_runner import TorchRunner

    return TorchRunner(network.build(), device, network.takes_pictures)


def file_digest(path: Path) -> str:
    return xxh3_128_hexdigest(path.read_bytes())
