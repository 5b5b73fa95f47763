"""The spool keeps the same promises on a disk and in S3, and what is stored outlives moves and upgrades."""

import hashlib
import json
import os
import signal

import pytest
from programs import PACS, QUICK, ROOT, Node, folder_destination, storescu, suvnode, until
from services import NEWER_POSTGRES, bucket, database, postgres, seaweedfs, sql
from studies import read_series, small_study, write
from test_administration import SUV4, jobs

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("s3")) as server:
        yield server


def in_bucket(name, **options):
    return bucket(**options).replace("/spool?", f"/{name}?")


@pytest.fixture(params=["disk", pytest.param("s3", marks=slow)])
def spool(request, tmp_path):
    if request.param == "s3":
        request.getfixturevalue("s3")
    return in_bucket(tmp_path.name) if request.param == "s3" else "[storage]\n"


def objects(node, tmp_path):
    """The content of each object in the node's spool."""
    node.run("backup", tmp_path / "copy")
    return [path.read_bytes() for path in (tmp_path / "copy/spool").glob("*/*")]


def results(node, job, folder):
    node.run("jobs", "download", job, "--out", folder)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_what_was_acknowledged_outlives_a_kill_and_is_forwarded_as_it_came(spool, start_node, tmp_path):
    study, archive = small_study(tmp_path / "study"), tmp_path / "archive"
    node = start_node(spool + SUV4 + folder_destination("archive", archive) + "forward_source = true")
    storescu(study)
    node.process.kill()
    node.process.wait()
    node.__enter__().reaches("done")
    sent, forwarded = (read_series(folder, "PT") for folder in (study, next(archive.glob("*/source"))))
    assert forwarded == sent and len(list(archive.glob("*/job-1/*.dcm"))) == 4


def test_a_repeat_is_dropped_and_a_different_copy_is_kept_aside(spool, start_node, tmp_path):
    study, node = small_study(tmp_path / "study"), start_node(spool + QUICK + SUV4)
    storescu(study)
    node.reaches("done")
    count = len(objects(node, tmp_path))
    storescu(study, options=("-xi",))
    assert len(objects(node, tmp_path)) == count
    image = read_series(study, "PT")[0]
    image.RescaleSlope = 2
    storescu(write([image], tmp_path / "changed"))
    until(lambda: (node.jobs()[0]["reason"] or {}).get("code") == "conflicting-copies", "the conflict")


def test_a_large_object_arrives_whole_and_retention_empties_the_spool(spool, start_node, tmp_path):
    image = read_series(small_study(tmp_path / "study"), "CT")[0]
    image.add_new(0x7FE10010, "LO", "PADDING")
    image.add_new(0x7FE11000, "OB", os.urandom(25 << 20))
    node = start_node(spool + "retention = '4s'\n" + QUICK + SUV4)
    storescu(write([image], tmp_path / "large"))
    (kept,) = objects(node, tmp_path)
    assert kept.endswith(image[0x7FE11000].value)
    until(lambda: not objects(node, tmp_path), "the purge")


@slow
def test_while_the_bucket_is_away_nothing_is_acknowledged_and_wrong_keys_stop_the_start(
    s3, start_node, tmp_path
):
    (tmp_path / "wrong.toml").write_text("data_dir = 'wrong'\n" + in_bucket("away", secret="wrong"))
    assert "spool-unavailable" in suvnode("serve", "--config", tmp_path / "wrong.toml", check=False).stderr
    node, study = start_node(in_bucket("away") + QUICK + SUV4), small_study(tmp_path / "study")
    s3.send_signal(signal.SIGSTOP)
    try:
        refused = storescu(next(study.iterdir()), options=("-v",), check=False)
    finally:
        s3.send_signal(signal.SIGCONT)
    assert "OutOfResources" in refused.stdout + refused.stderr
    storescu(study)
    node.reaches("done")


@slow
def test_a_local_spool_moves_into_a_bucket(s3, tmp_path):
    with Node(tmp_path, QUICK + SUV4) as node:
        storescu(small_study(tmp_path / "a"))
        node.reaches("done")
        (tmp_path / "next.toml").write_text("data_dir = 'data'\n" + in_bucket("moved"))
        suvnode("spool", "import", tmp_path / "data/spool", "--config", tmp_path / "next.toml")
        storescu(small_study(tmp_path / "b"))
        node.reaches("done", "done")
        before = results(node, 2, tmp_path / "before")
    moved = Node(tmp_path, in_bucket("moved") + QUICK + SUV4)
    assert "Copied 30 object(s), of the 60" in moved.run("spool", "import", tmp_path / "data/spool").stdout
    (tmp_path / "data/spool").rename(tmp_path / "old-spool")
    with moved:
        assert results(moved, 2, tmp_path / "after") == before
        jobs(moved, "retry", 1)
        moved.reaches("done", "done")


@pytest.mark.parametrize("onto", ["the same", "a server", pytest.param("a newer major", marks=slow)])
def test_a_backup_brings_back_every_job_and_result(onto, tmp_path, open_folder, cleanup):
    with Node(tmp_path / "old", QUICK + SUV4 + PACS) as old:
        for name in "ab":
            storescu(small_study(tmp_path / name))
        old.reaches("delivering", "delivering")
        until(lambda: "job=1 code" in old.log(), "a try at delivering")
        jobs(old, "cancel", 1)
        before = jobs(old, "show", 1), results(old, 2, tmp_path / "before")
        old.run("backup", tmp_path / "backup")
        assert "data-dir-in-use" in old.run("restore", tmp_path / "backup", check=False).stderr
    assert "database-not-empty" in old.run("restore", tmp_path / "backup", check=False).stderr

    if onto == "a server":
        cleanup.enter_context(postgres(open_folder))
    path = {"PATH": f"{NEWER_POSTGRES}:{os.environ['PATH']}"} if onto == "a newer major" else {}
    settings = (
        database() * (onto == "a server") + QUICK + SUV4 + folder_destination("pacs", tmp_path / "pacs")
    )
    new = Node(tmp_path / "new", settings, env=os.environ | path)
    new.run("restore", tmp_path / "backup", env=path)
    with new:
        new.reaches("done", "cancelled")
        assert (jobs(new, "show", 1), results(new, 2, tmp_path / "after")) == before
        assert {
            path.name: path.read_bytes() for path in tmp_path.glob("pacs/*/job-2/*.dcm")
        }.items() <= before[1].items()
        jobs(new, "retry", 1)
        new.reaches("done", "done", "superseded")
    if path:
        old_major, new_major = (
            int((tmp_path / name / "data/postgres/data/PG_VERSION").read_text()) for name in ("old", "new")
        )
        assert new_major > old_major


def test_a_database_of_the_first_release_opens_whole(start_node, open_folder, cleanup):
    cleanup.enter_context(postgres(open_folder))
    first = (ROOT / "migrations/0001_node.sql").read_text()
    checksum = hashlib.sha384(first.encode()).hexdigest()
    header = json.dumps({"patient": {"name": "Early^Bird"}})
    sql(f"""{first};
        create table _sqlx_migrations (version bigint primary key, description text not null,
            installed_on timestamptz not null default now(), success boolean not null,
            checksum bytea not null, execution_time bigint not null);
        insert into _sqlx_migrations values (1, 'node', now(), true, '\\x{checksum}', 0);
        insert into studies (uid, patient_id, accession_number, sender, only_destinations, changed)
            values ('1.2', 'P', 'A', 'PET1', '{{}}', false);
        insert into series (study_id, uid) values (1, '1.2.3');
        insert into images (series_id, sop_uid, digest, role, header)
            values (1, '1.2.3.4', '', 'used', '{header}');
        insert into jobs (study_id, pet_series_uid, state) values (1, '1.2.3', 'done');""")
    node = start_node(database() + SUV4)
    (job,) = jobs(node, "list", "early", "--sender", "PET1")
    assert (job["state"], job["priority"], job["patient_name"]) == ("done", -1, "Early^Bird")
    assert [event["text"] for event in jobs(node, "show", 1)["events"]] == ["done"]
