"""The daemon: a whole study by each provider, receiving, and answering under load."""

import shutil
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

import pynetdicom
from programs import (
    NODE_PORT,
    PACS,
    PACS_PORT,
    SUVNODE,
    VENV,
    Node,
    Orthanc,
    Server,
    dcmtk,
    storescu,
    suvnode,
    until,
)

from .measure import LUNG, Rows, cost


def by_provider(scratch: Path) -> Rows:
    for provider, precision in (("openvino", "auto"), ("openvino", "f32"), ("cpu", "f32")):
        folder = scratch / f"{provider}-{precision}"
        settings = f"[inference]\nprovider = '{provider}'\nprecision = '{precision}'\n{PACS}"
        with Orthanc(folder / "pacs"), Node(folder, settings) as node:
            storescu(LUNG)
            # Asking for the state would take time from the job that is being timed.
            until(lambda node=node: "delivered" in node.log(), "the delivery")
            job = node.reaches("done")
        command = cost(SUVNODE, "segment", LUNG, "--out", folder / "out", "--config", node.config)
        yield {
            "provider": f"{provider} ({job['report']['provider']['precision']})",
            **{f"{lap['stage']} s": lap["seconds"] for lap in job["timings"]},
            "`segment` s": command.seconds,
            "`segment` MiB": command.peak_mib,
        }


def receiving(scratch: Path) -> Rows:
    """The lung study's PET and CT from DCMTK's storescu, as it is shipped."""
    receivers = {
        "suvnode (synced and recorded)": lambda folder: Node(
            folder, f"[dicom]\nae_title = 'PACS'\nlisten = '127.0.0.1:{PACS_PORT}'", port=PACS_PORT
        ),
        "Orthanc": Orthanc,
        "DCMTK storescp (not synced)": lambda folder: Server(
            folder, PACS_PORT, "/usr/bin/storescp", "-od", folder, PACS_PORT
        ),
        "pynetdicom (not synced)": lambda folder: Server(
            folder, PACS_PORT, VENV / "storescp", "-od", folder, PACS_PORT
        ),
    }
    series = [LUNG / "pet", LUNG / "ct"]
    images = sum(len(list(folder.iterdir())) for folder in series)
    for index, (name, start) in enumerate(receivers.items()):
        with start(scratch / str(index)):
            started = time.perf_counter()
            storescu(*series, called="PACS", port=PACS_PORT)
            yield {"receiver": name, "images a second": round(images / (time.perf_counter() - started))}


def echo_under_load(scratch: Path) -> Rows:
    """DCMTK's echoscu as a whole program, which opens an association each time."""
    suvnode("demo", "--exit", "--dir", scratch / "demo")
    shutil.move(scratch / "demo/study", scratch / "study")

    def echo_ms() -> float:
        started = time.perf_counter()
        dcmtk("echoscu", "-aec", "SUVNODE", "127.0.0.1", NODE_PORT)
        return 1000 * (time.perf_counter() - started)

    def row(load: str, times: list[float]) -> dict[str, object]:
        return {
            "load": load,
            "echoes": len(times),
            "median ms": statistics.median(times),
            "worst ms": max(times),
        }

    with Node(scratch / "node", "[inference]\nprovider = 'cpu'") as node, ExitStack() as stack:
        yield row("none", [echo_ms() for _ in range(30)])
        entity = pynetdicom.AE()
        entity.add_requested_context(pynetdicom.sop_class.Verification)
        for _ in range(50):
            association = entity.associate("127.0.0.1", NODE_PORT, ae_title="SUVNODE")
            assert association.is_established
            stack.callback(association.release)
        storescu(scratch / "study")
        node.reaches("running")
        times = []
        while "results are ready" not in node.log():
            times.append(echo_ms())
        yield row("50 associations open, inference on every core", times)
