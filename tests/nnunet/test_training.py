"""The training command: each paper's network at each width, from a site's folder to the node."""

import json
from dataclasses import replace
from unittest.mock import DEFAULT, patch

import numpy as np
import pytest
import torch
from monai.metrics import compute_dice, compute_hausdorff_distance, compute_iou
from programs import ROOT, read_json, run, segment, shared_data, suvnode
from scipy import ndimage
from stock import EXACT, disagreement, our_logits
from studies import read_nifti, write_nifti
from training import networks, patches, train
from training.__main__ import main
from training.designs import DESIGNS
from training.make import Workshop

CUBE, FLAT = (64, 64, 64), (64, 1, 64)
#: One design for each network. The patches are small, but the networks have the papers' own width and depth.
PATCHES = {
    "organs-2d": FLAT,
    "organs-deeplab": FLAT,
    **dict.fromkeys(
        ["organs-3d", "organs-segresnet", "two-step-coarse", "head-neck-unetr", "head-neck-vnet"], CUBE
    ),
    **dict.fromkeys(["autopet-unet", "autopet-swin"], CUBE),
}


def blob(seed, shape=(50, 60, 56)):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3)
    return noise / noise.std()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for case in range(3):
        labels = np.uint8(np.digitize(blob(case), [1.2, 1.6, 2.0]))
        images = {
            "labelsTr/{}": labels,
            "imagesTr/{}_0000": np.int16(blob(9) * 200),
            "imagesTr/{}_0001": np.float32(1 + 3 * labels),
        }
        for name, values in images.items():
            write_nifti(folder / f"{name.format(case)}.nii.gz", values, (3, 3, 3))
    return folder


def trained(name, site, tmp_path, *options):
    labels = ["liver", "GTVn", "GTVp"] if name.startswith("head") else ["liver", "kidney_left", "tumor"]
    dataset = {
        "channel_names": {"0": "CT", "1": "SUV"},
        "labels": {label: value for value, label in enumerate(["background", *labels])},
    }
    (site / "dataset.json").write_text(json.dumps(dataset))
    words = ["train", name, "--site", site, "--work", tmp_path / "work", "--out", tmp_path, "--steps", 2]
    main([str(word) for word in (*words, *options)])
    return tmp_path / name


def in_pytorch(name, tmp_path, size, classes, *, is_full):
    network = networks.build(size, len(DESIGNS[name].inputs), classes, is_full=is_full)
    network.load_state_dict(torch.load(next((tmp_path / "work").glob(f"{name}*.pt")))["network"])
    return network.eval().requires_grad_(False)


@pytest.mark.parametrize(
    ("name", "width"),
    [(name, "full") for name in PATCHES]
    + [(name, "narrow") for name in PATCHES if name.startswith(("organs", "head"))],
)
def test_a_network_trains_exports_and_gives_pytorchs_logits_in_the_node(name, width, site, tmp_path):
    design, patch = DESIGNS[name], PATCHES[name]
    model, size = (
        trained(name, site, tmp_path, "--width", width, "--patch", *patch),
        replace(getattr(design, width), patch=patch),
    )
    images = {"suv": np.float32(np.exp(blob(5, patch)) + 0.2), "ct": np.int16(blob(6, patch) * 200)}
    for image, values in images.items():
        write_nifti(tmp_path / f"scan/{image}.nii.gz", values, size.spacing[::-1])
    manifest = model / "manifest.toml"
    manifest.write_text(manifest.read_text().replace('blend = "union"', 'blend = "gaussian"'))
    ours = our_logits(model, tmp_path / "scan").squeeze()
    tile = torch.stack(
        [patches.normalised(image, torch.tensor(images[image]).float()).squeeze() for image in design.inputs]
    )
    theirs = in_pytorch(name, tmp_path, size, len(ours), is_full=width == "full")(tile[None])[0].numpy()
    # Narrow weights are stored in 16 bits.
    assert disagreement(ours, theirs) < (1e-3 if width == "full" else 1e-2)


@pytest.mark.parametrize("depth", [18, 50])
def test_a_full_size_gate_gives_pytorchs_probability(depth, site, tmp_path):
    name = f"gate-resnet{depth}-coronal"
    trained(name, site, tmp_path, "--width", "full", "--patch", 128, 1, 128)
    suv, size = np.float32(np.exp(blob(1, (128, 20, 128)))), DESIGNS[name].full
    write_nifti(tmp_path / "scan/suv.nii.gz", suv, size.spacing[::-1])
    recipe = (
        (ROOT / "config/recipes/suv4.toml")
        .read_text()
        .replace(
            "[[steps]]",
            f"[[steps]]\nname = 'gate'\ndo = 'gate'\nmodels = ['{name}']\nthreshold = 0.3\n[[steps]]",
            1,
        )
    )
    (tmp_path / "gated.toml").write_text(recipe)
    report = read_json(
        segment(tmp_path / "scan", tmp_path / "out", "--recipe", tmp_path / "gated.toml", *EXACT)
        / "report.json"
    )
    theirs = in_pytorch(name, tmp_path, size, 2, is_full=True)(
        torch.tensor(suv.max(axis=1)).log1p()[None, None]
    ).sigmoid()
    assert report["recipes"][0]["gates"][0]["probabilities"] == pytest.approx([theirs.item()], rel=1e-3)


def test_a_sites_two_step_kspc_and_head_and_neck_models_drop_into_their_recipes(site, tmp_path):
    for name in ("two-step-coarse", "two-step-fine", "pet-unet", "lesion-unet", "kspc-net"):
        trained(name, site, tmp_path, *("--patch", *CUBE) * name.endswith("fine"))
    trained("head-neck-vnet", site, tmp_path, "--patch", *CUBE)
    write_nifti(tmp_path / "scan/suv.nii.gz", read_nifti(site / "imagesTr/0_0001.nii.gz")[0], (3, 3, 3))
    write_nifti(tmp_path / "scan/ct.nii.gz", read_nifti(site / "imagesTr/0_0000.nii.gz")[0], (3, 3, 3))
    for recipe, model in (
        ("two-step", "two-step-fine"),
        ("kspc", "kspc-net"),
        ("head-neck", "head-neck-vnet"),
    ):
        (tmp_path / f"{recipe}.toml").write_text((ROOT / f"config/recipes/{recipe}.toml").read_text())
        (ran,) = read_json(
            segment(tmp_path / "scan", tmp_path / recipe, "--recipe", tmp_path / f"{recipe}.toml")
            / "report.json"
        )["recipes"]
        assert {used["name"]: used["licence"] for used in ran["models"]}[model] == "The training site's"
    assert ran["labels"] == ["GTVp", "GTVn"] and ran["gross_volumes"]


def test_a_run_that_was_stopped_ends_as_one_that_was_not(tmp_path, monkeypatch):
    data, design = shared_data("organ-maps").parent, DESIGNS["organs-2d"]
    design, workshop = replace(design, scans=2), Workshop(data, tmp_path)
    workshop.make("whole", design, tmp_path / "a/model", 6)
    monkeypatch.setattr(train, "_CHECKPOINT_EVERY", 3)
    (tmp_path / "whole.pt").unlink()
    with (
        patch.object(torch, "save", side_effect=[DEFAULT, KeyboardInterrupt], wraps=torch.save),
        pytest.raises(KeyboardInterrupt),
    ):
        workshop.make("whole", design, tmp_path / "b/model", 6)
    assert torch.load(tmp_path / "whole.pt")["steps"] == 3
    workshop.make("whole", design, tmp_path / "b/model", 6)
    run("cmp", tmp_path / "a/model/model.onnx", tmp_path / "b/model/model.onnx")


def test_evaluate_agrees_with_monai(tmp_path):
    masks = [np.uint8(blob(0) + 0.4 * blob(seed) > 1.3) for seed in (1, 2)]
    for name, mask in zip("ab", masks, strict=True):
        write_nifti(tmp_path / f"{name}.nii.gz", mask, (2, 2.5, 3))
    (ours,) = json.loads(suvnode("evaluate", tmp_path / "a.nii.gz", tmp_path / "b.nii.gz", "--json").stdout)[
        "cases"
    ][0]["labels"]
    pair = [torch.tensor(mask)[None, None] for mask in masks]
    hd95 = compute_hausdorff_distance(*pair, include_background=True, percentile=95, spacing=(3.0, 2.5, 2.0))
    assert [ours[name] for name in ("dice", "iou", "hd95_mm")] == pytest.approx(
        [compute_dice(*pair).item(), compute_iou(*pair).item(), hd95.item()], rel=1e-5
    )
