"""Gives each case the mask that an earlier network predicts, as an input for a later one."""

import torch
from monai.inferers import sliding_window_inference
from torch import nn
from tqdm import tqdm

from . import patches
from .cases import Case
from .design import Design, Size


@torch.inference_mode()
def add(cases: list[Case], network: nn.Module, design: Design, size: Size) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network.eval().to(device)
    for case in tqdm(cases, "predicting masks", mininterval=20):
        images = [patches.normalised(name, torch.tensor(case.array(name)).float()) for name in design.inputs]
        if design.view == "whole":
            logits = network(
                torch.stack([patches.resized(image, size.patch) for image in images])[None].to(device)
            )
            logits = torch.stack([patches.resized(scores, images[0].shape) for scores in logits[0]])
        else:
            scan = torch.stack(images)[None].to(device)
            logits = sliding_window_inference(scan, size.patch, 1, network, design.overlap, "gaussian")[0]
        is_lesion = logits.max(dim=0).indices == design.labels.index("Lesion") + 1
        case.add("mask", is_lesion.to("cpu", torch.uint8).numpy())
