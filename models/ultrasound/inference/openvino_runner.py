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
    """A network compiled for this processor, in float32 unless both it and the processor suit bfloat16.

    Pictures go through it one by one, which is as fast as a batch. So no result depends on what else was waiting.
    """

    def __init__(
        self, model: Any, threads: int = 1, takes_pictures: bool = False, suits_bfloat16: bool = False
    ) -> None:
        if suits_bfloat16 and has_bfloat16():
            # Rounding the grey levels and the first filters would double the error, to save a tenth of the time.
            stem, rest = _split_after_stem(model)
            self._requests = [_request(stem, threads, "f32"), _request(rest, threads, "bf16")]
        else:
            self._requests = [_request(model, threads, "f32")]
        self._takes_pictures = takes_pictures

    @cached_property
    def picture_size(self) -> tuple[int, int]:
        *_, rows, columns = self._requests[0].model_inputs[0].shape
        return rows, columns

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        if not self._takes_pictures:
            return self._run(inputs)
        return np.concatenate([self._run(picture[None]) for picture in inputs[0]])

    def _run(self, values: Any) -> np.ndarray:
        for request in self._requests:
            values = request.infer(values)[0]
        return values


def has_bfloat16() -> bool:
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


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


def _request(model: Any, threads: int, precision: str) -> Any:
    options = {
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": 1,
        # Each worker would pin itself to the same core.
        "ENABLE_CPU_PINNING": False,
        "INFERENCE_PRECISION_HINT": precision,
        # Kernels are kept for each size of input, of which there is no end.
        "CPU_RUNTIME_CACHE_CAPACITY": 1000,
    }
    return _core().compile_model(model, "CPU", options).create_infer_request()


def _split_after_stem(model: Any) -> tuple[Any, Any]:
    """Two models to run in turn. The first ends where the path from the first convolution branches."""
    model = model.clone()
    end = next(step for step in model.get_ordered_ops() if step.get_type_name() == "Convolution").output(0)
    while len(readers := list(end.get_target_inputs())) == 1:
        end = readers[0].get_node().output(0)
    start = openvino.op.Parameter(end.get_element_type(), end.get_partial_shape())
    for reader in readers:
        reader.replace_source_output(start.output(0))
    return openvino.Model([end], model.get_parameters()), openvino.Model(model.get_results(), [start])


@cache
def _core() -> Any:
    return openvino.Core()
