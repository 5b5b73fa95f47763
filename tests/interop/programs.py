"""Runs suvnode, and the outside programs that judge it."""

import http.client
import json
import os
import pwd
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = ROOT / "target/data"
SUVNODE = ROOT / "target/release/suvnode"
VENV = Path(sys.executable).parent
NODE_PORT, PACS_PORT, WEB_PORT = 11112, 4242, 8042
QUICK = "[timing]\nquiet = '500ms'\nquiet_if_unsure = '2s'\nwait_for_missing = '3s'\n"
PACS = f"[[destinations]]\nname = 'pacs'\nurl = 'dicom://PACS@127.0.0.1:{PACS_PORT}'\n"
HTTP_PORT = 8080
HTTP = f"[http]\nlisten = '127.0.0.1:{HTTP_PORT}'\n"
#: Postgres will not run as root, and the node must work for other users too.
UNPRIVILEGED = (
    {"user": "nobody", "group": pwd.getpwnam("nobody").pw_gid, "extra_groups": []} if os.getuid() == 0 else {}
)


def real(name, folder=DATA):
    """A data set that the Makefile has unpacked."""
    if not (folder / name).exists():
        pytest.skip(f"the real data set {name} is absent; see DATA in the Makefile")
    return folder / name


def shared_data(name):
    """A data set that needs no unpacking."""
    return real(name, (ROOT / os.environ.get("DATA", "../shared/data")).resolve())


def run(*command, check=True, **options):
    options.setdefault("timeout", 300)
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", **options
    )
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def run_measured(*command, **options):
    """The program's output, and its peak memory in KiB."""
    done = run("/usr/bin/time", "-f", "%M", *command, **options)
    return done.stdout, int(done.stderr.split()[-1])


def dcmtk(program, *arguments, **options):
    """By its full path, since pynetdicom installs programs of the same names."""
    return run(f"/usr/bin/{program}", *arguments, **options)


def suvnode(*arguments, **options):
    return run(
        SUVNODE,
        *arguments,
        env={**os.environ, "SUVNODE_CONFIG": "/dev/null", **options.pop("env", {})},
        **options,
    )


def folder_destination(name, folder):
    return f"[[destinations]]\nname = '{name}'\nurl = '{folder.as_uri()}'\n"


def request(path, method="GET", body=None, token=None, headers=(), tls=None):
    """The response's status, headers and body, from the node on loopback."""
    connection = (
        http.client.HTTPSConnection("localhost", HTTP_PORT, context=tls)
        if tls
        else http.client.HTTPConnection("127.0.0.1", HTTP_PORT)
    )
    with closing(connection):
        connection.request(
            method, path, body, dict(headers) | ({"Authorization": f"Bearer {token}"} if token else {})
        )
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def segment(study, out, *options):
    suvnode("segment", study, "--out", out, "--nifti", *options)
    return out


def convert(study, out, *options):
    suvnode("convert", study, "--out", out, *options)
    return out


def read_json(path):
    return json.loads(path.read_text())


def until(probe, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def is_listening(port):
    """Read from the kernel, since a probing connection would disturb a one-shot TLS server."""
    tables = (Path("/proc/net") / name for name in ("tcp", "tcp6"))
    rows = (line.split() for table in tables if table.exists() for line in table.read_text().splitlines())
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


class Server:
    """A program that listens on `port` for the length of a `with` block."""

    def __init__(self, folder, port, *command, **options):
        interfaces = {name for _, name in socket.if_nameindex()}
        assert interfaces == {"lo"}, "some of these servers listen on every interface: use tests/isolated"
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self.command, self.options = folder, port, list(map(str, command)), options

    def __enter__(self):
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.options)
        until(lambda: self.process.poll() is not None or is_listening(self.port), self.command[0])
        assert self.process.poll() is None, self.log()
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(30)
        if "PYTEST_CURRENT_TEST" in os.environ:
            print(self.log()[-2000:])

    def log(self):
        return (self.folder / "log").read_text(errors="replace")


class Node(Server):
    def __init__(self, folder, settings, program=SUVNODE, port=NODE_PORT, **options):
        self.config = folder / "suvnode.toml"
        super().__init__(folder, port, program, "serve", "--config", self.config, **options)
        self.config.write_text(f"data_dir = 'data'\n{settings}")

    def __enter__(self):
        starts = self.log().count("ready: ") if (self.folder / "log").exists() else 0
        super().__enter__()
        until(lambda: self.log().count("ready: ") > starts or self.process.poll() is not None, "the node")
        return self

    def run(self, *arguments, **options):
        return suvnode(*arguments, "--config", self.config, **options)

    def jobs(self):
        return json.loads(self.run("jobs", "list", "--json", check=False).stdout or "[]")

    def reaches(self, *states):
        """Waits until the jobs, the newest first, are in these states, and shows the newest."""
        until(lambda: tuple(job["state"] for job in self.jobs()) == states, states)
        return json.loads(self.run("jobs", "show", self.jobs()[0]["id"], "--json").stdout)


def storescu(*arguments, called="SUVNODE", port=NODE_PORT, options=(), **settings):
    return dcmtk("storescu", "-aec", called, "+sd", "+r", *options, "127.0.0.1", port, *arguments, **settings)


class Orthanc(Server):
    def __init__(self, folder, env=None, **settings):
        super().__init__(folder, WEB_PORT, "/usr/sbin/Orthanc", folder / "orthanc.json", env=env)
        defaults = {
            "DicomAet": "PACS",
            "DicomPort": PACS_PORT,
            "HttpPort": WEB_PORT,
            "StorageDirectory": str(folder / "storage"),
            "AuthenticationEnabled": False,
            "DicomModalities": {"node": ["SUVNODE", "127.0.0.1", NODE_PORT]},
            "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
        }
        (folder / "orthanc.json").write_text(json.dumps(defaults | settings))

    def __enter__(self):
        super().__enter__()
        until(lambda: "Orthanc has started" in self.log(), "Orthanc")
        return self

    def fetch(self, path, body=None, headers=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        request = urllib.request.Request(f"http://127.0.0.1:{WEB_PORT}{path}", body, headers or {})
        with opener.open(request, timeout=120) as response:
            return response.read()

    def ask(self, path, body=None):
        return json.loads(self.fetch(path, body and json.dumps(body).encode()))

    def upload(self, *folders):
        for path in (path for folder in folders for path in sorted(folder.rglob("*.dcm"))):
            self.fetch("/instances", path.read_bytes())

    def files(self, modality):
        query = {"Level": "Instance", "Query": {"Modality": modality}}
        return [self.fetch(f"/instances/{name}/file") for name in self.ask("/tools/find", query)]
