"""The places in an organ map from which everything else is laid out."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Labels, Vector
from .grid import Grid, mm
from .tissues import Tissue


@dataclass(frozen=True)
class Landmarks:
    pelvis: Vector
    waist: Vector
    chest: Vector
    apex: Vector
    jaw: Vector
    lung_radii: Vector
    liver_dome_z: float

    @staticmethod
    def of(organs: Labels, grid: Grid) -> "Landmarks":
        sparse = organs[::2, ::2, ::2]

        def places(organ: Tissue) -> Vector:
            return 2 * grid.positions(sparse == organ)

        lung, liver, kidneys = places(Tissue.LUNG), places(Tissue.LIVER), places(Tissue.KIDNEY)
        bladder, glands = places(Tissue.BLADDER), places(Tissue.SALIVARY_GLAND)
        low, high = np.percentile(lung, [0.2, 99.8], axis=0)
        chest = (low + high) / 2
        apex = mm(high[0], lung[lung[:, 0] > high[0] - 25, 1].mean(), chest[2])
        waist = kidneys.mean(axis=0) if len(kidneys) else liver.mean(axis=0) + mm(-70, 45, 0)
        waist[2] = chest[2]
        # A bladder fills upwards, so its floor is the steady part.
        floor = bladder[bladder[:, 0] <= np.percentile(bladder[:, 0], 25)] if len(bladder) else bladder
        pelvis = floor.mean(axis=0) if len(floor) else waist + mm(-260, -35, 0)
        pelvis[0] = min(pelvis[0], waist[0] - 150)
        glands = glands[glands[:, 0] > apex[0] + 30]
        jaw = glands.mean(axis=0) if len(glands) > 8 else apex + mm(120, -50, 0)
        return Landmarks(pelvis, waist, chest, apex, jaw, (high - low) / 2, np.percentile(liver[:, 0], 99))

    def lowered(self, by_mm: float) -> "Landmarks":
        points = (self.pelvis, self.waist, self.chest, self.apex, self.jaw)
        pelvis, waist, chest, apex, jaw = (point - mm(by_mm, 0, 0) for point in points)
        return Landmarks(pelvis, waist, chest, apex, jaw, self.lung_radii, self.liver_dome_z - by_mm)
