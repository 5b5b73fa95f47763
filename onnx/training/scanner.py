"""Turns a map of tissues into a PET scan and its labels."""

import numpy as np
from scipy import ndimage

from . import lesions
from .shapes import smooth_noise
from .tissues import TARGET_OF_TISSUE, VOXEL_MM, Image, Labels, Target, Tissue, draw_uptake, log_uniform

_FWHM_PER_SIGMA = 2.355
_UNEVENNESS = np.full(len(Tissue), 0.22, dtype=np.float32)
_UNEVENNESS[[Tissue.LIVER, Tissue.SPLEEN, Tissue.BLOOD, Tissue.HEART]] = 0.06
_UNEVENNESS[[Tissue.BLADDER, Tissue.BRAIN]] = 0.12
_UNEVENNESS[[Tissue.SMALL_BOWEL, Tissue.COLON, Tissue.STOMACH, Tissue.RENAL_PELVIS]] = 0.4
_UNEVENNESS[Tissue.MYOCARDIUM] = 0.3


def scan(tissues: Labels, rng: np.random.Generator) -> tuple[Image, Labels]:
    """SUV and targets for one draw of uptake, disease, resolution and noise."""
    texture = smooth_noise(rng, tissues.shape, rng.uniform(4, 10)) * rng.uniform(0.5, 1.2)
    uptake = draw_uptake(rng)[tissues] * np.exp(_UNEVENNESS[tissues] * texture)
    targets = TARGET_OF_TISSUE[tissues]
    targets[lesions.insert(uptake, tissues, rng)] = Target.LESION
    return _reconstruct(uptake, tissues, rng), targets


def _reconstruct(uptake: Image, tissues: Labels, rng: np.random.Generator) -> Image:
    sigma = rng.uniform(4.5, 11) / _FWHM_PER_SIGMA / VOXEL_MM
    blurred = ndimage.gaussian_filter(uptake, sigma, truncate=2.5)
    noise = rng.standard_normal(uptake.shape, dtype=np.float32)
    noise = ndimage.gaussian_filter(noise, rng.uniform(0.5, 1.0), truncate=2)
    noise *= log_uniform(rng, 0.05, 0.3) / noise.std()
    scanned = np.asarray(tissues.any(axis=(1, 2)))
    # Sensitivity falls at both ends of the scanned range.
    for end in np.flatnonzero(scanned[1:] != scanned[:-1]):
        noise[max(end - 2, 0) : end + 3] *= 1.8
    suv = np.maximum(blurred + noise * np.sqrt(blurred), 0) * log_uniform(rng, 0.75, 1.3)
    suv[~scanned] = 0
    return np.asarray(suv, dtype=np.float32)
