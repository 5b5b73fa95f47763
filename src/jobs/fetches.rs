//! Studies that are being pulled from a PACS.

use super::{Database, Result};

impl Database {
    /// Marks a study as fetched for when its first image comes. Returns false if the node has it
    /// already, unless an earlier fetch brought it and did not finish.
    pub async fn announce_fetch(&self, study_uid: &str, destinations: &[String]) -> Result<bool> {
        let announced = sqlx::query!(
            "insert into fetches (study_uid, destinations, expires_at)
             select $1, $2, now() + interval '1 day'
             where not exists (select from studies where uid = $1) or exists (select from fetches where study_uid = $1)
             on conflict (study_uid) do update set destinations = $2, expires_at = excluded.expires_at",
            study_uid,
            destinations,
        );
        Ok(announced.execute(&self.pool).await?.rows_affected() > 0)
    }

    /// A fetch that failed keeps its row: its images may still come, and the next one tries again.
    pub async fn end_fetch(&self, study_uid: &str) -> Result<()> {
        sqlx::query!("delete from fetches where study_uid = $1", study_uid).execute(&self.pool).await?;
        Ok(())
    }

    /// Whether live work is in hand, and how many fetched studies are.
    pub async fn load(&self) -> Result<(bool, i64)> {
        let load = sqlx::query!(
            r#"select count(*) filter (where only_destinations is null) > 0 as "live!", count(only_destinations) as "fetched!"
               from studies where id in (
                   select study_id from jobs where state in ('queued', 'running')
                   union select id from studies where look_at < now() + interval '10 s')"#
        );
        let load = load.fetch_one(&self.pool).await?;
        Ok((load.live, load.fetched))
    }
}
