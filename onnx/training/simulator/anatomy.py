"""Builds a body around an organ map, which has no outline, bones, vessels or bowel."""

from pathlib import Path

import numpy as np

from ..arrays import Labels, Mask, Vector
from . import extras, head, torso, viscera
from .body import ANYTHING, SIDES, Body
from .grid import Grid, mm
from .landmarks import Landmarks
from .tissues import Tissue


def build(organs: Labels, spacing: Vector, data: Path, rng: np.random.Generator) -> Body:
    grid = Grid(organs.shape, spacing)
    body = Body(np.zeros_like(organs), grid, Landmarks.of(organs, grid), rng)
    if body.chance(0.07):
        side = rng.choice(SIDES) * (grid.axes()[2] - body.marks.waist[2]) > 0
        if ((organs == Tissue.KIDNEY) & ~side).sum() * grid.voxel_ml > 60:
            organs[(organs == Tissue.KIDNEY) & side] = Tissue.AIR
    inner = np.where(organs > 0, organs, torso.fitted(data, body.marks, grid, rng))
    fat_mm = rng.uniform(4, 32)
    legs, arms = _legs(body), _arms(body, fat_mm)

    body.tissues[_trunk(body, fat_mm + 20) | (grid.share(inner > 0, 26) > 0.04)] = Tissue.FAT
    for leg, arm in zip(legs, arms, strict=True):
        body.paint(grid.tube(leg, 72 + fat_mm * 0.7, 50, 52, 32), Tissue.FAT, ANYTHING)
        body.paint(grid.tube(arm, 42 + fat_mm / 2, 38, 26), Tissue.FAT, ANYTHING)
    head.outline(body)
    _layer(body, fat_mm)
    _open_cavities(body)
    np.copyto(body.tissues, inner, where=inner > 0)

    for limb in (*legs, *arms):
        body.paint(grid.tube(limb, 15, 11, 12), Tissue.LONG_BONE)
        inwards = np.sign(body.marks.chest[2] - limb[0][2])
        body.paint(grid.tube([point + mm(0, -25, 20 * inwards) for point in limb], 7, 4), Tissue.BLOOD)
    head.fill(body)
    viscera.fill(body)
    extras.add(body, legs, arms)
    return body


def _trunk(body: Body, wall_mm: float) -> Mask:
    marks = body.marks
    depth, width = marks.lung_radii[1:] + wall_mm
    belly, hips = body.rng.uniform(0.88, 1.15), body.rng.uniform(0.98, 1.15)
    chest_y, hip_y = marks.chest[1], marks.pelvis[1] + 20
    # Height, centre from front to back, half depth and half width, from crotch to neck.
    sections = np.array(
        [
            (marks.pelvis[0] - 85, hip_y, depth * 0.6, width * 0.9),
            (marks.pelvis[0], hip_y, depth * 0.92, width * hips),
            (marks.waist[0] - 50, chest_y - 8, depth * belly, width * belly * 0.95),
            (marks.chest[0], chest_y, depth, width),
            (marks.apex[0] - 40, marks.apex[1], depth * 0.8, width * 1.08),
            (marks.apex[0] + 12, marks.apex[1] + 8, depth * 0.55, width * 0.95),
            (marks.apex[0] + 50, marks.apex[1], 56, 60),
        ]
    )
    sections = sections[np.argsort(sections[:, 0])]
    z, y, x = body.grid.axes()
    centre, half_depth, half_width = (np.interp(z, sections[:, 0], sections[:, at]) for at in (1, 2, 3))
    inside = np.abs((x - marks.chest[2]) / half_width) ** 2.5 <= 1 - np.abs((y - centre) / half_depth) ** 2.5
    return np.asarray(inside & (z >= sections[0, 0]) & (z <= sections[-1, 0]))


def _legs(body: Body) -> list[list[Vector]]:
    raised, apart = body.rng.uniform(-10, 130), body.rng.uniform(-15, 380 if body.chance(0.3) else 70)
    joints = (mm(-20, 15, 88), mm(-440, 15 - raised, 88 + apart), mm(-560, 30 - raised, 88 + apart))
    ankle = mm(-840, 35, 70 + apart)
    return [[body.marks.pelvis + joint * mm(1, 1, side) for joint in (*joints, ankle)] for side in SIDES]


def _arms(body: Body, fat_mm: float) -> list[list[Vector]]:
    rng, arms, are_up = body.rng, [], body.chance(0.6)
    for side in SIDES:
        shoulder = body.marks.apex + mm(-25, 0, side * (body.marks.lung_radii[2] + 38))
        if are_up != body.chance(0.05):
            elbow = shoulder + mm(255, -rng.uniform(20, 130), side * rng.uniform(0, 85))
            wrist = elbow + mm(110, 40, -side * 150)
        else:
            elbow = shoulder + mm(-290, 20, side * (rng.uniform(25, 55) + fat_mm))
            wrist = elbow + mm(-300, -rng.uniform(0, 130), -side * rng.uniform(0, 60))
        arms.append([shoulder, elbow, wrist])
    return arms


def _layer(body: Body, fat_mm: float) -> None:
    """Rounds the outline, and divides what is inside into skin, fat and marbled muscle."""
    grid, tissues = body.grid, body.tissues
    fullness = grid.share(tissues > 0, 18)
    outline = fullness > 0.45
    z = grid.axes()[0]
    is_deep = (grid.share(outline, 2 * fat_mm + 10) > 0.93) | (z > body.marks.apex[0] + 50) & outline
    tissues[:] = np.where(outline, Tissue.FAT, Tissue.AIR)
    tissues[is_deep & (grid.noise(body.rng, 22) > body.rng.uniform(-2, -0.7))] = Tissue.MUSCLE
    tissues[outline & (fullness < 0.72)] = Tissue.SKIN


def _open_cavities(body: Body) -> None:
    marks, (z, y, x) = body.marks, body.grid.axes()
    inner, across = _trunk(body, -4), np.abs(x - marks.chest[2])
    chest = (z > marks.liver_dome_z - 40) & (z < marks.apex[0]) & (across < 45) & (y < marks.chest[1] + 40)
    body.tissues[inner & chest] = Tissue.MEDIASTINUM
    funnel = (across < 48 + (z - marks.pelvis[0]) * 0.6) & (z > marks.pelvis[0]) & (z < marks.liver_dome_z)
    body.tissues[inner & funnel & (y < marks.waist[1] + 40)] = Tissue.MESENTERY
