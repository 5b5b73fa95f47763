"""`suvnode convert` beside SimpleITK."""

import shutil
from pathlib import Path

from programs import SUVNODE
from pydicom import uid
from studies import SYNTAXES, read_series, transcoded

from .measure import LUNG, Rows, cost, peer_cost

LUNG_FACTOR = 4.2111e-4


def compare(study: Path, out: Path) -> dict[str, object]:
    ours = cost(SUVNODE, "convert", study, "--out", out)
    peer = peer_cost("convert", study, out, LUNG_FACTOR)
    return {
        "suvnode s": ours.seconds,
        "SimpleITK s": peer.seconds,
        "ratio": peer.seconds / ours.seconds,
        "suvnode MiB": ours.peak_mib,
        "SimpleITK MiB": peer.peak_mib,
    }


def by_syntax(scratch: Path) -> Rows:
    for syntax in ("implicit", "RLE", "JPEG lossless", "JPEG-LS", "JPEG 2000"):
        (study := scratch / syntax).mkdir()
        for series in ("pet", "ct"):
            transcoded(LUNG / series, study / series, *SYNTAXES[syntax])
        yield {"syntax": syntax, **compare(study, scratch / "out")}


def by_size(scratch: Path) -> Rows:
    """The lung study's slices repeated: CT at 1 mm, and PET at 3.27 mm over the same length."""
    sources = {"ct": (read_series(LUNG, "CT"), 1.0), "pet": (read_series(LUNG, "PT"), 3.27)}
    for length_mm in (200, 1000, 2000):
        study = scratch / "study"
        for series, (images, spacing) in sources.items():
            (study / series).mkdir(parents=True)
            for index in range(int(length_mm / spacing)):
                image = images[index % len(images)]
                image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid()
                image.ImagePositionPatient[2] = round(index * spacing, 2)
                image.save_as(study / series / f"{index}.dcm")
        yield {"CT slices": length_mm, **compare(study, scratch / "out")}
        shutil.rmtree(study)
