"""Timing and peak memory of whole programs."""

import statistics
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from programs import DATA, run_measured

Rows = Iterator[dict[str, object]]
LUNG = DATA / "lung-petct"


@dataclass
class Cost:
    seconds: float
    peak_mib: int


def cost(*command: object, runs: int = 5, self_timed: bool = False) -> Cost:
    """The median of `runs`. A `self_timed` program prints its own seconds."""
    times, peak_kib = [], 0
    for _ in range(runs):
        started = time.perf_counter()
        output, kib = run_measured(*command, timeout=900)
        times.append(float(output.split()[-1]) if self_timed else time.perf_counter() - started)
        peak_kib = max(peak_kib, kib)
    return Cost(statistics.median(times), peak_kib // 1024)


def peer_cost(name: str, *arguments: object, runs: int = 3) -> Cost:
    """A peer's time leaves out Python's start and its imports."""
    script = Path(__file__).with_name(f"peer_{name}.py")
    return cost(sys.executable, script, *arguments, runs=runs, self_timed=True)


def print_rows(title: str, rows: Rows) -> None:
    print(f"\n## {title}\n")
    for index, row in enumerate(rows):
        if index == 0:
            print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row.values())
        print(f"| {' | '.join(cells)} |", flush=True)
