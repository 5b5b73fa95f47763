"""The catalogue's entries, with stand-in archives that are laid out as their publishers' are."""

import hashlib
import re
import shutil
import tomllib
import zipfile

import numpy as np
import pytest
from programs import ROOT, SUVNODE, run_measured, suvnode
from publisher import publishing
from stock import Design, disagreement, our_logits, predictor, random_scan, stock_logits, write_nifti
from studies import new_study, read_nifti, series, write

CATALOGUE = (ROOT / "config/catalogue.toml").read_text()
ENTRIES = {entry["name"]: entry for entry in tomllib.loads(CATALOGUE)["models"]}
SPACING = (2.0, 2.75, 3.5)
# For each tool: its channels, the axes of an LPS array (slice, row, column) that it reverses, its step.
TOOLS = {
    "lesiontracer": (["CT", "SUV"], (-2,), 0.5),
    "lion": (["SUV"], (-2,), 0.5),
    "totalsegmentator": (["CT"], (-2, -1), 0.8),
    "moose": (["CT"], (-2, -1), 0.5),
}


@pytest.mark.parametrize("name", ENTRIES)
def test_a_pulled_model_sees_the_body_as_its_own_tool_does(name, tmp_path):
    entry, (channels, reversed_axes, step) = ENTRIES[name], TOOLS[name.split("-")[0]]
    last_class = max(value for part in entry["parts"] for value in part["labels"].values())
    labels = {"background": 0} | {f"class {value}": value for value in range(1, last_class + 1)}
    design = Design(channels=dict.fromkeys(channels, "CTNormalization"), spacing=SPACING[::-1], labels=labels)
    results = design.save(tmp_path / "Dataset001_Published/nnUNetTrainer__nnUNetPlans__3d_fullres")
    with zipfile.ZipFile(
        shutil.make_archive(results.parent, "zip", tmp_path, results.parent.name), "a"
    ) as archive:
        archive.writestr("__MACOSX/Dataset001_Published/other/fold_0/checkpoint_final.pth", "")
    content = (tmp_path / "Dataset001_Published.zip").read_bytes()

    (tmp_path / "suvnode.toml").write_text("models_dir = 'models'")
    with publishing() as publisher:
        publisher.files = {re.sub(r"https://[^/]+", "", part["url"]): content for part in entry["parts"]}
        local = re.sub(r'url = "https://[^/]+', f'url = "{publisher.url}', CATALOGUE)
        local = re.sub(
            r'(md5|sha256) = "\w+',
            lambda key: f'{key[1]} = "{hashlib.new(key[1], content).hexdigest()}',
            local,
        )
        (tmp_path / "catalogue.toml").write_text(local)
        options = "--catalogue", tmp_path / "catalogue.toml", "--config", tmp_path / "suvnode.toml"
        said = suvnode("models", "pull", name, *options).stdout
    assert entry["licence"] in said and entry["citation"] in said

    scan, turned = random_scan(tmp_path / "scan", spacing=SPACING), tmp_path / "turned"
    turned.mkdir()
    for path in scan.iterdir():
        write_nifti(turned / path.name, np.flip(read_nifti(path)[0], reversed_axes), SPACING)
    stock = predictor(results, (0,))
    stock.tile_step_size = step
    theirs = np.flip(stock_logits(stock, turned, channels), reversed_axes)
    ours = our_logits(min((tmp_path / "models" / name).rglob("model.onnx")).parent, scan)
    assert disagreement(*(logits[:, 5:-5, 6:-6, 6:-6] for logits in (ours, theirs))) < 1e-3

    pet, ct = (read_nifti(scan / file)[0] for file in ("suv.nii.gz", "ct.nii.gz"))
    study = new_study()
    write(series(study, "PT", pet, SPACING) + series(study, "CT", ct, SPACING), tmp_path / "study")
    tracer = "--tracer", (entry["tracers"] or ["FDG"])[0]
    suvnode("segment", tmp_path / "study", "--out", tmp_path / "out", "--recipe", name, *tracer, *options[2:])
    assert (tmp_path / "out/report.json").exists()


def test_118_classes_on_a_large_ct_stay_under_4_gib(tmp_path):
    labels = {"background": 0} | {f"class {value}": value for value in range(1, 118)}
    design = Design(
        channels={"CT": "CTNormalization"}, spacing=(3, 3, 3), patch=(112, 112, 128), labels=labels
    )
    suvnode("models", "import", design.save(tmp_path / "results"), "--out", tmp_path / "model")
    study, plane = new_study(), np.add.outer(np.arange(512), np.arange(512)) - 500
    write(series(study, "CT", [plane] * 800, (0.98, 0.98, 1.25)), tmp_path / "study")
    write(series(study, "PT", np.ones((333, 168, 168)), (3, 3, 3)), tmp_path / "study")
    command = (
        "segment",
        tmp_path / "study",
        "--out",
        tmp_path / "out",
        "--recipe",
        tmp_path / "model/recipe.toml",
    )
    _, peak_kib = run_measured(SUVNODE, *command, "--config", "/dev/null", timeout=1800)
    peak_gib = peak_kib / 2**20
    print(f"118 classes: {peak_gib:.2f} GiB")
    assert peak_gib < 4
