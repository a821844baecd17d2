"""The network that marks liver, kidney and masses in a cleaned frame."""

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from liverd.models.bundle import Bundle
from liverd.models.ultrasound.anatomy.segmenter import INPUT_SIZE
from liverd.models.ultrasound.frames import Part

_DECODER_WIDTH = 32
_OUTSIDE = -2.0


class AnatomyNetwork(nn.Module):
    """A timm encoder under a small feature pyramid. It gives a logit for each `Part`, at a quarter of the size."""

    def __init__(self, encoder: str) -> None:
        super().__init__()
        self.encoder = timm.create_model(encoder, features_only=True, out_indices=(-4, -3, -2, -1))
        channels = self.encoder.feature_info.channels()  # type: ignore[union-attr, operator]
        self.lateral = nn.ModuleList(nn.Conv2d(count, _DECODER_WIDTH, 1) for count in channels)
        # Which organ a patch of even tissue belongs to shows only in the frame as a whole.
        self.whole_frame = nn.Conv2d(channels[-1], _DECODER_WIDTH, 1)
        self.merge = nn.ModuleList(_smoothing() for _ in channels[:-1])
        self.head = nn.Conv2d(_DECODER_WIDTH, len(Part), 1)

    def forward(self, levels: Tensor) -> Tensor:
        """`levels` is frames x 1 x rows x columns, as `network_input` gives them."""
        *finer, coarsest = self.encoder(levels.expand(-1, 3, -1, -1))
        merged = self.lateral[-1](coarsest) + self.whole_frame(coarsest.mean((2, 3), keepdim=True))
        for stage in reversed(range(len(finer))):
            enlarged = interpolate(merged, scale_factor=2.0, mode="bilinear")
            merged = self.merge[stage](enlarged + self.lateral[stage](finer[stage]))
        return self.head(merged)


class PartProbabilities(nn.Module):
    """An anatomy bundle's network. Frames x (grey levels, mask) x rows x columns in, each part's probability out."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        self.network = AnatomyNetwork(bundle.manifest.settings["recipe"]["encoder"])
        self.network.load_state_dict({name: torch.tensor(array) for name, array in bundle.arrays().items()})

    def forward(self, pictures: Tensor) -> Tensor:
        with torch.autocast("cuda", enabled=False):
            levels = network_input(pictures[:, :1], pictures[:, 1:] > 0)
        return self.network(levels).float().softmax(1)

    def example_inputs(self) -> list[tuple[np.ndarray, ...]]:
        return [(picture,) for picture in np.random.default_rng(0).normal(60, 40, (2, 1, 2, *INPUT_SIZE)).astype("f")]


def _smoothing() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(_DECODER_WIDTH, _DECODER_WIDTH, 3, padding=1, bias=False), nn.BatchNorm2d(_DECODER_WIDTH), nn.ReLU()
    )


def network_input(pixels: Tensor, mask: Tensor) -> Tensor:
    """Each frame's grey levels in standard deviations of its own fan, so that gain and contrast don't show."""
    inside, axes = mask.float(), (1, 2, 3)
    area = inside.sum(axes, keepdim=True).clamp(min=1)
    centred = (pixels - (pixels * inside).sum(axes, keepdim=True) / area) * inside
    spread = ((centred * centred).sum(axes, keepdim=True) / area).sqrt()
    return torch.where(mask, (centred / (spread + 1)).clamp(max=5), _OUTSIDE)
