"""Lessons for a network that says whether a maximum intensity projection shows a lesion."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d, binary_cross_entropy_with_logits

from . import patches
from .arrays import log_uniform
from .cases import Case
from .design import Design, Size

#: The node takes the largest part above this SUV to be the brain.
_BRAIN_SUV = 4.0


def _project(case: Case) -> None:
    suv = case.array("suv").astype(np.float32)
    parts, count = ndimage.label(suv > _BRAIN_SUV, np.ones((3, 3, 3)))
    brain = parts == np.bincount(parts[parts > 0]).argmax() if count else np.zeros(suv.shape, dtype=bool)
    lesions = case.array("labels") == case.names.index("Lesion") + 1
    for view, kept in (("maximum", np.True_), ("maximum_without_brain", ~brain)):
        for axis in (1, 2):
            case.add(
                f"{view}-{axis}",
                np.stack([(part * kept).max(axis, keepdims=True) for part in (suv, lesions)]),
            )


@dataclass(frozen=True)
class Gating:
    design: Design
    size: Size
    cases: list[Case]

    def batch(self, rng: np.random.Generator) -> tuple[Tensor, ...]:
        healthy = [case for case in self.cases if "Lesion" not in case.places]
        pools = [healthy if healthy and rng.random() < 0.3 else self.cases for _ in range(self.size.batch)]
        both = torch.stack([self._example(pool[rng.integers(len(pool))], rng) for pool in pools])
        return both[:, :1], both[:, 1:]

    def loss(self, network: Callable[[Tensor], Tensor], *batch: Tensor) -> Tensor:
        """Saying where the lesions are, as well as whether there are any, needs far fewer scans."""
        projection, lesions = batch
        logits = network(projection).float()
        wanted = adaptive_max_pool2d(lesions, logits.shape[2:])
        anywhere = binary_cross_entropy_with_logits(logits.amax(dim=(2, 3)), wanted.amax(dim=(2, 3)))
        return 5 * binary_cross_entropy_with_logits(logits, wanted) + anywhere

    def _example(self, case: Case, rng: np.random.Generator) -> Tensor:
        patch, axis = self.size.patch, self.size.patch.index(1)
        name = f"{self.design.view}-{axis}"
        if not case.has(name):
            _project(case)
        stored = case.array(name)
        first = patches.place(rng.uniform(0, stored.shape[1:]), patch, stored.shape[1:], rng)
        first[0] += rng.integers(-8, 9)
        suv, lesions = (patches.cut(part, first, patch).float().squeeze(axis) for part in stored)
        return torch.stack([patches.normalised("suv", suv * log_uniform(rng, 0.8, 1.25)), lesions])
