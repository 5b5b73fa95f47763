"""What an administrator does from a terminal or a script."""

import csv
import datetime
import io
import json
import os
import re
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from openapi_spec_validator import validate
from programs import HTTP, PACS, QUICK, folder_destination, request, run, storescu, suvnode, until
from studies import small_study

SUV4 = "[[rules]]\nname = 'quick'\nrecipes = ['suv4']\n"
READER, ADMIN = "r" * 24, "a" * 24
TOKENS = "".join(
    f"[[http.tokens]]\nname = '{access}er'\naccess = '{access}'\ntoken = '{token}'\n"
    for access, token in (("read", READER), ("admin", ADMIN))
)


def api(path, method="GET", body=None, expect=200, **options):
    status, _, answer = request(f"/api/v1{path}", method, body and json.dumps(body), **options)
    assert status == expect, answer
    return answer and json.loads(answer)


def jobs(node, *arguments):
    return json.loads(node.run("jobs", *arguments, "--json").stdout)


def test_a_study_is_found_by_each_of_its_marks_from_both_sides(start_node, tmp_path):
    node = start_node(HTTP + QUICK + SUV4)
    for number in (1, 2, 3):
        study = small_study(
            tmp_path / str(number),
            PatientID=f"P{number % 2}",
            AccessionNumber=f"A'%{number}",
            PatientName=f"Name{number}^X",
        )
        without_pet = [path for path in study.iterdir() if number < 3 or b"FDG" not in path.read_bytes()]
        storescu(*without_pet, options=("-aet", f"PET{number}"))
    node.reaches("skipped", "done", "done")
    uid, today, day = node.jobs()[1]["study_uid"], datetime.date.today(), datetime.timedelta(1)
    searches = [
        ("state", "done", [2, 1]),
        ("patient_id", "p1", [3, 1]),
        ("accession", "A'%2", [2]),
        ("accession", "A'%", []),
        ("study_uid", uid, [2]),
        ("sender", "PET3", [3]),
        ("from", today - day, [3, 2, 1]),
        ("from", today + day, []),
        ("until", today + day, [3, 2, 1]),
        ("until", today - 2 * day, []),
        ("before", 3, [2, 1]),
    ]
    for key, value, found in searches:
        assert [job["id"] for job in jobs(node, "list", f"--{key.replace('_', '-')}", value)] == found, key
        assert [job["id"] for job in api(f"/jobs?{key}={str(value).replace('%', '%25')}")["jobs"]] == found, (
            key
        )
    (lost,) = jobs(node, "search", "name3")
    assert lost["reason"]["code"] == "no-pet" and api("/jobs?q=%00")["jobs"] == []
    first = api("/jobs?limit=2")
    second = api(first["next"].removeprefix("/api/v1"))
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == [3, 2, 1] and second["next"] is None
    assert api("/jobs/1") == jobs(node, "show", 1)
    assert api("/jobs?stat=done", expect=400)["code"] == "invalid-request"
    assert api("/jobs/9", expect=404)["code"] == "job-not-found"
    validate(api("/openapi.json"))


def test_pause_priority_another_recipe_resend_purge_and_their_audit(start_node, tmp_path):
    archive = tmp_path / "archive"
    node = start_node(HTTP + QUICK + SUV4 + folder_destination("archive", archive))
    jobs(node, "pause")
    for name in "ab":
        storescu(small_study(tmp_path / name))
    assert node.reaches("queued", "queued")["reason"]["code"] == "queue-paused"
    jobs(node, "prioritise", 2)
    assert api("/jobs/1/purge", "POST", expect=409)["code"] == "study-in-use"
    api("/queue/resume", "POST", expect=204)
    node.reaches("done", "done")
    started = [
        next(event["at"] for event in api(f"/jobs/{id}")["events"] if "running" in event["text"])
        for id in (2, 1)
    ]
    assert started == sorted(started)

    (seg,) = archive.glob("*/job-1/suv4.seg.dcm")
    sent = seg.read_bytes()
    seg.unlink()
    assert api("/jobs/1/resend", "POST", {"destination": "pacs"}, 400)["code"] == "unknown-destination"
    assert jobs(node, "resend", 1)["resending"] > 0
    node.reaches("done", "done")
    assert seg.read_bytes() == sent == request("/api/v1/jobs/1/files/suv4.seg.dcm")[2]

    assert api("/jobs/1/retry", "POST", {"recipes": ["/etc/passwd"]}, 400)["code"] == "recipe-not-installed"
    assert api("/jobs/1/retry", "POST", {"weight_kg": -3}, 400)["code"] == "invalid-request"
    assert api("/jobs/1/retry", "POST", {"recipes": ["max41"]}) == {"rerunning": 3}
    assert [recipe["name"] for recipe in node.reaches("done", "done", "superseded")["report"]["recipes"]] == [
        "max41"
    ]

    rows = list(csv.DictReader(io.StringIO(node.run("jobs", "export").stdout)))
    assert node.run("jobs", "export").stdout == request("/api/v1/measurements.csv")[2].decode()
    lesion = api("/jobs/3")["report"]["recipes"][0]["lesions"][0]
    assert {row["job"] for row in rows} == {"2", "3"} and float(rows[0]["volume_ml"]) == lesion["volume_ml"]

    spool = node.folder / "data/spool"
    before = len(list(spool.glob("*/*")))
    jobs(node, "purge", 3)
    assert 0 < len(list(spool.glob("*/*"))) < before / 2 and not api("/jobs/1")["has_files"]
    assert api("/jobs/3/resend", "POST", expect=404)["code"] == "no-results"
    trail = {(entry["action"], entry["job_id"], entry["source"]) for entry in api("/audit?limit=1000")}
    assert {
        ("pause", None, "command line"),
        ("retry", 1, "127.0.0.1"),
        ("retry refused", 1, "127.0.0.1"),
        ("download", 1, "127.0.0.1"),
    } <= trail


def test_tokens_https_and_roles(start_node, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    run(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=node",
        "-addext",
        "subjectAltName=DNS:localhost",
        "-keyout",
        key,
        "-out",
        certificate,
    )
    start_node(f"{HTTP}tls = true\n{TOKENS}[tls]\ncertificate = '{certificate}'\nkey = '{key}'\n{SUV4}")
    tls = ssl.create_default_context(cafile=certificate)
    for path, method in (
        ("/jobs", "GET"),
        ("/status", "GET"),
        ("/measurements.csv", "GET"),
        ("/jobs/1/files/a", "GET"),
        ("/queue/pause", "POST"),
    ):
        for token in (None, "wrong" * 6, ADMIN[:-1]):
            assert api(path, method, expect=401, token=token, tls=tls)["code"] == "not-signed-in"
    assert [request(path, tls=tls)[0] for path in ("/metrics", "/", "/healthz", "/readyz")] == [
        401,
        303,
        200,
        200,
    ]
    assert api("/jobs", token=READER, tls=tls)["jobs"] == []
    for path, method in (("/queue/pause", "POST"), ("/jobs/1/cancel", "POST"), ("/audit", "GET")):
        assert api(path, method, expect=403, token=READER, tls=tls)["code"] == "read-only"
    api("/queue/pause", "POST", expect=204, token=ADMIN, tls=tls)

    _, headers, _ = request("/sign-in", "POST", f"token={READER}&next=//elsewhere.example", tls=tls)
    assert headers["Location"] == "/" and {"HttpOnly", "Secure"} <= set(headers["Set-Cookie"].split("; "))
    session = {"Cookie": headers["Set-Cookie"].split(";")[0]}
    api("/jobs", headers=session, tls=tls)
    request("/sign-out", "POST", headers=session, tls=tls)
    api("/jobs", expect=401, headers=session, tls=tls)
    seen = {(entry["who"], entry["action"]) for entry in api("/audit", token=ADMIN, tls=tls)}
    assert {
        ("reader", "list"),
        ("reader", "change refused"),
        ("adminer", "pause"),
        ("unknown", "wrong token"),
    } <= seen


def test_with_no_token_only_this_machines_own_name_is_answered(start_node):
    start_node(HTTP + SUV4)
    for headers in (
        {"Host": "rebound.example:8080"},
        {"Host": "localhost.example"},
        {"X-Forwarded-For": "192.0.2.1"},
    ):
        assert api("/jobs", expect=403, headers=headers)["code"] == "not-local"
    for headers in ({"Origin": "http://127.0.0.1:9999"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert api("/queue/pause", "POST", expect=403, headers=headers)["code"] == "other-site"
    assert not api("/status", headers={"Host": "[::1]:8080"})["queue"]["paused"]
    assert request("/api/v1/jobs/1/retry", "POST", " " * 20_000)[0] == 413


def test_the_webhook_metrics_and_log_tell_of_a_job_and_name_no_patient(start_node, tmp_path, cleanup):
    calls = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.append(
                (
                    self.headers["Authorization"],
                    json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
                )
            )
            self.send_response(500 if len(calls) == 1 else 204)
            self.end_headers()

    hook = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), Hook))
    threading.Thread(target=hook.serve_forever, daemon=True).start()
    webhook = f"[webhook]\nurl = 'http://127.0.0.1:{hook.server_port}/'\ntoken = 'told'\n"
    node = start_node(HTTP + QUICK + SUV4 + webhook + PACS, env=os.environ | {"SUVNODE_LOG__FORMAT": "json"})
    storescu(small_study(tmp_path / "study", PatientID="SECRET"))
    until(lambda: api("/status")["destinations"][0]["failure"], "a failed delivery")
    metrics = request("/metrics")[2].decode()
    for line in (
        'suvnode_jobs{state="delivering"} 1',
        'suvnode_destination_up{destination="pacs"} 0',
        'suvnode_objects_total{outcome="stored"} 24',
    ):
        assert line in metrics
    assert "parsing error" not in run("promtool", "check", "metrics", input=metrics, check=False).stderr
    run("promtool", "check", "rules", "config/alerts.yml")
    with open("config/alerts.yml") as alerts:
        assert all(name in metrics for name in re.findall(r"suvnode_\w+", alerts.read()))

    jobs(node, "cancel", 1)
    until(lambda: len(calls) == 2, "a second call")
    (token, first), (_, second) = calls
    assert (token, first["state"], first["job"]["patient_id"], first["event_id"]) == (
        "Bearer told",
        "cancelled",
        "SECRET",
        second["event_id"],
    )
    lines = [json.loads(line) for line in node.log().splitlines()]
    assert any(line.get("job") == 1 and line.get("code") == "peer-unreachable" for line in lines)
    assert "SECRET" not in metrics + node.log()


def test_doctor_names_each_fault_and_passes_a_sound_node(start_node, start_orthanc, tmp_path):
    config = tmp_path / "broken.toml"
    config.write_text(
        f"data_dir = 'data'\n[storage]\nreserve = '900 PiB'\n{PACS}[[rules]]\nname = 'a'\nrecipes = ['lost']"
    )
    doctor = suvnode("doctor", "--config", config, "--json", check=False)
    faults = {check["name"]: check["code"] for check in json.loads(doctor.stdout) if not check["ok"]}
    assert doctor.returncode == 1
    assert faults == {
        "disk": "disk-below-reserve",
        "models": "unknown-recipe",
        "destination pacs": "peer-unreachable",
    }
    mistyped = suvnode("doctor", env={"SUVNODE_DICOM__AE_TILTE": "A"}, check=False).stdout
    assert "$SUVNODE_DICOM__AE_TILTE" in mistyped and "did you mean `ae_title`" in mistyped

    start_orthanc()
    web = "[[destinations]]\nname = 'web'\nurl = 'http://127.0.0.1:8042/dicom-web'\n"
    assert "FAIL" not in start_node(PACS + web + SUV4).run("doctor").stdout


def test_the_environment_overrides_the_file(start_node):
    node = start_node(
        "[dicom]\nae_title = 'FILE'\n" + SUV4,
        env=os.environ | {"SUVNODE_DICOM__AE_TITLE": "123", "SUVNODE_INFERENCE__THREADS": "1"},
    )
    assert "as 123" in node.log()


def test_systemd_is_told_of_readiness_life_and_the_stop_which_lets_a_transfer_finish(start_node, tmp_path):
    systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    systemd.bind(str(tmp_path / "notify"))
    systemd.settimeout(30)
    node = start_node(
        SUV4, env=os.environ | {"NOTIFY_SOCKET": str(tmp_path / "notify"), "WATCHDOG_USEC": "900000"}
    )
    assert [systemd.recv(99).strip() for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    study = small_study(tmp_path / "study")
    sender = threading.Thread(
        target=lambda: sent.append(storescu(study, options=("--repeat", "12"), check=False))
    )
    sent = []
    sender.start()
    until(lambda: any((node.folder / "data/spool").glob("*/*")), "the first image")
    node.process.terminate()
    sender.join()
    assert sent[0].returncode == 0 and node.process.wait(30) == 0
    until(lambda: systemd.recv(99).strip() == b"STOPPING=1", "the notice")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_and_manual_pages_know_every_command(shell, tmp_path):
    script = suvnode("completions", shell).stdout
    assert "prioritise" in script and (shell != "bash" or run("bash", "-n", input=script))
    suvnode("man", "--out", tmp_path)
    assert "weight" in (tmp_path / "suvnode-jobs-retry.1").read_text()
