"""What fat does to an image, measured without a network."""

import numpy as np

GRID = (128, 64)


def measure(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    bands = (pixels / max(pixels[mask].mean(), 1)).reshape(8, -1)
    return np.concatenate([bands.mean(1), bands.std(1)]).astype(np.float32)
