"""Lessons for a network that labels each voxel of a patch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from . import losses, patches
from .cases import BODY, Case
from .design import Design, Shape, Size
from .networks.compact import in_cells

#: A label that a design does not learn counts as this one, if it learns that.
_PART_OF = {"Left ventricle": "Heart"}
_AIR = {"suv": 0, "ct": -1024, "mask": 0}
_LESION_SHARE_OF_DICE = 0.35


@dataclass(frozen=True)
class Segmentation:
    design: Design
    size: Size
    cases: list[Case]

    def batch(self, rng: np.random.Generator) -> tuple[Tensor, ...]:
        examples = [
            self._example(self.cases[at], rng) for at in rng.integers(len(self.cases), size=self.size.batch)
        ]
        flat = [axis - 3 for axis, length in enumerate(self.size.patch) if length == 1]
        return tuple(torch.stack(part).squeeze(flat) for part in zip(*examples, strict=True))

    def loss(self, network: Callable[[Tensor], Tensor], *batch: Tensor) -> Tensor:
        image, labels, emphasis = batch
        shares = torch.ones(len(self.design.labels), device=image.device)
        if "Lesion" in self.design.labels and len(shares) > 2:
            shares[self.design.labels.index("Lesion")] = (len(shares) - 1) / (1 / _LESION_SHARE_OF_DICE - 1)
        logits = network(image)
        if logits.ndim > image.ndim:
            labels, emphasis = in_cells(labels), in_cells(emphasis)
        return losses.dice_and_entropy(logits, labels, emphasis, shares / shares.sum(), 2 * self.design.focal)

    def _example(self, case: Case, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        patch, stored = self.size.training_patch or self.size.patch, case.array("labels")
        if self.design.view == "whole":
            margins = rng.integers(-2, [2, 14, 14], (2, 3))
            first, extent = -margins[0], tuple(margins.sum(axis=0) + stored.shape)
        else:
            first, extent = patches.place(self._centre(case, rng), patch, stored.shape, rng), patch
        images = [
            patches.cut(case.array(name), first, extent, _AIR[name]).float() for name in self.design.inputs
        ]
        images[0] = patches.varied(images[0], rng)
        images = [
            patches.normalised(name, image) for name, image in zip(self.design.inputs, images, strict=True)
        ]
        labels = torch.from_numpy(self._classes(case).take(patches.cut(stored, first, extent).numpy()))
        if self.design.view == "whole":
            images = [patches.resized(image, patch) for image in images]
            labels = torch.nn.functional.interpolate(labels[None, None], patch, mode="nearest-exact")[0, 0]
        elif rng.random() < 0.1:
            _crop([*images, labels], patch, rng)
        return torch.stack(images), labels, self._emphasis(labels)

    def _centre(self, case: Case, rng: np.random.Generator) -> np.ndarray:
        shares = self.design.centred_on
        label = rng.choice([*shares, BODY], p=[*shares.values(), max(1 - sum(shares.values()), 0)])
        places = case.places.get(label) or case.places[BODY]
        return np.array(places[rng.integers(len(places))])

    def _classes(self, case: Case) -> np.ndarray:
        known = {name: value for value, name in enumerate(self.design.labels, start=1)}
        classes = [known.get(name) or known.get(_PART_OF.get(name, ""), 0) for name in case.names]
        return np.array([0, *classes], dtype=np.uint8)

    def _emphasis(self, labels: Tensor) -> Tensor:
        """More for small lesions, which Dice hardly notices beside large ones."""
        emphasis = np.ones(labels.shape, dtype=np.float32)
        if "Lesion" in self.design.labels:
            is_lesion = labels.numpy() == self.design.labels.index("Lesion") + 1
            lesion_of_voxel = ndimage.label(is_lesion)[0][is_lesion]
            emphasis[is_lesion] = np.clip(
                np.sqrt(2500 / np.bincount(lesion_of_voxel)[lesion_of_voxel]), 1.5, 10
            )
        return torch.from_numpy(emphasis)


def _crop(arrays: list[Tensor], patch: Shape, rng: np.random.Generator) -> None:
    """A scan of one bed position, or a crop of a scan, padded as the node pads it."""
    for axis in range(rng.choice([1, 3])):
        margin = int(patch[axis] * rng.uniform(0, 0.32))
        for array in arrays:
            array.narrow(axis, 0, margin).zero_()
            array.narrow(axis, patch[axis] - margin, margin).zero_()
