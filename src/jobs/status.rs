//! How the queue and the destinations stand. Nothing here reads the finished jobs.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::types::Json;
use utoipa::ToSchema;

use super::{Database, JobState, Result};
use crate::failure::Failure;

/// Counting stops here, so that a long outage does not slow the dashboard that shows it.
const MOST_COUNTED: i64 = 100_000;

#[derive(Serialize, ToSchema)]
pub struct QueueStatus {
    pub paused: bool,
    /// Of each state that needs time or attention.
    pub states: Vec<StateCount>,
    pub webhook_calls_pending: i64,
    #[schema(value_type = Option<Failure>)]
    pub webhook_failure: Option<Json<Failure>>,
}

#[derive(Serialize, ToSchema)]
pub struct StateCount {
    pub state: JobState,
    pub jobs: i64,
    /// How long the oldest has been in this state; null for failed jobs.
    pub oldest_seconds: Option<f64>,
}

#[derive(Serialize, ToSchema)]
pub struct DestinationStatus {
    pub name: String,
    pub pending_files: i64,
    pub failed_files: i64,
    pub last_success_at: Option<DateTime<Utc>>,
    /// How the last exchange failed, if it did.
    #[schema(value_type = Option<Failure>)]
    pub failure: Option<Json<Failure>>,
}

impl Database {
    pub async fn queue_status(&self) -> Result<QueueStatus> {
        let mut transaction = self.planned_afresh().await?;
        let mut states = Vec::new();
        for state in
            [JobState::Waiting, JobState::Queued, JobState::Running, JobState::Delivering, JobState::Failed]
        {
            let count = sqlx::query!(
                r#"select (select count(*) from (select from jobs where state = $1 order by created_at limit $2) as counted) as "jobs!",
                          (select extract(epoch from now() - min(state_since))::float8 from jobs where state = $1 and $1 <> 'failed') as oldest"#,
                state as JobState,
                MOST_COUNTED,
            );
            let count = count.fetch_one(&mut *transaction).await?;
            states.push(StateCount { state, jobs: count.jobs, oldest_seconds: count.oldest });
        }
        let node = sqlx::query!(
            r#"select paused, (select count(*) from (select from webhook_calls limit $1) as counted) as "calls!",
                      (select failure from webhook_calls order by id limit 1) as "failure: Json<Failure>"
               from node"#,
            MOST_COUNTED,
        );
        let node = node.fetch_one(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(QueueStatus {
            paused: node.paused,
            states,
            webhook_calls_pending: node.calls,
            webhook_failure: node.failure,
        })
    }

    pub async fn destination_statuses(&self, names: &[String]) -> Result<Vec<DestinationStatus>> {
        let statuses = sqlx::query_as!(
            DestinationStatus,
            r#"select name as "name!", last_success_at, failure as "failure: _",
                      (select count(*) from (select from deliveries where destination = name.name and state in ('pending', 'committing') limit $2) as counted) as "pending_files!",
                      (select count(*) from (select from deliveries where destination = name.name and state = 'failed' limit $2) as counted) as "failed_files!"
               from unnest($1::text[]) as name (name) left join destination_health using (name)"#,
            names,
            MOST_COUNTED,
        );
        Ok(statuses.fetch_all(&self.pool).await?)
    }
}
