"""Builds a body around an organ map, which has no outline, bones, vessels or bowel."""

import numpy as np
from scipy import ndimage

from .shapes import centroid, ellipsoid, grow, offsets, shrink, smooth_noise, tube, window
from .tissues import VOXEL_MM, Labels, Mask, Tissue, Vector

SIDES = (-1, 1)


def mm(z: float, y: float, x: float) -> Vector:
    return np.array([z, y, x]) / VOXEL_MM


class Body:
    """Paints tissues from the outside in, placed by the organs' own positions."""

    def __init__(self, organs: Labels, rng: np.random.Generator) -> None:
        self.organs, self.rng, self.shape = organs, rng, organs.shape
        self.tissues = np.zeros_like(organs)
        lung = np.argwhere(organs == Tissue.LUNG)
        low, high = np.percentile(lung, [0.1, 99.9], axis=0)
        self.chest: Vector = (low + high) / 2
        self.lung_radii: Vector = (high - low) / 2
        self.apex: Vector = self.chest + np.array([self.lung_radii[0], 2, 0])
        self.waist = centroid(organs == Tissue.KIDNEY)
        self.waist[2] = self.chest[2]
        self.bladder = self._find(Tissue.BLADDER, self.waist + mm(-240, -30, 0))
        self.brain = self._find(Tissue.BRAIN, self.apex + mm(190, -10, 0))
        self.fat_voxels = int(rng.integers(1, 8))

    def build(self) -> Labels:
        trunk = self._trunk()
        self._paint_wall(trunk | self._limbs(), self._head())
        self._paint_cavities(trunk)
        self._paint_skeleton()
        self._paint_vessels()
        self._paint_glands()
        self.tissues = np.where(self.organs > 0, self.organs, self.tissues)
        self._paint_urinary_tract()
        self._paint_left_ventricle()
        deep_brain = shrink(self.organs == Tissue.BRAIN, 3)
        self._paint(deep_brain & (smooth_noise(self.rng, self.shape, 4) > 0), Tissue.WHITE_MATTER)
        return self.tissues

    def _find(self, organ: Tissue, usual_place: Vector) -> Vector:
        mask = self.organs == organ
        return centroid(mask) if mask.any() else usual_place

    def _paint(self, mask: Mask, tissue: Tissue) -> None:
        self.tissues[mask & (self.tissues != Tissue.AIR)] = tissue

    def _tube(self, path: list[Vector], *radii_mm: float) -> Mask:
        return tube(self.shape, path, [radius / VOXEL_MM for radius in radii_mm])

    def _trunk(self) -> Mask:
        depth, width = self.lung_radii[1:] + 4 + self.fat_voxels
        belly = self.rng.uniform(0.9, 1.12)
        chest_y, hip_y = self.chest[1], self.bladder[1] + 6
        # Height, centre from front to back, half depth and half width, from crotch to neck.
        sections = np.array(
            [
                (self.bladder[0] - 24, hip_y, depth * 0.6, width * 0.9),
                (self.bladder[0], hip_y, depth * 0.92, width * 1.04),
                (self.waist[0] - 12, chest_y - 2, depth * belly, width * belly * 0.95),
                (self.chest[0], chest_y, depth, width),
                (self.apex[0] - 10, chest_y + 2, depth * 0.8, width * 1.08),
                (self.apex[0] + 3, chest_y + 3, depth * 0.55, width * 0.95),
                (self.apex[0] + 12, chest_y, 14, 15),
            ]
        )
        sections = sections[np.argsort(sections[:, 0])]
        z, y, x = np.ogrid[tuple(slice(size) for size in self.shape)]
        centre, half_depth, half_width = (
            np.interp(z, sections[:, 0], sections[:, column]) for column in (1, 2, 3)
        )
        inside = np.abs((y - centre) / half_depth) ** 2.5
        inside = inside + np.abs((x - self.chest[2]) / half_width) ** 2.5 <= 1
        return np.asarray(inside & (z >= sections[0, 0]) & (z <= sections[-1, 0]))

    def _leg(self, side: int) -> list[Vector]:
        hip = self.bladder + mm(-30, 20, side * 88)
        return [hip, hip + mm(-420, -10, 0), hip + mm(-540, 10, 0), hip + mm(-820, 20, 0)]

    def _limbs(self) -> Mask:
        limbs = np.zeros(self.shape, dtype=bool)
        girth = 4.0 * self.fat_voxels
        arms_up = self.rng.random() < 0.6
        for side in SIDES:
            limbs |= self._tube(self._leg(side), 70 + girth, 50, 52, 32)
            shoulder = self.apex + np.array([-7, 0, side * (self.lung_radii[2] + 9)])
            if arms_up:
                elbow = shoulder + mm(260, -self.rng.uniform(20, 110), side * 20)
                wrist = elbow + mm(100, 40, -side * 150)
            else:
                elbow = shoulder + mm(-290, 20, side * (30 + girth))
                wrist = elbow + mm(-300, -self.rng.uniform(0, 110), -side * 20)
            limbs |= self._tube([shoulder, elbow, wrist], 42 + girth / 2, 38, 26)
        return limbs

    def _head(self) -> Mask:
        glands = self._find(Tissue.SALIVARY_GLAND, self.brain + mm(-80, -15, 0))
        face = ellipsoid(self.shape, glands + mm(10, -35, 0), mm(70, 72, 62))
        neck = self._tube([self.apex, glands + mm(20, 20, 0)], 58, 56)
        return face | neck | grow(self.organs == Tissue.BRAIN, 4)

    def _paint_wall(self, body: Mask, head: Mask) -> None:
        core = head | grow(self.organs > 0, 3)
        outline = ndimage.uniform_filter((body | core).astype(np.float32), 5) > 0.45
        self.tissues[outline] = Tissue.SKIN
        self._paint(shrink(outline, 1), Tissue.FAT)
        marbling = smooth_noise(self.rng, self.shape, 5) > -0.9
        self._paint((shrink(outline, 1 + self.fat_voxels) | head) & marbling, Tissue.MUSCLE)

    def _paint_cavities(self, trunk: Mask) -> None:
        z, y, x = np.ogrid[tuple(slice(size) for size in self.shape)]
        inner = shrink(trunk, self.fat_voxels + 5)
        liver_z = centroid(self.organs == Tissue.LIVER)[0]
        between_lungs = (np.abs(x - self.chest[2]) < 11) & (y < self.chest[1] + 10)
        self._paint(inner & between_lungs & (z > liver_z) & (z < self.apex[0]), Tissue.MEDIASTINUM)
        funnel = np.abs(x - self.chest[2]) < 12 + (z - self.bladder[0]) * 0.7
        abdomen = inner & funnel & (z > self.bladder[0]) & (z < liver_z) & (y < self.waist[1] + 3)
        self._paint(abdomen, Tissue.MESENTERY)
        places = np.argwhere(abdomen & (self.organs == 0)).astype(np.float64)
        if len(places) == 0:
            return
        for tissue, loops, radius_mm in ((Tissue.SMALL_BOWEL, 14, 10), (Tissue.COLON, 4, 14)):
            for start in self.rng.choice(places, loops):
                turns = self.rng.normal(0, 2.2, (9, 3)).cumsum(axis=0)
                steps = 5 * turns / np.linalg.norm(turns, axis=1, keepdims=True)
                loop = self._tube(list(start + steps.cumsum(axis=0)), radius_mm)
                self._paint(loop & abdomen, tissue)

    def _spine(self) -> list[Vector]:
        return [
            self.bladder + mm(30, 95, 0),
            (self.bladder + self.waist) / 2 + mm(10, 5, 0),
            self.waist + mm(20, 0, 0),
            self.chest + np.array([0, self.lung_radii[1] - 12, 0]),
            self.apex + mm(0, 10, 0),
            self.brain + mm(-75, 5, 0),
        ]

    def _paint_skeleton(self) -> None:
        height = np.arange(self.shape[0])[:, None, None]
        not_a_disc = height % self.rng.uniform(6, 8) > 1.6
        self._paint(self._tube(self._spine(), 20, 22, 19, 15, 13, 10) & not_a_disc, Tissue.MARROW)
        front = self.chest - np.array([0, self.lung_radii[1], 0])
        self._paint(self._tube([front + mm(-30, 0, 0), front + mm(90, 35, 0)], 9), Tissue.MARROW)
        for side in SIDES:
            crest = [mm(90, 85, side * 40), mm(120, 45, side * 100), mm(80, 0, side * 120)]
            wing = [self.bladder + point for point in [*crest, mm(10, 25, side * 80)]]
            hip = self._leg(side)[0]
            bones = self._tube(wing, 12) | self._tube([hip, hip + mm(-130, 0, side * 25)], 15, 7)
            self._paint(bones, Tissue.MARROW)

    def _paint_vessels(self) -> None:
        _, fork, *spine, _ = (point + mm(0, -32, 10) for point in self._spine())
        arch = self.apex + mm(-60, -15, 12)
        root = self._find(Tissue.HEART, self.chest) + mm(25, 0, -20)
        aorta = [fork, spine[0], spine[1] + mm(0, 15, 14), arch, arch + mm(-10, -35, -25), root]
        vessels = self._tube(aorta, 9, 13, 16) | self._tube([fork, self.waist + mm(50, -35, -25)], 10)
        for side in SIDES:
            groin = self.bladder + mm(-20, -20, side * 65)
            vessels |= self._tube([fork, groin, self._leg(side)[1]], 8, 5)
            vessels |= self._tube([arch, self.brain + mm(-70, -15, side * 32)], 7)
        self._paint(vessels, Tissue.BLOOD)

    def _paint_glands(self) -> None:
        glands = self._find(Tissue.SALIVARY_GLAND, self.brain + mm(-80, -15, 0))
        for side in SIDES:
            tonsil = ellipsoid(self.shape, glands + mm(0, -18, side * 15), mm(14, 8, 7))
            self._paint(tonsil, Tissue.THROAT)
        self._paint(ellipsoid(self.shape, glands + mm(-20, -55, 0), mm(8, 14, 15)), Tissue.THROAT)
        if (self.organs == Tissue.PROSTATE).any():
            testes = ellipsoid(self.shape, self.bladder + mm(-115, -45, 0), mm(22, 15, 26))
            self.tissues[testes] = Tissue.TESTIS

    def _paint_urinary_tract(self) -> None:
        for side in SIDES:
            on_side = side * (np.arange(self.shape[2]) - self.chest[2]) > 0
            kidney = (self.organs == Tissue.KIDNEY) & on_side
            if kidney.sum() < 200:
                continue
            centre = centroid(kidney)
            hilum = centre + mm(-5, -8, -side * 12)
            collecting = self._tube([centre, hilum], self.rng.uniform(5, 10))
            for height_mm in (-32, -15, 12, 30):
                calyx = centre + mm(height_mm, *self.rng.normal(0, 7, 2))
                collecting |= self._tube([hilum, calyx], 2, self.rng.uniform(3, 8)) & kidney
            bend = (hilum + self.bladder) / 2 + mm(10, -12, side * 8)
            path = [hilum, bend, self.bladder + mm(35, 35, side * 45), self.bladder]
            # Peristalsis leaves urine in stretches of the ureter, not all along it.
            filled = smooth_noise(self.rng, self.shape, 8) > self.rng.uniform(-0.6, 0.8)
            self._paint(self._tube(path, 4.2) & filled & (self.organs == 0), Tissue.URETER)
            self._paint(collecting, Tissue.RENAL_PELVIS)

    def _paint_left_ventricle(self) -> None:
        heart = self.organs == Tissue.HEART
        if heart.sum() < 1000:
            return
        size = (heart.sum() / 10_000) ** (1 / 3) * self.rng.uniform(0.9, 1.15)
        centre = centroid(heart) + size * mm(-8, -2, 22)
        long_axis = np.array([-0.4, -0.6, 0.7]) + self.rng.normal(0, 0.1, 3)
        long_axis /= np.linalg.norm(long_axis)
        box = window(self.shape, centre, np.full(3, 20.0))
        offset = offsets(box, centre) * VOXEL_MM / size
        along = offset @ long_axis
        radius = np.sqrt((along / 52) ** 2 + ((offset**2).sum(axis=-1) - along**2) / 36**2)
        wall = (radius < 1) & (radius > self.rng.uniform(0.5, 0.7)) & (along > -32)
        self.tissues[box][wall & grow(heart, 1)[box]] = Tissue.MYOCARDIUM
