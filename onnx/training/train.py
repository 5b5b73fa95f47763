"""The training loop: a fresh simulated scan for every patch, and a checkpoint to resume from."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from . import bodies, scanner
from .network import PATCH, UNet, normalise
from .tissues import Labels, Target

_BATCH = 2
_LEARNING_RATE = 3e-3
_CHECKPOINT_EVERY = 100
#: Batches of two have noisy statistics, so the last part trains against the fixed ones that
#: the exported network will use.
_FROZEN_STATISTICS_FROM = 0.7


def _batch(patients: list[Labels], step: int) -> tuple[Tensor, Tensor]:
    rng = np.random.default_rng(step)
    scans = [
        scanner.scan(bodies.patch(patients[index], PATCH, rng), rng)
        for index in rng.integers(len(patients), size=_BATCH)
    ]
    suv, targets = (torch.from_numpy(np.stack(part))[:, None] for part in zip(*scans, strict=True))
    return normalise(suv).contiguous(memory_format=torch.channels_last_3d), targets


def _dice_and_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy, plus Dice over the whole batch so that small classes count."""
    log_shares = logits.float().contiguous().flatten(2).log_softmax(dim=1)
    labels = targets.flatten(2).long()
    log_hit = log_shares.gather(1, labels).flatten()
    overlap = torch.zeros(len(Target), device=logits.device)
    overlap = overlap.index_add(0, labels.flatten(), log_hit.exp())
    sizes = log_shares.exp().sum(dim=(0, 2)) + labels.flatten().bincount(minlength=len(Target))
    dice = (2 * overlap + 10) / (sizes + 10)
    return 1 - dice[1:].mean() - 3 * log_hit.mean()


def load(checkpoint: Path) -> UNet:
    network = UNet()
    network.load_state_dict(torch.load(checkpoint, map_location="cpu")["network"])
    return network.eval()


def train(patients: list[Labels], steps: int, checkpoint: Path) -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = UNet().to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    with torch.no_grad():
        # Starting from "nearly all is background" saves the first hundreds of steps.
        network.head.bias[Target.BACKGROUND] = 4.0
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02, betas=(0.9, 0.98))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _LEARNING_RATE, steps, pct_start=0.04, cycle_momentum=False
    )
    parts = {"network": network, "optimiser": optimiser, "schedule": schedule}
    if checkpoint.exists():
        for name, state in torch.load(checkpoint, map_location=device).items():
            parts[name].load_state_dict(state)
    progress = tqdm(range(schedule.last_epoch, steps), mininterval=10)
    for step in progress:
        network.train(step < _FROZEN_STATISTICS_FROM * steps)
        image, targets = (part.to(device) for part in _batch(patients, step))
        with torch.autocast(device, torch.bfloat16):
            logits = network(image)
        loss = _dice_and_entropy(logits, targets)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
        if (step + 1) % _CHECKPOINT_EVERY == 0 or step + 1 == steps:
            partial = checkpoint.with_suffix(".partial")
            torch.save({name: part.state_dict() for name, part in parts.items()}, partial)
            partial.replace(checkpoint)
