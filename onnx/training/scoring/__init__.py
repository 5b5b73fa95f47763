"""Measures the bundled recipes by running the built program, and prints Markdown tables."""

from pathlib import Path

from ..make import Workshop
from . import sarcomas, simulations
from .product import Product


def run(tests: list[str], workshop: Workshop, suvnode: Path) -> None:
    product = Product(suvnode.resolve(), workshop.work / "scores")
    for test in tests:
        match test:
            case "simulated" | "tuning":
                simulations.score(product, workshop.data, held_out=test == "simulated")
            case "sarcomas":
                sarcomas.score_detection(product, workshop.data)
            case "kspc":
                sarcomas.cross_validate(product, workshop)
