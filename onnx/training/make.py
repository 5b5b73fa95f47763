"""From a design and data to a model's folder."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from . import export, masks, networks, scans, simulated, train
from .cases import Case
from .density import Density
from .design import Design, Size
from .designs import DESIGNS
from .gating import Gating
from .segmentation import Segmentation
from .simulator import tumours


@dataclass(frozen=True)
class Workshop:
    #: The public data that the simulator reads.
    data: Path
    #: For cases and checkpoints.
    work: Path
    #: A site's own scans, to train on instead.
    site: Path | None = None
    is_full: bool = False

    def make(
        self, name: str, design: Design, out: Path, steps: int | None, cases: list[Case] | None = None
    ) -> None:
        """Trains, or resumes, and exports. `name` names the checkpoint."""
        cases = cases or self.cases(design)
        design, size = self._fitted(design, cases), self._size(design)
        if design.tumour_only:
            cases = [case for case in cases if set(case.places) & set(design.labels)]
        seed, checkpoint = zlib.crc32(name.encode()), self._checkpoint(name)
        torch.manual_seed(seed)
        network = self._network(design)
        if design.starts_from and self._checkpoint(design.starts_from).exists():
            train.load_weights(network, self._checkpoint(design.starts_from))
        lessons = _lessons(design, size, cases)
        train.train(network, lessons, steps or size.steps, design.rate, checkpoint, seed)

        sample = _lessons(design, replace(size, batch=1, training_patch=None), cases).batch(
            np.random.default_rng(0)
        )[0]
        is_simulated = not self.site and design.view != "around_lesion"
        licence = (
            "The training site's"
            if self.site
            else "Apache-2.0; its card gives the terms of the training data"
        )
        manifest = export.manifest(design, size, is_simulated=is_simulated, licence=licence)
        export.export(network, sample, out, manifest, halve=not self.is_full)

    def cases(self, design: Design) -> list[Case]:
        spacing = np.array(self._size(design).spacing)
        if self.site:
            cases = scans.of_site(self.site, design, spacing, self.work)
        elif design.view == "around_lesion":
            folders = tumours.sarcomas(self.data, in_simulator=False) + tumours.sarcomas(
                self.data, in_simulator=True
            )
            cases = scans.of_sarcomas(folders, spacing, self.work)
        else:
            cases = simulated.cases(self.data, self.work, spacing, design.scans)
            cases = [case for case in cases if case.tracer in design.tracers]
        if design.mask_from:
            if not self._checkpoint(design.mask_from).exists():
                raise SystemExit(f"train {design.mask_from} first, with the same --work, --site and --width")
            earlier = (
                self._fitted(DESIGNS[design.mask_from], cases) if self.site else DESIGNS[design.mask_from]
            )
            network = self._network(earlier)
            train.load_weights(network, self._checkpoint(design.mask_from))
            made = self._checkpoint(design.mask_from).stat().st_mtime
            stale = [case for case in cases if not case.has("mask", since=made)]
            masks.add(stale, network, earlier, self._size(earlier))
        return cases

    def _size(self, design: Design) -> Size:
        return design.full if self.is_full else design.narrow

    def _network(self, design: Design) -> nn.Module:
        return networks.build(
            self._size(design), len(design.inputs), len(design.labels) + 1, is_full=self.is_full
        )

    def _checkpoint(self, name: str) -> Path:
        """Kept apart for each width and each site, so that a run resumes only its own kind."""
        site = f"-{zlib.crc32(bytes(self.site.resolve())):08x}" if self.site else ""
        self.work.mkdir(parents=True, exist_ok=True)
        return self.work / f"{name}{'-full' if self.is_full else ''}{site}.pt"

    @staticmethod
    def _fitted(design: Design, cases: list[Case]) -> Design:
        labels = tuple(label for label in design.labels if label in cases[0].names)
        if not labels:
            raise SystemExit(
                f"this design learns {design.labels}, and the data has {cases[0].names}; give --site"
            )
        return replace(design, labels=labels)


def _lessons(design: Design, size: Size, cases: list[Case]) -> train.Lessons:
    if design.view == "around_lesion":
        return Density(size, cases)
    return (Gating if design.view.startswith("maximum") else Segmentation)(design, size, cases)
