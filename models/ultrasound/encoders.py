"""Running a frozen timm encoder, on CUDA where there is one and on the CPU otherwise."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models import FeatureListNet
from torch import nn

from liverd.models.errors import InputError
from liverd.models.ultrasound.spec import Trunk

log = logging.getLogger(__name__)

# From a timm name and its checksum, if one is known, to the file of weights.
Weights = Callable[[str, str | None], Path]

CPU_BATCH = 4
CUDA_BATCH = 256


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f'There is no GPU "{name}" here. Check the driver, or set the device to "auto" or "cpu".')
    return device


class Pooled(nn.Module):
    """Grey pictures between 0 and 1 in, one vector for each out."""

    def __init__(self, trunk: Trunk, weights: Path) -> None:
        super().__init__()
        try:
            encoder = timm.create_model(trunk.name)
            encoder.load_state_dict(load_file(weights))
        except (RuntimeError, SafetensorError) as error:
            raise InputError(f"{weights} does not hold a timm encoder named {trunk.name}.") from error
        encoder.reset_classifier(0)
        settings = encoder.pretrained_cfg
        self.size: tuple[int, int] = trunk.size or settings["input_size"][1:]
        self.staged = trunk.stages is not None
        self.encoder = FeatureListNet(encoder, trunk.stages, flatten_sequential=True) if trunk.stages else encoder
        self.mean = nn.Buffer(torch.tensor(settings["mean"]).view(1, -1, 1, 1))
        self.deviation = nn.Buffer(torch.tensor(settings["std"]).view(1, -1, 1, 1))

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        found = self.encoder(((pictures - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last))
        return torch.cat([stage.float().mean((2, 3)) for stage in found], 1) if self.staged else found.float()


class Encoder:
    def __init__(self, trunk: Trunk, weights: Weights, device: str = "auto") -> None:
        self.network = Pooled(trunk, weights(trunk.name, trunk.sha256)).eval().requires_grad_(False)
        self.size = self.network.size
        self.device = choose_device(device)
        self.network.to(self.device, memory_format=torch.channels_last)

    def __call__(self, pictures: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            parts = torch.from_numpy(pictures[:, None]).split(CPU_BATCH)
            return torch.cat([self.network(part.to(self.device)) for part in parts]).cpu().numpy()
