"""Running a network in torch, on CUDA where there is one and on the CPU otherwise."""

import copy
import logging
from functools import cached_property
from typing import Any

import numpy as np
import torch

from liverd.models.errors import InputError

log = logging.getLogger(__name__)

# Pixels in a batch. On the CPU a batch should stay in the cache, and on a GPU it should fill the device.
CPU_PIXELS = 2**17
CUDA_PIXELS = 2**22


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f'There is no GPU "{name}" here. Check the driver, or set the device to "auto" or "cpu".')
    return device


class TorchRunner:
    """A frozen network on its device. On CUDA, pictures are taken in half precision.

    A GPU that is short of memory only slows it down.
    """

    def __init__(self, network: Any, device: str, takes_pictures: bool) -> None:
        self.device, self._takes_pictures = choose_device(device), takes_pictures
        self._on_cpu = network.to(memory_format=torch.channels_last)
        self._on_gpu: Any = None

    @cached_property
    def picture_size(self) -> tuple[int, int]:
        return self._on_cpu.example_inputs()[0][0].shape[2:]

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        tensors = list(map(torch.from_numpy, inputs))
        batch = self._batch(tensors, CUDA_PIXELS) if self.device.type == "cuda" else 0
        while batch:
            try:
                # Half precision overflows in some encoders.
                if np.isfinite(found := self._run_on_gpu(tensors, batch)).all():
                    return found
                break
            except torch.OutOfMemoryError:
                batch //= 4
                log.warning("The GPU is short of memory. Trying %s.", f"batches of {batch}" if batch else "the CPU")
        return self._run(self._on_cpu, "cpu", tensors, self._batch(tensors, CPU_PIXELS))

    def _batch(self, tensors: list[torch.Tensor], pixels: int) -> int:
        return min(len(tensors[0]), max(1, pixels // tensors[0][0, 0].numel())) if self._takes_pictures else 1

    def _run_on_gpu(self, tensors: list[torch.Tensor], batch: int) -> np.ndarray:
        if self._on_gpu is None:
            self._on_gpu = copy.deepcopy(self._on_cpu).to(self.device)
        with torch.autocast("cuda", torch.float16, enabled=self._takes_pictures):
            return self._run(self._on_gpu, self.device, tensors, batch)

    def _run(self, network: Any, device: str | torch.device, tensors: list[torch.Tensor], batch: int) -> np.ndarray:
        calls = [[part] for part in tensors[0].split(batch)] if self._takes_pictures else [tensors]
        with torch.inference_mode():
            return torch.cat([network(*(tensor.to(device) for tensor in call)) for call in calls]).cpu().numpy()
