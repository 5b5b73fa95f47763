"""Array types. Every array is indexed (z, y, x) and runs to the head, the back and the left."""

from pathlib import Path

import nibabel
import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.uint8]
Image = NDArray[np.float32]
Mask = NDArray[np.bool_]
Vector = NDArray[np.float64]
Box = tuple[slice, ...]


def read_nifti(path: Path) -> tuple[NDArray, Vector]:
    """The values, and their spacing in millimetres."""
    image = nibabel.as_closest_canonical(nibabel.Nifti1Image.from_filename(path))
    spacing = np.array(image.header.get_zooms()[2::-1], dtype=np.float64)
    return np.asarray(image.dataobj)[::-1, ::-1].T, spacing


def write_nifti(path: Path, values: NDArray, spacing: Vector, like: Path | None = None) -> None:
    """With `like`, the values are placed where `read_nifti` found that file's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    z, y, x = spacing
    if like:
        image = nibabel.Nifti1Image(
            values.T[::-1, ::-1], nibabel.as_closest_canonical(nibabel.load(like)).affine
        )
    else:
        image = nibabel.Nifti1Image(values.T, np.diag([-x, -y, z, 1]))
    image.to_filename(path)


def bounds(mask: Mask, margin: int = 0) -> Box:
    """The box around `mask`, which must mark something."""
    others = [tuple(other for other in range(mask.ndim) if other != axis) for axis in range(mask.ndim)]
    marked = [np.flatnonzero(mask.any(axis=axes)) for axes in others]
    return tuple(slice(max(line[0] - margin, 0), line[-1] + 1 + margin) for line in marked)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
