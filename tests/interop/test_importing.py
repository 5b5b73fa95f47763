"""An nnU-Net checkpoint, written and evaluated with NumPy alone. tests/nnunet has the stock program."""

import collections
import io
import json
import pickle
import sys
import types
import zipfile

import nibabel
import numpy as np
import pytest
from programs import suvnode
from scipy import ndimage
from studies import read_nifti

BLOCKS = {"encoder.stages.0.0": (3, 1), "encoder.stages.1.0": (4, 3), "decoder.stages.0": (3, 6)}
SHAPES = {
    **{f"{block}.convs.0.conv.weight": (*sizes, 3, 3, 3) for block, sizes in BLOCKS.items()},
    **{
        f"{block}.convs.0.norm.{name}": sizes[:1]
        for block, sizes in BLOCKS.items()
        for name in ("weight", "bias")
    },
    "decoder.transpconvs.0.weight": (4, 3, 2, 2, 2),
    "decoder.seg_layers.0.weight": (2, 3, 1, 1, 1),
}
WEIGHTS = {
    name: np.float32(np.random.default_rng(seed).normal(size=SHAPES[name]))
    for seed, name in enumerate(SHAPES)
}
CONFIGURATION = {
    "patch_size": [8, 12, 16],
    "spacing": [2, 2, 2],
    "normalization_schemes": ["ZScoreNormalization"],
    "use_mask_for_norm": [False],
    "UNet_class_name": "PlainConvUNet",
    "pool_op_kernel_sizes": [[1, 1, 1], [2, 2, 2]],
    "n_conv_per_stage_encoder": [1, 1],
    "n_conv_per_stage_decoder": [1],
    "resampling_fn_data": "resample_data_or_seg_to_shape",
    "resampling_fn_data_kwargs": {"order": 3, "force_separate_z": None},
    "resampling_fn_probabilities": "resample_data_or_seg_to_shape",
    "resampling_fn_probabilities_kwargs": {"order": 1, "force_separate_z": None},
}


def forward(image):
    def block(name, channels, stride=1):
        kernels, scales, shifts = (
            WEIGHTS[f"{name}.convs.0.{part}"] for part in ("conv.weight", "norm.weight", "norm.bias")
        )
        for kernel, scale, shift in zip(kernels, scales, shifts, strict=True):
            value = sum(
                ndimage.correlate(*pair, mode="constant") for pair in zip(channels, kernel, strict=True)
            )
            value = value[::stride, ::stride, ::stride]
            value = (value - value.mean()) / np.sqrt(value.var() + 1e-5) * scale + shift
            yield np.maximum(value, 0.01 * value)

    skip = list(block("encoder.stages.0.0", [image]))
    deep = list(block("encoder.stages.1.0", skip, stride=2))
    up = np.einsum("izyx,ioabc->ozaybxc", deep, WEIGHTS["decoder.transpconvs.0.weight"]).reshape(
        3, *image.shape
    )
    return np.tensordot(
        WEIGHTS["decoder.seg_layers.0.weight"].squeeze(), list(block("decoder.stages.0", [*up, *skip])), 1
    )


@pytest.fixture
def results(tmp_path, monkeypatch):
    """Gives a function that writes a results folder, with changes to its configuration."""
    # A pickle holds only the names of PyTorch's functions, so empty ones will do.
    storage = type("FloatStorage", (), {"__module__": "torch"})
    rebuild = type("_rebuild_tensor_v2", (), {"__module__": "torch._utils"})
    for module in ("torch", "torch._utils"):
        monkeypatch.setitem(
            sys.modules, module, types.SimpleNamespace(FloatStorage=storage, _rebuild_tensor_v2=rebuild)
        )

    class Pickler(pickle.Pickler):
        def reducer_override(self, value):
            if not isinstance(value, np.ndarray):
                return NotImplemented
            strides = tuple(stride // 4 for stride in value.strides)
            return rebuild, (value.data, 0, value.shape, strides, False, collections.OrderedDict())

        def persistent_id(self, value):
            if isinstance(value, memoryview):
                return "storage", storage, str(id(value.obj)), "cpu", value.obj.size

    def write(**changes):
        folder, pickled = tmp_path / "results", io.BytesIO()
        (folder / "fold_0").mkdir(parents=True)
        checkpoint = {
            "network_weights": WEIGHTS,
            "trainer_name": "nnUNetTrainer",
            "init_args": {"configuration": "3d"},
        }
        Pickler(pickled, 2).dump(checkpoint)
        with zipfile.ZipFile(folder / "fold_0/checkpoint_final.pth", "w") as archive:
            archive.writestr("checkpoint/data.pkl", pickled.getvalue())
            for weight in WEIGHTS.values():
                archive.writestr(f"checkpoint/data/{id(weight)}", weight.tobytes())
        plans = {"image_reader_writer": "SimpleITKIO", "transpose_forward": [0, 1, 2]}
        (folder / "plans.json").write_text(
            json.dumps(plans | {"configurations": {"3d": CONFIGURATION | changes}})
        )
        (folder / "dataset.json").write_text(
            '{"channel_names": {"0": "PET"}, "labels": {"background": 0, "tumour": 1}}'
        )
        return folder

    return write


@pytest.mark.parametrize(("orientation", "reversed_axes"), [("LPS", ()), ("LAS", (-2,)), ("RAS", (-2, -1))])
def test_an_imported_network_gives_its_own_logits(results, tmp_path, orientation, reversed_axes):
    suv = np.float32(np.random.default_rng(0).uniform(0.2, 9, (6, 9, 20)))
    nibabel.save(nibabel.Nifti1Image(suv.T, np.diag([-1.6, -8 / 3, 8 / 3, 1])), tmp_path / "suv.nii.gz")
    suvnode("models", "import", results(), "--out", tmp_path / "model", "--orientation", orientation)
    suvnode("models", "logits", tmp_path / "model", tmp_path, "--out", tmp_path)

    def resized(values, shape, order):
        return ndimage.zoom(
            values, np.divide(shape, values.shape), order=order, mode="nearest", grid_mode=True
        )

    image = np.flip((suv - suv.mean()) / suv.std(), reversed_axes)
    tile = resized(image, CONFIGURATION["patch_size"], 3).clip(image.min(), image.max())
    for index, logits in enumerate(forward(tile)):
        expected = np.flip(resized(logits, suv.shape, 1), reversed_axes)
        assert np.abs(read_nifti(tmp_path / f"logits-{index}.nii.gz")[0] - expected).max() < 1e-4 * np.ptp(
            expected
        )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"UNet_class_name": "STUNet"}, "its network is a STUNet"),
        ({"previous_stage": "3d_lowres"}, "cascade"),
        ({"normalization_schemes": ["Histogram"]}, "by Histogram"),
        ({"resampling_fn_data": "resample_torch_fornnunet"}, "resample_torch_fornnunet"),
        ({"n_conv_per_stage_encoder": [1, 2]}, "encoder.stages.1.0.convs.1"),
        ({"inherits_from": "3d"}, "inherits from itself"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(results, tmp_path, changes, cause):
    done = suvnode("models", "import", results(**changes), "--out", tmp_path / "models/new", check=False)
    assert done.returncode and cause in done.stderr and not list((tmp_path / "models").iterdir())
