"""Studies of each size, in `pet` and `ct`. The larger are made from the real whole-body PET."""

import shutil
from pathlib import Path

import numpy as np
import pydicom
from programs import DATA, convert
from scipy import ndimage
from studies import new_study, read_nifti, series, write

_SUV_STEP = 1 / 400


def crop(folder: Path) -> Path:
    for path in (DATA / "sarcoma-dicom/STS_002").rglob("*.dcm"):
        if subfolder := {"PT": "pet", "CT": "ct"}.get(pydicom.dcmread(path).Modality):
            (folder / subfolder).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / subfolder)
    return folder


def whole_body(folder: Path) -> Path:
    """128 x 128 x 267, with a CT of 512 x 512 x 800."""
    return _enlarged(folder, legs=0, matrix=128, slices=267)


def total_body(folder: Path) -> Path:
    """1.94 m of 360 x 360 x 673, with a CT of 512 x 512 x 800."""
    return _enlarged(folder, legs=327, matrix=360, slices=673)


def _enlarged(folder: Path, legs: int, matrix: int, slices: int) -> Path:
    if folder.exists():
        return folder
    suv, to_lps = read_nifti(convert(DATA / "wholebody-pet", folder.with_suffix(".nifti")) / "suv.nii.gz")
    suv = np.concatenate([np.resize(suv[:10], (legs, *suv.shape[1:])), suv])
    extent, study = np.diag(to_lps)[:3] * suv.shape[::-1], new_study()
    hounsfield = np.where(ndimage.uniform_filter(suv, 3) > 0.25, 40, -1000).astype(np.int16)
    for modality, values, shape in (
        ("PT", (suv / _SUV_STEP).astype(np.int16), (slices, matrix, matrix)),
        ("CT", hounsfield, (800, 512, 512)),
    ):
        for axis, count in enumerate(shape):
            values = values.take(np.arange(count) * values.shape[axis] // count, axis)
        spacing = np.round(extent / shape[::-1], 4)
        images = series(study, modality, values, spacing, origin=spacing / 2)
        for image in images if modality == "PT" else ():
            image.RescaleSlope = _SUV_STEP
        write(images, folder / modality.replace("PT", "pet").lower())
    return folder
