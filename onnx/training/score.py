"""Scores the product's own output on simulated scans of patients kept out of training."""

import json
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage
from tqdm import tqdm

from . import scanner
from .tissues import VOXEL_MM, Image, Labels, Mask, Target

_VOXEL_ML = VOXEL_MM**3 / 1000
_TOUCHING = np.ones((3, 3, 3))
_NAMES = {"Kidney_L": "KIDNEYS", "Kidney_R": "KIDNEYS"}


def score(patients: list[Labels], suvnode: Path) -> dict[str, float]:
    """Means over patients, or over lesions for the share found."""
    figures = defaultdict(list)
    for seed, body in enumerate(tqdm(patients)):
        suv, truth = scanner.scan(body, np.random.default_rng([1, seed]))
        marked = _segment(suv, suvnode)
        for target in list(Target)[1:]:
            wanted, found = truth == target, marked == target
            if wanted.any():
                dice = 2 * (wanted & found).sum() / (wanted.sum() + found.sum())
                figures[f"Dice, {target.name.lower()}"].append(dice)
        wanted, found = truth == Target.LESION, marked == Target.LESION
        figures["lesions over 1 mL found"] += [hit for ml, hit in _parts(wanted, found) if ml > 1]
        false_ml = sum(ml for ml, hit in _parts(found, wanted) if not hit)
        figures["false findings, mL a scan"].append(false_ml)
    return {f"{name} (n={len(values)})": float(np.mean(values)) for name, values in figures.items()}


def _parts(mask: Mask, other: Mask) -> list[tuple[float, bool]]:
    """Each connected part's volume, and whether it meets `other`."""
    parts, count = ndimage.label(mask, _TOUCHING)
    sizes, hits = (np.bincount(parts[where], minlength=count + 1)[1:] for where in (mask, other))
    return [(size * _VOXEL_ML, hit > 0) for size, hit in zip(sizes, hits, strict=True)]


def _segment(suv: Image, suvnode: Path) -> Labels:
    marked = np.zeros(suv.shape, dtype=np.uint8)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        to_ras = np.diag([-VOXEL_MM, -VOXEL_MM, VOXEL_MM, 1])
        nibabel.Nifti1Image(suv.T, to_ras).to_filename(folder / "suv.nii.gz")
        subprocess.run([suvnode, "segment", folder, "--out", folder], check=True, capture_output=True)
        for recipe in json.loads((folder / "report.json").read_text())["recipes"]:
            image = nibabel.Nifti1Image.from_filename(folder / f"{recipe['name']}.nii.gz")
            labels = np.asarray(image.dataobj).T
            for value, name in enumerate(recipe["labels"], start=1):
                marked[labels == value] = Target[_NAMES.get(name, name.upper())]
    return marked
