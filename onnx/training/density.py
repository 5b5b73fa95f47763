"""Lessons for the network that sets a lesion's kernel density. Its loss is the surface's Dice."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from . import patches
from .arrays import Mask, bounds, log_uniform
from .cases import Case
from .design import Size

#: The node cuts the same cube: the detected box times this, plus a margin.
_CONTEXT, _MARGIN_MM = 1.5, 40.0
#: The surface is blurred over this share of the threshold, so that it has a gradient.
_SOFTNESS = 0.08


def smoothed(suv: Tensor, choices: Tensor) -> Tensor:
    """Each cube's SUV inside its box, under a Gaussian kernel."""
    for axis in range(3):
        count = suv.shape[1]
        bandwidth, low, high = (choices[:, axis + offset, None, None] * count for offset in (0, 3, 6))
        index = torch.arange(count, device=suv.device)
        in_box = (torch.minimum(high, index + 1) - torch.maximum(low, index)).clamp(min=0)
        kernel = torch.exp(-0.5 * ((index[:, None] - index) / bandwidth) ** 2) / (
            bandwidth * (2 * torch.pi) ** 0.5
        )
        suv = torch.einsum("boi,bijk->bjko", kernel * in_box, suv)
    return suv


@dataclass(frozen=True)
class Density:
    size: Size
    cases: list[Case]

    def batch(self, rng: np.random.Generator) -> tuple[Tensor, ...]:
        examples = [
            self._example(self.cases[at], rng) for at in rng.integers(len(self.cases), size=self.size.batch)
        ]
        return tuple(torch.stack(part) for part in zip(*examples, strict=True))

    def loss(self, network: Callable[[Tensor], Tensor], *batch: Tensor) -> Tensor:
        (cube, tumour, tumour_voxels), whole = batch, (1, 2, 3)
        choices = network(cube)
        ratio = smoothed(cube[:, 0].expm1(), choices) / choices[:, 9, None, None, None].clamp(min=0.05)
        inside = torch.sigmoid((ratio - 1) / _SOFTNESS)
        return 1 - (2 * (inside * tumour).sum(whole) / (inside.sum(whole) + tumour_voxels)).mean()

    def _example(self, case: Case, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        tumour = case.array("labels") == case.names.index("Lesion") + 1
        suv = case.array("suv").astype(np.float32) * log_uniform(rng, 0.75, 1.33)
        detected = _varied(case.array("mask") > 0, tumour, suv, rng)
        first, end = np.array([[part.start, part.stop] for part in bounds(detected)]).T
        extent = ((end - first) * _CONTEXT + _MARGIN_MM / np.array(self.size.spacing)) * rng.uniform(
            0.92, 1.08, 3
        )
        centre = (first + end - 1) / 2 + rng.normal(0, 0.025, 3) * extent
        step = extent / self.size.patch
        lines = [
            at + (np.arange(count) - (count - 1) / 2) * by
            for at, count, by in zip(centre, self.size.patch, step, strict=True)
        ]
        # Crops that were cut around the answer would give it away by where they end.
        for line, length in zip(lines, suv.shape, strict=True):
            np.clip(line, rng.uniform(0, 8), length - 1 - rng.uniform(0, 8), out=line)
        places = np.stack(np.meshgrid(*lines, indexing="ij")[::-1], axis=-1) / (np.array(suv.shape[::-1]) - 1)
        stack = torch.from_numpy(np.stack([suv, detected, tumour]).astype(np.float32))
        cube = torch.nn.functional.grid_sample(
            stack[None], torch.from_numpy(2 * places - 1).float()[None], align_corners=True
        )[0]
        cube = cube.transpose(2, 3) if rng.random() < 0.5 else cube
        cube = cube.flip([axis for axis in (1, 2, 3) if rng.random() < 0.5])
        inputs = torch.stack([patches.normalised("suv", cube[0]), cube[1]])
        return inputs, cube[2], torch.maximum(cube[2].sum(), torch.tensor(tumour.sum() / step.prod())).float()


def _varied(detected: Mask, tumour: Mask, suv: np.ndarray, rng: np.random.Generator) -> Mask:
    """The detector's main finding in the tumour, or what a stricter or laxer one would have marked."""
    if rng.random() < 0.12 or not (detected & tumour).any():
        near = ndimage.maximum_filter(tumour, 3)
        detected = near & (suv >= np.percentile(suv[tumour], rng.uniform(10, 75)))
    parts, _ = ndimage.label(detected, np.ones((3, 3, 3)))
    return np.asarray(parts == np.bincount(parts[detected & tumour]).argmax())
