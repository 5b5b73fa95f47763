alter table node
    add column paused boolean not null default false,
    add column has_webhook boolean not null default false;

alter table studies add column patient_name text not null default '';
update studies set patient_name = coalesce((
    select header -> 'patient' ->> 'name' from images join series on series.id = series_id
    where study_id = studies.id limit 1
), '');
create index on studies (lower(patient_id));
create index on studies (lower(accession_number));
create index on studies (lower(split_part(patient_name, '^', 1)));

alter table jobs
    -- The study's, repeated so that one index can find a sender's latest jobs.
    add column sender text not null default '',
    -- Fetched studies have -1, and an administrator can raise any job to 1.
    add column priority smallint not null default 0,
    -- An administrator's choice, in place of the rule's.
    add column recipes text[],
    add column state_since timestamptz not null default now(),
    -- The process that last ran it, and how far that has come.
    add column worker text,
    add column progress jsonb;
update jobs set sender = studies.sender, priority = -(only_destinations is not null)::int, state_since = created_at
from studies where studies.id = study_id;
drop index jobs_id_idx;
create index on jobs (priority desc, lost_tries, id) where state = 'queued';
create index on jobs (created_at, id);
create index on jobs (state, created_at, id);
create index on jobs (sender, created_at, id);
create index on jobs (sender, state, created_at, id);
create index on jobs (state, state_since) where state in ('waiting', 'queued', 'running', 'delivering');
-- The queue's index is small and the table is large, so by default it would be cleaned far too rarely.
alter table jobs set (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000);
create index on deliveries (destination) where state = 'failed';

-- Each `suvnode serve`, as of its last heartbeat.
create table processes (
    name text primary key,
    version text not null,
    roles text[] not null,
    spool text not null,
    destinations text[] not null,
    -- The recipes that it can run.
    recipes text[] not null,
    status jsonb not null,
    started_at timestamptz not null default now(),
    seen_at timestamptz not null default now()
);

create table destination_health (
    name text primary key,
    last_success_at timestamptz,
    -- Null since the last success.
    failure jsonb
);

-- Jobs that have ended, until the webhook has been told.
create table webhook_calls (
    id bigint generated always as identity primary key,
    job_id bigint not null references jobs on delete cascade,
    state job_state not null,
    at timestamptz not null default now(),
    tries integer not null default 0,
    due_at timestamptz not null default now(),
    failure jsonb
);
create index on webhook_calls (due_at);
create index on webhook_calls (job_id);

create table audit (
    id bigint generated always as identity primary key,
    at timestamptz not null default now(),
    who text not null,
    source text not null,
    action text not null,
    job_id bigint,
    detail text not null
);
create index on audit (who, action, at);
create index on audit (job_id, id) where job_id is not null;

create table sessions (
    digest bytea primary key,
    -- Of the token that opened it, so that it ends when that token is changed.
    token_digest bytea not null,
    expires_at timestamptz not null
);

create function prepare_job() returns trigger language plpgsql as $$
begin
    if tg_op = 'INSERT' then
        select sender, -(only_destinations is not null)::int into new.sender, new.priority
        from studies where id = new.study_id;
    elsif new.state <> old.state then
        new.state_since = now();
        new.progress = null;
    end if;
    return new;
end $$;

create trigger prepare_job before insert or update of state on jobs
for each row execute function prepare_job();

create or replace function record_job_change() returns trigger language plpgsql as $$
begin
    -- A waiting job's reason changes with every image, which is not history.
    if tg_op = 'INSERT' or new.state <> old.state then
        insert into job_events (job_id, text)
        values (new.id, new.state || coalesce(
            case when new.state = 'running' then ' on ' || new.worker else ': ' || (new.reason ->> 'message') end, ''));
        if new.state in ('done', 'failed', 'skipped', 'cancelled') then
            insert into webhook_calls (job_id, state) select new.id, new.state from node where has_webhook;
        end if;
        -- Commits that notify wait for each other, so only those that make work do.
        if new.state in ('queued', 'delivering', 'failed') then
            perform pg_notify('suvnode', new.state::text);
        end if;
    end if;
    return null;
end $$;
