//! The processes that share this database.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use utoipa::ToSchema;

use super::{Database, LEASE, Result, json};
use crate::failure::Failure;
use crate::spool::DiskSpace;

/// What a process is, for as long as it runs.
#[derive(Clone, Debug)]
pub struct Registration {
    pub name: String,
    pub roles: Vec<String>,
    pub spool: String,
    pub destinations: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ProcessStatus {
    pub provider: Option<String>,
    /// Why a better provider that is installed is not in use.
    pub provider_faults: Vec<String>,
    pub models: Vec<String>,
    pub workers: usize,
    /// The share of about the last minute in which its workers had a job.
    pub load: f64,
    pub associations: usize,
    pub disk: Option<DiskSpace>,
    pub disk_is_low: bool,
    /// What keeps it from its work.
    pub fault: Option<Failure>,
}

#[derive(Serialize, ToSchema)]
pub struct Process {
    pub name: String,
    pub version: String,
    pub roles: Vec<String>,
    /// False once it has missed its heartbeats without having stopped in good order.
    pub alive: bool,
    pub started_at: DateTime<Utc>,
    pub seen_at: DateTime<Utc>,
    pub spool: String,
    pub destinations: Vec<String>,
    pub recipes: Vec<String>,
    #[schema(value_type = ProcessStatus)]
    pub status: Json<ProcessStatus>,
}

impl Process {
    /// What an administrator should attend to.
    pub fn troubles(&self) -> Vec<String> {
        if !self.alive {
            return vec!["It has stopped answering".into()];
        }
        let faults =
            self.status.fault.iter().map(Failure::to_string).chain(self.status.provider_faults.clone());
        faults.chain(self.status.disk_is_low.then(|| "Its disk is low".into())).collect()
    }
}

impl Database {
    pub async fn heartbeat(
        &self,
        process: &Registration,
        recipes: &[String],
        status: &ProcessStatus,
        is_first: bool,
    ) -> Result<()> {
        sqlx::query!(
            "insert into processes (name, version, roles, spool, destinations, recipes, status) values ($1, $2, $3, $4, $5, $6, $7)
             on conflict (name) do update
             set version = $2, roles = $3, spool = $4, destinations = $5, recipes = $6, status = $7, seen_at = now(),
                 started_at = case when $8 then now() else processes.started_at end",
            process.name,
            env!("CARGO_PKG_VERSION"),
            &process.roles,
            process.spool,
            &process.destinations,
            recipes,
            json(status),
            is_first,
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    pub async fn deregister(&self, name: &str) -> Result<()> {
        sqlx::query!("delete from processes where name = $1 or seen_at < now() - interval '1 hour'", name)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// One that was lost is listed for an hour.
    pub async fn processes(&self) -> Result<Vec<Process>> {
        let processes = sqlx::query_as!(
            Process,
            r#"select name, version, roles, seen_at > now() - make_interval(secs => $1) as "alive!", started_at, seen_at,
                      spool, destinations, recipes, status as "status: _"
               from processes where seen_at > now() - interval '1 hour' order by name"#,
            LEASE.as_secs_f64(),
        );
        Ok(processes.fetch_all(&self.pool).await?)
    }
}
