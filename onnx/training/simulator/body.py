"""A body that is being painted, one tissue after another."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Labels, Mask, Vector
from .grid import Grid, Solid, mm
from .landmarks import Landmarks
from .tissues import Tissue, one_of

#: The patient's right, then left.
SIDES = (-1, 1)
#: What smaller structures displace.
PADDING = one_of(Tissue.FAT, Tissue.MUSCLE, Tissue.MESENTERY, Tissue.MEDIASTINUM)
ANYTHING = ~one_of()


@dataclass
class Body:
    tissues: Labels
    grid: Grid
    marks: Landmarks
    rng: np.random.Generator

    def paint(self, solid: Solid, tissue: Tissue, over: Mask = PADDING) -> None:
        for box, inside in solid:
            part = self.tissues[box]
            part[inside & over[part]] = tissue

    def patchy(self, solid: Solid, scale: float, above: float) -> Solid:
        """The parts of `solid` where a random field is `above` a level."""
        for box, inside in solid:
            yield box, inside & (self.grid.noise(self.rng, scale, box) > above)

    def pair(self, origin: Vector, offset: Vector, radii: Vector, tissue: Tissue) -> None:
        """An ellipsoid on each side of `origin`."""
        size = np.exp(self.rng.normal(0, 0.12))
        for side in SIDES:
            centre = origin + offset * mm(1, 1, side) + self.rng.normal(0, 1.5, 3)
            self.paint(self.grid.ellipsoid(centre, radii * size), tissue)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability
