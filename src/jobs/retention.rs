//! Which files may go. Rows stay.

use std::time::Duration;

use uuid::Uuid;

use super::{Database, Result};

impl Database {
    /// Turns the files of one study that has been at rest for `retention` into garbage, and says
    /// whether there was one. Anything failed, pending or undecided keeps a study.
    pub async fn purge_one(&self, retention: Duration) -> Result<bool> {
        let mut transaction = self.pool.begin().await?;
        let study_id = sqlx::query_scalar!(
            "select id from studies
             where has_files and not changed and look_at is null and active_at < now() - make_interval(secs => $1)
               and not exists (select from jobs where study_id = studies.id and state not in ('done', 'skipped', 'cancelled', 'superseded'))
               and not exists (select from deliveries where study_id = studies.id and state in ('pending', 'committing', 'failed'))
               and not (exists (select from images join series on series.id = series_id where study_id = studies.id and role = 'conflict')
                        and exists (select from jobs where study_id = studies.id and state in ('done', 'skipped')))
             order by active_at limit 1 for no key update skip locked",
            retention.as_secs_f64(),
        );
        let Some(study_id) = study_id.fetch_optional(&mut *transaction).await? else {
            return Ok(false);
        };
        sqlx::query!(
            "with own_images as (select images.id, spool_key from images join series on series.id = series_id where study_id = $1),
             own_results as (select results.id, spool_key from results join jobs on jobs.id = job_id where study_id = $1),
             purged_images as (update images set spool_key = null where id in (select id from own_images)),
             purged_results as (update results set spool_key = null where id in (select id from own_results)),
             study as (update studies set has_files = false where id = $1)
             insert into garbage
             select spool_key from (table own_images union all table own_results) as files where spool_key is not null",
            study_id,
        )
        .execute(&mut *transaction)
        .await?;
        transaction.commit().await?;
        Ok(true)
    }

    pub async fn garbage(&self) -> Result<Vec<Uuid>> {
        Ok(sqlx::query_scalar!("select spool_key from garbage limit 1000").fetch_all(&self.pool).await?)
    }

    pub async fn forget_garbage(&self, keys: &[Uuid]) -> Result<()> {
        sqlx::query!("delete from garbage where spool_key = any ($1)", keys).execute(&self.pool).await?;
        Ok(())
    }
}
