"""Reading one line of text, with PaddleOCR's recogniser."""

from functools import cache
from importlib.metadata import distribution
from math import ceil
from pathlib import Path

import cv2
import numpy as np

# Its file comes inside RapidOCR's wheel, so nothing is downloaded.
READER_MODEL = "PP-OCRv6_rec_small"
_LINE_ROWS = 48
# Its time grows with the width, and it reads narrow letters as well as wide ones.
_SQUEEZE = 0.7
# Lines are padded to a multiple of this many columns, so that few sizes need kernels of their own.
_COLUMN_STEP = 16


class Recogniser:
    """The loaded network. One thread may use it at a time."""

    def __init__(self) -> None:
        from liverd.models.ultrasound.inference.openvino_runner import OpenVinoRunner, read_model

        model = read_model(Path(str(distribution("rapidocr").locate_file(f"rapidocr/models/{READER_MODEL}.onnx"))))
        # The first class is the blank between characters, and the last is the space.
        self._characters = ["", *model.get_rt_info(["framework", "character"]).astype(str).split("\n"), " "]
        self._run = OpenVinoRunner(model)

    def read(self, picture: np.ndarray) -> str:
        """`picture` is bright ink on black."""
        columns = ceil(_SQUEEZE * _LINE_ROWS * picture.shape[1] / len(picture))
        line = np.zeros((1, 3, _LINE_ROWS, max(_LINE_ROWS, columns + -columns % _COLUMN_STEP)), np.float32)
        stretched = cv2.normalize(picture, picture.copy(), 0, 255, cv2.NORM_MINMAX)
        line[..., :columns] = cv2.resize(stretched, (columns, _LINE_ROWS)) / 127.5 - 1
        classes = self._run(line)[0].argmax(axis=1)
        # A character lasts for several steps along the line.
        return "".join(self._characters[found] for found in classes[np.diff(classes, prepend=0) != 0])


@cache
def load_recogniser() -> Recogniser:
    return Recogniser()
