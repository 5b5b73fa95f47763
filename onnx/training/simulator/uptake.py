"""How much tracer each tissue takes up, for FDG and for PSMA ligands."""

import numpy as np

from ..arrays import Image, Labels, log_uniform
from .grid import Grid
from .tissues import Tissue as T
from .tissues import table

#: The usual range of SUV; then, for some tissues, how often they are active and how hot they get.
_Range = tuple[float, float] | tuple[float, float, float, float]

_EITHER: dict[T, _Range] = {
    T.LUNG: (0.25, 0.8),
    T.FAT: (0.15, 0.5),
    T.SKIN: (0.3, 1.1),
    T.MESENTERY: (0.4, 1.1),
    T.STOMACH_CONTENTS: (0.1, 0.9),
    T.GAS: (0.05, 0.4),
    T.RENAL_CYST: (0.3, 1.0),
    T.PROSTATE: (1.2, 2.8),
    T.TESTIS: (1.2, 3.8),
    T.PANCREAS: (1.1, 2.2),
    T.ADRENAL: (1.0, 2.6),
    T.LONG_BONE: (0.25, 0.9),
    T.INJECTION: (3, 60),
}
_RANGES: dict[str, dict[T, _Range]] = {
    "FDG": {
        T.KIDNEY: (1.9, 4.8),
        T.LIVER: (1.6, 3.3),
        T.BLADDER: (3.5, 80),
        T.BRAIN: (5, 15),
        T.STOMACH: (1.0, 3.0, 0.15, 6),
        T.SALIVARY_GLAND: (1.0, 3.0, 0.08, 5.5),
        T.MUSCLE: (0.45, 0.95, 0.12, 1.7),
        T.MARROW: (0.9, 2.5, 0.12, 5.5),
        T.CORD: (1.1, 2.8),
        T.OESOPHAGUS: (1.0, 2.4, 0.2, 4.5),
        T.DUODENUM: (1.1, 2.6),
        T.SMALL_BOWEL: (1.0, 2.6, 0.15, 6),
        T.COLON: (0.6, 2.4, 0.2, 9),
        T.GALLBLADDER: (0.3, 1.0),
        T.TONSIL: (1.3, 4, 0.25, 9),
        T.MOUTH: (1.0, 3, 0.25, 7),
        T.NOSE: (0.8, 3),
        T.EYE_MUSCLE: (2.5, 10),
        T.TEAR_GLAND: (0.8, 2),
        T.LARYNX: (1.2, 2.6, 0.2, 6.5),
        T.THYROID: (1.0, 2.2, 0.06, 6),
        T.UTERUS: (1.2, 2.8),
        T.BREAST: (0.4, 2.0),
        T.ANUS: (1.0, 3, 0.15, 6),
        T.BROWN_FAT: (2, 12),
        T.TENSE_MUSCLE: (1.5, 4),
        T.JOINT: (1.2, 3),
    },
    "PSMA": {
        T.KIDNEY: (10, 50),
        T.LIVER: (3.5, 17),
        T.BLADDER: (1.5, 45),
        T.BRAIN: (0.02, 0.12),
        T.STOMACH: (0.7, 3.5),
        T.SALIVARY_GLAND: (8, 28),
        T.MUSCLE: (0.3, 0.8),
        T.MARROW: (0.5, 1.6),
        T.CORD: (0.1, 0.4),
        T.OESOPHAGUS: (1.0, 3),
        T.DUODENUM: (6, 22),
        T.SMALL_BOWEL: (1.5, 9),
        T.COLON: (0.5, 2.5),
        T.GALLBLADDER: (1, 4, 0.5, 30),
        T.TONSIL: (1.5, 4),
        T.MOUTH: (1.0, 4),
        T.NOSE: (1.5, 5),
        T.EYE_MUSCLE: (0.4, 1),
        T.TEAR_GLAND: (6, 22),
        T.LARYNX: (1.2, 3.5),
        T.THYROID: (1.2, 3),
        T.UTERUS: (1.0, 2),
        T.BREAST: (0.4, 1),
        T.ANUS: (1.0, 3),
        T.BROWN_FAT: (0.2, 0.5),
        T.TENSE_MUSCLE: (0.3, 0.8),
        T.JOINT: (0.6, 1.8),
    },
}
TRACERS = tuple(_RANGES)

#: The deviation of log uptake within a tissue.
_UNEVENNESS = table(
    0.2,
    {
        (T.LIVER, T.SPLEEN, T.BLOOD, T.HEART, T.VENTRICLE_BLOOD): 0.06,
        (T.BLADDER, T.BRAIN, T.KIDNEY, T.MUSCLE, T.FAT): 0.13,
        (T.MYOCARDIUM, T.STOMACH, T.MOUTH): 0.27,
        (T.SMALL_BOWEL, T.COLON, T.RENAL_PELVIS, T.OESOPHAGUS, T.BROWN_FAT, T.URETER): 0.42,
    },
)


def _draw(rng: np.random.Generator, limits: _Range) -> float:
    low, high, *active = limits
    if active and rng.random() < active[0]:
        return log_uniform(rng, high, active[1])
    return log_uniform(rng, low, high)


def _tissue_suv(tracer: str, rng: np.random.Generator) -> Image:
    suv = np.zeros(len(T), dtype=np.float32)
    for tissue, limits in (_EITHER | _RANGES[tracer]).items():
        suv[tissue] = _draw(rng, limits)
    is_fdg = tracer == "FDG"
    blood = suv[T.LIVER] * rng.uniform(0.5, 0.85) if is_fdg else log_uniform(rng, 0.9, 3.2)
    suv[[T.BLOOD, T.HEART, T.VENTRICLE_BLOOD, T.MYOCARDIUM, T.RIGHT_HEART_WALL]] = blood
    suv[T.RIB] = suv[T.MARROW] * rng.uniform(0.45, 0.85)
    suv[T.MEDIASTINUM] = blood * rng.uniform(0.45, 0.9)
    suv[T.SPLEEN] = suv[T.LIVER] * (rng.uniform(0.6, 1.15) if is_fdg else log_uniform(rng, 0.4, 1.8))
    suv[T.WHITE_MATTER] = suv[T.BRAIN] * rng.uniform(0.3, 0.65)
    # A fasted heart burns fat and stays cold; any other can outshine the brain.
    if is_fdg and rng.random() < 0.65:
        suv[T.MYOCARDIUM] *= log_uniform(rng, 1.4, 13)
        suv[T.RIGHT_HEART_WALL] = max(blood, suv[T.MYOCARDIUM] * rng.uniform(0.1, 0.35))
    else:
        suv[T.MYOCARDIUM] *= rng.uniform(0.55, 1.1)
    urine = suv[T.BLADDER]
    suv[T.RENAL_PELVIS] = np.clip(urine * log_uniform(rng, 0.25, 1.6), 3, 70)
    suv[T.URETER] = np.clip(urine * log_uniform(rng, 0.15, 1.2), 1.5, 45)
    suv[T.URETHRA] = max(urine * log_uniform(rng, 0.05, 0.5), 1.5)
    return suv


def draw(tissues: Labels, grid: Grid, tracer: str, rng: np.random.Generator) -> Image:
    """One healthy patient's true SUV."""
    texture = grid.noise(rng, rng.uniform(12, 26)) * rng.uniform(0.4, 0.9)
    texture += grid.noise(rng, rng.uniform(45, 90)) * rng.uniform(0.4, 1.0)
    unevenness = _UNEVENNESS * rng.uniform(0.5, 1.4, len(T)).astype(np.float32)
    # A partly fasted heart takes up tracer in patches.
    unevenness[T.MYOCARDIUM] *= 2 if rng.random() < 0.25 else 1
    np.clip(texture, -3, 2, out=texture)
    return np.asarray(_tissue_suv(tracer, rng).take(tissues) * np.exp(unevenness.take(tissues) * texture))
