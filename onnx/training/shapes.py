"""Solids and random fields on the voxel grid. Positions and sizes are in voxels."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage

from .tissues import Image, Mask, Vector


def centroid(mask: Mask) -> Vector:
    return np.asarray(np.argwhere(mask).mean(axis=0), dtype=np.float64)


def window(shape: Sequence[int], centre: Vector, reach: Vector) -> tuple[slice, ...]:
    """The part of the grid within `reach` of `centre`; it may be empty."""
    low = np.clip(np.floor(centre - reach), 0, shape).astype(int)
    high = np.clip(np.ceil(centre + reach) + 1, 0, shape).astype(int)
    return tuple(slice(start, stop) for start, stop in zip(low, high, strict=True))


def offsets(box: tuple[slice, ...], centre: Vector) -> Vector:
    """Each voxel's offset from `centre`, with the three coordinates last."""
    return np.asarray(np.moveaxis(np.mgrid[box], 0, -1) - centre, dtype=np.float64)


def ellipsoid(shape: Sequence[int], centre: Vector, radii: Vector) -> Mask:
    mask = np.zeros(shape, dtype=bool)
    box = window(shape, centre, radii)
    mask[box] = ((offsets(box, centre) / radii) ** 2).sum(axis=-1) <= 1
    return mask


def tube(shape: Sequence[int], path: Sequence[Vector], radii: Sequence[float]) -> Mask:
    """A tube through the points of `path`, whose radius runs evenly through `radii`."""
    mask = np.zeros(shape, dtype=bool)
    widths = np.interp(np.linspace(0, 1, len(path)), np.linspace(0, 1, len(radii)), radii)
    for start, end, first, last in zip(path, path[1:], widths, widths[1:], strict=False):
        box = window(shape, (start + end) / 2, np.abs(end - start) / 2 + max(first, last))
        offset, axis = offsets(box, start), end - start
        along = np.clip(offset @ axis / max(float(axis @ axis), 1e-6), 0, 1)
        distance = np.linalg.norm(offset - along[..., None] * axis, axis=-1)
        mask[box] |= distance <= first + along * (last - first)
    return mask


def grow(mask: Mask, voxels: int) -> Mask:
    return np.asarray(ndimage.binary_dilation(mask, iterations=voxels))


def shrink(mask: Mask, voxels: int) -> Mask:
    """Erodes, but not from the grid's faces: the body goes on where the scan ends."""
    return np.asarray(ndimage.binary_erosion(mask, iterations=voxels, border_value=1))


def smooth_noise(rng: np.random.Generator, shape: Sequence[int], scale: float) -> Image:
    """A field of roughly unit variance that changes over `scale` voxels."""
    knots = rng.standard_normal([int(size / scale) + 2 for size in shape], dtype=np.float32)
    field = torch.nn.functional.interpolate(
        torch.from_numpy(knots)[None, None], size=tuple(shape), mode="trilinear"
    )
    return np.asarray(1.7 * field[0, 0].numpy(), dtype=np.float32)
