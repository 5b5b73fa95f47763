"""`convert` as a competent SimpleITK user writes it: STUDY OUT SUV_FACTOR.

It is spared choosing the series and deriving the factor: they are given, as STUDY/pet and STUDY/ct.
"""

import sys
import time
from pathlib import Path

import SimpleITK


def read(folder: Path, pixel_type: int) -> SimpleITK.Image:
    return SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)), pixel_type)


def read_pair(study: Path, factor: float) -> tuple[SimpleITK.Image, SimpleITK.Image]:
    suv = read(study / "pet", SimpleITK.sitkFloat32) * factor
    return suv, SimpleITK.Resample(read(study / "ct", SimpleITK.sitkInt16), suv, defaultPixelValue=-1024)


def convert(study: Path, out: Path, factor: float) -> None:
    suv, ct = read_pair(study, factor)
    SimpleITK.WriteImage(suv, out / "suv.nii.gz")
    SimpleITK.WriteImage(ct, out / "ct.nii.gz")


if __name__ == "__main__":
    started = time.perf_counter()
    convert(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]))
    print(time.perf_counter() - started)
