"""Trains and exports models, and scores the built product."""

import argparse
from dataclasses import replace
from pathlib import Path

from . import scoring
from .designs import DESIGNS
from .make import Workshop


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--data", type=Path, default=Path("data"), help="the simulator's public data")
    shared.add_argument("--work", type=Path, required=True, help="for prepared scans and checkpoints")
    commands = parser.add_subparsers(dest="command", required=True)

    train = commands.add_parser("train", parents=[shared], help="train or resume, then export")
    train.add_argument("designs", nargs="+", choices=DESIGNS, metavar="DESIGN", help=", ".join(DESIGNS))
    train.add_argument("--out", type=Path, required=True, help="each model gets a folder here")
    train.add_argument(
        "--site", type=Path, help="an nnU-Net-style folder to train on, instead of simulations"
    )
    train.add_argument("--width", choices=("narrow", "full"), default="narrow")
    train.add_argument("--steps", type=int, help="default: the design's")
    train.add_argument("--patch", type=int, nargs=3, metavar=("Z", "Y", "X"), help="to fit a smaller memory")
    train.add_argument("--scans", type=int, help="how many scans to simulate; default: the design's")
    train.add_argument("--tracer", action="append", help="what the site's scans show; default: FDG")
    train.add_argument("--tumour-only", action=argparse.BooleanOptionalAction, help="leave out healthy scans")
    train.add_argument(
        "--on-lesion", type=float, metavar="SHARE", help="how many patches are centred on a lesion"
    )

    score = commands.add_parser("score", parents=[shared], help="measure the bundled recipes")
    score.add_argument("tests", nargs="+", choices=("simulated", "tuning", "sarcomas", "kspc"))
    score.add_argument("--suvnode", type=Path, required=True, help="the program to run")
    return parser


def _train(arguments: argparse.Namespace) -> None:
    workshop = Workshop(arguments.data, arguments.work, arguments.site, arguments.width == "full")
    changes = {
        "scans": arguments.scans,
        "tracers": tuple(arguments.tracer or ["FDG"]) if arguments.site else None,
        "tumour_only": arguments.tumour_only,
        "centred_on": None if arguments.on_lesion is None else {"Lesion": arguments.on_lesion},
    }
    for name in arguments.designs:
        design = replace(DESIGNS[name], **{key: value for key, value in changes.items() if value is not None})
        if arguments.patch:
            size = replace(
                getattr(design, arguments.width), patch=tuple(arguments.patch), training_patch=None
            )
            design = replace(design, **{arguments.width: size})
        workshop.make(name, design, arguments.out / name, arguments.steps)


def main(words: list[str] | None = None) -> None:
    arguments = _parser().parse_args(words)
    if arguments.command == "train":
        _train(arguments)
    else:
        scoring.run(arguments.tests, Workshop(arguments.data, arguments.work), arguments.suvnode)


if __name__ == "__main__":
    main()
