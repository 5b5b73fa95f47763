//! All that an administrator can see and do, with its audit trail. The command line, the API and
//! the dashboard each only translate to and from this.

pub mod backup;
pub mod doctor;
mod export;

use futures_util::Stream;
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use crate::config::Config;
use crate::failure::{Failure, reported_as_failure};
use crate::jobs::{
    Actor, AuditEntry, Database, DestinationStatus, Filter, JobDetail, JobSummary, Process, QueueStatus,
    Retried, Retry,
};
use crate::recipe::{Recipe, RecipeError};
use crate::spool::Spool;

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum AdminError {
    #[error("no destination is named {0:?}; give the name of one under [[destinations]]")]
    UnknownDestination(String),
    #[error("no destination takes any of the files of job {0}; add one under [[destinations]]")]
    NoTaker(i64),
}
reported_as_failure!(AdminError);

#[derive(Serialize, ToSchema)]
pub struct Status {
    pub queue: QueueStatus,
    pub destinations: Vec<DestinationStatus>,
    pub processes: Vec<Process>,
}

impl Status {
    /// It names no patient, so it is not audited.
    pub async fn read(database: &Database, config: &Config) -> Result<Self, Failure> {
        let (queue, processes) = tokio::try_join!(database.queue_status(), database.processes())?;
        let configured = config.destinations.iter().map(|destination| &destination.name);
        let running =
            processes.iter().filter(|process| process.alive).flat_map(|process| &process.destinations);
        let names = configured.chain(running).unique().cloned().collect_vec();
        Ok(Self { queue, destinations: database.destination_statuses(&names).await?, processes })
    }
}

#[derive(Clone, Copy)]
pub struct Admin<'a> {
    pub config: &'a Config,
    pub database: &'a Database,
    pub spool: &'a Spool,
    pub actor: &'a Actor,
}

/// The parts of `value` that say something, as the audit trail's detail.
fn detail(value: impl Serialize) -> String {
    fn pairs(name: &str, value: &serde_json::Value) -> Vec<String> {
        match value {
            serde_json::Value::Null => Vec::new(),
            serde_json::Value::Object(fields) => {
                fields.iter().flat_map(|(name, value)| pairs(name, value)).collect()
            }
            serde_json::Value::Array(items) => items.iter().flat_map(|item| pairs(name, item)).collect(),
            value => vec![format!("{name}={value}")],
        }
    }
    pairs("", &serde_json::json!(value)).join(" ")
}

impl Admin<'_> {
    /// Nothing is shown unless this has been recorded.
    async fn views(&self, what: &str, job_id: Option<i64>, detail: &str) -> Result<(), Failure> {
        Ok(self.database.audit(self.actor, what, job_id, detail, true).await?)
    }

    /// Recorded before it is made, so that no change can lack its entry. A refusal gets one too.
    async fn changes<T, E: Into<Failure>>(
        &self,
        action: &str,
        job_id: Option<i64>,
        detail: &str,
        change: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Failure> {
        self.database.audit(self.actor, action, job_id, detail, false).await?;
        let outcome = change.await.map_err(Into::into);
        if let Err(failure) = &outcome {
            drop(
                self.database
                    .audit(self.actor, &format!("{action} refused"), job_id, &failure.code, false)
                    .await,
            );
        }
        outcome
    }

    pub async fn list(&self, filter: &Filter, limit: u32) -> Result<Vec<JobSummary>, Failure> {
        self.views("list", None, &detail(filter)).await?;
        Ok(self.database.jobs(filter, limit).await?)
    }

    pub async fn show(&self, id: i64) -> Result<JobDetail, Failure> {
        let job = self.database.job(id).await?;
        self.views("show", Some(id), "").await?;
        Ok(job)
    }

    pub async fn download(&self, id: i64, name: &str) -> Result<Vec<u8>, Failure> {
        let key = self.database.result_key(id, &name.replace('\0', "")).await?;
        self.views("download", Some(id), name).await?;
        self.spool.read(key).await
    }

    /// Every measurement of the jobs that `filter` finds, as pieces of one CSV file.
    pub async fn export(
        &self,
        filter: Filter,
    ) -> Result<impl Stream<Item = Result<Vec<u8>, Failure>> + use<>, Failure> {
        self.database.audit(self.actor, "export", None, &detail(&filter), false).await?;
        Ok(export::measurements(self.database.clone(), filter))
    }

    pub async fn audit_trail(
        &self,
        job_id: Option<i64>,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<AuditEntry>, Failure> {
        self.views("audit", job_id, "").await?;
        Ok(self.database.audit_trail(job_id, before, limit).await?)
    }

    /// Those that this machine, its rules or a running worker know.
    pub async fn recipes(&self) -> Result<Vec<String>, Failure> {
        let held = self
            .database
            .processes()
            .await?
            .into_iter()
            .filter(|process| process.alive)
            .flat_map(|process| process.recipes);
        let of_rules = self.config.rules.iter().flat_map(|rule| rule.recipes.clone());
        Ok(Recipe::names(&self.config.models_dir).into_iter().chain(of_rules).chain(held).unique().collect())
    }

    /// Only a known recipe may be named, so that a token is no way to have the node read any file.
    pub async fn retry(&self, id: i64, retry: &Retry) -> Result<Retried, Failure> {
        let known = self.recipes().await?;
        let retrying = async {
            match retry.recipes.iter().find(|recipe| !known.contains(recipe)) {
                Some(unknown) => {
                    Err(Failure::from(RecipeError::RecipeNotInstalled(unknown.clone(), known.join(", "))))
                }
                None => Ok(self.database.retry(id, retry).await?),
            }
        };
        self.changes("retry", Some(id), &detail(retry), retrying).await
    }

    /// Gives the number of files that will be sent. With no `destination`, they go wherever they went before.
    pub async fn resend(&self, id: i64, destination: Option<&str>) -> Result<u64, Failure> {
        let resending = async {
            let earlier = self
                .database
                .job(id)
                .await?
                .deliveries
                .into_iter()
                .map(|line| line.destination)
                .collect_vec();
            let is_chosen =
                |name: &String| destination.map_or(earlier.contains(name), |wanted| wanted == name);
            let chosen = self.config.destinations.iter().filter(|known| is_chosen(&known.name)).collect_vec();
            if let (Some(name), []) = (destination, &chosen[..]) {
                return Err(AdminError::UnknownDestination(name.to_owned()).into());
            }
            let takers = |file: &str| {
                chosen.iter().filter(|taker| taker.takes_file(file)).map(|taker| taker.name.clone()).collect()
            };
            match self.database.resend(id, takers).await? {
                0 => Err(Failure::from(AdminError::NoTaker(id))),
                files => Ok(files),
            }
        };
        self.changes("resend", Some(id), destination.unwrap_or_default(), resending).await
    }

    pub async fn cancel(&self, id: i64) -> Result<(), Failure> {
        self.changes("cancel", Some(id), "", self.database.cancel(id)).await
    }

    /// Deletes the files of the job's whole study now. Its history stays.
    pub async fn purge(&self, id: i64) -> Result<(), Failure> {
        self.changes("purge", Some(id), "", self.database.purge_now(id)).await?;
        while self.database.collect_garbage(self.spool).await? {}
        Ok(())
    }

    pub async fn raise_priority(&self, id: i64) -> Result<(), Failure> {
        self.changes("prioritise", Some(id), "", self.database.raise_priority(id)).await
    }

    pub async fn set_paused(&self, paused: bool) -> Result<(), Failure> {
        self.changes(if paused { "pause" } else { "resume" }, None, "", self.database.set_paused(paused))
            .await
    }
}
