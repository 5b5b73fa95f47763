"""A Postgres and an S3 server of the test's own."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from programs import ROOT, UNPRIVILEGED, is_listening, run, until

POSTGRES_PORT, S3_PORT = 5432, 8333
WEED = ROOT / "target/seaweedfs/bin/weed"
NEWER_POSTGRES = ROOT / "target/postgres-new/bin"


def database(host="127.0.0.1"):
    return f"[database]\nurl = 'postgres://suvnode@{host}:{POSTGRES_PORT}/postgres'\n"


def bucket(host="127.0.0.1", secret="secret"):
    url = f"s3://suvnode/spool?endpoint=http://{host}:{S3_PORT}"
    return f"[storage]\nurl = '{url}'\naccess_key_id = 'id'\nsecret_access_key = '{secret}'\n"


def sql(text):
    """The rows that `text` gives, each as one line."""
    options = "--no-psqlrc", "-qAt", "-v", "ON_ERROR_STOP=1", "-h", "127.0.0.1", "-U", "suvnode", "postgres"
    return run("psql", *options, input=text, timeout=1800).stdout.splitlines()


@contextmanager
def background(log, *command, stop=subprocess.Popen.kill, **options):
    with (
        open(log, "a") as file,
        subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options) as process,
    ):
        try:
            yield process
        finally:
            stop(process)


@contextmanager
def postgres(open_folder, *settings):
    programs = max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=Path(shutil.which("initdb") or "")
    ).parent
    data, as_user = open_folder / "postgres", {"cwd": "/", **UNPRIVILEGED}
    run(
        programs / "initdb",
        "--no-sync",
        "-U",
        "suvnode",
        "-A",
        "trust",
        "-E",
        "UTF8",
        "--no-locale",
        data,
        **as_user,
    )
    with open(data / "pg_hba.conf", "a") as access:
        access.write("host all all 10.0.0.0/8 trust\n")
    options = [f"--{setting}" for setting in ("listen_addresses=*", "unix_socket_directories=", *settings)]
    with background(
        open_folder / "postgres.log",
        programs / "postgres",
        "-D",
        data,
        *options,
        stop=lambda server: server.send_signal(3),
        **as_user,
    ):
        until(lambda: run("pg_isready", "-h", "127.0.0.1", check=False).returncode == 0, "Postgres")
        yield


@contextmanager
def seaweedfs(folder):
    folder.mkdir(exist_ok=True)
    identity = {
        "name": "node",
        "credentials": [{"accessKey": "id", "secretKey": "secret"}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = [
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-volume.port=8081",
        "-volume.max=40",
        "-master.volumeSizeLimitMB=256",
    ]
    options += [
        "-master.telemetry=false",
        "-master.electionTimeout=1s",
        "-s3",
        "-s3.ip.bind=0.0.0.0",
        f"-s3.config={folder / 's3.json'}",
    ]
    with background(folder / "log", WEED, "server", *options, cwd=folder) as server:
        until(lambda: is_listening(S3_PORT), "SeaweedFS")
        run(WEED, "shell", "-master=127.0.0.1:9333", input="s3.bucket.create -name suvnode\n")
        yield server
