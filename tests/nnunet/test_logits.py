"""Imported networks give the logits of the tools that they came from."""

import json
from functools import partial

import numpy as np
import pytest
import torch
from monai.inferers import sliding_window_inference
from monai.networks.nets import SegResNet
from nnunetv2.inference import predict_from_raw_data
from programs import shared_data, suvnode
from stock import Design, disagreement, our_logits, predictor, random_scan, save_results, stock_logits
from studies import read_nifti

FLAT = {"patch": (24, 32), "spacing": (2.3, 2.6)}
REGIONS = {"background": 0, "whole": [1, 2, 3], "core": [2, 3], "enhancing": 3}
DESIGNS = {
    "plain": Design(),
    "residual": Design(residual=True),
    "plain, old plans": Design(old_plans=True),
    "residual, old plans, inherited": Design(residual=True, old_plans=True, inherited=True),
    "plain 2D": Design(**FLAT, mirror=(0, 1)),
    "residual 2D, old plans": Design(**FLAT, residual=True, old_plans=True, mirror=(1,)),
    "transposed 2D": Design(**FLAT, transpose=(2, 0, 1)),
    "transposed": Design(transpose=(1, 2, 0), mirror=(0,), inherited=True),
    "reoriented and transposed": Design(reader="NibabelIOWithReorient", transpose=(2, 0, 1)),
    "CT alone": Design(channels={"CT": "CTNormalization"}, reader="NibabelIOWithReorient"),
    "SUV before CT": Design(channels={"SUV": "NoNormalization", "CT": "RescaleTo01Normalization"}),
    "RGB scaling": Design(channels={"SUV": "RGBTo01Normalization"}),
    "masked and cropped": Design(masked=True),
    "coarse slices": Design(spacing=(7.5, 1.9, 2.1)),
    "regions": Design(labels=REGIONS, regions_class_order=(1, 2, 3)),
    "folds and mirrors": Design(folds=(0, 2, 3), mirror=(0, 1, 2)),
    "fold all, smaller than a patch": Design(folds=("all",), patch=(48, 64, 40)),
}


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_logits_agree_with_nnunet(design, tmp_path, monkeypatch):
    results = design.save(tmp_path / "results")
    scan = random_scan(tmp_path / "scan", margin=3 * design.masked)
    suvnode("models", "import", results, "--out", tmp_path / "model")
    ours, stock = our_logits(tmp_path / "model", scan), predictor(results, design.folds)
    seen = ~np.isnan(ours[0])
    assert seen.sum() == (24 * 35 * 45 if design.masked else seen.size)

    # nnU-Net blends in 16 bits, in which its weights underflow towards the edges of the image.
    inner = np.zeros_like(seen)
    inner[7:-4, 5:-8, 6:-6] = True
    assert disagreement(ours[:, inner], stock_logits(stock, scan, design.channels)[:, inner]) < 1e-3

    monkeypatch.setattr(torch, "half", torch.float32)
    gaussian = partial(predict_from_raw_data.compute_gaussian, dtype=torch.float32)
    monkeypatch.setattr(predict_from_raw_data, "compute_gaussian", gaussian)
    assert disagreement(ours[:, seen], stock_logits(stock, scan, design.channels)[:, seen]) < 3e-4


def test_a_tile_of_lesiontracer_agrees_with_pytorch(tmp_path):
    plans = json.loads(shared_data("plans/lesiontracer/nnUNetResEncUNetLPlansMultiTalent.json").read_text())
    dataset = {"channel_names": {0: "CT", 1: "CT"}, "labels": {"background": 0, "tumor": 1}}
    organ_head = {"decoder.organ_seg_layers.4.weight": torch.randn(11, 32, 1, 1, 1)}
    results = save_results(tmp_path / "results", plans, dataset, "3d_fullres_bs8", (0,), (), organ_head)
    said = suvnode("models", "import", results, "--out", tmp_path / "model", timeout=900).stdout
    assert "Dropped the extra head decoder.organ_seg_layers" in said and "Channels: ct, suv" in said
    assert "whole_field = false" in (tmp_path / "model/manifest.toml").read_text()

    checkpoint = torch.load(results / "fold_0/checkpoint_final.pth", weights_only=False)
    checkpoint["network_weights"].pop(*organ_head)
    torch.save(checkpoint, results / "fold_0/checkpoint_final.pth")
    stock = predictor(results, (0,))
    scan = random_scan(tmp_path / "scan", (192,) * 3, stock.configuration_manager.spacing[::-1])
    files = [str(scan / name) for name in ("ct.nii.gz", "suv.nii.gz")]
    preprocessor = stock.configuration_manager.preprocessor_class(verbose=False)
    tile, *_ = preprocessor.run_case(files, None, stock.plans_manager, stock.configuration_manager, dataset)
    with torch.inference_mode():
        theirs = stock.network.eval()(torch.from_numpy(tile)[None])[0].numpy()
    assert disagreement(our_logits(tmp_path / "model", scan), theirs) < 1e-3


def test_a_monai_export_needs_only_a_short_manifest(tmp_path):
    torch.manual_seed(0)
    network = SegResNet(
        init_filters=8, in_channels=2, out_channels=2, blocks_down=(1, 1), blocks_up=(1,)
    ).eval()
    torch.onnx.export(network, (torch.zeros(1, 2, 16, 24, 32),), tmp_path / "net.onnx", external_data=False)
    (tmp_path / "net.toml").write_text("""
        orientation = "SAR"
        spacing_mm = [3.5, 2.75, 2.0]
        patch = [32, 24, 16]
        labels = ["lesion"]
        inputs = [
            { image = "suv", normalisation = { kind = "z_score", masked = false } },
            { image = "ct", normalisation = { kind = "standardise", clip = [-99, 99], mean = 0, sd = 99 } },
        ]""")
    suvnode("models", "import", tmp_path / "net.onnx", "--out", tmp_path / "model")

    scan = random_scan(tmp_path / "scan", shape=(32, 24, 16))
    # MONAI's tensors are indexed x, y, z, and here in RAS.
    suv, ct = (read_nifti(scan / name)[0].T[::-1, ::-1] for name in ("suv.nii.gz", "ct.nii.gz"))
    image = torch.tensor(np.float32([[(suv - suv.mean()) / suv.std(), ct.clip(-99, 99) / 99]]))
    with torch.inference_mode():
        theirs = sliding_window_inference(image, (16, 24, 32), 1, network)[0].numpy()
    assert (
        disagreement(our_logits(tmp_path / "model", scan), theirs[:, ::-1, ::-1].transpose(0, 3, 2, 1)) < 1e-3
    )
