"""Chooses the bandwidths, box and threshold of a lesion's kernel density.

It sees a cube around one detected lesion: log(1 + SUV), and the detector's mask. It gives ten
numbers: three bandwidths, the box's low corner and its high corner, all as shares of the cube
along z, y and x; and the smoothed SUV at which the surface lies.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn


class KspcNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        stages = [
            nn.Sequential(nn.Conv3d(narrow, wide, 3, 2, 1), nn.GELU())
            for narrow, wide in pairwise((3, width, 2 * width, 3 * width, 4 * width))
        ]
        self.features = nn.Sequential(*stages, nn.AvgPool3d(2), nn.Flatten(), nn.Dropout(0.3))
        self.choices = nn.Linear(4 * width + 2, 10)
        nn.init.zeros_(self.choices.weight)
        nn.init.zeros_(self.choices.bias)

    # Its few outputs need more precision than bf16 has.
    @torch.autocast("cpu", enabled=False)
    def forward(self, cube: Tensor) -> Tensor:
        image, mask = cube[:, :1], cube[:, 1:]
        whole, voxels = (2, 3, 4), mask.sum(dim=(2, 3, 4)) + 1e-3
        # Geometric means, since a few hot voxels should not move the threshold.
        inside, around = (image * mask).sum(dim=whole) / voxels, image.mean(dim=whole)
        relative = (image - around[..., None, None, None]) / ((inside - around).abs() + 0.1)[
            ..., None, None, None
        ]
        features = self.features(torch.cat([image, mask, relative], dim=1))
        choices = self.choices(torch.cat([features, inside - 1.5, 3 * around - 2], dim=1)).float().tanh()
        bandwidths = 0.05 * torch.exp(choices[:, :3])
        low, high = 0.17 + 0.17 * choices[:, 3:6], 0.83 + 0.17 * choices[:, 6:9]
        level = around + (inside - around) * (0.4 + 0.6 * choices[:, 9:])
        return torch.cat([bandwidths, low, high, level.exp() - 1], dim=1)
