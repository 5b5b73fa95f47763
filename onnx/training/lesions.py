"""Inserts irregular, uneven lesions into a body's uptake."""

import numpy as np

from .shapes import offsets, smooth_noise, window
from .tissues import VOXEL_MM, Image, Labels, Mask, Tissue, Vector, log_uniform

_SITE_WEIGHTS = {
    Tissue.LUNG: 3.0,
    Tissue.MEDIASTINUM: 2.5,
    Tissue.MUSCLE: 3.0,
    Tissue.MARROW: 1.5,
    Tissue.LIVER: 1.5,
    Tissue.BLOOD: 1.5,
    Tissue.FAT: 0.7,
    Tissue.MESENTERY: 0.7,
    Tissue.THROAT: 0.3,
    Tissue.SPLEEN: 0.2,
}
# Disease in these cannot be told from their normal uptake on FDG PET alone.
_SPARED = [
    Tissue.AIR,
    Tissue.BRAIN,
    Tissue.WHITE_MATTER,
    Tissue.BLADDER,
    Tissue.KIDNEY,
    Tissue.RENAL_PELVIS,
    Tissue.HEART,
    Tissue.MYOCARDIUM,
]


def insert(uptake: Image, tissues: Labels, rng: np.random.Generator) -> Mask:
    """Raises `uptake` in place, and returns where."""
    lesions = np.zeros(tissues.shape, dtype=bool)
    sparse = tissues[::2, ::2, ::2]
    present = np.bincount(sparse.ravel(), minlength=len(Tissue)) > 0
    sites = [site for site in _SITE_WEIGHTS if present[site]]
    if not sites or rng.random() < 0.15:
        return lesions
    weights = np.array([_SITE_WEIGHTS[site] for site in sites])
    for site in rng.choice(sites, rng.integers(1, 6), p=weights / weights.sum()):
        centre = 2.0 * rng.choice(np.argwhere(sparse == site)) + rng.random(3)
        radius_mm = log_uniform(rng, 25, 60) if rng.random() < 0.14 else log_uniform(rng, 6, 24)
        suv = log_uniform(rng, 4, 40)
        # Nodal disease comes in chains of similar uptake.
        for _ in range(rng.choice([1, 1, 1, 2, 3, 4])):
            _insert_one(uptake, lesions, tissues, centre, radius_mm / VOXEL_MM, suv, rng)
            centre = centre + rng.normal(0, 1.3 * radius_mm / VOXEL_MM, 3)
            radius_mm = max(6, radius_mm * rng.uniform(0.5, 1.0))
    return lesions


def _insert_one(
    uptake: Image,
    lesions: Mask,
    tissues: Labels,
    centre: Vector,
    radius: float,
    suv: float,
    rng: np.random.Generator,
) -> None:
    radii = radius * np.exp(rng.normal(0, 0.2, 3))
    box = window(tissues.shape, centre, 1.5 * radii)
    shape = tissues[box].shape
    if 0 in shape:
        return
    depth = np.linalg.norm(offsets(box, centre) / radii, axis=-1)
    depth += rng.uniform(0.05, 0.2) * smooth_noise(rng, shape, max(radius * 0.8, 2))
    inside = (depth < 1) & ~np.isin(tissues[box], _SPARED)
    if not inside.any():
        return
    healthy = uptake[box][inside & ~lesions[box]]
    if healthy.size:
        suv = max(suv, 2.4 * float(np.median(healthy)))
    activity = suv * np.exp(rng.uniform(0.05, 0.4) * smooth_noise(rng, shape, 3))
    if radius * VOXEL_MM > 20 and rng.random() < 0.45:
        activity[depth < rng.uniform(0.4, 0.75)] *= rng.uniform(0.08, 0.4)
    uptake[box][inside] = activity[inside]
    lesions[box] |= inside
