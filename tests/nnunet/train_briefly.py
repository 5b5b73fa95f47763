"""Plans and trains a small network on the sarcoma crops, with nnU-Net's own planner and trainer."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import torch
from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
from nnunetv2.run.run_training import get_trainer_from_args

DATASET = "Dataset001_Sarcoma"


def train(cases):
    raw = Path(os.environ["nnUNet_raw"]) / DATASET  # noqa: SIM112
    links = {"imagesTr/{}_0000": "ct", "imagesTr/{}_0001": "suv", "labelsTr/{}": "tumour"}
    for case in cases:
        for pattern, name in links.items():
            link = raw / f"{pattern.format(case.name)}.nii.gz"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(case / f"{name}.nii.gz")
    # As in autoPET, the PET is named "CT" so that it is normalised by fixed numbers.
    dataset = {"channel_names": {0: "CT", 1: "CT"}, "labels": {"background": 0, "tumour": 1}}
    (raw / "dataset.json").write_text(
        json.dumps(dataset | {"numTraining": len(cases), "file_ending": ".nii.gz"})
    )
    planning.extract_fingerprints([1], num_processes=1, verbose=False)
    planning.plan_experiments([1])

    path = Path(os.environ["nnUNet_preprocessed"]) / DATASET / "nnUNetPlans.json"  # noqa: SIM112
    plans = json.loads(path.read_text())
    configuration = plans["configurations"]["3d_fullres"]
    network = configuration["architecture"]["arch_kwargs"]
    network["features_per_stage"] = [features // 4 for features in network["features_per_stage"]]
    configuration |= {"batch_size": 2, "patch_size": [48, 32, 32]}
    path.write_text(json.dumps(plans))
    planning.preprocess([1], configurations=["3d_fullres"], num_processes=[1])

    # With no worker processes, the seeds decide every batch.
    os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112
    np.random.seed(0)
    torch.manual_seed(0)
    trainer = get_trainer_from_args(DATASET, "3d_fullres", "all", device=torch.device("cpu"))
    trainer.num_epochs, trainer.num_iterations_per_epoch, trainer.num_val_iterations_per_epoch = 4, 75, 2
    trainer.run_training()


if __name__ == "__main__":
    train([Path(case) for case in sys.argv[1:]])
