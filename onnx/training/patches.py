"""Cuts, varies and normalises patches of cases, as the node will present them."""

from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from .arrays import Vector, log_uniform
from .design import Shape

#: The manifest's normalisation of each input.
NORMALISATIONS: dict[str, dict[str, object]] = {
    "suv": {"kind": "log1p"},
    "ct": {"kind": "standardise", "clip": [-1024.0, 1024.0], "mean": -1024.0, "sd": 1024.0},
    "mask": {"kind": "none"},
}


def normalised(name: str, values: Tensor) -> Tensor:
    """Air is zero in each, as is the padding around a scan that is smaller than the patch."""
    match name:
        case "suv":
            return values.clamp(min=0).add_(1).log_()
        case "ct":
            return values.clamp(-1024, 1024) / 1024 + 1
    return values


def place(centre: Vector, patch: Shape, whole: tuple[int, ...], rng: np.random.Generator) -> NDArray:
    """The first voxel of a patch that holds `centre`. It does not reach past the ends of the scan."""
    first = np.rint(centre + rng.uniform(-0.9, -0.1, 3) * (np.array(patch) - 1)).astype(int)
    slack = np.subtract(whole, patch)
    # Cases are cut to the body, but a scanner's field has air around it.
    air = np.array([0, 6, 6]) * (np.array(patch) > 1)
    first = np.clip(first, np.minimum(slack, 0) - air, np.maximum(slack, 0) + air)
    first[0] = first[0] if slack[0] >= 0 else slack[0] // 2
    return first


def cut(array: NDArray, first: NDArray, patch: Shape, fill: float = 0) -> Tensor:
    low, high = np.clip(first, 0, array.shape), np.clip(first + patch, 0, array.shape)
    part = np.full(patch, fill, dtype=array.dtype)
    part[tuple(map(slice, low - first, high - first))] = array[tuple(map(slice, low, high))]
    return torch.from_numpy(part)


@cache
def _noise_bank() -> Tensor:
    noise = ndimage.gaussian_filter(
        np.random.default_rng(0).standard_normal((256,) * 3, dtype=np.float32), 0.5
    )
    return torch.from_numpy(noise / noise.std())


def varied(suv: Tensor, rng: np.random.Generator) -> Tensor:
    """Another dose, and perhaps a shorter scan."""
    suv = suv * log_uniform(rng, 0.8, 1.25)
    bank = _noise_bank()
    if rng.random() < 0.5 and max(suv.shape) <= len(bank):
        starts = [rng.integers(len(bank) - size + 1) for size in suv.shape]
        noise = bank[tuple(slice(start, start + size) for start, size in zip(starts, suv.shape, strict=True))]
        suv.addcmul_(noise, suv.clamp(min=0).sqrt(), value=rng.uniform(0.02, 0.16))
    return suv


def resized(values: Tensor, shape: tuple[int, ...]) -> Tensor:
    return torch.nn.functional.interpolate(values[None, None].float(), shape, mode="trilinear")[0, 0]
