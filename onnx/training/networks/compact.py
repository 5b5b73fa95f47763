"""A compact U-Net, in 2D or 3D. All of its work is at half resolution or less, which suits a CPU."""

from itertools import pairwise

import torch
from monai.networks.layers import Conv, Norm
from torch import Tensor, nn

_WIDTHS = {2: (16, 32, 48, 64, 96), 3: (16, 48, 80, 112)}
_HEAD_WIDTH = 32


def _convolution(dims: int, inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    # Batch statistics fold into the weights at export, so a voxel's answer does not depend on
    # what else its tile holds.
    return nn.Sequential(
        Conv[Conv.CONV, dims](inputs, outputs, 3, stride, padding=1, bias=False),
        Norm[Norm.BATCH, dims](outputs),
        nn.ReLU(inplace=True),
    )


class _Residual(nn.Module):
    def __init__(self, dims: int, width: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(_convolution(dims, width, width) for _ in range(depth)))

    def forward(self, features: Tensor) -> Tensor:
        return torch.add(features, self.layers(features))


class _AttentionGate(nn.Module):
    """Weights a skip connection by what the decoder has found (Oktay et al. 2018)."""

    def __init__(self, dims: int, width: int) -> None:
        super().__init__()
        self.from_skip, self.from_decoder = (Conv[Conv.CONV, dims](width, 16, 1) for _ in range(2))
        self.weight = Conv[Conv.CONV, dims](16, 1, 1)
        nn.init.constant_(self.weight.bias, 2.5)

    def forward(self, skip: Tensor, decoded: Tensor) -> Tensor:
        return skip * torch.sigmoid(
            self.weight(torch.relu(self.from_skip(skip) + self.from_decoder(decoded)))
        )


class CompactUNet(nn.Module):
    """The 3D one is an Attention U-Net."""

    def __init__(self, dims: int, inputs: int, classes: int) -> None:
        super().__init__()
        widths, convolution, transposed = _WIDTHS[dims], Conv[Conv.CONV, dims], Conv[Conv.CONVTRANS, dims]
        self.encoder = nn.ModuleList(
            nn.Sequential(
                _convolution(dims, narrow, width, stride=2), _Residual(dims, width, 1 + (width > 32))
            )
            for narrow, width in pairwise((inputs, *widths))
        )
        rising = list(pairwise(reversed(widths)))
        self.widen = nn.ModuleList(transposed(deep, width, 2, 2) for deep, width in rising)
        self.gates = nn.ModuleList(_AttentionGate(dims, width) for _, width in rising if dims == 3)
        self.decoder = nn.ModuleList(_Residual(dims, width, 1) for _, width in rising)
        self.context = convolution(widths[0], _HEAD_WIDTH, 1)
        self.detail = convolution(inputs, _HEAD_WIDTH, 4, 2, padding=1)
        self.logits = transposed(_HEAD_WIDTH, classes, 2, 2)
        with torch.no_grad():
            # Starting from "nearly all is background" saves the first hundreds of steps.
            self.logits.bias[0] = 7.0

    def forward(self, image: Tensor) -> Tensor:
        skips, features = [], image
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        for level, skip in enumerate(skips[-2::-1]):
            features = self.widen[level](features)
            features = self.decoder[level](
                features + (self.gates[level](skip, features) if self.gates else skip)
            )
        features = torch.relu(self.context(features) + self.detail(image))
        if not self.training:
            return self.logits(features)
        weight = self.logits.weight.movedim(1, -1)
        bias = self.logits.bias.expand(weight.shape[1:]).flatten()
        cells = nn.functional.linear(features.movedim(1, -1), weight.flatten(1).T, bias)
        return cells.unflatten(-1, weight.shape[1:]).movedim(-1, 1)


def in_cells(voxels: Tensor) -> Tensor:
    """A batch of label maps in the order of the network's logits while it trains.

    Those stay in cells of two voxels each way, since sorting them would take a fifth of a step.
    """
    for axis in range(1, voxels.ndim):
        voxels = voxels.unfold(axis, 2, 2)
    return voxels
