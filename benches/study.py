"""`python -m benches.study [--every-tile] [NETWORK/STUDY...]`: whole studies, against the Python stack."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from programs import PACS, SUVNODE, Node, Orthanc, convert, read_json, storescu, suvnode, until

from . import networks, scans
from .measure import LUNG, Rows, print_rows

STUDIES: dict[str, Callable[[Path], Path]] = {
    "crop": scans.crop,
    "lung": lambda _: LUNG,
    "whole-body": scans.whole_body,
    "total-body": scans.total_body,
}
TUNED = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "17000000000"}
#: The peers take hours on the larger studies. Their first tile is slower, so the second stands for the rest.
SAMPLED_TILES = 2
STAGES = ("imports", "read", "load", "segment", "encode")


def watched(
    *command: object, env: dict[str, str] | None = None
) -> tuple[str, list[tuple[float, int]], float]:
    """The program's output, its resident MiB over time with its peak last, and its seconds."""
    started, samples = time.perf_counter(), []
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, env=os.environ | (env or {}))
        while process.poll() is None:
            status = dict(
                line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines()
            )
            if "VmRSS" in status:
                samples.append((time.perf_counter() - started, int(status["VmRSS"].split()[0]) // 1024))
                peak = int(status["VmHWM"].split()[0]) // 1024
            time.sleep(0.01)
        assert process.returncode == 0, command
        output.seek(0)
        return output.read(), [*samples, (float("inf"), peak)], time.perf_counter() - started


def row(
    name: str, report: dict[str, Any], samples: list[tuple[float, int]], seconds: float
) -> dict[str, Any]:
    booked, cells, start = report.get("booked_seconds", 0), dict.fromkeys(STAGES, ""), 0.0
    spent = dict.fromkeys(STAGES, 0.0)
    for lap in report["timings"]:
        spent["encode" if lap["stage"] == "measure" else lap["stage"]] += lap["seconds"]
    for stage, taken in spent.items():
        mib = max((mib for at, mib in samples if start <= at <= start + taken + 0.01), default=0)
        cells[stage] = f"{taken + booked * (stage == 'segment'):.3g} s, {mib} MiB" if taken else ""
        start += taken
    whole = seconds + booked
    return {
        "pipeline": name + " *" * (booked > 0),
        **cells,
        "network s": float(report["network_seconds"]),
        "whole s": whole,
        "peak MiB": samples[-1][1],
    }


def compare(
    study: Path, results: Path, model: Path, scratch: Path, *, is_thorough: bool, every_tile: bool
) -> Rows:
    out, rows = scratch / "out", []
    for options in [(), ("--precision", "f32", "--tiling", "full")][: 1 + is_thorough]:
        _, samples, seconds = watched(
            SUVNODE, "segment", study, "--out", out, "--model", model, "--config", "/dev/null", *options
        )
        rows.append(
            row(f"suvnode {' '.join(options)}".strip(), read_json(out / "report.json"), samples, seconds)
        )
    factor = read_json(convert(study, scratch / "converted") / "suv.json")["suv"]["factor"]
    for style in ("tuned", "stock"):
        command = (
            sys.executable,
            "-m",
            "benches.peer_study",
            study,
            results,
            out,
            factor,
            style,
            0 if every_tile else SAMPLED_TILES,
        )
        output, samples, seconds = watched(*command, env=TUNED if style == "tuned" else None)
        rows.append(row(f"{style} peer", json.loads(output.splitlines()[-1]), samples, seconds))
    for done in rows:
        yield done | {"times the stock peer's speed": rows[-1]["whole s"] / done["whole s"]}


def through_the_daemon(study: Path, model: Path, scratch: Path) -> Rows:
    settings = f"{PACS}[[rules]]\nname = 'all'\nrecipes = ['{model / 'recipe.toml'}']"
    with Orthanc(scratch / "pacs"), Node(scratch / "node", settings) as node:
        storescu(study / "ct", study / "pet")
        received = time.perf_counter()
        until(lambda: "delivered" in node.log(), "the delivery", 900)
        seconds, report = time.perf_counter() - received, node.reaches("done")["report"]
    laps = {f"{lap['stage']} s": lap["seconds"] for lap in report["timings"]}
    yield {
        **laps,
        "network s": report["network_seconds"],
        "last image to last result s": seconds,
        "outside the network s": seconds - report["network_seconds"],
    }


def main(arguments: list[str]) -> None:
    wanted = [argument for argument in arguments if "/" in argument]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for case in wanted or [
            f"{network}/{study}" for network in ("default", "residual") for study in STUDIES
        ]:
            network, study_name = case.split("/")
            results, model = scratch / f"{network}-results", scratch / network
            if not model.exists():
                suvnode(
                    "models",
                    "import",
                    networks.save(results, is_residual=network == "residual"),
                    "--out",
                    model,
                )
            study, own, is_headline = (
                STUDIES[study_name](scratch / study_name),
                scratch / "runs" / case,
                case == "default/lung",
            )
            print_rows(
                case,
                compare(
                    study,
                    results,
                    model,
                    own,
                    is_thorough=is_headline,
                    every_tile=is_headline or "--every-tile" in arguments,
                ),
            )
            if network == "default" and study_name in ("lung", "whole-body"):
                print_rows(f"{case}, through the daemon", through_the_daemon(study, model, own))


if __name__ == "__main__":
    main(sys.argv[1:])
