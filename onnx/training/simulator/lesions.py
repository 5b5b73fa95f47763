"""Inserts disease into a healthy body's uptake."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ..arrays import Image, Labels, Vector, log_uniform
from . import tumours
from .body import Body
from .tissues import LABEL_OF_TISSUE, LABELS, Tissue, one_of

#: Disease in these cannot be told from their normal uptake on PET alone.
_UNASSESSED = [LABELS.index(name) + 1 for name in ("Brain", "Heart", "Left ventricle", "Kidney", "Bladder")]
_SPARED = np.isin(LABEL_OF_TISSUE, _UNASSESSED) | one_of(Tissue.AIR)
_SOFT = one_of(Tissue.FAT, Tissue.MUSCLE, Tissue.MESENTERY)


@dataclass(frozen=True)
class _Site:
    tissues: tuple[Tissue, ...]
    weight: float
    largest_ml: float
    #: Nodal disease comes in chains.
    is_nodal: bool = False
    #: The lesion lies against these tissues, and not in them.
    is_beside: bool = False


_SITES = {
    "lung": _Site((Tissue.LUNG,), 3, 500),
    "mediastinum": _Site((Tissue.MEDIASTINUM, Tissue.OESOPHAGUS), 2.5, 400, is_nodal=True),
    "head and neck": _Site(
        (Tissue.TONSIL, Tissue.LARYNX, Tissue.THYROID, Tissue.SALIVARY_GLAND), 1.6, 90, True
    ),
    "lower neck": _Site((Tissue.LARYNX, Tissue.THYROID), 1.5, 70, is_nodal=True, is_beside=True),
    "liver": _Site((Tissue.LIVER,), 2.2, 700),
    "bone": _Site((Tissue.MARROW, Tissue.RIB, Tissue.LONG_BONE), 2.5, 150),
    "nodes by vessels": _Site((Tissue.BLOOD,), 2.5, 250, is_nodal=True, is_beside=True),
    "abdomen": _Site((Tissue.MESENTERY, Tissue.PANCREAS, Tissue.SPLEEN, Tissue.COLON), 1.4, 800),
    "small organs": _Site((Tissue.ADRENAL, Tissue.PROSTATE, Tissue.UTERUS, Tissue.BREAST), 0.7, 100),
    "soft tissue": _Site((Tissue.MUSCLE, Tissue.FAT), 3, 1000),
    "beside a kidney": _Site((Tissue.KIDNEY,), 0.7, 150, is_beside=True),
    "beside the bladder": _Site((Tissue.BLADDER,), 0.7, 150, is_beside=True),
}
SITES = tuple(_SITES)
#: The neck has so much normal uptake that a network needs many patients whose disease lies only there.
_NECK_ONLY_SHARE = 0.25
#: A large tumour with a dead core looks like a left ventricle, so a network must see many in thighs.
_THIGH_MASS_SHARE = 0.15


def insert(uptake: Image, body: Body, real: tumours.Tumours, rng: np.random.Generator) -> Labels:
    """Raises `uptake` in place. Gives each diseased voxel its site's position in `SITES`, from 1."""
    disease = _Disease(uptake, body, real, rng)
    sparse = body.tissues[::2, ::2, ::2]
    weights = np.array([site.weight for site in _SITES.values()])
    if rng.random() < _NECK_ONLY_SHARE:
        weights *= ["neck" in name for name in SITES]
    suv = log_uniform(rng, 4, 24)
    thighs = _SOFT[sparse[: max(int((body.marks.pelvis[0] - 60) / (2 * body.grid.spacing[0])), 0)]]
    if thighs.any() and rng.random() < _THIGH_MASS_SHARE:
        centre = 2 * rng.choice(body.grid.positions(thighs))
        soft_tissue = SITES.index("soft tissue") + 1
        disease.add(soft_tissue, centre, rng.uniform(25, 55), log_uniform(rng, 3.5, 14), dead_core_share=0.7)
    for index in rng.choice(len(SITES), round(log_uniform(rng, 1, 11)), p=weights / weights.sum()):
        site = _SITES[SITES[index]]
        places = np.flatnonzero(one_of(*site.tissues).take(sparse))
        if len(places) == 0:
            continue
        for place in rng.choice(places, 1 if site.is_nodal else rng.choice([1, 1, 1, 2, 3, 6])):
            centre = (2 * np.array(np.unravel_index(place, sparse.shape)) + rng.random(3)) * body.grid.spacing
            low, high = rng.choice([(0.3, 2), (1, 15), (15, site.largest_ml)], p=[0.2, 0.56, 0.24])
            radius = (750 * log_uniform(rng, low, high) / np.pi) ** (1 / 3)
            if site.is_beside:
                centre = disease.step_out(centre, radius)
            for _ in range(rng.choice([1, 2, 3, 5]) if site.is_nodal else 1):
                disease.add(index + 1, centre, radius, suv * np.exp(rng.normal(0, 0.3)))
                centre = centre + rng.normal(0, radius * rng.uniform(0.6, 1.2) + 3, 3) * (1.5, 0.8, 0.8)
                radius = max(4.2, radius * rng.uniform(0.55, 1.05))
    return disease.sites


class _Disease:
    def __init__(self, uptake: Image, body: Body, real: tumours.Tumours, rng: np.random.Generator) -> None:
        self.uptake, self.healthy, self.body, self.real, self.rng = uptake, uptake.copy(), body, real, rng
        self.sites: Labels = np.zeros_like(body.tissues)

    def step_out(self, start: Vector, radius: float) -> Vector:
        """A little beyond the nearest soft tissue."""
        box = self.body.grid.window(start, 40.0)
        soft = self.body.grid.positions(_SOFT[self.body.tissues[box]])
        if len(soft) == 0:
            return start
        offsets = soft + [part.start for part in box] * self.body.grid.spacing - start
        distances = np.linalg.norm(offsets, axis=1) + 1e-3
        nearest = distances.argmin()
        return np.asarray(
            start + offsets[nearest] * (1 + radius * self.rng.uniform(0.6, 1.4) / distances[nearest])
        )

    def add(self, site: int, centre: Vector, radius: float, suv: float, dead_core_share: float = 0.3) -> None:
        grid, rng = self.body.grid, self.rng
        box = grid.window(centre, 0.9 * tumours.REACH * radius + 2)
        offsets = np.stack(np.broadcast_arrays(*grid.axes(box, centre)))
        if offsets.size == 0:
            return
        stretch = rng.normal(0, 0.22, 3)
        turn = Rotation.random(rng=rng).as_matrix() * np.exp(stretch - stretch.mean()) / radius
        places = np.tensordot(turn.astype(np.float32), offsets, 1)
        is_sarcoma = radius > 18 and rng.random() < 0.4
        which = rng.integers(len(self.real.textures if is_sarcoma else self.real.shapes))
        if radius < 9 or rng.random() < 0.2:
            depth = 1 - np.linalg.norm(places, axis=0) + rng.uniform(0, 0.25) * grid.noise(rng, radius, box)
            filled = np.clip(depth * radius / grid.spacing.mean() + 0.5, 0, 1)
        else:
            filled = np.clip(2 * tumours.sample(self.real.shapes[which], places) - 0.5, 0, 1)
        filled *= ~_SPARED[self.body.tissues[box]]
        inside = filled > 0.5
        if inside.sum() * grid.voxel_ml < 0.25:
            return
        texture = np.exp(rng.uniform(0.05, 0.45) * grid.noise(rng, max(12, radius / 2), box))
        if is_sarcoma or (radius > 12 and rng.random() < 0.5):
            borrowed = self.real.textures[which % len(self.real.textures)]
            texture *= np.maximum(tumours.sample(borrowed, places), 0.2) ** rng.uniform(0.5, 1.2)
        if radius > 18 and rng.random() < dead_core_share:
            dead = grid.share(inside, radius * rng.uniform(0.6, 1.2)) > rng.uniform(0.8, 0.97)
            texture[dead] *= rng.uniform(0.1, 0.45)
        # Large tumours of limbs are often of low grade.
        suv *= rng.uniform(0.4, 0.8) if is_sarcoma else 1
        suv = max(suv, log_uniform(rng, 2, 3.5) * float(np.median(self.healthy[box][inside])), 2.5)
        activity = suv * texture / texture[inside].mean()
        self.uptake[box] += filled * (activity - self.uptake[box])
        self.sites[box][inside] = site
