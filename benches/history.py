"""A million jobs of history: the dashboard's answers, and the queue."""

import datetime
import json
import statistics
import time
from functools import partial
from pathlib import Path

from programs import HTTP, PACS, Node, request, run, storescu
from services import database, postgres, sql
from studies import small_study

from .measure import Rows

JOBS, QUEUED = 1_000_000, 20_000

#: Copies of one real job over three years, from 20 scanners, one of which was retired after a month.
FILL = f"""
set session_replication_role = replica;
set maintenance_work_mem = '1GB';
create temp table indexes as select indexname, indexdef from pg_indexes
    where tablename in ('jobs', 'studies', 'job_events') and indexname not like '%key';
select 'drop index ' || indexname from indexes \\gexec
insert into studies (uid, patient_id, patient_name, accession_number, sender, changed, has_files)
select '2.25.' || n, 'P' || n / 3, 'Family' || n % 5000 || '^Given', 'A' || n,
       case when n < 30000 then 'RETIRED' else 'PET' || n % 19 end, false, false
from generate_series(2, {JOBS + QUEUED}) as n;
insert into jobs (study_id, pet_series_uid, state, sender, created_at, choice, report, timings)
select studies.id, '1',
       (case when n > {JOBS} then 'queued' when n % 200 = 0 then 'failed' else 'done' end)::job_state,
       studies.sender, now() - ({JOBS + QUEUED} - n) * interval '90 s', first.choice,
       case when n > {JOBS} - 2000 then first.report else '{{"headline": "The model marked 1 lesion"}}' end,
       first.timings
from studies, lateral (select substr(uid, 6)::int as n) as number, jobs as first
where first.id = 1 and uid like '2.25.%';
insert into job_events (job_id, text) select id, 'done' from jobs;
update node set paused = true;
select indexdef from indexes \\gexec
vacuum analyze;
checkpoint;
"""


def with_a_million_jobs(scratch: Path) -> Rows:
    scratch.chmod(0o777)
    with postgres(scratch, "max_wal_size=8GB", "max_connections=300"):
        with Node(scratch / "node", database() + HTTP + PACS + "[timing]\nwait_for_missing = '1s'") as node:
            storescu(small_study(scratch / "study"))
            node.reaches("delivering")
            sql(FILL)
            month = datetime.date.today() - datetime.timedelta(400)
            queries = [
                "",
                "state=failed",
                "state=cancelled",
                "patient_id=P1234",
                "accession=A500000",
                "study_uid=2.25.77",
                "q=family42",
                "q=nobody",
            ]
            queries += [
                "sender=RETIRED",
                "sender=RETIRED&state=failed",
                f"from={month}&until={month}",
                "before=400000",
                "limit=1000",
            ]
            asks = {
                path: partial(_get, path)
                for path in [
                    "/",
                    "/?q=A500000",
                    "/jobs/1",
                    "/metrics",
                    *(f"/api/v1/jobs?{query}" for query in queries),
                ]
            }
            for name, ask in (
                asks | {"suvnode jobs list A500000": partial(node.run, "jobs", "list", "A500000")}
            ).items():
                times = []
                for _ in range(11):
                    started = time.perf_counter()
                    ask()
                    times.append(1000 * (time.perf_counter() - started))
                yield {"measure": f"`{name}`, ms", "median": statistics.median(times), "worst": max(times)}
        sql("update node set paused = false")
        queue = json.loads(
            run(
                "cargo", "bench", "--quiet", "--offline", "--bench", "queue", "--", node.config, timeout=1800
            ).stdout
        )
        yield {"measure": "jobs a second", "median": queue["jobs a second"], "worst": ""}
        yield {
            "measure": "from queued to started, ms",
            "median": queue["median start ms"],
            "worst": queue["worst start ms"],
        }


def _get(path: str) -> None:
    status, _, body = request(path)
    assert status == 200, body
