"""The whole path, from a real scanner's study to a real PACS."""

import io
import re
import shutil
from pathlib import Path

import pydicom
import pytest
from programs import (
    HTTP,
    PACS,
    QUICK,
    ROOT,
    SUVNODE,
    UNPRIVILEGED,
    Node,
    Server,
    dcmtk,
    request,
    run,
    storescu,
    suvnode,
    until,
)
from studies import read_series, small_study


def test_the_lung_study_goes_in_by_storescu_and_its_results_land_in_orthanc(lung, start_node, start_orthanc):
    orthanc, node = start_orthanc(), start_node(PACS)
    storescu(*(lung / name for name in ("scout", "ct", "pet", "pet-nac")))
    job = node.reaches("done")

    pet, ct = read_series(lung, "PT"), read_series(lung, "CT")
    assert (job["pet"]["uid"], job["ct"]["uid"]) == (pet[0].SeriesInstanceUID, ct[0].SeriesInstanceUID)
    assert {passed["reason"]["code"] for passed in job["choice"]["passed_over"]} == {
        "scout",
        "not-quantitative",
    }
    assert job["provider"] == "openvino"
    segs = [pydicom.dcmread(io.BytesIO(data)) for data in orthanc.files("SEG")]
    assert [seg.ReferencedSeriesSequence[0].SeriesInstanceUID for seg in segs] == [
        pet[0].SeriesInstanceUID
    ] * 2
    (structures,) = (pydicom.dcmread(io.BytesIO(data)) for data in orthanc.files("RTSTRUCT"))
    study = structures.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence[0]
    images = study.RTReferencedSeriesSequence[0].ContourImageSequence
    assert [image.ReferencedSOPInstanceUID for image in images] == [image.SOPInstanceUID for image in ct]
    listing = node.run("jobs", "list").stdout
    assert all(word in listing for word in ("done", "read", "segment", "measure", "encode", "deliver"))


def test_the_node_runs_its_own_postgres_as_an_ordinary_user(open_folder, tmp_path):
    program = shutil.copy(SUVNODE, open_folder)
    shutil.copytree(SUVNODE.parent / "runtime", open_folder / "runtime")
    with Node(open_folder, QUICK, program=program, cwd="/", **UNPRIVILEGED) as node:
        storescu(small_study(tmp_path))
        node.reaches("done")
        assert (open_folder / "data/postgres/data").stat().st_uid != 0


def test_with_a_database_url_that_server_is_used_and_its_absence_is_told_to_the_sender(
    open_folder, tmp_path, start_node
):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    cluster = open_folder / "cluster"
    run(
        programs / "initdb",
        "--auth=trust",
        "--username=site",
        "--no-locale",
        "-E",
        "UTF8",
        cluster,
        cwd="/",
        **UNPRIVILEGED,
    )
    command = [programs / "postgres", "-D", cluster, "-k", open_folder, "-h", "127.0.0.1", "-p", 5544]
    postgres = Server(open_folder, 5544, *command, cwd="/", **UNPRIVILEGED)
    (tmp_path / "url").write_text("postgres://site:hunter2@127.0.0.1:5544/postgres\n")
    study = small_study(tmp_path / "study")
    with postgres:
        until(lambda: "ready to accept" in postgres.log(), "Postgres")
        node = start_node(f"{QUICK}[database]\nurl = {{ file = '{tmp_path}/url' }}")
        postgres.process.send_signal(2)
        postgres.process.wait()
    assert "OutOfResources" in storescu(study, options=["-v"], check=False).stderr
    dcmtk("echoscu", "-aec", "SUVNODE", "127.0.0.1", node.port)
    with postgres:
        until(lambda: storescu(study, check=False).returncode == 0, "the node to take images again")
        node.reaches("done")
        postgres.process.send_signal(2)
    assert not (node.folder / "data/postgres").exists() and "hunter2" not in node.log()


def test_on_a_full_disk_the_sender_is_told_and_a_resend_completes_the_study(tmp_path, start_node, cleanup):
    spool = tmp_path / "node/data/spool"
    spool.mkdir(parents=True)
    run("mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", spool)
    cleanup.callback(run, "umount", "--lazy", spool)
    node = start_node(f"{QUICK}[storage]\nreserve = '0 B'")
    ballast = spool / "ballast"
    ballast.write_bytes(bytes(shutil.disk_usage(spool).free - 40_000))
    study = small_study(tmp_path / "study")
    assert "OutOfResources" in storescu(study, options=["-v"], check=False).stderr
    ballast.unlink()
    storescu(study)
    job = until(lambda: next((job for job in node.jobs() if job["state"] == "done"), None), "the job")
    assert (job["pet"]["images"], job["ct"]["images"]) == (12, 12)


@pytest.mark.slow
def test_cuda_works_or_fails_by_name_and_auto_says_why_it_passed_it_over(demo, tmp_path):
    runtimes = tmp_path / "runtimes"
    runtimes.mkdir()
    for installed in [*(ROOT / "target/runtime-cuda").iterdir(), *(SUVNODE.parent / "runtime").iterdir()]:
        (runtimes / installed.name).symlink_to(installed)
    config = tmp_path / "suvnode.toml"
    config.write_text("[inference]\nruntime_dir = 'runtimes'\nprecision = 'f32'")
    options = ["--config", config, "--nifti", "--out", tmp_path / "out"]
    cuda = suvnode("segment", demo, *options, "--provider", "cuda", check=False)
    if Path("/dev/nvidiactl").exists():
        assert cuda.returncode == 0, cuda.stderr
    else:
        assert cuda.returncode == 1 and "the cuda provider does not work here" in cuda.stderr
        auto = suvnode("segment", demo, *options).stdout
        assert "Provider: openvino" in auto and "Provider passed over: the cuda provider" in auto
        doctor = suvnode("doctor", "--config", config, env={"SUVNODE_DATA_DIR": str(tmp_path)}, check=False)
        assert doctor.returncode == 1 and "FAIL  runtime" in doctor.stdout
        with Node(tmp_path, f"{HTTP}[inference]\nruntime_dir = 'runtimes'"):
            assert re.search(rb"suvnode_provider_fault\S* 1", request("/metrics")[2])
