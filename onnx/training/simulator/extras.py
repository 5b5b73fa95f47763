"""Normal uptake that only some patients show, and that is easily mistaken for disease."""

from ..arrays import Vector
from .body import ANYTHING, PADDING, SIDES, Body
from .grid import mm
from .tissues import Tissue, one_of


def add(body: Body, legs: list[list[Vector]], arms: list[list[Vector]]) -> None:
    grid, rng, marks = body.grid, body.rng, body.marks
    _sex_organs(body)
    body.paint(grid.ellipsoid(marks.pelvis + mm(-50, 45, 0), mm(15, 9, 9)), Tissue.ANUS)
    if body.chance(0.07):
        _brown_fat(body)
    if body.chance(0.2):
        for side in SIDES[: rng.integers(1, 3)]:
            neck = [marks.apex + mm(5, -48, side * 22), marks.jaw + mm(0, 15, side * 50)]
            body.paint(grid.tube(neck, 4, 9, 5), Tissue.TENSE_MUSCLE)
    for limb in (*legs, *arms):
        if body.chance(0.07):
            shift = rng.normal(0, 18, 3)
            belly = grid.tube([limb[1] + shift, (limb[1] + limb[2]) / 2 + shift, limb[2]], 4, 14, 4)
            body.paint(belly, Tissue.TENSE_MUSCLE)
        if body.chance(0.25):
            body.paint(body.patchy(grid.ellipsoid(limb[0], 32), 20, 0.5), Tissue.JOINT)
    if body.chance(0.3):
        _, elbow, wrist = arms[rng.integers(2)]
        site = elbow + mm(0, -32, 0)
        vein = grid.tube([site, site + rng.uniform(0, 0.2) * (wrist - elbow)], rng.uniform(3, 7))
        body.paint(vein, Tissue.INJECTION, PADDING | one_of(Tissue.SKIN))


def _sex_organs(body: Body) -> None:
    grid, rng, marks = body.grid, body.rng, body.marks
    if (body.tissues == Tissue.PROSTATE).any():
        scrotum = marks.pelvis + mm(-rng.uniform(50, 105), -rng.uniform(25, 85), rng.normal(0, 8))
        body.paint(
            grid.tube([marks.pelvis + mm(-45, -30, 0), scrotum], 24, 30), Tissue.MUSCLE, one_of(Tissue.AIR)
        )
        body.paint(grid.ellipsoid(scrotum, mm(24, 18, 27) * rng.uniform(0.8, 1.6)), Tissue.TESTIS, ANYTHING)
        return
    body.paint(grid.ellipsoid(marks.pelvis + mm(45, 40, 0), mm(25, 20, 22)), Tissue.UTERUS)
    size = rng.uniform(35, 70)
    for side in SIDES:
        centre = marks.chest + mm(-5, -marks.lung_radii[1] - 15, side * 0.7 * marks.lung_radii[2])
        body.paint(grid.ellipsoid(centre, size * mm(1, 0.8, 1)), Tissue.FAT, one_of(Tissue.AIR, Tissue.SKIN))
        body.paint(grid.ellipsoid(centre + mm(0, -12, 0), size * 0.5), Tissue.BREAST, one_of(Tissue.FAT))


def _brown_fat(body: Body) -> None:
    marks = body.marks
    collar = [marks.jaw + mm(-15, 28, 38), marks.apex + mm(28, -12, 48), marks.apex + mm(-12, -12, 115)]
    for side in SIDES:
        mirrored = [
            point if side > 0 else point + mm(0, 0, 2 * (marks.apex[2] - point[2])) for point in collar
        ]
        body.paint(body.patchy(body.grid.tube(mirrored, 7, 15, 8), 12, -0.3), Tissue.BROWN_FAT)
        for level in range(body.rng.integers(0, 9)):
            back = marks.apex[1] + 35 + min(level, 4) / 4 * (marks.lung_radii[1] - 45)
            place = mm(marks.apex[0] - 23 * level, back, marks.apex[2] + side * 25)
            body.paint(body.grid.ellipsoid(place, 5.5), Tissue.BROWN_FAT, ~one_of(Tissue.AIR))
