"""The simulated body's tissues: their FDG uptake, and the class that the network gives each."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.uint8]
Image = NDArray[np.float32]
Mask = NDArray[np.bool_]
Vector = NDArray[np.float64]

#: Every array is indexed (z, y, x) and runs to the head, the back and the left.
VOXEL_MM = 4.0


class Tissue(IntEnum):
    """Values 1 to 10 are the organ maps' own numbering."""

    AIR = 0
    SPLEEN = 1
    KIDNEY = 2
    LIVER = 3
    BLADDER = 4
    LUNG = 5
    BRAIN = 6
    HEART = 7
    STOMACH = 8
    PROSTATE = 9
    SALIVARY_GLAND = 10
    FAT = 11
    MUSCLE = 12
    SKIN = 13
    MARROW = 14
    BLOOD = 15
    MEDIASTINUM = 16
    MESENTERY = 17
    SMALL_BOWEL = 18
    COLON = 19
    URETER = 20
    RENAL_PELVIS = 21
    MYOCARDIUM = 22
    WHITE_MATTER = 23
    THROAT = 24
    TESTIS = 25


class Target(IntEnum):
    """The network's output channels."""

    BACKGROUND = 0
    BRAIN = 1
    HEART = 2
    LIVER = 3
    SPLEEN = 4
    KIDNEYS = 5
    BLADDER = 6
    LESION = 7


_TARGETS = {
    Tissue.BRAIN: Target.BRAIN,
    Tissue.WHITE_MATTER: Target.BRAIN,
    Tissue.HEART: Target.HEART,
    Tissue.MYOCARDIUM: Target.HEART,
    Tissue.LIVER: Target.LIVER,
    Tissue.SPLEEN: Target.SPLEEN,
    Tissue.KIDNEY: Target.KIDNEYS,
    Tissue.RENAL_PELVIS: Target.KIDNEYS,
    Tissue.BLADDER: Target.BLADDER,
}
TARGET_OF_TISSUE: Labels = np.array(
    [_TARGETS.get(tissue, Target.BACKGROUND) for tissue in Tissue], dtype=np.uint8
)

_SUV_RANGES = {
    Tissue.KIDNEY: (1.8, 4.5),
    Tissue.LIVER: (1.6, 3.2),
    Tissue.BLADDER: (4.0, 70.0),
    Tissue.LUNG: (0.25, 0.75),
    Tissue.BRAIN: (5.0, 14.0),
    Tissue.STOMACH: (0.5, 3.2),
    Tissue.PROSTATE: (1.2, 2.6),
    Tissue.SALIVARY_GLAND: (1.0, 3.2),
    Tissue.FAT: (0.2, 0.5),
    Tissue.MUSCLE: (0.45, 1.1),
    Tissue.SKIN: (0.3, 1.0),
    Tissue.MARROW: (1.0, 3.2),
    Tissue.MESENTERY: (0.5, 1.2),
    Tissue.SMALL_BOWEL: (1.0, 3.0),
    Tissue.COLON: (0.7, 4.0),
    Tissue.URETER: (0.8, 22.0),
    Tissue.RENAL_PELVIS: (3.0, 30.0),
    Tissue.THROAT: (1.2, 4.5),
    Tissue.TESTIS: (0.7, 3.2),
}


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_uptake(rng: np.random.Generator) -> Image:
    """One patient's SUV for each tissue, indexed by `Tissue`."""
    suv = np.zeros(len(Tissue), dtype=np.float32)
    for tissue, (low, high) in _SUV_RANGES.items():
        suv[tissue] = log_uniform(rng, low, high)
    blood = suv[Tissue.LIVER] * rng.uniform(0.5, 0.85)
    suv[Tissue.BLOOD] = suv[Tissue.HEART] = blood
    suv[Tissue.MEDIASTINUM] = blood * rng.uniform(0.5, 0.9)
    suv[Tissue.SPLEEN] = suv[Tissue.LIVER] * rng.uniform(0.65, 1.1)
    suv[Tissue.WHITE_MATTER] = suv[Tissue.BRAIN] * rng.uniform(0.3, 0.7)
    # A fasted heart burns fat and stays cold; any other can outshine the brain.
    fasted = rng.random() < 0.35
    suv[Tissue.MYOCARDIUM] = blood * (1.1 if fasted else log_uniform(rng, 1.5, 12.0))
    return suv
