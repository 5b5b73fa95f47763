"""Processes that share one database."""

import subprocess

import pytest
from programs import HTTP, QUICK, SUVNODE, folder_destination, request, storescu, suvnode, until
from services import background, database, postgres
from studies import linear_model, small_study
from test_administration import SUV4, api


@pytest.fixture
def start(open_folder, tmp_path, cleanup):
    cleanup.enter_context(postgres(open_folder))
    shared = f"{database()}{QUICK}[storage]\nurl = '{(tmp_path / 'spool').as_uri()}'\n"

    def start(name, role, settings="", shared=shared):
        config, log = tmp_path / f"{name}.toml", tmp_path / f"{name}.log"
        config.write_text(f"data_dir = '{name}'\nmodels_dir = '{name}-models'\n{shared}{settings}")
        process = cleanup.enter_context(
            background(
                log, SUVNODE, "serve", "--role", role, "--config", config, stop=subprocess.Popen.terminate
            )
        )
        until(lambda: "ready: " in log.read_text() or process.poll() is not None, name)
        return log.read_text()

    return start


def test_a_job_waits_with_its_reason_for_a_worker_that_holds_its_model(start, tmp_path):
    rule = "[[rules]]\nname = 'own'\nrecipes = ['own']\n"
    start("front", "receiver,deliverer,web", HTTP + rule)
    start("plain", "worker", rule)
    storescu(small_study(tmp_path / "study"))
    until(
        lambda: [(job["reason"] or {}).get("code") for job in api("/jobs")["jobs"]] == ["no-worker"],
        "the reason",
    )

    model = linear_model(tmp_path / "special-models/own", (6, 6, 4))
    steps = "[[steps]]\nname = 'a'\ndo = 'predict'\nmodel = '.'\n"
    steps += "[[steps]]\nname = 'b'\ndo = 'classify'\nfrom = 'a'"
    (model / "recipe.toml").write_text(f"name = 'own'\n{steps}")
    start("special", "worker", rule)
    until(lambda: api("/jobs/1")["state"] == "done", "the job")
    (ran,) = (event["text"] for event in api("/jobs/1")["events"] if "running" in event["text"])
    assert ran.endswith("/special")
    assert [process["roles"][0] for process in api("/status")["processes"]] == [
        "receiver",
        "worker",
        "worker",
    ]
    assert request("/metrics")[2].count(b'roles="worker",provider="openvino') == 2


def test_a_process_that_would_lose_images_or_deliveries_does_not_start(start, tmp_path):
    start("front", "receiver,deliverer", SUV4 + folder_destination("archive", tmp_path))
    assert "another spool" in start("apart", "deliverer", shared=database())
    assert 'differs on destination "archive"' in start("forgetful", "worker", SUV4)
    assert "need database.url" in suvnode("serve", "--role", "worker", check=False).stderr
