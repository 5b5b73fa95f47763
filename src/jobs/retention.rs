//! Which files may go. Rows stay.

use std::time::Duration;

use super::backup::BACKUP_LOCK;
use super::{Database, DatabaseError, Result};
use crate::spool::Spool;

impl Database {
    /// Turns the files of one study that has been at rest for `retention` into garbage, and says
    /// whether there was one. Anything failed, pending or undecided keeps a study.
    pub async fn purge_one(&self, retention: Duration) -> Result<bool> {
        self.purge(retention, None).await
    }

    /// The same for this job's study, however recent it is.
    pub async fn purge_now(&self, job_id: i64) -> Result<()> {
        let study = sqlx::query!(
            "select study_id, has_files from jobs join studies on studies.id = study_id where jobs.id = $1",
            job_id
        );
        let study = study.fetch_optional(&self.pool).await?.ok_or(DatabaseError::JobNotFound(job_id))?;
        let is_purged = !study.has_files || self.purge(Duration::ZERO, Some(study.study_id)).await?;
        if is_purged { Ok(()) } else { Err(DatabaseError::StudyInUse(job_id)) }
    }

    async fn purge(&self, retention: Duration, only: Option<i64>) -> Result<bool> {
        let mut transaction = self.planned_afresh().await?;
        let study_id = sqlx::query_scalar!(
            "select id from studies
             where ($2::bigint is null or id = $2)
               and has_files and not changed and look_at is null and active_at < now() - make_interval(secs => $1)
               and not exists (select from jobs where study_id = studies.id and state not in ('done', 'skipped', 'cancelled', 'superseded'))
               and not exists (select from deliveries where study_id = studies.id and state in ('pending', 'committing', 'failed'))
               and not (exists (select from images join series on series.id = series_id where study_id = studies.id and role = 'conflict')
                        and exists (select from jobs where study_id = studies.id and state in ('done', 'skipped')))
             order by active_at limit 1 for no key update skip locked",
            retention.as_secs_f64(),
            only,
        );
        let Some(study_id) = study_id.fetch_optional(&mut *transaction).await? else {
            return Ok(false);
        };
        sqlx::query!(
            "with own_images as (select images.id, spool_key from images join series on series.id = series_id where study_id = $1),
             own_results as (select results.id, spool_key from results join jobs on jobs.id = job_id where study_id = $1),
             purged_images as (update images set spool_key = null where id in (select id from own_images)),
             purged_results as (update results set spool_key = null where id in (select id from own_results)),
             study as (update studies set has_files = false where id = $1),
             events as (insert into job_events (job_id, text) select id, 'its files were purged' from jobs where study_id = $1)
             insert into garbage
             select spool_key from (table own_images union all table own_results) as files where spool_key is not null",
            study_id,
        )
        .execute(&mut *transaction)
        .await?;
        transaction.commit().await?;
        Ok(true)
    }

    /// Deletes some of the objects that no row refers to, and says whether it did. It does not
    /// while a backup is being made.
    pub async fn collect_garbage(&self, spool: &Spool) -> Result<bool> {
        let keys = sqlx::query_scalar!(
            "select spool_key from garbage where (select pg_try_advisory_xact_lock_shared($1)) limit 1000",
            BACKUP_LOCK
        );
        let keys = keys.fetch_all(&self.pool).await?;
        if keys.is_empty()
            || spool.remove(&keys).await.inspect_err(|failure| tracing::warn!("{failure}")).is_err()
        {
            return Ok(false);
        }
        sqlx::query!("delete from garbage where spool_key = any ($1)", &keys).execute(&self.pool).await?;
        Ok(true)
    }
}
