"""Writes a trained network as ONNX with its manifest, and checks it against PyTorch."""

import hashlib
import os
from pathlib import Path

import numpy as np
import torch

from .network import PATCH, UNet
from .tissues import VOXEL_MM, Target

# Name, kind, SNOMED CT code and meaning, and colour.
_LABELS = {
    Target.BRAIN: ("Brain", "organ", "12738006", "Brain", [170, 130, 220]),
    Target.HEART: ("Heart", "organ", "80891009", "Heart", [220, 120, 170]),
    Target.LIVER: ("Liver", "organ", "10200004", "Liver", [70, 170, 110]),
    Target.SPLEEN: ("Spleen", "organ", "78961009", "Spleen", [60, 180, 190]),
    Target.KIDNEYS: ("Kidney", "organ", "64033007", "Kidney", [70, 130, 230]),
    Target.BLADDER: ("Bladder", "organ", "89837001", "Bladder", [205, 180, 50]),
    Target.LESION: ("Lesion", "lesion", "52988006", "Lesion", [240, 60, 40]),
}


def export(network: UNet, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "model.onnx"
    sample = 2 * torch.rand(1, 1, *PATCH, generator=torch.Generator().manual_seed(0))
    program = torch.onnx.export(
        network, (sample,), input_names=["image"], output_names=["logits"], opset_version=18
    )
    assert program is not None
    # The exporter notes each node's Python stack, which names the training machine's folders.
    for node in program.model.graph:
        node.metadata_props.clear()
    program.save(path, external_data=False)
    _check(network, path, sample)
    (folder / "manifest.toml").write_text(_manifest(folder.name, path.read_bytes()))


def _check(network: UNet, path: Path, sample: torch.Tensor) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    (exported,) = onnxruntime.InferenceSession(path).run(None, {"image": sample.numpy()})
    with torch.no_grad():
        expected = network(sample).numpy()
    np.testing.assert_allclose(exported, expected, atol=1e-4 * np.ptp(expected))


def _manifest(name: str, model: bytes) -> str:
    header = f"""name = "{name}"
sha256 = "{hashlib.sha256(model).hexdigest()}"
licence = "Apache-2.0; README.md gives the terms of the training data"
tracers = ["FDG"]
validated_on = "simulations"
orientation = "LPS"
spacing_mm = {[VOXEL_MM] * 3}
patch = {list(PATCH[::-1])}
overlap = 0.5

[[inputs]]
image = "suv"
normalisation = {{ kind = "log1p" }}
"""
    labels = (
        f"""
[[labels]]
channel = {target.value}
name = "{label}"
kind = "{kind}"
code = {{ scheme = "SCT", value = "{code}", meaning = "{meaning}" }}
colour = {colour}
"""
        for target, (label, kind, code, meaning, colour) in _LABELS.items()
    )
    return header + "".join(labels)
