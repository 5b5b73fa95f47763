//! Who viewed or changed what. Rows are only ever added.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::{Database, Result};

#[derive(Clone, Debug)]
pub struct Actor {
    /// A token's name, or a user of this machine.
    pub who: String,
    /// A network address, or the command line.
    pub source: String,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct AuditEntry {
    pub id: i64,
    pub at: DateTime<Utc>,
    pub who: String,
    pub source: String,
    pub action: String,
    pub job_id: Option<i64>,
    pub detail: String,
}

impl Database {
    /// A page that refreshes itself would bury everything else, so what `repeats` is kept once in five minutes.
    pub async fn audit(
        &self,
        actor: &Actor,
        action: &str,
        job_id: Option<i64>,
        detail: &str,
        repeats: bool,
    ) -> Result<()> {
        sqlx::query!(
            "insert into audit (who, source, action, job_id, detail) select $1, $2, $3, $4, $5
             where not ($6 and exists (
                 select from audit where who = $1 and action = $3 and at > now() - interval '5 min'
                   and source = $2 and job_id is not distinct from $4 and detail = $5))",
            actor.who,
            actor.source,
            action,
            job_id,
            // It is shown in terminals, and a request can be long.
            detail.chars().filter(|c| !c.is_control()).take(1000).collect::<String>(),
            repeats,
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    /// The newest first.
    pub async fn audit_trail(
        &self,
        job_id: Option<i64>,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<AuditEntry>> {
        let mut transaction = self.planned_afresh().await?;
        let entries = sqlx::query_as!(
            AuditEntry,
            "select id, at, who, source, action, job_id, detail from audit
             where ($1::bigint is null or job_id = $1) and ($2::bigint is null or id < $2) order by id desc limit $3",
            job_id,
            before,
            i64::from(limit),
        );
        let entries = entries.fetch_all(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(entries)
    }
}
