"""What the organ maps lack inside the trunk: the heart's walls, the urinary tract, and hollow organs."""

import numpy as np

from ..arrays import Vector, bounds
from .body import PADDING, SIDES, Body
from .grid import mm
from .tissues import Tissue, one_of

_BOWEL = one_of(Tissue.SMALL_BOWEL, Tissue.COLON, Tissue.DUODENUM)
_KIDNEY = one_of(Tissue.KIDNEY)


def fill(body: Body) -> None:
    _heart(body)
    _hollow_organs(body)
    _bladder(body)
    for side in SIDES:
        _upper_urinary_tract(body, side)


def _places(body: Body, tissue: Tissue) -> Vector:
    return 2 * body.grid.positions(body.tissues[::2, ::2, ::2] == tissue)


def _heart(body: Body) -> None:
    grid, rng, heart = body.grid, body.rng, _places(body, Tissue.HEART)
    heart_ml = 8 * len(heart) * grid.voxel_ml
    if heart_ml < 60:
        return
    size = (heart_ml / 640) ** (1 / 3) * rng.uniform(0.9, 1.15)
    centre = heart.mean(axis=0) + size * mm(-8, -2, 22)
    long_axis = mm(-0.4, -0.6, 0.7) + rng.normal(0, 0.1, 3)
    long_axis /= np.linalg.norm(long_axis)
    box = grid.window(centre, 100.0)
    z, y, x = (axis / size for axis in grid.axes(box, centre))
    along = z * long_axis[0] + y * long_axis[1] + x * long_axis[2]
    radius = np.sqrt((along / 52) ** 2 + np.maximum(z**2 + y**2 + x**2 - along**2, 0) / 36**2)
    tissues = body.tissues[box]
    fullness = grid.share(tissues == Tissue.HEART, 10)
    tissues[(tissues == Tissue.HEART) & (fullness < 0.85) & (z < 25)] = Tissue.RIGHT_HEART_WALL
    ventricle = (radius < 1) & (along > -32) & (fullness > 0.25)
    tissues[ventricle] = Tissue.VENTRICLE_BLOOD
    tissues[ventricle & (radius > rng.uniform(0.45, 0.72))] = Tissue.MYOCARDIUM


def _hollow_organs(body: Body) -> None:
    grid, rng, stomach = body.grid, body.rng, body.tissues == Tissue.STOMACH
    if stomach.any():
        box = bounds(stomach, margin=3)
        body.tissues[box][grid.share(stomach[box], rng.uniform(10, 24)) > 0.9] = Tissue.STOMACH_CONTENTS
    places = _places(body, Tissue.MESENTERY)
    if len(places) == 0:
        return
    in_front = places[places[:, 1] <= np.percentile(places[:, 1], 60)]
    for start in rng.choice(in_front, rng.integers(2, 10)):
        turns = rng.normal(0, 2.2, (7, 3)).cumsum(axis=0)
        path = start + (20 * turns / np.linalg.norm(turns, axis=1, keepdims=True)).cumsum(axis=0)
        body.paint(grid.tube(list(path), rng.uniform(7, 12)), Tissue.SMALL_BOWEL, one_of(Tissue.MESENTERY))
    for centre in rng.choice(in_front, rng.integers(0, 14)):
        body.paint(grid.ellipsoid(centre, rng.uniform(15, 45, 3)), Tissue.GAS, one_of(Tissue.COLON))


def _bladder(body: Body) -> None:
    grid, rng, floor = body.grid, body.rng, body.marks.pelvis
    if body.chance(0.12):
        radii = rng.uniform(35, 58) * np.exp(rng.normal(0, 0.1, 3))
        full = grid.ellipsoid(floor + mm(radii[0] - 8, -5, 0), radii)
        body.paint(full, Tissue.BLADDER, PADDING | _BOWEL | one_of(Tissue.GAS))
    if body.chance(0.2):
        path = [floor, floor + mm(-rng.uniform(20, 50), 8, 0)]
        body.paint(grid.tube(path, 7, 3.5), Tissue.URETHRA, PADDING | one_of(Tissue.PROSTATE))


def _upper_urinary_tract(body: Body, side: int) -> None:
    grid, rng, floor = body.grid, body.rng, body.marks.pelvis
    kidney = _places(body, Tissue.KIDNEY)
    kidney = kidney[side * (kidney[:, 2] - body.marks.waist[2]) > 0]
    if 8 * len(kidney) * grid.voxel_ml < 15:
        return
    centre = kidney.mean(axis=0)
    hilum = centre + mm(-6, -8, -side * 12)
    outlet = hilum + mm(-28, -6, -side * 10)
    swelling = rng.uniform(1.4, 2) if body.chance(0.08) else 1.0
    for height in (-38, -17, 0, 17, 36):
        calyx = centre + mm(height, *rng.normal(0, 9, 2))
        branch = grid.tube([hilum, calyx], 2, swelling * rng.uniform(3, 8))
        body.paint(branch, Tissue.RENAL_PELVIS, _KIDNEY)
    pelvis = grid.tube([centre, hilum, outlet], 6, swelling * rng.uniform(5, 10), 3)
    body.paint(pelvis, Tissue.RENAL_PELVIS, PADDING | _KIDNEY)
    if body.chance(0.12):
        body.paint(grid.ellipsoid(rng.choice(kidney), rng.uniform(8, 22)), Tissue.RENAL_CYST, _KIDNEY)
    brim = floor + mm(105, 5, side * 36) + rng.normal(0, 7, 3)
    bend = (outlet + brim) / 2 + mm(0, -14, 0) + rng.normal(0, 5, 3)
    path = [
        outlet,
        bend,
        brim,
        floor + mm(45, 35, side * 45) + rng.normal(0, 5, 3),
        floor + mm(8, 18, side * 20),
    ]
    # Peristalsis leaves urine in stretches of the ureter, not all along it.
    ureter = body.patchy(grid.tube(path, swelling * rng.uniform(3, 4.6)), 30, rng.uniform(-0.9, 1.1))
    body.paint(ureter, Tissue.URETER, PADDING | _BOWEL)
