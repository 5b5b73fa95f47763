"""Reads patients' organ maps onto the simulator's grid, and splits them into two sets."""

import hashlib
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from .tissues import VOXEL_MM, Labels, Tissue

_FIELD_OF_VIEW_VOXELS = (112, 152)
_SMALLEST_PART_VOXELS = 30


def is_held_out(path: Path) -> bool:
    """One patient in ten is never trained on. The name decides, so the split is stable."""
    return hashlib.sha256(path.name.encode()).digest()[0] % 10 == 0


def read(path: Path) -> Labels | None:
    """The map centred on the lungs, or None if it lacks the organs that place a body."""
    image = nibabel.as_closest_canonical(nibabel.Nifti1Image.from_filename(path))
    labels = np.asarray(image.dataobj, dtype=np.uint8)[::-1, ::-1].T
    for axis, spacing in enumerate(image.header.get_zooms()[::-1]):
        picks = np.arange(0, labels.shape[axis], VOXEL_MM / spacing).astype(int)
        labels = labels.take(picks, axis=axis, mode="clip")
    if not all((labels == organ).any() for organ in (Tissue.LUNG, Tissue.LIVER, Tissue.KIDNEY)):
        return None
    centre = np.argwhere(labels == Tissue.LUNG).mean(axis=0).astype(int)
    for axis, size in enumerate(_FIELD_OF_VIEW_VOXELS, start=1):
        labels = labels.take(np.arange(size) + centre[axis] - size // 2, axis=axis, mode="clip")
    _drop_islands(labels)
    return labels


def _drop_islands(labels: Labels) -> None:
    for organ in range(Tissue.SPLEEN, Tissue.PROSTATE):
        parts, count = ndimage.label(labels == organ)
        if count > 1:
            sizes = np.bincount(parts.ravel())
            stray = sizes < max(_SMALLEST_PART_VOXELS, sizes[1:].max() / 10)
            stray[0] = False
            labels[stray[parts]] = Tissue.AIR
