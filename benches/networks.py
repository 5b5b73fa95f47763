"""nnU-Net results folders of published networks' shapes, with weights that cost the same as real ones."""

import json
from pathlib import Path
from typing import Any

import torch
from programs import shared_data
from stock import save_results

PET_AND_CT = {"channel_names": {0: "CT", 1: "SUV"}, "labels": {"background": 0, "tumour": 1}}


def lesiontracer_plans() -> dict[str, Any]:
    return dict(
        json.loads(shared_data("plans/lesiontracer/nnUNetResEncUNetLPlansMultiTalent.json").read_text())
    )


def plans_of_128(*, is_residual: bool) -> dict[str, Any]:
    """nnU-Net's default network, or its residual one, on autoPET's spacing."""
    plans = lesiontracer_plans()
    configuration = plans["configurations"]["3d_fullres"]
    configuration["patch_size"], network = [128] * 3, configuration["architecture"]
    if not is_residual:
        network["network_class_name"] = network["network_class_name"].replace("ResidualEncoder", "PlainConv")
        del network["arch_kwargs"]["n_blocks_per_stage"]
        network["arch_kwargs"] |= {"n_conv_per_stage": 2, "n_conv_per_stage_decoder": 2}
    return plans


def save(folder: Path, *, is_residual: bool) -> Path:
    return Path(
        save_results(
            folder,
            plans_of_128(is_residual=is_residual),
            PET_AND_CT,
            "3d_fullres",
            (0,),
            (),
            adjust=_mark_hot_spots,
        )
    )


@torch.no_grad()
def _mark_hot_spots(network: Any) -> None:
    """Wires one channel from the PET to the output. Random masks would make encoding far too slow."""
    first = [
        getattr(network.encoder, "stem", torch.nn.Identity()),
        network.encoder.stages[0],
        network.decoder.stages[-1],
    ]
    for layer in (layer for stage in first for layer in stage.modules()):
        if isinstance(layer, torch.nn.Conv3d):
            layer.weight[0] = 0
            layer.weight[0, {2: 1, 64: 32}.get(layer.in_channels, 0), 1, 1, 1] = 1
        if isinstance(layer, torch.nn.InstanceNorm3d):
            layer.weight[0], layer.bias[0] = 1, 0
    head = network.decoder.seg_layers[-1]
    head.weight.zero_()
    head.weight[1, 0], head.bias[0], head.bias[1] = 1, 12, 0
