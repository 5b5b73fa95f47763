"""The daemon: a whole study by each provider, receiving, and answering under load."""

import shutil
import socket
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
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
    convert,
    dcmtk,
    read_json,
    storescu,
    suvnode,
    until,
)
from pynetdicom.pdu import A_ASSOCIATE_RQ
from pynetdicom.pdu_primitives import A_ASSOCIATE
from scipy import ndimage
from studies import new_study, read_nifti, series, write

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
    """The real whole-body PET, and the same stretched to a total-body matrix."""
    yield {"PET": "128 x 128 x 267", **segment_cost(DATA / "wholebody-pet", scratch)}
    suv, _ = read_nifti(convert(DATA / "wholebody-pet", scratch) / "suv.nii.gz")
    enlarged = ndimage.zoom(
        np.concatenate([suv[:67]] * 4 + [suv]), (673 / 535, 360 / 128, 360 / 128), order=1
    )
    images = series(new_study(), "PT", enlarged * 400, (1.667, 1.667, 2.886))
    for image in images:
        image.RescaleSlope = 1 / 400
    yield {"PET": "360 x 360 x 673", **segment_cost(write(images, scratch / "total"), scratch)}


def segment_cost(study: Path, out: Path) -> dict[str, object]:
    command = cost(SUVNODE, "segment", study, "--out", out / "out", runs=3)
    laps = {f"{lap['stage']} s": lap["seconds"] for lap in read_json(out / "out/report.json")["timings"]}
    return {**laps, "whole s": command.seconds, "MiB": command.peak_mib}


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
    folders = [LUNG / "pet", LUNG / "ct"]
    images = sum(len(list(folder.iterdir())) for folder in folders)
    for index, (name, start) in enumerate(receivers.items()):
        with start(scratch / str(index)):
            started = time.perf_counter()
            storescu(*folders, called="PACS", port=PACS_PORT)
            yield {"receiver": name, "images a second": round(images / (time.perf_counter() - started))}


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
