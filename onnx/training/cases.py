"""Training cases on disk, at a network's spacing, in a form that is quick to cut patches from."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .arrays import Image, Labels

#: Where patches are centred when no label is asked for.
BODY = "body"
_BODY_SUV = 0.25
_PLACES = 200


@dataclass(frozen=True)
class Case:
    folder: Path
    tracer: str
    #: The name of each label value, from 1.
    names: list[str]
    #: Some voxels of each label that is present, and of the `BODY`.
    places: dict[str, list[list[int]]]

    def array(self, name: str) -> NDArray:
        """`labels`, or an image such as `suv` or `ct`. It is read only where it is indexed."""
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))

    def has(self, name: str, since: float = 0) -> bool:
        path = self.folder / f"{name}.npy"
        return path.exists() and path.stat().st_mtime >= since

    def add(self, name: str, values: NDArray) -> None:
        partial = self.folder / "partial.npy"
        np.save(partial, values if values.dtype == np.uint8 else values.astype(np.float16))
        partial.replace(self.folder / f"{name}.npy")

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / "case.json").exists()

    @staticmethod
    def read(folder: Path) -> "Case":
        return Case(folder, **json.loads((folder / "case.json").read_text()))

    @staticmethod
    def write(folder: Path, tracer: str, names: list[str], images: dict[str, Image], labels: Labels) -> None:
        rng = np.random.default_rng(0)
        marked = np.flatnonzero(labels)
        offsets = {name: marked[labels.flat[marked] == value] for value, name in enumerate(names, start=1)}
        offsets[BODY] = np.flatnonzero(images["suv"] > _BODY_SUV)
        places = {
            name: np.transpose(np.unravel_index(rng.choice(found, _PLACES), labels.shape)).tolist()
            for name, found in offsets.items()
            if len(found)
        }
        folder.mkdir(parents=True, exist_ok=True)
        for name, values in (images | {"labels": labels}).items():
            Case(folder, tracer, names, places).add(name, values)
        # Written last, so that a case that a stop interrupted is made again.
        partial = folder / "partial.json"
        partial.write_text(json.dumps({"tracer": tracer, "names": names, "places": places}))
        partial.replace(folder / "case.json")
