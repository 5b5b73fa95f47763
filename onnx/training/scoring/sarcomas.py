"""Scores on the real sarcomas that the simulator has never seen."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from .. import scans
from ..arrays import read_nifti, write_nifti
from ..designs import DESIGNS
from ..make import Workshop
from ..simulator import tumours
from .product import Product, marked, print_table, with_interval

_AVID_SUV = 5
_FOLDS = 5
_CROP_MARGIN_MM = 50
_RECIPES = [
    "lesions",
    "pet-unet alone",
    "lesion-unet alone",
    "autopet",
    "autopet U-Net alone",
    "autopet Swin alone",
    "two-step",
    "two-step coarse alone",
]


def _references(product: Product, folders: list[Path], name: str) -> Path:
    root = product.folder(name)
    (root / "truth").mkdir()
    for folder in folders:
        (root / "truth" / f"{folder.name}.nii.gz").symlink_to((folder / "tumour.nii.gz").resolve())
    return root


def score_detection(product: Product, data: Path) -> None:
    folders = tumours.sarcomas(data, in_simulator=False)
    root, avid = _references(product, folders, "sarcomas"), set()
    for folder in tqdm(folders, "scoring", mininterval=20):
        product.segment(folder, root / "out" / folder.name, _RECIPES)
        if (
            read_nifti(folder / "suv.nii.gz")[0][read_nifti(folder / "tumour.nii.gz")[0] > 0].max()
            >= _AVID_SUV
        ):
            avid.add(folder.name)

    def row(recipe: str) -> dict[str, object]:
        evaluation = product.evaluate(root / "out", root / "truth", recipe)
        found = {case["name"] for case in evaluation["cases"] if case["labels"][0]["overlap_ml"] > 0}
        return {
            "recipe": recipe,
            "Dice": with_interval(evaluation["labels"][0]["dice"]),
            f"detected, SUVmax from {_AVID_SUV}": f"{len(found & avid)} of {len(avid)}",
            "detected, all": f"{len(found)} of {len(folders)}",
        }

    print_table("Real sarcomas", map(row, _RECIPES))


def cross_validate(product: Product, workshop: Workshop) -> None:
    """Each fold's network is trained on the other folds, and on the sarcomas that are never tested."""
    tested = tumours.sarcomas(workshop.data, in_simulator=False)
    root, design = _references(product, tested, "kspc"), replace(DESIGNS["kspc-net"], mask_from=None)
    workshop, spacing = replace(workshop, work=root), np.array(design.narrow.spacing)
    cases = workshop.cases(design)
    for case in cases:
        write_nifti(case.folder / "suv.nii.gz", case.array("suv").astype(np.float32), spacing)
        product.segment(case.folder, case.folder / "out", ["lesions"])
        case.add("mask", (marked(case.folder / "out", "lesions") > 0).astype(np.uint8))
    for fold in range(_FOLDS):
        unseen = {case.folder for case in scans.of_sarcomas(tested[fold::_FOLDS], spacing, root)}
        training = [case for case in cases if case.folder not in unseen]
        workshop.make(f"fold-{fold}", design, root / f"fold-{fold}", None, training)
        recipe = product.changed(
            "kspc", "kspc", {"tumours": {"model": str((root / f"fold-{fold}").resolve())}}
        )
        for folder in tested[fold::_FOLDS]:
            product.segment(folder, root / "out" / folder.name, [str(recipe), "lesions"])
    baselines = _write_baselines(tested, root)

    def row(name: str, predictions: Path, recipe: str) -> dict[str, object]:
        evaluation = product.evaluate(
            predictions, root / "truth", recipe, "--against", str(root / "out"), "--against-recipe", "kspc"
        )
        (label,), test = (
            evaluation["labels"],
            next(test for test in evaluation["comparisons"] if test["metric"] == "dice"),
        )
        figures = {figure: label[figure]["value"] for figure in ("precision", "recall", "hd95_mm")}
        return {
            "method": name,
            "Dice": with_interval(label["dice"]),
            **figures,
            "Wilcoxon p, against kspc": test["wilcoxon_p"],
        }

    methods = [(recipe, root / "out", recipe) for recipe in ("kspc", "lesions")] + [
        (name, root / name, "") for name in baselines
    ]
    print_table(f"kspc, {_FOLDS}-fold, on {len(tested)} sarcomas", (row(*method) for method in methods))


def _write_baselines(folders: list[Path], root: Path) -> list[str]:
    for folder in folders:
        suv, spacing = read_nifti(folder / "suv.nii.gz")
        half = (np.array(suv.shape) - 1) / 2
        offsets = np.moveaxis(np.indices(suv.shape), 0, -1) - half
        masks = {
            "SUV 2.5": suv >= 2.5,
            "SUV 4": suv >= 4,
            # This one knows how the crops were cut, and so the tumour's own box.
            "centred ellipsoid": np.linalg.norm(
                offsets / np.maximum(half + 0.5 - _CROP_MARGIN_MM / spacing, 1), axis=-1
            )
            <= 1,
        }
        for name, mask in masks.items():
            write_nifti(
                root / name / f"{folder.name}.nii.gz",
                mask.astype(np.uint8),
                spacing,
                like=folder / "suv.nii.gz",
            )
    return list(masks)
