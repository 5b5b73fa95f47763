"""`python -m benches.published` times networks of the published models' shapes, with random weights."""

import json
import tempfile
from pathlib import Path
from typing import Any

from programs import DATA, SUVNODE, run_measured, suvnode
from stock import save_results

from .networks import PET_AND_CT, lesiontracer_plans, plans_of_128

# Spacing in mm and classes, for TotalSegmentator's network.
PLAIN = {"1.5 mm": (1.5, 25), "3 mm": (3.0, 118), "6 mm": (6.0, 118)}


def plans_and_dataset(name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    if name not in PLAIN:
        return lesiontracer_plans(), PET_AND_CT
    (mm, classes), plans = PLAIN[name], plans_of_128(is_residual=False)
    configuration = plans["configurations"]["3d_fullres"]
    configuration |= {"spacing": [mm] * 3, "normalization_schemes": ["CTNormalization"]}
    configuration["resampling_fn_data_kwargs"]["order"] = 1
    labels = {"background": 0} | {f"class {value}": value for value in range(1, classes)}
    return plans, {"channel_names": {0: "CT"}, "labels": labels}


print("| network | load and segment, s | MiB |\n|---|---|---|")
for name in ["LesionTracer", *PLAIN]:
    with tempfile.TemporaryDirectory() as scratch:
        results, model, out = (Path(scratch, part) for part in ("results", "model", "out"))
        save_results(results, *plans_and_dataset(name), "3d_fullres", (0,), ())
        suvnode("models", "import", results, "--out", model)
        if name in PLAIN:
            manifest = model / "manifest.toml"
            manifest.write_text(manifest.read_text().replace("overlap = 0.5", "overlap = 0.2"))
        command = SUVNODE, "segment", DATA / "lung-petct", "--out", out, "--model", model
        _, peak_kib = run_measured(*command, timeout=3600)
        stages = json.loads((out / "report.json").read_text())["timings"]
        seconds = sum(stage["seconds"] for stage in stages if stage["stage"] in ("load", "segment"))
        print(f"| {name} | {seconds:.3g} | {peak_kib // 1024} |", flush=True)
