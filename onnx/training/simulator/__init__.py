"""Simulates PET/CT scans, with their labels, from real patients' organ maps."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..arrays import Image, Labels, Vector, bounds
from . import anatomy, lesions, organ_maps, scanner, uptake
from .body import Body
from .grid import Grid
from .tissues import LABEL_OF_TISSUE, LESION
from .tumours import Tumours


@dataclass(frozen=True)
class Scan:
    suv: Image
    ct: Image
    labels: Labels
    #: Each lesion voxel's position in `lesions.SITES`, from 1.
    sites: Labels
    #: The true SUV, before the scanner's blur and noise.
    uptake: Image


class Simulator:
    def __init__(self, data: Path) -> None:
        self.data, self.tumours = data, Tumours.read(data)

    def body(self, organ_map: Path, spacing: Vector, rng: np.random.Generator) -> Body:
        body = anatomy.build(organ_maps.read(organ_map, spacing, rng), spacing, self.data, rng)
        # Landmarks count from the first voxel, so only the far sides are cut to the body.
        box = tuple(slice(part.stop) for part in bounds(body.tissues > 0, margin=4))
        return replace(body, tissues=body.tissues[box].copy(), grid=Grid(body.tissues[box].shape, spacing))

    def scan(self, body: Body, tracer: str, rng: np.random.Generator, *, is_healthy: bool) -> Scan:
        if rng.random() < 0.3:
            body = _cut_short(body, rng)
        true_suv = uptake.draw(body.tissues, body.grid, tracer, rng)
        sites = (
            np.zeros_like(body.tissues) if is_healthy else lesions.insert(true_suv, body, self.tumours, rng)
        )
        labels = LABEL_OF_TISSUE.take(body.tissues)
        labels[sites > 0] = LESION
        breath_mm = rng.uniform(4, 20) if rng.random() < 0.35 else 0.0
        suv = scanner.pet(true_suv.copy(), body, breath_mm, rng)
        return Scan(suv, scanner.ct(body, sites > 0, breath_mm, rng), labels, sites, true_suv)


def _cut_short(body: Body, rng: np.random.Generator) -> Body:
    """A scan that ends in the neck or the face, and perhaps begins in the abdomen."""
    marks, step = body.marks, body.grid.spacing[0]
    first = (
        max(int(rng.uniform(marks.pelvis[0] - 60, marks.waist[0] + 20) / step), 0)
        if rng.random() < 0.5
        else 0
    )
    tissues = body.tissues[first : int(rng.uniform(marks.apex[0], marks.jaw[0] + 60) / step)]
    return replace(
        body, tissues=tissues, grid=Grid(tissues.shape, body.grid.spacing), marks=marks.lowered(first * step)
    )
