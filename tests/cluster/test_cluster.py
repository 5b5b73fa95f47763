"""Two receivers and three workers, each on a host of its own, while the workers fail in every way."""

import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pydicom
from programs import NODE_PORT, PACS_PORT, SUVNODE, dcmtk, run, until
from services import background, bucket, database, postgres, seaweedfs, sql
from studies import small_study

STUDIES = 100
POSTGRES, S3, PACS = "10.1.0.1", "10.1.0.2", "10.1.0.3"
PAST_THE_LEASE_S = 13
SETTINGS = f"""{database(POSTGRES)}{bucket(S3)}
[dicom]
listen = '0.0.0.0:{NODE_PORT}'
[timing]
quiet = '1s'
[inference]
threads = 1
[[senders]]
ae_title = 'STORESCU'
[[rules]]
name = 'all'
recipes = ['suv4']
[[destinations]]
name = 'pacs'
url = 'dicom://PACS@{PACS}:{PACS_PORT}'
"""
ONE_SET = Counter(["SEG", "RTSTRUCT", "SR", "OT"])


def ip(line):
    run("ip", *line.split(), env={"PATH": f"{os.environ['PATH']}:/usr/sbin"})


class Host:
    """A network namespace with one suvnode in it, linked to the test's own, where the services are."""

    def __init__(self, name, number, role, folder, stack):
        self.name, self.address, self.log = name, f"10.0.{number}.2", folder / f"{name}.log"
        for line in (
            f"netns add {name}",
            f"link add {name} type veth peer name eth0 netns {name}",
            f"address add 10.0.{number}.1/24 dev {name}",
            f"link set {name} up",
            f"-n {name} address add {self.address}/24 dev eth0",
            f"-n {name} link set eth0 up",
            f"-n {name} route add 10.1.0.0/24 via 10.0.{number}.1",
        ):
            ip(line)
        (folder / f"{name}.toml").write_text(f"data_dir = '{name}'\n{SETTINGS}")
        command = SUVNODE, "serve", "--role", role, "--config", folder / f"{name}.toml"
        self.process = stack.enter_context(
            background(self.log, "nsenter", f"--net=/run/netns/{name}", *command)
        )

    def job(self):
        return next(
            iter(sql(f"select id from jobs where state = 'running' and worker like '%/{self.name}'")), None
        )

    def freeze_in_a_job(self):
        """Stops the process at a moment when it holds a job, and gives that job."""

        def attempt():
            self.process.send_signal(signal.SIGSTOP)
            job = self.job()
            if job and self.job() == job:
                return job
            self.process.send_signal(signal.SIGCONT)

        return until(attempt, f"{self.name} to hold a job")

    @contextmanager
    def cut_off_from(self, address):
        ip(f"-n {self.name} route add blackhole {address}")
        yield
        ip(f"-n {self.name} route del blackhole {address}")


def runners(job):
    return [
        text.rsplit("/")[-1]
        for text in sql(
            f"select text from job_events where job_id = {job} and text like 'running%' order by id"
        )
    ]


def test_each_study_gets_exactly_one_set_of_results(tmp_path):
    with ExitStack() as stack, ThreadPoolExecutor(2) as senders:
        run("mount", "-t", "tmpfs", "tmpfs", "/run")
        for address in (POSTGRES, S3, PACS):
            ip(f"address add {address} dev lo")
        open_folder = Path(stack.enter_context(TemporaryDirectory()))
        open_folder.chmod(0o777)
        stack.enter_context(postgres(open_folder))
        stack.enter_context(seaweedfs(tmp_path / "s3"))
        (tmp_path / "pacs").mkdir()
        stack.enter_context(
            background(
                tmp_path / "pacs.log",
                "/usr/bin/storescp",
                "--fork",
                "-od",
                tmp_path / "pacs",
                PACS_PORT,
                env={"TCP_NODELAY": "1"},
            )
        )
        # They start together, so they also migrate together.
        receivers = [
            Host(f"receiver{number}", number, "receiver,deliverer", tmp_path, stack) for number in (1, 2)
        ]
        killed, frozen, isolated = (
            Host(f"worker{number}", number, "worker", tmp_path, stack) for number in (3, 4, 5)
        )
        for host in (*receivers, killed, frozen, isolated):
            until(
                lambda host=host: "ready: " in host.log.read_text() or "error" in host.log.read_text(),
                host.name,
            )
            assert host.process.poll() is None, host.log.read_text()
        studies = [sorted(small_study(tmp_path / f"study-{number}").iterdir()) for number in range(STUDIES)]
        unsent = iter(studies)

        def send(count):
            """Every other image of each study goes to each receiver."""
            batch = [study for _, study in zip(range(count), unsent, strict=False)]
            halves = ([path for study in batch for path in study[side::2]] for side in (0, 1))
            return [
                senders.submit(
                    dcmtk,
                    "storescu",
                    "-aec",
                    "SUVNODE",
                    receiver.address,
                    NODE_PORT,
                    *half,
                    env={"TCP_NODELAY": "1"},
                )
                for receiver, half in zip(receivers, halves, strict=True)
            ]

        sent = send(30)
        orphaned = killed.freeze_in_a_job()
        killed.process.kill()
        stalled = frozen.freeze_in_a_job()
        time.sleep(PAST_THE_LEASE_S)
        until(
            lambda: sql(f"select 1 from jobs where id = {stalled} and report is not null"),
            "another worker to finish the frozen one's job",
        )
        frozen.process.send_signal(signal.SIGCONT)

        sent += send(30)
        stranded = isolated.freeze_in_a_job()
        with isolated.cut_off_from(POSTGRES):
            isolated.process.send_signal(signal.SIGCONT)
            until(lambda: runners(stranded)[-1] == frozen.name, "the cut-off worker's job to be taken over")
        with isolated.cut_off_from(S3):
            sent += send(STUDIES)
            until(lambda: "spool-unavailable" in isolated.log.read_text(), "the worker to miss its bucket")
        for sending in sent:
            sending.result()
        until(
            lambda: sql("select state, count(*) from jobs group by 1") == [f"done|{STUDIES}"],
            "every job",
            300,
        )

        for job, host in ((orphaned, killed), (stalled, frozen), (stranded, isolated)):
            assert host.name in runners(job)[:-1], (job, runners(job))
        assert sql("select count(*) from images") == [str(sum(map(len, studies)))]
        received = {pydicom.dcmread(study[0]).StudyInstanceUID: Counter() for study in studies}
        for path in (tmp_path / "pacs").iterdir():
            result = pydicom.dcmread(path, stop_before_pixels=True)
            received[result.StudyInstanceUID][result.Modality] += 1
        assert list(received.values()) == [ONE_SET] * STUDIES
