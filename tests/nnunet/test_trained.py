"""A network that nnU-Net has really trained gives nnU-Net's masks."""

import os
import sys
from pathlib import Path

import pytest
from programs import convert, real, run, segment, shared_data, suvnode
from stock import EXACT, predictor, read_images
from studies import read_nifti

HELD_OUT = ["STS_001", "STS_002", "STS_003", "STS_005"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    cases = [case for case in sorted(shared_data("sarcoma").glob("STS_*")) if case.name not in HELD_OUT]
    settings = {f"nnUNet_{name}": str(folder / name) for name in ("raw", "preprocessed", "results")}
    environment = os.environ | settings | {"nnUNet_n_proc_DA": "1", "nnUNet_compile": "false"}
    run(sys.executable, Path(__file__).with_name("train_briefly.py"), *cases, env=environment, timeout=1200)
    return next(folder.glob("results/*/*"))


@pytest.mark.parametrize("case", [*HELD_OUT, "lung"])
def test_masks_agree_with_nnunet(trained, case, tmp_path):
    stock, recipe = predictor(trained, ("all",)), tmp_path / "model/recipe.toml"
    # Mirroring a whole study takes nnU-Net several minutes.
    stock.use_mirroring = case != "lung"
    suvnode("models", "import", trained, "--out", recipe.parent, *["--no-mirror"] * (case == "lung"))
    scan = convert(real("lung-petct"), tmp_path / "scan") if case == "lung" else shared_data("sarcoma") / case
    theirs = stock.predict_single_npy_array(*read_images(stock, scan, ["ct", "suv"])) > 0
    assert 100 < theirs.sum() < theirs.size / 2
    for options, least in (EXACT, 0.999), ((), 0.98):
        out = segment(scan, tmp_path / str(least), "--recipe", recipe, *options)
        ours = read_nifti(out / "model.nii.gz")[0] > 0
        dice = 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum())
        print(f"{case} {options}: Dice {dice:.4f} over {theirs.sum()} voxels")
        assert dice >= least
