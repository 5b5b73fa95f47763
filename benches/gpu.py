"""`make gpu-check`: each GPU provider's masks and time against the CPU's. It fails if CUDA's differ."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from programs import ROOT, read_json, suvnode
from studies import read_nifti

from .measure import LUNG, Rows, print_rows

LEAST_DICE = 0.98
RECIPES = ("organs", "lesions", "autopet")


def compare(scratch: Path) -> Rows:
    if not LUNG.exists():
        suvnode("demo", "--exit", "--dir", scratch)
    study, masks = LUNG if LUNG.exists() else scratch / "study", {}
    for provider, precision in (("openvino", "f32"), ("cuda", "f32"), ("cuda", "auto"), ("tensorrt", "auto")):
        out, runtimes = (
            scratch / f"{provider}-{precision}",
            "release/runtime" if provider == "openvino" else "runtime-cuda",
        )
        options = (
            "--provider",
            provider,
            "--precision",
            precision,
            *(f"--recipe={recipe}" for recipe in RECIPES),
        )
        environment = {
            "SUVNODE_INFERENCE__RUNTIME_DIR": str(ROOT / "target" / runtimes),
            "SUVNODE_DATA_DIR": str(scratch),
        }
        done = suvnode(
            "segment", study, "--out", out, "--nifti", *options, env=environment, check=False, timeout=3600
        )
        if done.returncode:
            print(done.stderr, file=sys.stderr)
            if provider == "tensorrt":
                continue
            sys.exit(1)
        masks[out] = np.stack([read_nifti(out / f"{recipe}.nii.gz")[0] for recipe in RECIPES])
        cpu, report = next(iter(masks.values())), read_json(out / "report.json")
        dice = min(
            2 * ((a == b) & (a > 0)).sum() / ((a > 0).sum() + (b > 0).sum())
            for a, b in zip(cpu, masks[out], strict=True)
        )
        yield {
            "provider": f"{provider} ({report['provider']['precision']})",
            "network s": report["network_seconds"],
            "least Dice": float(dice),
        }
        if not dice >= LEAST_DICE:
            sys.exit(f"{provider} does not give the CPU's masks")


with tempfile.TemporaryDirectory() as folder:
    print_rows("GPU against CPU", compare(Path(folder)))
