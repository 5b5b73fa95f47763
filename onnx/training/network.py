"""A compact 3D U-Net. Nearly all of its work is at half resolution or less, which suits a CPU."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from .tissues import Target

PATCH = (96, 64, 96)
_WIDTHS = (16, 48, 80, 112)
_FINE_WIDTH = 8


def normalise(suv: Tensor) -> Tensor:
    """The manifest's `log1p` normalisation."""
    return torch.log1p(suv)


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    # Batch statistics fold into the weights at export, so a voxel's answer does not depend on
    # what else its tile holds.
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, 3, stride, padding=1, bias=False),
        nn.BatchNorm3d(outputs),
        nn.ReLU(inplace=True),
    )


class _Residual(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(_convolution(width, width) for _ in range(depth)))

    def forward(self, features: Tensor) -> Tensor:
        return torch.add(features, self.layers(features))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            nn.Sequential(_convolution(inputs, width, stride=2), _Residual(width, 1 + (width > 32)))
            for inputs, width in pairwise((1, *_WIDTHS))
        )
        rising = list(pairwise(reversed(_WIDTHS)))
        self.widen = nn.ModuleList(nn.ConvTranspose3d(deep, width, 2, 2) for deep, width in rising)
        self.decoder = nn.ModuleList(_Residual(width, 1) for _, width in rising)
        self.to_fine = nn.ConvTranspose3d(_WIDTHS[0], _FINE_WIDTH, 2, 2)
        self.fine = nn.Conv3d(1, _FINE_WIDTH, 3, padding=1)
        self.head = nn.Conv3d(_FINE_WIDTH, len(Target), 1)
        self.coarse_head = nn.Conv3d(_WIDTHS[0], len(Target), 1)

    def forward(self, image: Tensor) -> Tensor:
        skips, features = [], image
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        for widen, stage, skip in zip(self.widen, self.decoder, skips[-2::-1], strict=True):
            features = stage(widen(features) + skip)
        coarse = nn.functional.interpolate(self.coarse_head(features), scale_factor=2)
        return torch.add(coarse, self.head(torch.relu(self.to_fine(features) + self.fine(image))))
