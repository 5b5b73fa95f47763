"""SEG by highdicom and RTSTRUCT by rt-utils, from suvnode's label maps: STUDY RESULTS OUT.

It is spared the measurements, the structured report and the summary image, which suvnode's time
includes. Reading the images and the label maps is not timed.
"""

import sys
import time
from pathlib import Path

import highdicom
import nibabel
import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.sr.codedict import codes
from rt_utils import RTStruct, ds_helper, image_helper
from scipy import ndimage

NUMBERED = 30


def numbered(lesions: NDArray[np.uint8]) -> NDArray[np.uint8]:
    parts, _ = ndimage.label(lesions, np.ones((3, 3, 3)))
    ranks = np.argsort(np.argsort(-np.bincount(parts.ravel())))
    return np.minimum(ranks, NUMBERED + 1).astype(np.uint8)[parts]


def write_seg(labels: NDArray[np.uint8], pet: list[pydicom.Dataset], path: Path) -> None:
    kind = highdicom.seg.SegmentAlgorithmTypeValues.MANUAL
    segments = [
        highdicom.seg.SegmentDescription(number, f"S{number}", codes.SCT.Tissue, codes.SCT.Tissue, kind)
        for number in range(1, int(labels.max()) + 1)
    ]
    uid = highdicom.UID
    highdicom.seg.Segmentation(
        pet, labels, "BINARY", segments, uid(), 1, uid(), 1, "a", "b", "1", "1"
    ).save_as(path)


def encode(maps: dict[str, NDArray[np.uint8]], pet: list[pydicom.Dataset], out: Path) -> None:
    # On the PET, which spares the peer from resampling each mask to the CT's finer grid.
    structures = RTStruct(pet, ds_helper.create_rtstruct_dataset(pet))
    for name, labels in maps.items():
        labels = labels if name.startswith("organs") else numbered(labels)
        write_seg(labels, pet, out / f"{name}.dcm")
        for number in np.unique(labels)[1:]:
            structures.add_roi((labels == number).transpose(1, 2, 0), color=[255, 0, 0], use_pin_hole=True)
    structures.save(str(out / "rtstruct.dcm"))


def main(study: Path, results: Path, out: Path) -> float:
    pet = image_helper.load_sorted_image_series(str(study / "pet"))
    maps = {
        path.name: np.asarray(nibabel.Nifti1Image.from_filename(path).dataobj).T
        for path in results.glob("*.nii.gz")
    }
    started = time.perf_counter()
    encode(maps, pet, out)
    return time.perf_counter() - started


if __name__ == "__main__":
    print(main(*map(Path, sys.argv[1:4])))
