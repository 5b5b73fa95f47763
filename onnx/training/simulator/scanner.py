"""What a scanner makes of a body: blur, noise, artefacts, and a CT that does not quite match."""

import numpy as np

from ..arrays import Image, Mask, log_uniform
from .body import Body
from .grid import mm
from .tissues import HOUNSFIELD, Tissue

_FWHM_PER_SIGMA = 2.355


def pet(uptake: Image, body: Body, breath_mm: float, rng: np.random.Generator) -> Image:
    grid = body.grid
    _misattenuate(uptake, body, breath_mm, rng)
    sigma = rng.uniform(4, 10.5) / _FWHM_PER_SIGMA * mm(rng.uniform(0.75, 1.15), 1, 1)
    suv = grid.blur(uptake, sigma)
    # Scatter is never corrected exactly, and modelling the point spread sharpens edges too much.
    haze = grid.share(np.minimum(suv, 20), 20)
    suv += rng.uniform(-0.25, 0.15) * (haze - np.minimum(suv, 20))
    np.maximum(suv, log_uniform(rng, 0.002, 0.05), out=suv)
    deviation = _noise(body, rng) / np.sqrt(np.maximum(suv, 0.15))
    # Iterative reconstruction keeps values positive, and so skews its noise.
    suv *= np.square(1 + np.clip(deviation, -1.8, 2.5) / 2)
    return np.asarray(suv * log_uniform(rng, 0.72, 1.35), dtype=np.float32)


def _misattenuate(uptake: Image, body: Body, breath_mm: float, rng: np.random.Generator) -> None:
    """The errors of correcting with a CT that was taken in another breath, or another pose."""
    grid, marks = body.grid, body.marks
    shift = round(breath_mm / grid.spacing[0])
    if shift > 0:
        dome = grid.window(mm(marks.liver_dome_z - 20, 0, 0), 70.0)[0]
        is_lung = body.tissues[dome] == Tissue.LUNG
        uptake[dome][:-shift][is_lung[shift:] & ~is_lung[:-shift]] *= rng.uniform(0.35, 0.85)
    if rng.random() < 0.3:
        face = grid.window(marks.jaw + mm(20, -70, rng.normal(0, 25)), mm(90, 60, 80))
        gain = np.where(body.tissues[face] == Tissue.SKIN, rng.uniform(2, 6), rng.uniform(1, 1.7))
        uptake[face] *= np.where(uptake[face] < 2, gain, 1)


def _noise(body: Body, rng: np.random.Generator) -> Image:
    grid = body.grid
    white = rng.standard_normal(grid.shape, dtype=np.float32)
    grain = rng.uniform(1.6, 4)
    noise = grid.blur(white, mm(grain * rng.uniform(0.3, 1), grain, grain))
    noise *= log_uniform(rng, 0.05, 0.36) / noise[::3].std()
    z = grid.axes()[0]
    # Sensitivity falls between bed positions, and steeply at both ends of the scan.
    beds = 1 + rng.uniform(0, 0.25) * np.cos(z / rng.uniform(18, 35) + rng.uniform(0, 7))
    ends = 1 + rng.uniform(0, 2.2) * np.exp(-np.minimum(z, z.max() - z) / 7)
    return np.asarray(noise * (beds * ends).astype(np.float32))


def ct(body: Body, disease: Mask, breath_mm: float, rng: np.random.Generator) -> Image:
    grid = body.grid
    densities = HOUNSFIELD + rng.normal(0, 8, len(Tissue)).astype(np.float32)
    densities[[Tissue.MARROW, Tissue.LUNG]] += rng.normal(0, 50, 2)
    densities[Tissue.AIR] = HOUNSFIELD[Tissue.AIR]
    if rng.random() < 0.5:
        enhanced = [
            Tissue.BLOOD,
            Tissue.HEART,
            Tissue.VENTRICLE_BLOOD,
            Tissue.KIDNEY,
            Tissue.SPLEEN,
            Tissue.LIVER,
        ]
        densities[enhanced] += rng.uniform(50, 130) * np.array([1, 1, 1, 1, 0.6, 0.5])
    hu = densities.take(body.tissues)
    hu[disease & (hu < 150)] = rng.uniform(20, 70)
    hu += rng.uniform(10, 45) * (rng.random(grid.shape, dtype=np.float32) - 0.5) * 3.5
    z = grid.axes()[0].ravel()
    pushed = breath_mm * np.exp(-(((z - body.marks.liver_dome_z) / 110) ** 2))
    hu = hu.take(np.rint((z + pushed) / grid.spacing[0]).astype(int), axis=0, mode="clip")
    moved = np.rint(rng.normal(0, 1.8, 2) / grid.spacing[1:]).astype(int)
    return grid.blur(np.roll(hu, moved, axis=(1, 2)), 1.8)
