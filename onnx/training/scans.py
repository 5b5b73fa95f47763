"""Real scans as training cases: a site's nnU-Net-style folder, or the sarcomas."""

import hashlib
import json
from pathlib import Path

import nibabel
import numpy as np
import torch
from tqdm import tqdm

from . import patches, vocabulary
from .arrays import Vector, bounds, read_nifti
from .cases import Case
from .design import Design

#: The node's own threshold for the body's box.
_BODY_SUV = 0.15
#: No tissue reaches this, and nearly every scan in Bq/mL does.
_HIGHEST_SUV = 2000


def of_site(folder: Path, design: Design, spacing: Vector, work: Path) -> list[Case]:
    """`dataset.json`, `imagesTr/CASE_0000.nii.gz` and `labelsTr/CASE.nii.gz`, with the PET in SUV."""
    try:
        dataset = json.loads((folder / "dataset.json").read_text(encoding="utf-8-sig"))
        channels = {int(index): name for index, name in dataset["channel_names"].items()}
        values = {int(value): name for name, value in dataset["labels"].items()}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SystemExit(
            f"{folder / 'dataset.json'} must give channel_names, and a number for each label: {error!r}"
        ) from error
    ending = dataset.get("file_ending", ".nii.gz")
    names = [vocabulary.match(values.get(value, ""), design.labels) for value in range(1, max(values) + 1)]
    used = {image: _channel(image, channels) for image in design.inputs if image != "mask"}
    cases = []
    for labels in tqdm(sorted((folder / "labelsTr").glob(f"[!.]*{ending}")), "preparing", mininterval=20):
        stem = folder / "imagesTr" / labels.name.removesuffix(ending)
        images = {image: Path(f"{stem}_{index:04}{ending}") for image, index in used.items()}
        cases.append(_prepared(images, labels, names, spacing, work))
    if not cases:
        raise SystemExit(f"{folder / 'labelsTr'} holds no *{ending} file")
    return cases


def of_sarcomas(folders: list[Path], spacing: Vector, work: Path) -> list[Case]:
    return [
        _prepared({"suv": folder / "suv.nii.gz"}, folder / "tumour.nii.gz", ["Lesion"], spacing, work)
        for folder in folders
    ]


def _channel(image: str, channels: dict[int, str]) -> int:
    words = ("ct",) if image == "ct" else ("suv", "pet", "pt")
    found = [index for index, name in channels.items() if name.lower().startswith(words)]
    if len(found) != 1:
        raise SystemExit(
            f"name exactly one of the channels {list(channels.values())} {image.upper()} in dataset.json"
        )
    return found[0]


def _prepared(images: dict[str, Path], labels: Path, names: list[str], spacing: Vector, work: Path) -> Case:
    paths = [labels, *images.values()]
    if missing := [path for path in paths if not path.exists()]:
        raise SystemExit(f"{missing[0]} is missing")
    key = repr([(path.resolve(), path.stat().st_mtime_ns) for path in paths] + [names, spacing])
    folder = work / "scans" / hashlib.sha256(key.encode()).hexdigest()[:16]
    if not Case.exists(folder):
        headers = [nibabel.Nifti1Image.from_filename(path) for path in paths]
        if any(
            h.shape != headers[0].shape or not np.allclose(h.affine, headers[0].affine, atol=0.1)
            for h in headers
        ):
            raise SystemExit(f"{labels} and its images are not on one grid; resample them to the PET's")
        values, own_spacing = read_nifti(labels)
        if values.max() > len(names):
            raise SystemExit(f"{labels} holds the value {values.max()}, which dataset.json does not list")
        shape = tuple(np.maximum(np.rint(values.shape * own_spacing / spacing), 1).astype(int).tolist())

        def resized(array: np.ndarray) -> np.ndarray:
            return patches.resized(torch.from_numpy(np.ascontiguousarray(array, np.float32)), shape).numpy()

        resampled = {name: resized(read_nifti(path)[0]) for name, path in images.items()}
        if not 1 < resampled["suv"].max() < _HIGHEST_SUV:
            raise SystemExit(f"{images['suv']} is not in SUV; `suvnode convert` writes a scan that is")
        resampled_labels = np.zeros(shape, dtype=np.uint8)
        for value in np.unique(values[values > 0]):
            resampled_labels[resized(values == value) >= 0.5] = value
        box = bounds(resampled["suv"] > _BODY_SUV, margin=2)
        Case.write(
            folder, "", names, {name: image[box] for name, image in resampled.items()}, resampled_labels[box]
        )
    return Case.read(folder)
