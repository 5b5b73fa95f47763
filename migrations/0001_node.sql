-- Every change that spans several of a study's rows locks the study's row first.

create table node (
    only_row boolean primary key default true check (only_row),
    -- Waits for missing images count from here at the earliest: none could come before.
    receiving_since timestamptz not null default now()
);
insert into node default values;

create table studies (
    id bigint generated always as identity primary key,
    uid text not null unique,
    patient_id text not null,
    accession_number text not null,
    sender text not null,
    -- Set for a fetched study: it runs behind live work, and goes to these destinations alone.
    only_destinations text[],
    last_image_at timestamptz not null default now(),
    -- The last arrival or delivery, from which retention counts.
    active_at timestamptz not null default now(),
    -- Something has happened that the assembler has not seen. Nothing is delivered meanwhile.
    changed boolean not null default true,
    look_at timestamptz,
    has_files boolean not null default true
);
create index on studies (look_at) where look_at is not null;
create index on studies (active_at) where has_files;

create table series (
    id bigint generated always as identity primary key,
    study_id bigint not null references studies,
    uid text not null,
    -- Whether the association that last brought it images was released, with none refused.
    released boolean not null default false,
    unique (study_id, uid)
);

-- Of the files with one SOP Instance UID, one is used. A differing one is a conflict until an
-- administrator chooses.
create type image_role as enum ('used', 'conflict', 'set_aside');

create table images (
    id bigint generated always as identity primary key,
    series_id bigint not null references series,
    sop_uid text not null,
    digest bytea not null,
    role image_role not null,
    -- Null once purged: the row outlives its file.
    spool_key uuid,
    header jsonb not null,
    conflict jsonb,
    received_at timestamptz not null default now(),
    unique (series_id, sop_uid, digest)
);
create unique index on images (series_id, sop_uid) where role = 'used';

create type job_state as enum (
    'waiting', 'queued', 'running', 'delivering', 'done', 'failed', 'skipped', 'cancelled', 'superseded'
);

create table jobs (
    id bigint generated always as identity primary key,
    study_id bigint not null references studies,
    -- Empty in the row that stands for a study with no usable PET.
    pet_series_uid text not null,
    revision integer not null default 1,
    replaces bigint references jobs,
    state job_state not null default 'waiting',
    -- Why it waits, failed or was skipped: a code and a message.
    reason jsonb,
    choice jsonb,
    -- A failure that is known before any computing; the worker only writes its notice.
    refusal jsonb,
    corrections jsonb not null default '{}',
    -- An administrator's retry runs with what there is.
    forced boolean not null default false,
    -- How long no image must have come before delivery begins.
    quiet interval not null default '0',
    lost_tries integer not null default 0,
    lease uuid,
    lease_until timestamptz,
    report jsonb,
    timings jsonb not null default '[]',
    created_at timestamptz not null default now(),
    delivery_began_at timestamptz,
    unique (study_id, pet_series_uid, revision)
);
create index on jobs (id) where state in ('queued', 'running');

create table job_events (
    id bigint generated always as identity primary key,
    job_id bigint not null references jobs on delete cascade,
    at timestamptz not null default clock_timestamp(),
    text text not null
);
create index on job_events (job_id);

create table results (
    id bigint generated always as identity primary key,
    job_id bigint not null references jobs on delete cascade,
    name text not null,
    -- Null for a file that is not DICOM.
    object jsonb,
    spool_key uuid
);
create index on results (job_id);
create index on results ((object ->> 'sop_uid'));

create type delivery_state as enum ('pending', 'committing', 'done', 'failed', 'cancelled');

-- One file for one destination: a job's result, or with no job, a forwarded source object.
create table deliveries (
    id bigint generated always as identity primary key,
    study_id bigint not null references studies,
    job_id bigint references jobs on delete cascade,
    destination text not null,
    name text not null,
    sop_uid text,
    spool_key uuid not null,
    state delivery_state not null default 'pending',
    tries integer not null default 0,
    -- When it may be tried next. Claiming it moves this on, and so serves as the lease.
    due_at timestamptz not null default now(),
    -- The last error, or the warning that it was taken with.
    remark jsonb,
    transaction_uid text,
    done_at timestamptz
);
create index on deliveries (destination, due_at) where state in ('pending', 'committing');
create index on deliveries (study_id, destination) where state in ('pending', 'committing', 'failed');
create index on deliveries (study_id);
create index on deliveries (job_id);
create index on deliveries (transaction_uid) where transaction_uid is not null;

-- Studies that `suvnode fetch` has asked the PACS for.
create table fetches (
    study_uid text primary key,
    destinations text[] not null,
    expires_at timestamptz not null
);

-- Files that no row refers to any more, until they are deleted.
create table garbage (spool_key uuid primary key);

create function record_job_change() returns trigger language plpgsql as $$
begin
    -- A waiting job's reason changes with every image, which is not history.
    if tg_op = 'INSERT' or new.state <> old.state then
        insert into job_events (job_id, text)
        values (new.id, new.state || coalesce(': ' || (new.reason ->> 'message'), ''));
        perform pg_notify('suvnode', '');
    end if;
    return null;
end $$;

create trigger record_job_change after insert or update of state on jobs
for each row execute function record_job_change();
