"""The simulated body's tissues, the label that each gets, and how each looks on CT."""

from enum import IntEnum, auto

import numpy as np

from ..arrays import Image, Labels, Mask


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
    FAT = auto()
    MUSCLE = auto()
    SKIN = auto()
    MARROW = auto()
    RIB = auto()
    LONG_BONE = auto()
    CORD = auto()
    BLOOD = auto()
    MEDIASTINUM = auto()
    MESENTERY = auto()
    OESOPHAGUS = auto()
    STOMACH_CONTENTS = auto()
    DUODENUM = auto()
    SMALL_BOWEL = auto()
    COLON = auto()
    GAS = auto()
    PANCREAS = auto()
    ADRENAL = auto()
    GALLBLADDER = auto()
    URETER = auto()
    URETHRA = auto()
    RENAL_PELVIS = auto()
    RENAL_CYST = auto()
    MYOCARDIUM = auto()
    VENTRICLE_BLOOD = auto()
    RIGHT_HEART_WALL = auto()
    WHITE_MATTER = auto()
    TONSIL = auto()
    MOUTH = auto()
    NOSE = auto()
    EYE_MUSCLE = auto()
    TEAR_GLAND = auto()
    LARYNX = auto()
    THYROID = auto()
    TESTIS = auto()
    UTERUS = auto()
    BREAST = auto()
    ANUS = auto()
    BROWN_FAT = auto()
    TENSE_MUSCLE = auto()
    JOINT = auto()
    INJECTION = auto()


#: The labels of a simulated scan, from 1. "Heart" is the heart outside its left ventricle.
LABELS = ("Brain", "Heart", "Liver", "Spleen", "Kidney", "Bladder", "Lesion", "Ureter", "Left ventricle")
LESION = LABELS.index("Lesion") + 1

_LABELLED = {
    "Brain": (Tissue.BRAIN, Tissue.WHITE_MATTER),
    "Heart": (Tissue.HEART, Tissue.RIGHT_HEART_WALL),
    "Liver": (Tissue.LIVER,),
    "Spleen": (Tissue.SPLEEN,),
    "Kidney": (Tissue.KIDNEY, Tissue.RENAL_PELVIS, Tissue.RENAL_CYST),
    "Bladder": (Tissue.BLADDER,),
    "Ureter": (Tissue.URETER, Tissue.URETHRA),
    "Left ventricle": (Tissue.MYOCARDIUM, Tissue.VENTRICLE_BLOOD),
}
LABEL_OF_TISSUE: Labels = np.zeros(len(Tissue), dtype=np.uint8)
for _name, _tissues in _LABELLED.items():
    LABEL_OF_TISSUE[list(_tissues)] = LABELS.index(_name) + 1


def table(usual: float, exceptions: dict[tuple[Tissue, ...], float]) -> Image:
    """A value for each tissue."""
    values = np.full(len(Tissue), usual, dtype=np.float32)
    for tissues, value in exceptions.items():
        values[list(tissues)] = value
    return values


def one_of(*tissues: Tissue) -> Mask:
    """Indexed with a body, this gives the mask of `tissues`."""
    return table(0, {tissues: 1}) > 0


HOUNSFIELD = table(
    40,
    {
        (Tissue.AIR,): -1000,
        (Tissue.GAS,): -850,
        (Tissue.LUNG,): -760,
        (Tissue.NOSE,): -300,
        (Tissue.FAT, Tissue.BROWN_FAT): -100,
        (Tissue.MESENTERY, Tissue.MEDIASTINUM): -60,
        (Tissue.BLADDER, Tissue.RENAL_PELVIS, Tissue.RENAL_CYST, Tissue.GALLBLADDER): 10,
        (Tissue.STOMACH_CONTENTS, Tissue.COLON, Tissue.BREAST, Tissue.SKIN): 0,
        (Tissue.LIVER,): 58,
        (Tissue.THYROID,): 90,
        (Tissue.MARROW, Tissue.RIB): 280,
        (Tissue.LONG_BONE,): 550,
    },
)
