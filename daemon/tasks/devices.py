"""What a worker computes on. Without a GPU it never imports torch."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from liverd.daemon.base.user_cache import cache_folder

if TYPE_CHECKING:
    from liverd.models.ultrasound.inference.compiled import CompiledNetworks
    from liverd.models.ultrasound.inference.network import Loader

_NVIDIA_DRIVER = "/dev/nvidiactl"
# The others are a GPU under WSL, and AMD's driver.
_GPU_DEVICES = (_NVIDIA_DRIVER, "/dev/dxg", "/dev/kfd")
_threads = 1


def may_have_gpu() -> bool:
    return any(Path(device).exists() for device in _GPU_DEVICES)


def device_kind(device: str) -> str:
    """What the setting `compute.device` comes to here: cpu or cuda."""
    if device == "cpu" or (device == "auto" and not may_have_gpu()):
        return "cpu"
    from liverd.models.ultrasound.inference.torch_runner import choose_device

    return choose_device(device).type


def use_threads(count: int) -> None:
    """Give this process so many cores, for its networks and for reading images ahead. Call before the first task."""
    import cv2
    from threadpoolctl import threadpool_limits

    # Left alone, OpenCV and BLAS would each start a thread for every core, in every worker.
    threadpool_limits(1)
    cv2.setNumThreads(1)
    global _threads
    _threads, os.environ["OMP_NUM_THREADS"] = count, str(count)


def thread_count() -> int:
    return _threads


def compiled_networks() -> "CompiledNetworks":
    from liverd.models.ultrasound.inference.compiled import CompiledNetworks

    return CompiledNetworks(cache_folder("networks"), _threads)


def loader_for(device: str) -> "Loader":
    from liverd.models.ultrasound.inference.network import in_torch

    return compiled_networks().load if device_kind(device) == "cpu" else partial(in_torch, device=device)


def has_gpu_driver() -> bool:
    return Path(_NVIDIA_DRIVER).exists()
