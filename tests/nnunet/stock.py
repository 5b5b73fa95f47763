"""Makes results folders with stock nnU-Net's own networks, and predicts with its own predictor."""

import json
from dataclasses import dataclass, field

import numpy as np
import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from programs import suvnode
from scipy import ndimage
from studies import read_nifti, write_nifti

EXACT = ("--precision", "f32", "--tiling", "full")
INTENSITIES = {
    "CT": {"min": -900, "percentile_00_5": -300, "percentile_99_5": 400, "mean": 40, "std": 150},
    "SUV": {"min": 0, "percentile_00_5": 0.5, "percentile_99_5": 9, "mean": 3, "std": 2},
}


@dataclass
class Design:
    """A small network. Axes are in the order of the plans."""

    residual: bool = False
    old_plans: bool = False
    inherited: bool = False
    transpose: tuple = (0, 1, 2)
    reader: str = "SimpleITKIO"
    patch: tuple = (16, 24, 32)
    spacing: tuple = (3.1, 2.3, 2.6)
    channels: dict = field(default_factory=lambda: {"CT": "CTNormalization", "SUV": "ZScoreNormalization"})
    masked: bool = False
    labels: dict = field(default_factory=lambda: {"background": 0, "tumour": 1, "liver": 2})
    regions_class_order: tuple = ()
    folds: tuple = (0,)
    mirror: tuple = ()

    def configuration(self):
        dimensions, depths = len(self.patch), [1, 2, 2] if self.residual else [2, 1, 2]
        kernels = [[1, 3, 3][-dimensions:], [3] * dimensions, [3] * dimensions]
        strides = [[1] * dimensions, [1, 2, 2][-dimensions:], [2] * dimensions]
        network = "ResidualEncoderUNet" if self.residual else "PlainConvUNet"
        keys = {
            "preprocessor_name": "DefaultPreprocessor",
            "patch_size": self.patch,
            "spacing": self.spacing,
            "normalization_schemes": list(self.channels.values()),
            "use_mask_for_norm": [self.masked] * len(self.channels),
            "UNet_class_name": network,
            "UNet_base_num_features": 4,
            "unet_max_num_features": 8,
            "n_conv_per_stage_encoder": depths,
            "n_conv_per_stage_decoder": [1, 2],
            "num_pool_per_axis": [1, 2, 2][-dimensions:],
            "pool_op_kernel_sizes": strides,
            "conv_kernel_sizes": kernels,
        }
        for kind, order in {"data": 3, "seg": 1, "probabilities": 1}.items():
            options = {"is_seg": kind == "seg", "order": order, "order_z": 0, "force_separate_z": None}
            keys[f"resampling_fn_{kind}"] = "resample_data_or_seg_to_shape"
            keys[f"resampling_fn_{kind}_kwargs"] = options
        if self.old_plans:
            return keys
        # nnU-Net itself brings the old form up to date.
        return PlansManager({"configurations": {"old": keys}}).get_configuration("old").configuration

    def save(self, folder):
        configurations = {"own": self.configuration()}
        if self.inherited:
            configurations = {
                "base": configurations["own"] | {"patch_size": [64] * len(self.patch)},
                "middle": {"inherits_from": "base", "patch_size": self.patch},
                "own": {"inherits_from": "middle", "batch_size": 8},
            }
        plans = {
            "image_reader_writer": self.reader,
            "label_manager": "LabelManager",
            "transpose_forward": self.transpose,
            "transpose_backward": np.argsort(self.transpose).tolist(),
            "configurations": configurations,
            "foreground_intensity_properties_per_channel": dict(
                enumerate(map(INTENSITIES.get, self.channels))
            ),
        }
        dataset = {"channel_names": dict(enumerate(self.channels)), "labels": self.labels}
        if self.regions_class_order:
            dataset["regions_class_order"] = self.regions_class_order
        return save_results(folder, plans, dataset, "own", self.folds, self.mirror)


def save_results(folder, plans, dataset, configuration, folds, mirror, extra_weights=(), adjust=None):
    """Random weights, with scales and biases that are not the neutral ones of a fresh network."""
    folder.mkdir(parents=True)
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset | {"file_ending": ".nii.gz"}))
    manager = PlansManager(str(folder / "plans.json"))
    sizes = len(dataset["channel_names"]), manager.get_label_manager(dataset).num_segmentation_heads
    for seed, fold in enumerate(folds):
        torch.manual_seed(seed)
        network = nnUNetTrainer.build_network_architecture(
            manager, manager.get_configuration(configuration), *sizes
        )
        for parameter in (parameter for parameter in network.parameters() if parameter.ndim == 1):
            parameter.data += 0.2 * torch.randn_like(parameter)
        if adjust:
            adjust(network)
        checkpoint = {
            "network_weights": network.state_dict() | dict(extra_weights),
            "trainer_name": "nnUNetTrainer",
            "init_args": {"configuration": configuration, "device": torch.device("cpu")},
            "inference_allowed_mirroring_axes": mirror or None,
        }
        (folder / f"fold_{fold}").mkdir()
        torch.save(checkpoint, folder / f"fold_{fold}/checkpoint_final.pth")
    return folder


def random_scan(folder, shape=(27, 38, 45), spacing=(2.0, 2.75, 3.5), margin=0):
    """Smooth noise, which no flip or swap leaves as it is. A `margin` is zero, as is a hole."""
    random = np.random.default_rng(1)
    ct, suv = (ndimage.gaussian_filter(random.normal(size=shape), 1) * 7 for _ in range(2))
    folder.mkdir()
    for name, values in {"ct": np.int16(ct * 250), "suv": np.float32(np.exp(suv) + 0.2)}.items():
        if margin:
            values[:margin] = values[:, -margin:] = values[:12, :9, :14] = values[15:18, 15:19, 20:25] = 0
        write_nifti(folder / f"{name}.nii.gz", values, spacing)
    return folder


def predictor(results, folds):
    stock = nnUNetPredictor(device=torch.device("cpu"), allow_tqdm=False)
    stock.initialize_from_trained_model_folder(str(results), folds)
    return stock


def read_images(stock, scan, channels):
    files = [str(scan / f"{name.lower()}.nii.gz") for name in channels]
    return stock.plans_manager.image_reader_writer_class().read_images(files)


def stock_logits(stock, scan, channels):
    """As (class, slice, row, column) of the scan's own files, which are in LPS."""
    stock.label_manager.inference_nonlin = lambda logits: logits
    _, logits = stock.predict_single_npy_array(*read_images(stock, scan, channels), None, None, True)
    return (
        logits[..., ::-1, ::-1] if "Reorient" in stock.plans_manager.plans["image_reader_writer"] else logits
    )


def our_logits(model, scan, *options):
    out = model.with_name("logits")
    suvnode("models", "logits", model, scan, "--out", out, *EXACT, *options, timeout=900)
    return np.stack(
        [read_nifti(out / f"logits-{index}.nii.gz")[0] for index in range(len(list(out.iterdir())))]
    )


def disagreement(ours, theirs):
    """The largest difference, as a share of the logits' range."""
    share = np.abs(ours - theirs).max() / np.ptp(theirs)
    print(f"logits differ by {share:.1e} of their range")
    return share
