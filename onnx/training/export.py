"""Writes a trained network as ONNX with its manifest, and checks it against PyTorch."""

import hashlib
import io
import math
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import tomli_w
import torch
from torch import Tensor, nn

import onnx

from . import patches, vocabulary
from .design import Design, Size

_OUTPUT_NAMES = {"Left ventricle": "Ventricle_L"}
#: Windows keep to the networks' stride across the body. Along it they must end with the scan, as in training.
_STRIDE = 16


def export(
    network: nn.Module, sample: Tensor, folder: Path, manifest: dict[str, object], *, halve: bool
) -> None:
    """With `halve`, weights are stored in 16 bits, and still computed with in 32."""
    # PyTorch's group normalisation is imprecise in the layout that training uses.
    network.eval().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    sample = sample.contiguous()
    written = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        expected = network(sample).numpy()
        # The newer exporter takes twenty times as long, and notes this machine's paths in the file.
        torch.onnx.export(network, (sample,), written, input_names=["image"], opset_version=17, dynamo=False)  # type: ignore[arg-type]
    model = _folded(written.getvalue())
    _check(model, sample, expected, 2e-4)
    if halve:
        model = _halved(model)
        _check(model, sample, expected, 1e-2)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(model)
    identity = {"name": folder.name, "sha256": hashlib.sha256(model).hexdigest()}
    (folder / "manifest.toml").write_text(tomli_w.dumps(identity | manifest))


def _folded(serialised: bytes) -> bytes:
    """Works out the arithmetic on shapes, some of which OpenVINO cannot run."""
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = file.name
        onnxruntime.InferenceSession(serialised, options)
        model = onnx.load(file.name)
    # The runtime lists every operator set that it knows.
    standard = [operators for operators in model.opset_import if not operators.domain]
    del model.opset_import[:]
    model.opset_import.extend(standard)
    return bytes(model.SerializeToString())


def _halved(serialised: bytes) -> bytes:
    model = onnx.load_from_string(serialised)
    for weight in model.graph.initializer:
        values = onnx.numpy_helper.to_array(weight)
        if values.dtype == np.float32 and values.ndim > 1:
            half = f"{weight.name}.half"
            model.graph.node.insert(
                0, onnx.helper.make_node("Cast", [half], [weight.name], to=onnx.TensorProto.FLOAT)
            )
            weight.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), half))
    return bytes(model.SerializeToString())


def _check(model: bytes, sample: Tensor, expected: np.ndarray, share_of_range: float) -> None:
    (exported,) = onnxruntime.InferenceSession(model).run(None, {"image": sample.numpy()})
    np.testing.assert_allclose(exported, expected, atol=share_of_range * max(np.abs(expected).max(), 1))


def manifest(design: Design, size: Size, *, is_simulated: bool, licence: str) -> dict[str, object]:
    # A manifest lists the tensor's last axis first, and an axis that a 2D network lacks last.
    axes = sorted((2, 1, 0), key=lambda axis: size.patch[axis] == 1)
    return {
        "licence": licence,
        "tracers": list(design.tracers),
        "validated_on": "simulations" if is_simulated else "nothing",
        "orientation": "".join("SPL"[axis] for axis in axes),
        "spacing_mm": [size.spacing[axis] for axis in axes],
        "patch": [size.patch[axis] for axis in axes],
        "view": design.view,
        "overlap": design.overlap,
        "align": [math.gcd(size.patch[axis], _STRIDE) if axis else 1 for axis in axes],
        "blend": design.blend,
        "inputs": [{"image": name, "normalisation": patches.NORMALISATIONS[name]} for name in design.inputs],
        "labels": [_label(channel, name, design) for channel, name in enumerate(design.labels, start=1)],
    }


def _label(channel: int, name: str, design: Design) -> dict[str, object]:
    term = vocabulary.term(name)
    assert term, f"config/labels.toml has no term for {name}"
    is_gross = design.view == "around_lesion" or name.startswith("GTV")
    return {
        "channel": channel,
        "name": "Tumour" if design.view == "around_lesion" else _OUTPUT_NAMES.get(name, name),
        "kind": term.get("kind", "organ"),
        "code": {"scheme": "SCT", "value": term["sct"], "meaning": term.get("meaning", term["name"])},
        "colour": term["colour"],
    } | ({"gross": True} if is_gross else {})
