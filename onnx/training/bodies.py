"""The simulated patients, built once and kept on disk, and random patches of them."""

import zlib
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from . import organ_maps
from .anatomy import Body
from .tissues import TARGET_OF_TISSUE, Labels, Target, Tissue


def load(maps: Path, cache: Path, *, held_out: bool) -> list[Labels]:
    cache.mkdir(parents=True, exist_ok=True)
    bodies = []
    for path in sorted(maps.glob("*.nii.gz")):
        if organ_maps.is_held_out(path) != held_out:
            continue
        cached = cache / f"{path.name}.npy"
        if not cached.exists():
            organs = organ_maps.read(path)
            if organs is None:
                continue
            rng = np.random.default_rng(zlib.crc32(path.name.encode()))
            np.save(cached, Body(organs, rng).build())
        bodies.append(np.load(cached))
    if not bodies:
        raise SystemExit(f"{maps} holds no usable organ map (*.nii.gz)")
    return bodies


def patch(body: Labels, shape: tuple[int, int, int], rng: np.random.Generator) -> Labels:
    """A turned and stretched part of `body`, sometimes cut short as scans are."""
    sparse = body[::3, ::3, ::3]
    wanted = TARGET_OF_TISSUE[sparse] == rng.integers(Target.BRAIN, Target.LESION)
    if rng.random() < 0.35 or not wanted.any():
        wanted = sparse != Tissue.AIR
    centre = 3.0 * rng.choice(np.argwhere(wanted)) + rng.uniform(-1, 1, 3) * shape * (0.4, 0.2, 0.25)
    turn = Rotation.from_rotvec(rng.normal(0, [0.09, 0.05, 0.05])).as_matrix()
    stretch = np.exp(rng.normal(0, 0.07) + rng.normal(0, 0.05, 3))
    size = np.array(body.shape)
    # PyTorch's sampling grid runs from -1 to 1 and lists x first.
    linear = (turn * stretch * shape / size[:, None])[::-1, ::-1]
    affine = np.column_stack([linear, (2 * centre / size - 1)[::-1]])
    grid = torch.nn.functional.affine_grid(
        torch.from_numpy(affine).float()[None], [1, 1, *shape], align_corners=False
    )
    sampled = torch.nn.functional.grid_sample(
        torch.from_numpy(body).float()[None, None], grid, mode="nearest", align_corners=False
    )
    tissues: Labels = sampled[0, 0].to(torch.uint8).numpy()
    if rng.random() < 0.2:
        tissues[: rng.integers(shape[0] // 2)] = Tissue.AIR
    if rng.random() < 0.15:
        tissues[shape[0] - rng.integers(shape[0] // 2) :] = Tissue.AIR
    return tissues
