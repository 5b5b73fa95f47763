//! What an administrator can do to a job.

use sqlx::PgConnection;
use sqlx::types::Json;

use super::assembly::reopen;
use super::{Database, DatabaseError, JobState, Result, add_event, json, lock_study};
use crate::scan::suv::Corrections;

/// Which of an image's differing copies to use.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Copies {
    First,
    Latest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Retried {
    /// This many files that could not be delivered are being sent again, as they are.
    Resending(u64),
    /// The job with this ID will run.
    Rerunning(i64),
}

/// What to change before a job runs again.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Retry {
    pub corrections: Corrections,
    pub copies: Option<Copies>,
    /// Empty keeps those that it has.
    pub recipes: Vec<String>,
}

struct Held {
    study_id: i64,
    state: JobState,
    corrections: Json<Corrections>,
    has_results: bool,
}

async fn hold(connection: &mut PgConnection, job_id: i64) -> Result<Held> {
    let study_id = sqlx::query_scalar!("select study_id from jobs where id = $1", job_id)
        .fetch_optional(&mut *connection)
        .await?;
    lock_study(connection, study_id.ok_or(DatabaseError::JobNotFound(job_id))?).await?;
    let job = sqlx::query_as!(
        Held,
        r#"select study_id, state as "state: _", corrections as "corrections: _", report is not null as "has_results!"
           from jobs where id = $1 for no key update"#,
        job_id,
    );
    Ok(job.fetch_one(connection).await?)
}

impl Database {
    /// Where only deliveries are amiss and nothing is corrected, they are tried again at once.
    /// Otherwise the job runs again with what has arrived.
    pub async fn retry(&self, job_id: i64, retry: &Retry) -> Result<Retried> {
        let mut transaction = self.pool.begin().await?;
        let job = hold(&mut transaction, job_id).await?;
        if job.state == JobState::Superseded {
            return Err(DatabaseError::WrongJobState(
                job_id,
                job.state,
                "retried; retry the revision that replaced it",
            ));
        }
        look_again(&mut transaction, job.study_id).await?;
        let resent = sqlx::query!(
            "update deliveries set state = 'pending', tries = 0, due_at = now()
             where study_id = $1 and (job_id = $2 or job_id is null) and (state in ('failed', 'committing') or (state = 'pending' and tries > 0))",
            job.study_id,
            job_id,
        );
        let resent = resent.execute(&mut *transaction).await?.rows_affected();
        let changes_nothing = *retry == Retry::default();
        let retried = if resent > 0 && changes_nothing && job.has_results && job.state != JobState::Cancelled
        {
            add_event(&mut transaction, job_id, "an administrator asked to deliver again").await?;
            sqlx::query!(
                "update jobs set state = 'delivering', reason = null where id = $1 and state = 'failed'",
                job_id
            )
            .execute(&mut *transaction)
            .await?;
            Retried::Resending(resent)
        } else {
            choose_copies(&mut transaction, job_id, job.study_id, retry.copies).await?;
            let id = reopen(&mut transaction, job_id, "an administrator asked for a retry").await?;
            sqlx::query!(
                "update jobs set corrections = $2, forced = true, recipes = coalesce(nullif($3::text[], '{}'), recipes) where id = $1",
                id,
                json(retry.corrections.over(job.corrections.0)),
                &retry.recipes,
            )
            .execute(&mut *transaction)
            .await?;
            Retried::Rerunning(id)
        };
        transaction.commit().await?;
        Ok(retried)
    }

    /// Sends a job's files again, as they are, wherever `takers` says. Gives the number of deliveries.
    pub async fn resend(&self, job_id: i64, takers: impl Fn(&str) -> Vec<String>) -> Result<u64> {
        let mut transaction = self.pool.begin().await?;
        let job = hold(&mut transaction, job_id).await?;
        if matches!(
            job.state,
            JobState::Waiting | JobState::Queued | JobState::Running | JobState::Superseded
        ) {
            return Err(DatabaseError::WrongJobState(job_id, job.state, "sent again"));
        }
        let results = sqlx::query!(
            "select id, name from results where job_id = $1 and spool_key is not null order by id",
            job_id
        );
        let results = results.fetch_all(&mut *transaction).await?;
        if results.is_empty() {
            return Err(DatabaseError::NoResults(job_id));
        }
        let mut count = 0;
        for result in results {
            let added = sqlx::query!(
                "with earlier as (delete from deliveries where job_id = $1 and name = $2 and destination = any ($3))
                 insert into deliveries (study_id, job_id, destination, name, sop_uid, spool_key)
                 select $4, $1, destination, $2, object ->> 'sop_uid', spool_key from results, unnest($3::text[]) as destination where id = $5",
                job_id,
                result.name,
                &takers(&result.name),
                job.study_id,
                result.id,
            );
            count += added.execute(&mut *transaction).await?.rows_affected();
        }
        if count > 0 {
            look_again(&mut transaction, job.study_id).await?;
            add_event(&mut transaction, job_id, "an administrator asked to send the results again").await?;
            sqlx::query!(
                "update jobs set state = 'delivering', reason = null where id = $1 and report is not null",
                job_id
            )
            .execute(&mut *transaction)
            .await?;
        }
        transaction.commit().await?;
        Ok(count)
    }

    /// Lets a job that has not started go before all that have not been raised.
    pub async fn raise_priority(&self, job_id: i64) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        let job = hold(&mut transaction, job_id).await?;
        if !matches!(job.state, JobState::Waiting | JobState::Queued) {
            return Err(DatabaseError::WrongJobState(job_id, job.state, "moved up the queue"));
        }
        sqlx::query!("update jobs set priority = 1 where id = $1", job_id).execute(&mut *transaction).await?;
        add_event(&mut transaction, job_id, "an administrator raised its priority").await?;
        Ok(transaction.commit().await?)
    }

    /// While the queue is paused no job starts. Receiving and delivering go on.
    pub async fn set_paused(&self, paused: bool) -> Result<()> {
        sqlx::query!("update node set paused = $1", paused).execute(&self.pool).await?;
        Ok(())
    }

    /// Stops a job and gives up what has not been delivered. This is also the administrator's word
    /// that a failed study's files may be purged.
    pub async fn cancel(&self, job_id: i64) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        let job = hold(&mut transaction, job_id).await?;
        let has_ended_well = matches!(
            job.state,
            JobState::Done | JobState::Skipped | JobState::Superseded | JobState::Cancelled
        );
        let given_up = sqlx::query!(
            "with unsent as (
                 update deliveries set state = 'cancelled'
                 where study_id = $1 and state in ('pending', 'committing', 'failed')
                   and (job_id = $2 or (job_id is null and (state = 'failed' or $3)))
                 returning id
             ), copies as (
                 update images set role = 'set_aside' from series where series.id = series_id and study_id = $1 and role = 'conflict' and $3
                 returning images.id
             ), study as (
                 update studies set active_at = now() where id = $1
             )
             select id from unsent union all select id from copies",
            job.study_id,
            job_id,
            has_ended_well,
        );
        let given_up = given_up.fetch_all(&mut *transaction).await?.len();
        if has_ended_well && given_up == 0 {
            return Err(DatabaseError::WrongJobState(job_id, job.state, "cancelled"));
        }
        add_event(&mut transaction, job_id, "an administrator cancelled what was left to do").await?;
        if !has_ended_well {
            sqlx::query!("update jobs set state = 'cancelled', lease = null where id = $1", job_id)
                .execute(&mut *transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }
}

/// The assembler looks before anything is sent, and withholds again what it must.
async fn look_again(connection: &mut PgConnection, study_id: i64) -> Result<()> {
    sqlx::query!(
        "update studies set changed = true, look_at = now(), active_at = now() where id = $1",
        study_id
    )
    .execute(connection)
    .await?;
    Ok(())
}

async fn choose_copies(
    connection: &mut PgConnection,
    job_id: i64,
    study_id: i64,
    copies: Option<Copies>,
) -> Result<()> {
    let latest = sqlx::query_scalar!(
        r#"select max(images.id) as "id!" from images join series on series.id = series_id
           where study_id = $1 and role = 'conflict' group by series_id, sop_uid"#,
        study_id,
    );
    let latest = latest.fetch_all(&mut *connection).await?;
    if copies.is_none() && !latest.is_empty() {
        return Err(DatabaseError::CopiesUndecided(job_id));
    }
    let use_latest = copies == Some(Copies::Latest);
    sqlx::query!(
        "update images set role = 'set_aside'
         where (series_id, sop_uid) in (select series_id, sop_uid from images where id = any ($1)) and (role = 'conflict' or $2)",
        &latest,
        use_latest,
    )
    .execute(&mut *connection)
    .await?;
    sqlx::query!("update images set role = 'used' where id = any ($1) and $2", &latest, use_latest)
        .execute(connection)
        .await?;
    Ok(())
}
