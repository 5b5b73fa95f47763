"""Measuring and encoding, beside highdicom and rt-utils."""

import statistics
from pathlib import Path

import numpy as np
from programs import read_json, segment
from studies import linear_model, new_study, series, write

from .measure import LUNG, Rows, peer_cost

SPACING = (4.0, 4.0, 3.0)


def compare(study: Path, scratch: Path, *options: object) -> dict[str, object]:
    times = []
    for _ in range(5):
        report = read_json(segment(study, scratch / "ours", *options) / "report.json")
        times.append(
            sum(lap["seconds"] for lap in report["timings"] if lap["stage"] in ("measure", "encode"))
        )
    ours, peer = statistics.median(times), peer_cost("encode", study, scratch / "ours", scratch).seconds
    lesions = report["recipes"][-1]["totals"]["lesion_count"]
    return {"lesions": lesions, "suvnode s": ours, "peers s": peer, "ratio": peer / ours}


def by_lesions(scratch: Path) -> Rows:
    yield {"study": "lung, with organs", **compare(LUNG, scratch)}
    model = linear_model(scratch / "model", SPACING)
    places = np.random.default_rng(0).permutation(list(np.ndindex(30, 13, 13))) * 10 + 5
    for count in (50, 500, 5000):
        suv, study = np.ones((300, 136, 136)), new_study()
        for index, (z, y, x) in enumerate(places[:count]):
            reach = 1 + index % 3
            suv[z - reach : z + reach, y - reach : y + reach, x - reach : x + reach] = 9
        write(series(study, "PT", suv, SPACING), scratch / str(count) / "pet")
        yield {
            "study": "painted, 136 x 136 x 300",
            **compare(scratch / str(count), scratch, "--model", model),
        }
