"""Running a network in OpenVINO, on the CPU. Only this module imports it."""

import sys
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

# OpenVINO reports to its maker as it is imported, unless this package is missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

VERSION: str = openvino.__version__


class OpenVinoRunner:
    """A network compiled for this processor, in float32.

    Pictures go through it one by one, which is as fast as a batch. So no result depends on what else was waiting.
    """

    def __init__(self, model: Any, threads: int = 1, takes_pictures: bool = False) -> None:
        options = {
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": 1,
            # Each worker would pin itself to the same core.
            "ENABLE_CPU_PINNING": False,
            "INFERENCE_PRECISION_HINT": "f32",
            # Kernels are kept for each size of input, of which there is no end.
            "CPU_RUNTIME_CACHE_CAPACITY": 1000,
        }
        self._request = _core().compile_model(model, "CPU", options).create_infer_request()
        self._takes_pictures = takes_pictures

    @cached_property
    def picture_size(self) -> tuple[int, int]:
        *_, rows, columns = self._request.model_inputs[0].shape
        return rows, columns

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        if not self._takes_pictures:
            return self._request.infer(inputs)[0]
        return np.concatenate([self._request.infer(picture[None])[0] for picture in inputs[0]])


def read_model(path: Path) -> Any:
    """From an ONNX file, or from one that `save_model` wrote."""
    return _core().read_model(path)


def traced_model(module: Any, example: tuple[Any, ...], is_fixed: bool) -> Any:
    """A torch module as a graph of operations. With `is_fixed`, it takes only inputs of the example's size."""
    shapes = [list(tensor.shape) for tensor in example] if is_fixed else None
    return openvino.convert_model(module, example_input=example, input=shapes)


def save_model(model: Any, path: Path) -> None:
    """The weights go to a second file beside `path`."""
    openvino.save_model(model, path, compress_to_fp16=False)


@cache
def _core() -> Any:
    return openvino.Core()
