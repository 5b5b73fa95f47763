"""Reads patients' organ maps onto a grid, and splits the patients into two sets."""

import hashlib
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..arrays import Labels, Vector, bounds, read_nifti
from .tissues import Tissue

_FIELD_OF_VIEW_MM = (400, 580)
#: Legs below the knee add time and teach little.
_LONGEST_MM = 1350


def find(data: Path, *, held_out: bool) -> list[Path]:
    """One patient in ten is never trained on. The name decides, so the split is stable."""
    paths = sorted((data / "organ-maps").glob("*.nii.gz"))
    if not paths:
        raise SystemExit(f"{data / 'organ-maps'} holds no organ map (*.nii.gz); see onnx/README.md")
    return [path for path in paths if (hashlib.sha256(path.name.encode()).digest()[0] % 10 == 0) == held_out]


def read(path: Path, spacing: Vector, rng: np.random.Generator) -> Labels:
    """The map centred on the lungs, a little stretched and leaning."""
    labels, own_spacing = read_nifti(path)
    # The labelling often fails on a scan's last slice.
    labels = labels[:-1].astype(np.uint8, copy=False)
    steps = spacing / own_spacing * np.exp(rng.normal(0, 0.045) + rng.normal(0, 0.035, 3))
    chest = 4 * np.argwhere(labels[::4, ::4, ::4] == Tissue.LUNG).mean(axis=0)
    heights = np.arange(len(labels) - 1, 0, -steps[0])[: int(_LONGEST_MM / spacing[0])][::-1]
    lean = rng.normal(0, [0.025, 0.02]) * own_spacing[0] / own_spacing[1:]
    counts = (_FIELD_OF_VIEW_MM / spacing[1:]).astype(int)
    lines = [(np.arange(count) - count / 2) * step for count, step in zip(counts, steps[1:], strict=True)]
    slices = []
    for height in heights:
        plane = labels[round(height)]
        for axis, centre in enumerate(chest[1:] + lean * (height - chest[0])):
            plane = plane.take(np.rint(lines[axis] + centre).astype(int), axis=axis, mode="clip")
        slices.append(plane)
    organs = np.stack(slices)
    _drop_islands(organs)
    return organs


def _drop_islands(labels: Labels) -> None:
    for organ in range(Tissue.SPLEEN, Tissue.PROSTATE):
        mask = labels == organ
        if mask.any():
            box = bounds(mask)
            parts, _ = ndimage.label(mask[box])
            sizes = np.bincount(parts.ravel())
            stray = sizes < sizes[1:].max() / 10
            stray[0] = False
            labels[box][stray[parts]] = Tissue.AIR
