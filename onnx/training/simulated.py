"""Simulated scans as training cases."""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from .arrays import Vector, bounds
from .cases import Case
from .simulator import Simulator, organ_maps
from .simulator.tissues import LABELS

#: Building a body takes longer than scanning it.
_SCANS_OF_A_BODY = 2
_PSMA_SHARE = 0.2
_HEALTHY_SHARE = 0.12

simulator = cache(Simulator)


def cases(data: Path, work: Path, spacing: Vector, count: int) -> list[Case]:
    """Scans of the patients that are not held out. Those that `work` already has are kept."""
    root = work / ("simulated-" + "x".join(f"{step:g}" for step in spacing))
    folders = [root / f"{index:05}" for index in range(count)]
    missing = sorted({index // _SCANS_OF_A_BODY for index, at in enumerate(folders) if not Case.exists(at)})
    if missing:
        # A forked worker hangs in OpenMP if this process has already used PyTorch's threads.
        cores, fresh = len(os.sched_getaffinity(0)), get_context("spawn")
        with ProcessPoolExecutor(cores, fresh, torch.set_num_threads, (1,)) as workers:
            made = workers.map(partial(_simulate, data, root, spacing), missing)
            list(tqdm(made, "simulating", len(missing), mininterval=10))
    return [Case.read(folder) for folder in folders]


def _simulate(data: Path, root: Path, spacing: Vector, number: int) -> None:
    rng, patients = np.random.default_rng([0, number]), organ_maps.find(data, held_out=False)
    body = simulator(data).body(patients[number % len(patients)], spacing, rng)
    for index in range(number * _SCANS_OF_A_BODY, (number + 1) * _SCANS_OF_A_BODY):
        tracer = "PSMA" if rng.random() < _PSMA_SHARE else "FDG"
        scan = simulator(data).scan(body, tracer, rng, is_healthy=rng.random() < _HEALTHY_SHARE)
        box = bounds(scan.uptake > 0, margin=4)
        images = {"suv": scan.suv[box], "ct": scan.ct[box]}
        Case.write(root / f"{index:05}", tracer, list(LABELS), images, scan.labels[box])
