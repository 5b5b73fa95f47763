"""Real tumours' shapes and textures, each scaled into one cube."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..arrays import Image, Mask, Vector, read_nifti

#: A cube reaches this many of its tumour's equivalent radii from the centre.
REACH = 2.0
_CUBE = 40
_LUNG_TUMOUR = 2
#: These two patients' scans are used to look at results, so they are never trained on.
_DEVELOPMENT_PATIENTS = ("STS_001", "ACRIN-NSCLC-FDG-PET-042.nii.gz")


def sarcomas(data: Path, *, in_simulator: bool) -> list[Path]:
    """One sarcoma in four lends the simulator its texture. The others are kept for testing."""
    folders = [
        path for path in sorted((data / "sarcoma").glob("STS_*")) if path.name not in _DEVELOPMENT_PATIENTS
    ]
    return [path for index, path in enumerate(folders) if (index % 4 == 3) == in_simulator]


@dataclass(frozen=True)
class Tumours:
    #: Each is above one half inside its tumour. The sarcomas' come first.
    shapes: Image
    #: The sarcomas' SUV, as a share of its mean.
    textures: Image

    @staticmethod
    def read(data: Path) -> "Tumours":
        shapes, textures = [], []
        for folder in sarcomas(data, in_simulator=True):
            (suv, spacing), tumour = (
                read_nifti(folder / "suv.nii.gz"),
                read_nifti(folder / "tumour.nii.gz")[0] > 0,
            )
            nearest = ndimage.distance_transform_edt(~tumour, return_distances=False, return_indices=True)
            shapes.append(_cube(tumour.astype(np.float32), tumour, spacing))
            textures.append(_cube(suv[tuple(nearest)] / suv[tumour].mean(), tumour, spacing))
        for path in sorted((data / "lung-tumour-maps").glob("*.nii.gz")):
            labels, spacing = read_nifti(path)
            if path.name in _DEVELOPMENT_PATIENTS or not (labels == _LUNG_TUMOUR).any():
                continue
            (box,) = ndimage.find_objects((labels == _LUNG_TUMOUR).astype(np.uint8))
            parts, _ = ndimage.label(np.pad(labels[box] == _LUNG_TUMOUR, 2))
            tumour = parts == np.bincount(parts.ravel())[1:].argmax() + 1
            if tumour.sum() >= 60:
                shapes.append(_cube(ndimage.gaussian_filter(tumour.astype(np.float32), 0.5), tumour, spacing))
        return Tumours(np.stack(shapes), np.stack(textures))


def _cube(values: Image, tumour: Mask, spacing: Vector) -> Image:
    radius = (3 * tumour.sum() * spacing.prod() / (4 * np.pi)) ** (1 / 3)
    step = 2 * REACH * radius / (_CUBE - 1) / spacing
    first = np.argwhere(tumour).mean(axis=0) - step * (_CUBE - 1) / 2
    cube = ndimage.affine_transform(values, step, first, (_CUBE,) * 3, order=1, mode="nearest")
    return np.asarray(cube, dtype=np.float32)


def sample(cube: Image, places: Image) -> Image:
    """The cube's values at `places`, given in equivalent radii from its centre."""
    return np.asarray(ndimage.map_coordinates(cube, (places / REACH + 1) * (_CUBE - 1) / 2, order=1))
