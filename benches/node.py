"""The daemon: a whole study by each provider, receiving, and answering under load."""

import os
import shutil
import socket
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import pynetdicom
from programs import (
    DATA,
    NODE_PORT,
    PACS,
    PACS_PORT,
    SUVNODE,
    VENV,
    Node,
    Orthanc,
    Server,
    dcmtk,
    read_json,
    storescu,
    suvnode,
    until,
)
from pynetdicom.pdu import A_ASSOCIATE_RQ
from pynetdicom.pdu_primitives import A_ASSOCIATE

from . import scans
from .measure import LUNG, Rows, cost

ASSOCIATION_ACCEPTED = 2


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


def by_body(scratch: Path) -> Rows:
    """The default recipes on the real whole-body PET, and on the same stretched to a total body."""
    yield {"PET": "128 x 128 x 267", **segment_cost(DATA / "wholebody-pet", scratch)}
    yield {"PET": "360 x 360 x 673", **segment_cost(scans.total_body(scratch / "total"), scratch)}


def segment_cost(study: Path, out: Path) -> dict[str, object]:
    command = cost(SUVNODE, "segment", study, "--out", out / "out", runs=3)
    laps = {f"{lap['stage']} s": lap["seconds"] for lap in read_json(out / "out/report.json")["timings"]}
    return {**laps, "whole s": command.seconds, "MiB": command.peak_mib}


def receiving(scratch: Path) -> Rows:
    """The lung study from DCMTK's storescu: as it is shipped, and with both ends at their best."""
    ours = f"[dicom]\nae_title = 'PACS'\nlisten = '127.0.0.1:{PACS_PORT}'\n"
    ours += "[[rules]]\nname = 'none'\nrecipes = []"
    receivers: dict[str, Callable[..., Server]] = {
        "suvnode (synced and recorded)": lambda folder, env: Node(folder, ours, port=PACS_PORT),
        "Orthanc (synced)": lambda folder, env: Orthanc(folder, env=env, SyncStorageArea=True),
        "DCMTK storescp (not synced)": lambda folder, env: Server(
            folder, PACS_PORT, "/usr/bin/storescp", "-od", folder, PACS_PORT, env=env
        ),
        "pynetdicom (not synced)": lambda folder, env: Server(
            folder, PACS_PORT, VENV / "storescp", "-od", folder, PACS_PORT
        ),
    }
    folders = [LUNG / "pet", LUNG / "ct"]
    images = sum(len(list(folder.iterdir())) for folder in folders)

    def rate(start: Callable[..., Server], env: dict[str, str]) -> int:
        with start(Path(tempfile.mkdtemp(dir=scratch)), os.environ | env):
            os.sync()
            started = time.perf_counter()
            storescu(*folders, called="PACS", port=PACS_PORT, env=os.environ | env)
            return round(images / (time.perf_counter() - started))

    # In turns, since a disk's time to sync drifts.
    rounds = [[rate(start, {"TCP_NODELAY": "1"}) for start in receivers.values()] for _ in range(7)]
    for (name, start), at_best in zip(receivers.items(), zip(*rounds, strict=True), strict=True):
        yield {
            "receiver": name,
            "images a second, as shipped": rate(start, {}),
            "with `TCP_NODELAY=1`": statistics.median(at_best),
            "its range": f"{min(at_best)} to {max(at_best)}",
        }


def association_request() -> bytes:
    """Sent on bare sockets, since pynetdicom's own associations each keep two threads polling."""
    request, context = A_ASSOCIATE(), pynetdicom.build_context("1.2.840.10008.1.1")
    context.context_id = 1
    request.application_context_name = "1.2.840.10008.3.1.1.1"
    request.calling_ae_title, request.called_ae_title = "BENCH", "SUVNODE"
    request.presentation_context_definition_list = [context]
    request.maximum_length_received = 16_384
    return A_ASSOCIATE_RQ(request).encode()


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
        request = association_request()
        for _ in range(50):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", NODE_PORT)))
            connection.sendall(request)
            assert connection.recv(4096)[0] == ASSOCIATION_ACCEPTED
        storescu(scratch / "study")
        node.reaches("running")
        times = []
        while "results are ready" not in node.log():
            times.append(echo_ms())
        yield row("50 associations open, inference on every core", times)
