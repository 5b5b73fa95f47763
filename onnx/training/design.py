"""What describes one model: its network, what it sees, and how it is trained."""

from dataclasses import dataclass, field
from typing import Literal

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Size:
    """Shapes and spacings list z, y and x."""

    network: str
    patch: Shape
    spacing: tuple[float, float, float]
    steps: int
    batch: int = 2
    #: A smaller patch to train on, where the network takes any size.
    training_patch: Shape | None = None


@dataclass(frozen=True)
class Design:
    #: The bundled size, which a CPU can train.
    narrow: Size
    #: The paper's size.
    full: Size
    #: The labels that it learns. Any that a site's data set lacks are left out.
    labels: tuple[str, ...] = ("Lesion",)
    inputs: tuple[str, ...] = ("suv",)
    #: `whole` resizes the body to the patch. The projections are classified, not segmented.
    view: Literal["windows", "whole", "maximum", "maximum_without_brain", "around_lesion"] = "windows"
    tracers: tuple[str, ...] = ("FDG",)
    #: The share of patches that are centred on each label. The others lie anywhere in the body.
    centred_on: dict[str, float] = field(default_factory=lambda: {"Lesion": 2 / 3})
    tumour_only: bool = False
    rate: float = 3e-3
    focal: bool = False
    overlap: float = 0.5
    blend: Literal["gaussian", "equal", "union"] = "gaussian"
    #: The narrow network begins with this other design's weights, if they have been trained.
    starts_from: str | None = None
    #: How many simulated scans it is trained on.
    scans: int = 1490
    #: The design whose mask is the `mask` input.
    mask_from: str | None = None
