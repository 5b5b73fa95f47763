"""The head and neck, whose many small glands and muscles take up tracer."""

import numpy as np

from ..arrays import bounds
from .body import ANYTHING, PADDING, SIDES, Body
from .grid import mm
from .tissues import Tissue, one_of


def outline(body: Body) -> None:
    grid, jaw = body.grid, body.marks.jaw
    face = grid.ellipsoid(jaw + mm(15, -32, 0), mm(82, 76, 66) * body.rng.uniform(0.92, 1.08))
    neck = grid.tube([body.marks.apex, jaw + mm(25, 22, 0)], *body.rng.uniform(50, 66, 2))
    body.paint(face, Tissue.FAT, ANYTHING)
    body.paint(neck, Tissue.FAT, ANYTHING)


def fill(body: Body) -> None:
    grid, jaw, apex = body.grid, body.marks.jaw, body.marks.apex
    _fill_skull(body)
    neck = [apex + mm(10, 5, 0), jaw + mm(15, 18, 0)]
    discs = grid.axes()[0] % body.rng.uniform(15, 19) > 4
    body.paint(((box, inside & discs[box[0]]) for box, inside in grid.tube(neck, 13, 11)), Tissue.MARROW)
    body.paint(grid.tube([point + mm(10, 18, 0) for point in neck], 5.5), Tissue.CORD)
    throat = (apex + mm(0, -38, 0) + jaw + mm(-20, -14, 0)) / 2
    for side in SIDES:
        body.paint(grid.tube([apex + mm(0, -30, side * 24), jaw + mm(20, 0, side * 32)], 7), Tissue.BLOOD)
        mandible = [
            jaw + mm(*point) * mm(1, 1, side) for point in ((20, -14, 50), (-25, -22, 44), (-45, -85, 8))
        ]
        body.paint(grid.tube(mandible, 6), Tissue.LONG_BONE)
        floor = [jaw + mm(-22, -35, side * 22), jaw + mm(-28, -72, side * 7)]
        body.paint(grid.tube(floor, body.rng.uniform(4, 8)), Tissue.MOUTH)
    body.paint(grid.tube([apex + mm(0, -40, 0), throat, jaw + mm(10, -14, 0)], 7), Tissue.GAS)
    body.pair(jaw, mm(0, -18, 16), mm(15, 8, 7), Tissue.TONSIL)
    body.pair(jaw, mm(30, -16, 5), mm(7, 6, 7), Tissue.TONSIL)
    body.pair(throat, mm(0, 4, 8), mm(7, 8, 5), Tissue.LARYNX)
    body.pair(throat, mm(-30, 4, 17), mm(19, 9, 8), Tissue.THYROID)
    body.pair(jaw, mm(35, -68, 7), mm(15, 24, 7), Tissue.NOSE)
    body.pair(jaw, mm(62, -62, 27), mm(7, 15, 9), Tissue.EYE_MUSCLE)
    body.pair(jaw, mm(70, -74, 43), mm(5, 6, 5), Tissue.TEAR_GLAND)
    for place, radii in ((mm(-2, -60, 0), mm(9, 22, 17)), (mm(-8, -98, 0), mm(9, 6, 24))):
        if body.chance(0.4):
            body.paint(grid.ellipsoid(jaw + place, radii), Tissue.MOUTH)
    if body.chance(0.15):
        body.pair(jaw, mm(5, -32, body.rng.choice([32, 56])), mm(22, 14, 6), Tissue.TENSE_MUSCLE)


def _fill_skull(body: Body) -> None:
    brain = body.tissues == Tissue.BRAIN
    if not brain.any():
        return
    box = bounds(brain, margin=int(16 / body.grid.spacing.min()))
    brain, tissues = brain[box], body.tissues[box]
    near = body.grid.share(brain, 12)
    tissues[(near > 0.08) & (PADDING | one_of(Tissue.SKIN))[tissues]] = Tissue.LONG_BONE
    folds = body.grid.noise(body.rng, 13, tuple(slice(0, size) for size in brain.shape))
    depth = body.grid.share(brain, 34)
    tissues[brain & (near > 0.9) & (folds + 5 * (np.minimum(depth, 0.98) - 0.88) > 0)] = Tissue.WHITE_MATTER
