"""Command line: `train` makes the model, and `score` measures the built product."""

import argparse
from pathlib import Path

from . import bodies, export, score, train


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("--maps", type=Path, required=True, help="folder of organ maps")
    parser.add_argument("--work", type=Path, required=True, help="for bodies and the checkpoint")
    commands = parser.add_subparsers(dest="command", required=True)
    training = commands.add_parser("train", help="train or resume, then export")
    training.add_argument("--steps", type=int, default=7000)
    training.add_argument("--out", type=Path, required=True, help="the model's folder")
    scoring = commands.add_parser("score", help="score suvnode on patients kept out of training")
    scoring.add_argument("--suvnode", type=Path, required=True, help="the program to run")
    arguments = parser.parse_args()

    held_out = arguments.command == "score"
    patients = bodies.load(arguments.maps, arguments.work / "bodies", held_out=held_out)
    if held_out:
        for name, figure in sorted(score.score(patients, arguments.suvnode).items()):
            print(f"{name}: {figure:.3f}")
    else:
        checkpoint = arguments.work / "checkpoint.pt"
        train.train(patients, arguments.steps, checkpoint)
        export.export(train.load(checkpoint), arguments.out)


main()
