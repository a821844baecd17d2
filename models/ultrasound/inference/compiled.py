"""A folder of networks that have been converted for OpenVINO.

Converting needs torch, which takes seconds to import and 600 MB to hold. It is done once, by a process of its own.
"""

import fcntl
import logging
import pickle
import shutil
import subprocess
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from textwrap import shorten

import numpy as np
from xxhash import xxh3_128_hexdigest

from liverd.models.errors import InternalError
from liverd.models.ultrasound.inference import openvino_runner
from liverd.models.ultrasound.inference.network import FrozenNetwork, Runner, file_digest, in_torch
from liverd.models.ultrasound.inference.openvino_runner import OpenVinoRunner, read_model, save_model, traced_model

log = logging.getLogger(__name__)

_GRAPH, _WEIGHTS, _DIGESTS = "network.xml", "network.bin", "digests"
# How far a converted network's output may lie from torch's, as a share of the largest value in it.
_TOLERANCE = 1e-3
_LONGEST_CAUSE = 300


@dataclass(frozen=True)
class CompiledNetworks:
    """The folder is a cache: whatever is missing or damaged in it is made again."""

    folder: Path
    threads: int = 1

    def load(self, network: FrozenNetwork) -> Runner:
        """A `Loader`. A network that can't be converted runs in torch, with the same results."""
        if cause := self.prepare([network]):
            log.warning("%s can't be compiled into %s, so it runs more slowly: %s", network.builder, self.folder, cause)
            return in_torch(network, "cpu")
        model = read_model(self._place(network) / _GRAPH)
        return OpenVinoRunner(model, self.threads, network.takes_pictures, network.suits_bfloat16)

    def prepare(self, networks: Sequence[FrozenNetwork]) -> str:
        """Convert those that are missing. Return why one still is, or nothing if all are there."""
        if not (missing := [network for network in networks if not self._holds(network)]):
            return ""
        if "torch" in sys.modules:
            cause = self.convert(missing)
        else:
            # With -P, nothing is imported from the current folder.
            command, wanted = [sys.executable, "-P", "-m", __name__], pickle.dumps((self.folder, missing))
            done = subprocess.run(command, input=wanted, capture_output=True, check=False)
            cause = done.stdout.decode(errors="replace")
        return "" if all(map(self._holds, missing)) else cause or "the converter ended without a result"

    def convert(self, networks: Sequence[FrozenNetwork]) -> str:
        """In this process, and return the last failure. Workers take turns, so each network is converted once."""
        cause = ""
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with (self.folder / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                for network in networks:
                    try:
                        if not self._holds(network):
                            _convert(network, self._place(network))
                    # The converter's errors share no base class. Torch will raise those that are the network's own.
                    except Exception as error:  # noqa: BLE001
                        cause = shorten(f"{type(error).__name__}: {error}", _LONGEST_CAUSE)
        except OSError as error:
            return str(error)
        return cause

    def _holds(self, network: FrozenNetwork) -> bool:
        try:
            place = self._place(network)
            return (place / _DIGESTS).read_bytes() == _digests(place)
        except OSError:
            return False

    def _place(self, network: FrozenNetwork) -> Path:
        module = find_spec(network.builder.partition(":")[0])
        assert module and module.origin
        made_of = (network.builder, network.identity, file_digest(Path(module.origin)))
        return self.folder / xxh3_128_hexdigest(repr((*made_of, version("liverd"), openvino_runner.VERSION)).encode())


def _convert(network: FrozenNetwork, place: Path) -> None:
    """The digests are written last, and only if the converted network answers every example as torch does."""
    import torch

    module = network.build()
    examples = [(arrays, tuple(map(torch.from_numpy, arrays))) for arrays in module.example_inputs()]
    with warnings.catch_warnings(action="ignore"):
        model = traced_model(module, examples[0][1], network.takes_pictures)
    converted = OpenVinoRunner(model)
    for arrays, tensors in examples:
        expected = module(*tensors).numpy()
        if not np.allclose(converted(*arrays), expected, rtol=0, atol=_TOLERANCE * np.abs(expected).max()):
            raise InternalError("its answers differ from torch's")
    shutil.rmtree(place, ignore_errors=True)
    place.mkdir()
    save_model(model, place / _GRAPH)
    (place / _DIGESTS).write_bytes(_digests(place))


def _digests(place: Path) -> bytes:
    return " ".join(file_digest(place / name) for name in (_GRAPH, _WEIGHTS)).encode()


if __name__ == "__main__":
    cache_folder, wanted = pickle.load(sys.stdin.buffer)
    sys.stdout.write(CompiledNetworks(cache_folder).convert(wanted))
