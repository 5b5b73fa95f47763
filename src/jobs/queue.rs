//! The job queue: claims, leases, and the one transaction that publishes an attempt.

use sqlx::types::Json;
use uuid::Uuid;

use super::{Database, JobState, LEASE, Result, StoredImage, images, json, lock_study};
use crate::failure::Failure;
use crate::progress::StageTime;
use crate::results::{ObjectId, Revision};
use crate::scan::suv::Corrections;
use crate::study::Choice;

/// The right to run a job, for as long as its lease is renewed.
pub struct Claim {
    pub job_id: i64,
    study_id: i64,
    lease: Uuid,
    pub choice: Choice,
    pub refusal: Option<Failure>,
    pub corrections: Corrections,
    pub lost_tries: i32,
    /// How the last try was lost.
    pub last_loss: Option<Failure>,
    pub revision: Revision,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
pub struct JobProgress {
    pub stage: String,
    pub done: usize,
    /// Zero if the stage has no count.
    pub total: usize,
}

impl std::fmt::Display for JobProgress {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.total {
            0 => write!(f, "{}", self.stage),
            total => write!(f, "{}, {} of {total}", self.stage, self.done),
        }
    }
}

#[derive(serde::Serialize)]
pub struct StoredResult {
    pub name: String,
    pub object: Option<ObjectId>,
    pub spool_key: Uuid,
    pub destinations: Vec<String>,
}

pub struct Ending {
    /// `Delivering` for results; `Failed` or `Skipped` for a notice.
    pub state: JobState,
    pub reason: Option<Failure>,
    pub report: Option<serde_json::Value>,
    pub timings: Vec<StageTime>,
    pub results: Vec<StoredResult>,
}

impl Database {
    /// Puts each job whose lease has run out back in the queue, at the cost of a try.
    pub async fn expire_leases(&self) -> Result<()> {
        sqlx::query!(
            "update jobs set state = 'queued', lease = null, lost_tries = lost_tries + 1
             where id in (select id from jobs where state = 'running' and lease_until < now() for no key update skip locked)"
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    /// The recipes that queued jobs name, apart from those that are `known`.
    pub async fn other_queued_recipes(&self, known: &[String]) -> Result<Vec<String>> {
        let recipes = sqlx::query_scalar!(
            r#"select distinct recipe as "recipe!" from jobs, jsonb_array_elements_text(choice -> 'recipes') as recipe
               where state = 'queued' and recipe <> all ($1)"#,
            known,
        );
        Ok(recipes.fetch_all(&self.pool).await?)
    }

    /// The most urgent job that needs only `recipes`, or with `None`, that needs any.
    pub async fn claim(&self, worker: &str, recipes: Option<&[String]>) -> Result<Option<Claim>> {
        let lease = Uuid::new_v4();
        let job = sqlx::query!(
            r#"update jobs set state = 'running', lease = $1, lease_until = now() + make_interval(secs => $2), worker = $3
               where id = (
                   select id from jobs
                   where state = 'queued' and not (select paused from node)
                     and ($4::jsonb is null or refusal is not null or choice -> 'recipes' <@ $4)
                   order by priority desc, lost_tries, id limit 1 for no key update skip locked
               )
               returning id, study_id, revision, lost_tries, choice as "choice!: Json<Choice>", reason as "reason: Json<Failure>",
                   refusal as "refusal: Json<Failure>", corrections as "corrections: Json<Corrections>",
                   (select revision from jobs as old where old.id = jobs.replaces) as replaced_revision,
                   (select jsonb_agg(object) from results where job_id = jobs.replaces and object is not null) as "replaced: Json<Vec<ObjectId>>""#,
            lease,
            LEASE.as_secs_f64(),
            worker,
            recipes.map(json),
        );
        Ok(job.fetch_optional(&self.pool).await?.map(|job| Claim {
            job_id: job.id,
            study_id: job.study_id,
            lease,
            choice: job.choice.0,
            refusal: job.refusal.map(|json| json.0),
            corrections: job.corrections.0,
            lost_tries: job.lost_tries,
            last_loss: job.reason.map(|json| json.0),
            revision: Revision {
                number: job.revision.unsigned_abs(),
                replaces: job.replaced_revision.map(i32::unsigned_abs),
                replaced_objects: job.replaced.map(|json| json.0).unwrap_or_default(),
            },
        }))
    }

    pub async fn images_for(&self, claim: &Claim) -> Result<Vec<StoredImage>> {
        images::of_study(&self.pool, claim.study_id).await
    }

    /// False once the job has been restarted, cancelled or given to another worker.
    pub async fn renew(&self, claim: &Claim, progress: Option<JobProgress>) -> Result<bool> {
        let renewed = sqlx::query!(
            "update jobs set lease_until = now() + make_interval(secs => $3), progress = $4 where id = $1 and lease = $2 and state = 'running'",
            claim.job_id,
            claim.lease,
            LEASE.as_secs_f64(),
            progress.map(json),
        );
        Ok(renewed.execute(&self.pool).await?.rows_affected() > 0)
    }

    /// Puts the job back in the queue; with a `loss`, at the cost of one try.
    pub async fn hand_back(&self, claim: &Claim, loss: Option<&Failure>) -> Result<()> {
        sqlx::query!(
            "update jobs set state = 'queued', lease = null, reason = coalesce($3, reason), lost_tries = lost_tries + ($3 is not null)::int
             where id = $1 and lease = $2 and state = 'running'",
            claim.job_id,
            claim.lease,
            loss.map(json),
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    /// Records the results and creates their deliveries, unless the lease is lost: then the files
    /// become garbage. Safe to repeat after an error that leaves the commit in doubt.
    pub async fn publish(&self, claim: &Claim, ending: &Ending) -> Result<bool> {
        let mut transaction = self.pool.begin().await?;
        lock_study(&mut transaction, claim.study_id).await?;
        let job = sqlx::query!(
            r#"select lease, state as "state: JobState" from jobs where id = $1 for no key update"#,
            claim.job_id
        );
        let job = job.fetch_one(&mut *transaction).await?;
        if (job.lease, job.state) != (Some(claim.lease), JobState::Running) {
            let keys: Vec<_> = ending.results.iter().map(|result| result.spool_key).collect();
            sqlx::query!(
                "insert into garbage select unnest($1::uuid[]) except select spool_key from results where job_id = $2 on conflict do nothing",
                &keys,
                claim.job_id,
            )
            .execute(&mut *transaction)
            .await?;
            transaction.commit().await?;
            return Ok(false);
        }
        sqlx::query!(
            "with given as (
                 select * from rows from (jsonb_to_recordset($2) as (name text, object jsonb, spool_key uuid, destinations text[]))
                     with ordinality as given (name, object, spool_key, destinations, place)
             ), result as (
                 insert into results (job_id, name, object, spool_key) select $1, name, object, spool_key from given order by place
             )
             insert into deliveries (study_id, job_id, destination, name, sop_uid, spool_key)
             select id, $1, destination, name, object ->> 'sop_uid', spool_key from studies, given, unnest(destinations) as destination
             where id = $3 and (only_destinations is null or destination = any (only_destinations)) order by place",
            claim.job_id,
            json(&ending.results),
            claim.study_id,
        )
        .execute(&mut *transaction)
        .await?;
        sqlx::query!(
            "with study as (update studies set active_at = now(), has_files = true where id = $6)
             update jobs set lease = null, reason = $3, report = $4, timings = $5,
                 state = case when $2::job_state = 'delivering' and not exists (select from deliveries where job_id = $1) then 'done' else $2 end
             where id = $1",
            claim.job_id,
            ending.state as JobState,
            ending.reason.as_ref().map(json),
            ending.report,
            json(&ending.timings),
            claim.study_id,
        )
        .execute(&mut *transaction)
        .await?;
        transaction.commit().await?;
        Ok(true)
    }
}
