"""A frozen timm encoder as a torch module."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models import FeatureListNet
from torch import nn
from torch.nn.functional import adaptive_avg_pool1d

from liverd.models.errors import InputError
from liverd.models.ultrasound.features.spec import Trunk


class Pooled(nn.Module):
    """Grey pictures between 0 and 1 in, one vector for each out."""

    def __init__(self, trunk: Trunk, weights: Path) -> None:
        super().__init__()
        try:
            encoder: Any = timm.create_model(trunk.name)
            encoder.load_state_dict(load_file(weights))
        except (RuntimeError, SafetensorError) as error:
            raise InputError(f"{weights} does not hold a timm encoder named {trunk.name}.") from error
        encoder.reset_classifier(0)
        settings = encoder.pretrained_cfg
        self.size: tuple[int, int] = trunk.size or settings["input_size"][1:]
        self.trunk = trunk
        self.encoder: nn.Module = encoder
        if trunk.stages:
            nested = any("." in stage["module"] for stage in encoder.feature_info)
            self.encoder = FeatureListNet(encoder, trunk.stages, flatten_sequential=nested)
        self.mean = nn.Buffer(torch.tensor(settings["mean"]).view(1, -1, 1, 1))
        self.deviation = nn.Buffer(torch.tensor(settings["std"]).view(1, -1, 1, 1))

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        found = self.encoder(((pictures - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last))
        if not self.trunk.stages:
            return found.float()
        by_row = (stage.mean(3, dtype=torch.float32) for stage in found)
        return torch.cat([adaptive_avg_pool1d(rows, self.trunk.bands).flatten(1) for rows in by_row], 1)

    def example_inputs(self) -> list[tuple[np.ndarray, ...]]:
        return [(picture,) for picture in np.random.default_rng(0).random((2, 1, 1, *self.size), np.float32)]
