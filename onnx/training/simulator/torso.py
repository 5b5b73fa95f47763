"""Real bones, muscles, vessels and bowel, stretched to fit another patient's organs."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ..arrays import Labels, Vector, read_nifti
from .grid import Grid
from .landmarks import Landmarks
from .tissues import Tissue, one_of

#: The first of these words that a structure's name holds gives its tissue.
_TISSUE_OF_WORDS = {
    "gallbladder": Tissue.GALLBLADDER,
    "urinary": Tissue.BLADDER,
    "aorta arter vein vena trunk": Tissue.BLOOD,
    "lung": Tissue.LUNG,
    "liver": Tissue.LIVER,
    "kidney": Tissue.KIDNEY,
    "autochthon gluteus iliopsoas": Tissue.MUSCLE,
    "vertebrae sacrum sternum": Tissue.MARROW,
    "rib hip": Tissue.RIB,
    "femur scapula clavicula": Tissue.LONG_BONE,
    "spinal_cord": Tissue.CORD,
    "colon": Tissue.COLON,
    "duodenum": Tissue.DUODENUM,
    "small_bowel": Tissue.SMALL_BOWEL,
    "esophagus": Tissue.OESOPHAGUS,
    "pancreas": Tissue.PANCREAS,
    "adrenal": Tissue.ADRENAL,
    "trachea": Tissue.GAS,
}
_WHOLE_TORSO, _ABDOMEN = "s0327", "s0328"
_BOWEL = one_of(Tissue.COLON, Tissue.DUODENUM, Tissue.SMALL_BOWEL)
#: These only place the torso: the patient has their own.
_OWN_ORGANS = one_of(Tissue.LUNG, Tissue.LIVER, Tissue.KIDNEY, Tissue.BLADDER)


@dataclass(frozen=True)
class _Atlas:
    tissues: Labels
    spacing: Vector
    marks: Landmarks


@cache
def _atlas(data: Path, name: str) -> _Atlas:
    tissue_of_label = np.zeros(256, dtype=np.uint8)
    with (data / "torso-maps/labels.csv").open() as table:
        for row in csv.DictReader(table):
            named = (
                t for words, t in _TISSUE_OF_WORDS.items() if any(w in row["name"] for w in words.split())
            )
            tissue_of_label[int(row["label"])] = next(named, Tissue.AIR)
    labels, spacing = read_nifti(data / f"torso-maps/{name}.nii.gz")
    tissues = np.pad(tissue_of_label[labels.astype(np.uint8)], 1)
    marks = Landmarks.of(tissues, Grid(tissues.shape, spacing))
    tissues[_OWN_ORGANS[tissues]] = Tissue.AIR
    return _Atlas(tissues, spacing, marks)


def fitted(data: Path, marks: Landmarks, grid: Grid, rng: np.random.Generator) -> Labels:
    whole = _atlas(data, _WHOLE_TORSO)
    width = marks.lung_radii[1:] / whole.marks.lung_radii[1:]
    torso = _warp(whole, ("pelvis", "waist", "chest", "apex"), width, 3, marks, grid, rng)
    # Bowel lies differently in everyone, so it comes from either atlas and is bent much more.
    donor = _atlas(data, rng.choice([_WHOLE_TORSO, _ABDOMEN]))
    bowel = _warp(donor, ("pelvis", "waist"), width * 0.95, 11, marks, grid, rng)
    _, y, x = grid.axes(origin=marks.chest)
    bowel *= (y / marks.lung_radii[1]) ** 2 + (x / marks.lung_radii[2]) ** 2 < 1.1
    torso[_BOWEL.take(torso)] = Tissue.AIR
    return np.where((torso == Tissue.AIR) & _BOWEL.take(bowel), bowel, torso)


def _warp(
    atlas: _Atlas,
    levels: tuple[str, ...],
    width: Vector,
    wobble_mm: float,
    marks: Landmarks,
    grid: Grid,
    rng: np.random.Generator,
) -> Labels:
    own, theirs = (np.array([getattr(side, level) for level in levels]) for side in (marks, atlas.marks))
    span = (grid.window((own[0] + own[-1]) / 2, (own[-1] - own[0]) / 2 + 170)[0], slice(None), slice(None))
    box = tuple(slice(*part.indices(size)) for part, size in zip(span, grid.shape, strict=True))
    z, y, x = grid.axes(box)

    def at_height(values: Vector) -> Vector:
        return np.asarray(np.interp(z, own[:, 0], values), dtype=np.float32)

    sources = [z + at_height(theirs[:, 0] - own[:, 0])]
    for axis, line in ((1, y), (2, x)):
        # Hips vary less than chests.
        scale = at_height(
            np.array([width[axis - 1] ** (0.5 if level == "pelvis" else 1) for level in levels])
        )
        sources.append((line - at_height(own[:, axis])) / scale + at_height(theirs[:, axis]))
    offsets = np.zeros((), dtype=np.int32)
    for source, step, size in zip(sources, atlas.spacing.tolist(), atlas.tissues.shape, strict=True):
        index = (source + wobble_mm * grid.noise(rng, 90, box)) / step + 0.5
        offsets = offsets * size + np.clip(index, 0, size - 1).astype(np.int32)
    warped = np.zeros(grid.shape, dtype=np.uint8)
    warped[box] = atlas.tissues.take(offsets)
    return warped
