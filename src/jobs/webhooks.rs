//! The webhook's outbox, which a trigger fills in the transaction that ends a job.

use chrono::{DateTime, Utc};

use super::deliveries::LONGEST_WAIT;
use super::{Database, JobState, LEASE, Result, json};
use crate::failure::Failure;

pub struct WebhookCall {
    pub id: i64,
    pub job_id: i64,
    pub state: JobState,
    pub at: DateTime<Utc>,
}

impl Database {
    /// Calls that are still owed are dropped when the webhook is.
    pub async fn set_has_webhook(&self, has_webhook: bool) -> Result<()> {
        sqlx::query!(
            "with dropped as (delete from webhook_calls where not $1) update node set has_webhook = $1",
            has_webhook
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    pub async fn claim_webhook_call(&self) -> Result<Option<WebhookCall>> {
        let call = sqlx::query_as!(
            WebhookCall,
            r#"update webhook_calls set due_at = now() + make_interval(secs => $1)
               where id = (select id from webhook_calls where due_at <= now() order by due_at limit 1 for update skip locked)
               returning id, job_id, state as "state: _", at"#,
            LEASE.as_secs_f64(),
        );
        Ok(call.fetch_optional(&self.pool).await?)
    }

    pub async fn settle_webhook_call(&self, id: i64, failure: Option<&Failure>) -> Result<()> {
        sqlx::query!(
            "with made as (delete from webhook_calls where id = $1 and $2::jsonb is null)
             update webhook_calls set failure = $2, tries = tries + 1, due_at = now() + make_interval(secs => least(power(2, least(tries, 20)), $3))
             where id = $1 and $2 is not null",
            id,
            failure.map(json),
            LONGEST_WAIT.as_secs_f64(),
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }
}
