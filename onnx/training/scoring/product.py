"""Runs `suvnode segment` and `suvnode evaluate`, on the bundled recipes and on parts of them."""

import json
import shutil
import subprocess
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from scipy import ndimage

from ..arrays import Labels, read_nifti

_RECIPES = Path(__file__).parents[3] / "config/recipes"
TOUCHING = np.ones((3, 3, 3))

#: Each is a bundled recipe with some steps' keys changed, up to the step named last.
_PARTS: dict[str, tuple[str, dict[str, dict[str, object]]]] = {
    "organs by voxel": ("organs", {"fused": {"by": "voxel"}, "organs": {}}),
    "organs 2D alone": ("organs", {"coronal": {}}),
    "organs 3D alone": ("organs", {"slabs": {}}),
    "pet-unet alone": ("lesions", {"labels": {"from": "first"}, "lesions": {}}),
    "lesion-unet alone": ("lesions", {"labels": {"from": "second"}, "lesions": {}}),
    "autopet U-Net alone": ("autopet", {"labels": {"from": "unet"}, "lesions": {}}),
    "autopet Swin alone": ("autopet", {"labels": {"from": "swin"}, "lesions": {}}),
    "two-step coarse alone": ("two-step", {"coarse": {}}),
}


@dataclass(frozen=True)
class Product:
    program: Path
    work: Path

    def folder(self, name: str) -> Path:
        shutil.rmtree(self.work / name, ignore_errors=True)
        (self.work / name).mkdir(parents=True)
        return self.work / name

    def changed(self, name: str, bundled: str, changes: dict[str, dict[str, object]]) -> Path:
        steps = tomllib.loads((_RECIPES / f"{bundled}.toml").read_text())["steps"]
        last = [step["name"] for step in steps].index(list(changes)[-1])
        steps = [step | changes.get(step["name"], {}) for step in steps[: last + 1]]
        path = self.work / f"{name}.toml"
        path.write_text(tomli_w.dumps({"name": name, "steps": steps}))
        return path

    def segment(self, scan: Path, out: Path, recipes: Iterable[str], *options: str) -> None:
        named = (self.changed(name, *_PARTS[name]) if name in _PARTS else name for name in recipes)
        self._run("segment", scan, "--out", out, *options, *(f"--recipe={recipe}" for recipe in named))

    def evaluate(self, predictions: Path, references: Path, recipe: str, *options: str) -> dict[str, Any]:
        return dict(
            json.loads(self._run("evaluate", predictions, references, "--json", "--recipe", recipe, *options))
        )

    def _run(self, *arguments: object) -> str:
        command = [str(part) for part in (self.program, *arguments, "--config", "/dev/null")]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def marked(out: Path, recipe: str) -> Labels:
    return np.asarray(read_nifti(out / f"{recipe}.nii.gz")[0], dtype=np.uint8)


def parts(mask: np.ndarray) -> Iterable[tuple[tuple[slice, ...], np.ndarray]]:
    """Each connected part's box, with room around it, and its voxels in that box."""
    numbered, _ = ndimage.label(mask, TOUCHING)
    for number, tight in enumerate(ndimage.find_objects(numbered), start=1):
        box = tuple(slice(max(side.start - 6, 0), side.stop + 6) for side in tight)
        yield box, numbered[box] == number


def with_interval(estimate: dict[str, Any]) -> str:
    low, high = estimate["interval_95"] or (np.nan, np.nan)
    return f"{estimate['value']:.3f} ({low:.2f} to {high:.2f})"


def print_table(title: str, rows: Iterable[dict[str, object]]) -> None:
    print(f"\n## {title}\n")
    for index, row in enumerate(rows):
        if index == 0:
            print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row.values())
        print(f"| {' | '.join(cells)} |", flush=True)
