"""A study by SimpleITK, nnU-Net, highdicom and rt-utils: STUDY RESULTS OUT SUV_FACTOR stock|tuned TILES.

It prints each stage's seconds as JSON. It is spared choosing the series, deriving the factor, the
measurements, the report and the summary image. With TILES above zero the network runs on only that
many tiles, and the others are booked at the time of the last.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

STARTED = time.perf_counter()


class Stages:
    def __init__(self) -> None:
        self.laps: list[dict[str, Any]] = []
        self.last, self.network_s, self.booked_s, self.tiles = STARTED, 0.0, 0.0, 0

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.laps.append({"stage": stage, "seconds": now - self.last})
        self.last = now


def timed(network: Any, stages: Stages, real_tiles: int, *, is_tuned: bool) -> None:
    import torch

    forward, last = network.forward, (None, 0.0)

    def run(tile: Any) -> Any:
        nonlocal last
        stages.tiles += 1
        if 0 < real_tiles < stages.tiles:
            stages.booked_s += last[1]
        else:
            started = time.perf_counter()
            with torch.autocast("cpu", torch.bfloat16, enabled=is_tuned):
                logits = forward(tile.to(memory_format=torch.channels_last_3d) if is_tuned else tile).float()
            last = logits, time.perf_counter() - started
        stages.network_s += last[1]
        return torch.clone(last[0])

    network.forward = run
    if is_tuned:
        network.to(memory_format=torch.channels_last_3d)


def main(study: Path, results: Path, out: Path, factor: float, real_tiles: int, *, is_tuned: bool) -> Stages:
    import numpy as np
    import SimpleITK
    from rt_utils import image_helper
    from stock import predictor

    from .peer_convert import read_pair
    from .peer_encode import encode

    stages = Stages()
    stages.lap("imports")
    suv, ct = read_pair(study, factor)
    stages.lap("read")
    stock = predictor(results, (0,))
    timed(stock.network, stages, real_tiles, is_tuned=is_tuned)
    stages.lap("load")
    images = np.stack([SimpleITK.GetArrayFromImage(image) for image in (ct, suv)]).astype(np.float32)
    mask = stock.predict_single_npy_array(images, {"spacing": suv.GetSpacing()[::-1]})
    stages.lap("segment")
    encode(
        {"lesions": mask} if mask.any() else {},
        image_helper.load_sorted_image_series(str(study / "pet")),
        out,
    )
    stages.lap("encode")
    return stages


if __name__ == "__main__":
    study, results, out = map(Path, sys.argv[1:4])
    ran = main(study, results, out, float(sys.argv[4]), int(sys.argv[6]), is_tuned=sys.argv[5] == "tuned")
    print(json.dumps({"timings": ran.laps, "network_seconds": ran.network_s, "booked_seconds": ran.booked_s}))
