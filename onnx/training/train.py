"""The training loop, for any task, with a checkpoint to resume from."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

_WARM_UP_STEPS = 60
_CHECKPOINT_EVERY = 100
#: Small batches have noisy statistics, so the last part trains against the fixed ones that the
#: exported network will use.
_FROZEN_STATISTICS_FROM = 0.7


class Lessons(Protocol):
    def batch(self, rng: np.random.Generator) -> tuple[Tensor, ...]:
        """The network's input, then whatever `loss` needs."""

    def loss(self, network: Callable[[Tensor], Tensor], *batch: Tensor) -> Tensor: ...


def _channels_last(tensor: Tensor) -> Tensor:
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(tensor.ndim, torch.contiguous_format)
    return tensor.clone(memory_format=layout)


def _as_matrix(weight: Tensor) -> Tensor:
    return weight.movedim(1, -1).reshape(len(weight), -1)


class _Optimiser:
    """Muon for the inner layers, which needs far fewer steps than AdamW, and AdamW for the rest."""

    def __init__(self, network: nn.Module) -> None:
        for parameter in network.parameters():
            parameter.data = _channels_last(parameter.data)
        inner = [weight for weight in network.parameters() if weight.ndim > 1 and min(weight.shape[:2]) >= 12]
        others = [weight for weight in network.parameters() if not any(weight is other for other in inner)]
        # Muon takes matrices only, so it is given views of the kernels.
        self.views = [(weight, _as_matrix(weight.data)) for weight in inner]
        self.parts = (
            torch.optim.Muon(
                [view for _, view in self.views], weight_decay=0.03, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.AdamW(others, weight_decay=0.0, betas=(0.9, 0.98), fused=True),
        )

    def step(self, rate: float) -> None:
        for weight, view in self.views:
            view.grad = None if weight.grad is None else _as_matrix(weight.grad)
        for part in self.parts:
            part.param_groups[0]["lr"] = rate
            part.step()


def load_weights(network: nn.Module, checkpoint: Path) -> None:
    """Takes each weight whose name and shape fit, so that one network can start from another."""
    own, saved = network.state_dict(), torch.load(checkpoint, map_location="cpu")["network"]
    fitting = {
        name: weight for name, weight in saved.items() if name in own and own[name].shape == weight.shape
    }
    network.load_state_dict(fitting, strict=False)


def _suits_bfloat16(network: nn.Module, image: Tensor) -> bool:
    if image.is_cuda:
        return torch.cuda.is_bf16_supported()
    # oneDNN's bf16 gradients are wrong wherever an image is smaller than the kernel.
    too_small = []

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], _: Tensor) -> None:
        too_small.append(min(inputs[0].shape[2:]) < max(layer.kernel_size))  # type: ignore[arg-type]

    hooks = [
        layer.register_forward_hook(note)
        for layer in network.modules()
        if isinstance(layer, nn.Conv2d | nn.Conv3d)
    ]
    with torch.no_grad():
        network.eval()(image[:1])
    for hook in hooks:
        hook.remove()
    return torch.cpu._is_avx512_bf16_supported() and not any(too_small)


def train(network: nn.Module, lessons: Lessons, steps: int, rate: float, checkpoint: Path, seed: int) -> None:
    """Trains until `steps` are done, counting those that `checkpoint` holds."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    optimiser, done = _Optimiser(network.to(device)), 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        network.load_state_dict(saved["network"])
        for part, state in zip(optimiser.parts, saved["optimiser"], strict=True):
            part.load_state_dict(state)
        done = saved["steps"]
    in_bfloat16 = _suits_bfloat16(network, lessons.batch(np.random.default_rng(seed))[0].to(device))
    progress = tqdm(range(done, steps), checkpoint.stem, steps, initial=done, mininterval=20)
    recent: list[float] = []
    for step in progress:
        # Seeded by the step, so that a run that was stopped ends as one that was not.
        torch.manual_seed(seed + step)
        image, *wanted = (part.to(device) for part in lessons.batch(np.random.default_rng([seed, step])))
        network.train()
        for layer in network.modules():
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                layer.train(step < _FROZEN_STATISTICS_FROM * steps)
        forward = torch.autocast(device, torch.bfloat16, enabled=in_bfloat16)(network)
        loss = lessons.loss(forward, _channels_last(image), *wanted)
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True)
        optimiser.step(rate * min((step + 1) / _WARM_UP_STEPS, 1.01 - step / steps))
        recent = [*recent[-199:], loss.item()]
        progress.set_postfix(loss=f"{np.mean(recent):.3f}", refresh=False)
        if (step + 1) % _CHECKPOINT_EVERY == 0 or step + 1 == steps:
            states = [part.state_dict() for part in optimiser.parts]
            partial = checkpoint.with_suffix(".partial")
            torch.save({"network": network.state_dict(), "optimiser": states, "steps": step + 1}, partial)
            partial.replace(checkpoint)
    network.cpu().eval()
