//! A study held under lock while the assembler decides what its jobs should be.

use std::time::Duration;

use sqlx::types::Json;
use sqlx::{PgConnection, Postgres, Transaction};

use super::{Database, JobState, Result, StoredImage, add_event, images, json};
use crate::failure::Failure;
use crate::study::Choice;

pub struct HeldStudy {
    transaction: Transaction<'static, Postgres>,
    id: i64,
    pub sender: String,
    /// Since the last new image, or since receiving resumed, on the database's clock.
    pub idle: Duration,
    pub images: Vec<StoredImage>,
    /// The series whose last association is still open, or was aborted.
    pub interrupted: Vec<String>,
    pub jobs: Vec<CurrentJob>,
}

/// The latest revision for one PET series.
#[derive(Clone)]
pub struct CurrentJob {
    pub id: i64,
    pub pet_series_uid: String,
    pub state: JobState,
    pub choice: Option<Json<Choice>>,
    pub refusal: Option<Json<Failure>>,
    pub forced: bool,
    pub has_results: bool,
    pub delivery_began: bool,
}

/// What a job is to become.
pub struct Plan {
    pub state: JobState,
    pub reason: Option<Failure>,
    pub refusal: Option<Failure>,
    pub quiet: Duration,
}

impl Database {
    /// A study that is due for a look and that nobody else holds.
    pub async fn hold_due_study(&self) -> Result<Option<HeldStudy>> {
        let mut transaction = self.pool.begin().await?;
        let study = sqlx::query!(
            r#"select id, sender, extract(epoch from clock_timestamp() - greatest(last_image_at, receiving_since))::float8 as "idle_s!"
               from studies, node where look_at <= now() order by look_at limit 1 for no key update of studies skip locked"#
        );
        let Some(study) = study.fetch_optional(&mut *transaction).await? else {
            return Ok(None);
        };
        let interrupted =
            sqlx::query_scalar!("select uid from series where study_id = $1 and not released", study.id);
        let jobs = sqlx::query_as!(
            CurrentJob,
            r#"select id, pet_series_uid, state as "state: _", choice as "choice: _", refusal as "refusal: _", forced,
                      report is not null as "has_results!", delivery_began_at is not null as "delivery_began!"
               from jobs where study_id = $1 and state <> 'superseded' for no key update"#,
            study.id,
        );
        Ok(Some(HeldStudy {
            id: study.id,
            sender: study.sender,
            idle: Duration::try_from_secs_f64(study.idle_s).unwrap_or_default(),
            images: images::of_study(&mut *transaction, study.id).await?,
            interrupted: interrupted.fetch_all(&mut *transaction).await?,
            jobs: jobs.fetch_all(&mut *transaction).await?,
            transaction,
        }))
    }
}

impl HeldStudy {
    /// A waiting job for a PET series. It takes over the row that stood for the study, if any.
    pub async fn add_job(&mut self, pet_series_uid: &str) -> Result<i64> {
        let id = sqlx::query_scalar!(
            r#"with adopted as (
                   update jobs set pet_series_uid = $2, state = 'waiting' where study_id = $1 and pet_series_uid = '' returning id
               ), added as (
                   insert into jobs (study_id, pet_series_uid) select $1, $2 where not exists (select from adopted) returning id
               )
               select id as "id!" from adopted union all select id from added"#,
            self.id,
            pet_series_uid,
        );
        Ok(id.fetch_one(&mut *self.transaction).await?)
    }

    pub async fn reopen(&mut self, job_id: i64, why: &str) -> Result<i64> {
        reopen(&mut self.transaction, job_id, why).await
    }

    /// Keeps any recipes that an administrator chose, and says whether the job has a recipe.
    pub async fn set_choice(&mut self, job_id: i64, choice: &Choice) -> Result<bool> {
        let has_recipe = sqlx::query_scalar!(
            r#"update jobs set choice = jsonb_set($2::jsonb, '{recipes}', coalesce(to_jsonb(recipes), $2 -> 'recipes')) where id = $1
               returning choice -> 'recipes' <> '[]' as "has_recipe!""#,
            job_id,
            json(choice),
        );
        Ok(has_recipe.fetch_one(&mut *self.transaction).await?)
    }

    pub async fn set_plan(&mut self, job_id: i64, plan: &Plan) -> Result<()> {
        sqlx::query!(
            "update jobs set state = $2, reason = $3, refusal = $4, quiet = make_interval(secs => $5) where id = $1",
            job_id,
            plan.state as JobState,
            plan.reason.as_ref().map(json),
            plan.refusal.as_ref().map(json),
            plan.quiet.as_secs_f64(),
        )
        .execute(&mut *self.transaction)
        .await?;
        Ok(())
    }

    /// Shows `remark` beside a delivered job, once.
    pub async fn remark(&mut self, job_id: i64, remark: &Failure) -> Result<()> {
        let set = sqlx::query!(
            "update jobs set reason = $2 where id = $1 and reason is distinct from $2",
            job_id,
            json(remark)
        );
        if set.execute(&mut *self.transaction).await?.rows_affected() > 0 {
            add_event(&mut self.transaction, job_id, &format!("after delivery: {}", remark.message)).await?;
        }
        Ok(())
    }

    pub async fn withhold_source(&mut self, reason: &Failure) -> Result<()> {
        sqlx::query!("update deliveries set state = 'failed', remark = $2 where study_id = $1 and job_id is null and state = 'pending'", self.id, json(reason))
            .execute(&mut *self.transaction)
            .await?;
        Ok(())
    }

    /// Commits, and asks for another look after `again` even if nothing comes.
    pub async fn finish(mut self, again: Option<Duration>) -> Result<()> {
        sqlx::query!(
            "update studies set changed = false, look_at = clock_timestamp() + make_interval(secs => $2) where id = $1",
            self.id,
            again.map(|wait| wait.as_secs_f64()),
        )
        .execute(&mut *self.transaction)
        .await?;
        Ok(self.transaction.commit().await?)
    }
}

/// Makes a job wait again, and returns its ID. Once its delivery has begun that takes a new
/// revision; before, its attempt is thrown away. The study must be locked.
pub(super) async fn reopen(connection: &mut PgConnection, job_id: i64, why: &str) -> Result<i64> {
    let revised = sqlx::query_scalar!(
        "with old as (
             update jobs set state = 'superseded' where id = $1 and delivery_began_at is not null returning *
         ), unsent as (
             update deliveries set state = 'cancelled' from old where job_id = old.id and deliveries.state <> 'done'
         )
         insert into jobs (study_id, pet_series_uid, revision, replaces, corrections, recipes, choice)
         select study_id, pet_series_uid, revision + 1, id, corrections, recipes, choice from old returning id",
        job_id,
    );
    let revised = revised.fetch_optional(&mut *connection).await?;
    add_event(connection, revised.unwrap_or(job_id), why).await?;
    if let Some(id) = revised {
        return Ok(id);
    }
    sqlx::query!(
        "with unsent as (
             delete from deliveries where job_id = $1
         ), dropped as (
             delete from results where job_id = $1 returning spool_key
         ), files as (
             insert into garbage select spool_key from dropped where spool_key is not null
         )
         update jobs set state = 'waiting', reason = null, refusal = null, forced = false, lost_tries = 0, lease = null, report = null, timings = '[]'
         where id = $1",
        job_id,
    )
    .execute(connection)
    .await?;
    Ok(job_id)
}
