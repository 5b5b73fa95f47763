"""A voxel grid on which solids and random fields are drawn. Positions and sizes are in millimetres."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from ..arrays import Box, Image, Mask, Vector

#: Parts of the grid, each with the voxels in it that a solid fills.
Solid = Iterator[tuple[Box, Mask]]


def mm(z: float, y: float, x: float) -> Vector:
    return np.array([z, y, x], dtype=np.float64)


@dataclass(frozen=True)
class Grid:
    shape: tuple[int, ...]
    spacing: Vector

    @property
    def voxel_ml(self) -> float:
        return float(self.spacing.prod() / 1000)

    def window(self, centre: Vector, reach: Vector | float) -> Box:
        """The part of the grid within `reach` of `centre`; it may be empty."""
        low = np.clip(np.floor((centre - reach) / self.spacing), 0, self.shape).astype(int)
        high = np.clip(np.ceil((centre + reach) / self.spacing) + 1, 0, self.shape).astype(int)
        return tuple(slice(start, stop) for start, stop in zip(low, high, strict=True))

    def axes(self, box: Box | None = None, origin: Vector | None = None) -> list[Image]:
        """The z, y and x of the voxels of `box` from `origin`, shaped to broadcast."""
        indices = np.ogrid[box or tuple(slice(size) for size in self.shape)]
        starts = np.zeros(3) if origin is None else origin
        return [
            (index * step - start).astype(np.float32)
            for index, step, start in zip(indices, self.spacing, starts, strict=True)
        ]

    def ellipsoid(self, centre: Vector, radii: Vector | float) -> Solid:
        box = self.window(centre, radii)
        z, y, x = (axis / r for axis, r in zip(self.axes(box, centre), radii * np.ones(3), strict=True))
        yield box, z**2 + y**2 + x**2 <= 1

    def tube(self, path: Sequence[Vector], *radii: float) -> Solid:
        """Through the points of `path`, with a radius that runs evenly through `radii`."""
        widths = np.interp(np.linspace(0, 1, len(path)), np.linspace(0, 1, len(radii)), radii).tolist()
        for start, end, first, last in zip(path, path[1:], widths, widths[1:], strict=False):
            box = self.window((start + end) / 2, np.abs(end - start) / 2 + max(first, last))
            (z, y, x), (dz, dy, dx) = self.axes(box, start), (end - start).tolist()
            along = np.clip((z * dz + y * dy + x * dx) / max(dz * dz + dy * dy + dx * dx, 1e-6), 0, 1)
            squared = (z - along * dz) ** 2 + (y - along * dy) ** 2 + (x - along * dx) ** 2
            yield box, squared <= (first + along * (last - first)) ** 2

    def noise(self, rng: np.random.Generator, scale: float, box: Box | None = None) -> Image:
        """A field of roughly unit variance that changes over `scale`."""
        shape = self.shape if box is None else tuple(part.stop - part.start for part in box)
        counts = (shape * self.spacing / scale).astype(int) + 2
        knots = torch.from_numpy(1.7 * rng.standard_normal(counts, dtype=np.float32))
        if 0 in shape:
            return np.zeros(shape, dtype=np.float32)
        return np.asarray(torch.nn.functional.interpolate(knots[None, None], shape, mode="trilinear")[0, 0])

    def share(self, mask: Mask | Image, width: float) -> Image:
        """How much of the cube of this `width` around each voxel lies in `mask`."""
        sizes = 2 * np.round(width / self.spacing / 2).astype(int) + 1
        return np.asarray(ndimage.uniform_filter(mask.astype(np.float32), sizes, mode="nearest"))

    def blur(self, image: Image, sigma: Vector | float) -> Image:
        return np.asarray(ndimage.gaussian_filter(image, sigma / self.spacing, truncate=2.5, mode="nearest"))

    def positions(self, mask: Mask) -> Vector:
        return np.asarray(np.argwhere(mask) * self.spacing)
