"""Scores on simulated scans: of the held-out patients, or for tuning, fresh ones of the others."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from ..arrays import Vector, bounds, write_nifti
from ..simulator import Scan, Simulator, organ_maps
from ..simulator.lesions import SITES
from ..simulator.tissues import LABELS, LESION
from .product import Product, marked, parts, print_table, with_interval

_ORGANS = ["organs", "organs by voxel", "organs 2D alone", "organs 3D alone"]
_LESIONS = ["lesions", "pet-unet alone", "lesion-unet alone"]
_THRESHOLDS = ["suv4", "max41"]
_PAPERS = ["autopet", "autopet U-Net alone", "autopet Swin alone", "two-step", "two-step coarse alone"]
_ORGAN_LABELS = ("Brain", "Liver", "Bladder", "Kidney", "Ventricle_L")
_SIZES_ML = (0.25, 1, 3, 10, 100, np.inf)
#: A scan that ends at the skull's base holds a sliver of brain, whose Dice says little.
_SLIVER_ML = 100
_TUNING_PATIENTS = 16


@dataclass(frozen=True)
class _Lesion:
    ml: float
    #: Its mean SUV in the image, over the median of the tissue around it.
    contrast: float
    site: str
    is_found: bool


def score(product: Product, data: Path, *, held_out: bool) -> None:
    simulator, root = Simulator(data), product.folder("simulated" if held_out else "tuning")
    patients = organ_maps.find(data, held_out=held_out)
    patients = patients if held_out else patients[:: len(patients) // _TUNING_PATIENTS]
    compared = _LESIONS + _THRESHOLDS + (_PAPERS if held_out else [])
    kinds = {"FDG": _ORGANS + compared, "healthy": compared, "PSMA": _ORGANS[:1]}
    lesions: list[_Lesion] = []
    solitary = []
    for number, patient in enumerate(tqdm(patients, "scoring", mininterval=20)):
        rng = np.random.default_rng([1 + held_out, number])
        in_plane, between = rng.choice([2.7, 3.2, 4.0, 4.7, 5.5]), rng.choice([2.8, 3.3, 4.25, 5.0])
        body = simulator.body(patient, np.array([between, in_plane, in_plane]), rng)
        for kind in ("FDG", "healthy" if number % 2 else "PSMA"):
            tracer = "PSMA" if kind == "PSMA" else "FDG"
            scan, name = simulator.scan(body, tracer, rng, is_healthy=kind == "healthy"), f"{number:02}"
            out = root / kind / "out" / name
            _write(scan, body.grid.spacing, root / kind, name)
            product.segment(root / kind / "scans" / name, out, kinds[kind], "--tracer", tracer)
            if kind == "FDG":
                lesions += _lesions(scan, marked(out, "lesions") > 0, body.grid.spacing)
            if kind != "healthy" and _kidneys(scan, body.grid.voxel_ml) == 1:
                organs = json.loads((out / "report.json").read_text())["recipes"][0]["organs"]
                solitary.append(sum(organ["name"].startswith("Kidney") for organ in organs))

    runs = [("FDG", recipe) for recipe in _ORGANS] + [("PSMA", "organs")]
    print_table("Organs: Dice", (_organ_row(product, root / kind, recipe) for kind, recipe in runs))
    print(f"\nKidneys marked in each scan that has one: {solitary}")
    print_table("Lesions", (_lesion_row(product, root, recipe) for recipe in compared))
    print_table("Found by `lesions`, of those with twice their background", _detection(lesions))
    if held_out:
        for kind in ("FDG", "healthy"):
            reports = (json.loads(path.read_text()) for path in (root / kind).glob("out/*/report.json"))
            gates = [
                gate["open"]
                for report in reports
                for run in report["recipes"]
                if run["name"] == "autopet"
                for gate in run["gates"]
            ]
            print(f"\nThe gate opened for {sum(gates)} of {len(gates)} {kind} scans")


def _write(scan: Scan, spacing: Vector, root: Path, name: str) -> None:
    write_nifti(root / "scans" / name / "suv.nii.gz", scan.suv, spacing)
    write_nifti(root / "scans" / name / "ct.nii.gz", scan.ct.astype(np.int16), spacing)
    write_nifti(root / "truth" / f"{name}.nii.gz", scan.labels, spacing)
    (root / "truth/dataset.json").write_text(
        json.dumps({"labels": {label: value for value, label in enumerate(LABELS, 1)}})
    )


def _kidneys(scan: Scan, voxel_ml: float) -> int:
    kidneys = scan.labels == LABELS.index("Kidney") + 1
    return (
        sum(part.sum() * voxel_ml > 5 for _, part in parts(kidneys[bounds(kidneys)])) if kidneys.any() else 0
    )


def _lesions(scan: Scan, found: np.ndarray, spacing: Vector) -> Iterator[_Lesion]:
    for box, part in parts(scan.labels == LESION):
        distance = ndimage.distance_transform_edt(~part, spacing)
        around = (distance > 8) & (distance <= 16) & (scan.labels[box] != LESION) & (scan.uptake[box] > 0)
        contrast = scan.suv[box][part].mean() / np.median(scan.suv[box][around]) if around.any() else np.inf
        site = SITES[np.bincount(scan.sites[box][part]).argmax() - 1]
        yield _Lesion(part.sum() * spacing.prod() / 1000, float(contrast), site, bool(found[box][part].any()))


def _detection(lesions: list[_Lesion]) -> Iterator[dict[str, object]]:
    clear = [lesion for lesion in lesions if lesion.contrast >= 2]
    large = [lesion for lesion in clear if lesion.ml > 1]
    groups = {
        "All over 1 mL": large,
        "Over 1 mL, of any contrast": [lesion for lesion in lesions if lesion.ml > 1],
    }
    for low, high in pairwise(_SIZES_ML):
        groups[f"{low} to {high} mL"] = [lesion for lesion in clear if low < lesion.ml <= high]
    groups |= {f"Over 1 mL, {site}": [lesion for lesion in large if lesion.site == site] for site in SITES}
    for name, group in groups.items():
        found = sum(lesion.is_found for lesion in group)
        yield {
            "lesions": name,
            "found": found,
            "of": len(group),
            "share": f"{found / max(len(group), 1):.0%}",
        }


def _organ_row(product: Product, root: Path, recipe: str) -> dict[str, object]:
    evaluation = product.evaluate(
        root / "out", root / "truth", recipe, *(f"--label={label}" for label in _ORGAN_LABELS)
    )
    scores = [scored for case in evaluation["cases"] for scored in case["labels"]]
    brains = [
        scored["dice"]
        for scored in scores
        if scored["label"] == "Brain" and scored["reference_ml"] > _SLIVER_ML
    ]
    absent = [scored["predicted_ml"] > 0 for scored in scores if scored["reference_ml"] == 0]
    row: dict[str, object] = {
        "scans": root.name,
        "recipe": recipe,
        f"brain over {_SLIVER_ML} mL": f"{np.mean(brains):.3f} (n={len(brains)})",
    }
    row |= {
        label["label"]: f"{label['dice']['value']:.3f} (n={label['dice']['cases']})"
        for label in evaluation["labels"]
    }
    return row | {"absent organs marked": f"{sum(absent)} of {len(absent)}"}


def _lesion_row(product: Product, root: Path, recipe: str) -> dict[str, object]:
    diseased, healthy = (
        product.evaluate(
            root / kind / "out", root / kind / "truth", recipe, "--label", "Lesion" if kind == "FDG" else "*"
        )
        for kind in ("FDG", "healthy")
    )
    (label,) = diseased["labels"]
    in_healthy = [case["labels"][0]["predicted_ml"] for case in healthy["cases"]]
    return {
        "recipe": recipe,
        "Dice": with_interval(label["dice"]),
        "aggregated Dice": label["aggregated_dice"]["value"],
        "false mL": f"{label['false_positive_ml']['value']:.1f}",
        "missed mL": f"{label['false_negative_ml']['value']:.1f}",
        "mL in a healthy scan": f"{np.mean(in_healthy):.1f}",
    }
