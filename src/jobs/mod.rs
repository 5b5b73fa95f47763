//! Postgres, which holds every state: images, the queue, deliveries and history.

mod admin;
mod assembly;
mod audit;
mod backup;
mod deliveries;
mod embedded;
mod fetches;
mod history;
mod images;
mod processes;
mod programs;
mod queue;
mod retention;
mod search;
mod sessions;
mod status;
mod webhooks;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{PgConnection, PgPool};

pub use admin::{Copies, Retried, Retry};
pub use assembly::{CurrentJob, HeldStudy, Plan};
pub use audit::{Actor, AuditEntry};
pub use deliveries::{Batch, Parcel, Settlement};
pub use embedded::{ClusterDir, EmbeddedServer};
pub use history::JobDetail;
pub use images::{Arrival, Known, Role, StoredImage};
pub use processes::{Process, ProcessStatus, Registration};
pub use queue::{Claim, Ending, JobProgress, StoredResult};
pub use search::{Filter, JobSummary};
pub use status::{DestinationStatus, QueueStatus, StateCount};

use crate::config::Config;
use crate::failure::{Failure, reported_as_failure};

/// How long a claim on a job or a delivery outlives its holder.
pub const LEASE: Duration = Duration::from_secs(10);
const CHANNEL: &str = "suvnode";
const CONNECTIONS: u32 = 16;
/// A success status promises that the image's row is on disk. A process that is frozen or cut off
/// must not keep its locks. And compiling a query takes longer than running any of ours.
const SESSION: &str = "
    select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off';
    set idle_in_transaction_session_timeout = '15s';
    set jit = off";

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    sqlx::Type,
    strum::Display,
    clap::ValueEnum,
    utoipa::ToSchema,
)]
#[sqlx(type_name = "job_state", rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum JobState {
    Waiting,
    Queued,
    Running,
    Delivering,
    Done,
    Failed,
    Skipped,
    Cancelled,
    Superseded,
}

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum DatabaseError {
    #[error("the database failed: {0}; check that Postgres is running, and database.url")]
    DatabaseUnavailable(#[from] sqlx::Error),
    #[error(
        "the database cannot be brought up to date: {0}; run the release that last used it, or a newer one"
    )]
    MigrationFailed(#[from] sqlx::migrate::MigrateError),
    #[error("database.url is not valid; give postgres://user:password@host/database")]
    DatabaseUrlInvalid,
    #[error("no node is running in {0}; start `suvnode serve`, or give its --config")]
    NodeNotRunning(std::path::PathBuf),
    #[error("there is no job {0}; see `suvnode jobs list`")]
    JobNotFound(i64),
    #[error("job {0} is {1}, so it cannot be {2}")]
    WrongJobState(i64, JobState, &'static str),
    #[error(
        "job {0} has images that came twice with different content; add --copies first or --copies latest"
    )]
    CopiesUndecided(i64),
    #[error("the study of job {0} has work that is failed or unfinished; retry or cancel that first")]
    StudyInUse(i64),
    #[error("job {0} has no result files; if they were purged, send the study again and retry the job")]
    NoResults(i64),
    #[error("{0} failed: {1}")]
    BackupFailed(&'static str, String),
    #[error(
        "the database already holds a node's tables; restore into an empty data_dir, or an empty database"
    )]
    DatabaseNotEmpty,
}
reported_as_failure!(DatabaseError);

type Result<T, E = DatabaseError> = std::result::Result<T, E>;

#[derive(Clone, Copy, PartialEq)]
pub enum Hint {
    /// For workers, of which there may be many.
    Queued,
    Other,
}

#[derive(Clone)]
pub struct Database {
    pool: PgPool,
    /// The embedded server's socket is reached through this.
    cluster: Option<ClusterDir>,
}

impl Database {
    /// Connects to `database.url`, or else to the server that a running node keeps in `data_dir`.
    pub async fn connect(config: &Config) -> Result<Self, Failure> {
        match &config.database.url {
            Some(url) => {
                let options = url.reveal()?.parse().map_err(|_| DatabaseError::DatabaseUrlInvalid)?;
                Ok(Self::open(options, None).await?)
            }
            None => {
                let not_running = || DatabaseError::NodeNotRunning(config.data_dir.clone());
                let cluster = ClusterDir::open(&config.data_dir)?.ok_or_else(not_running)?;
                Ok(Self::open(cluster.connect_options(), Some(cluster)).await.map_err(|_| not_running())?)
            }
        }
    }

    async fn open(options: PgConnectOptions, cluster: Option<ClusterDir>) -> Result<Self> {
        // The pool would retry and then report only a time-out, so one connection goes first.
        let first = tokio::time::timeout(
            Duration::from_secs(15),
            <PgConnection as sqlx::Connection>::connect_with(&options),
        )
        .await;
        sqlx::Connection::close(first.map_err(|elapsed| sqlx::Error::Io(elapsed.into()))??).await?;
        let pool = PgPoolOptions::new()
            .max_connections(CONNECTIONS)
            .acquire_timeout(Duration::from_secs(5))
            .idle_timeout(Duration::from_mins(1))
            // Testing a connection that has only just been used would add a round trip to every image.
            .test_before_acquire(false)
            .before_acquire(|connection, used| {
                Box::pin(async move {
                    Ok(used.idle_for < Duration::from_millis(20)
                        || sqlx::Connection::ping(connection).await.is_ok())
                })
            })
            .after_connect(|connection, _| {
                Box::pin(async move { sqlx::raw_sql(SESSION).execute(connection).await.map(drop) })
            });
        Ok(Self { pool: pool.connect_lazy_with(options.application_name("suvnode")), cluster })
    }

    pub async fn migrate(&self) -> Result<()> {
        Ok(sqlx::migrate!().run(&self.pool).await?)
    }

    /// Whether this release's tables are there.
    pub async fn is_migrated(&self) -> Result<bool> {
        let applied =
            sqlx::query_scalar::<_, Option<i64>>("select max(version) from _sqlx_migrations where success");
        let newest = sqlx::migrate!().iter().map(|migration| migration.version).max();
        Ok(self.has_tables().await? && applied.fetch_one(&self.pool).await? == newest)
    }

    /// A transaction for queries with optional conditions, for which no one plan is good.
    async fn planned_afresh(&self) -> Result<sqlx::PgTransaction<'static>> {
        Ok(self.pool.begin_with("begin; set local plan_cache_mode = force_custom_plan").await?)
    }

    async fn has_tables(&self) -> Result<bool> {
        Ok(sqlx::query_scalar!(r#"select to_regclass('_sqlx_migrations') is not null as "found!""#)
            .fetch_one(&self.pool)
            .await?)
    }

    pub async fn ping(&self) -> Result<()> {
        Ok(sqlx::Connection::ping(&mut *self.pool.acquire().await?).await?)
    }

    /// Calls `hint` whenever there may be new work, until the connection fails.
    pub async fn listen(&self, hint: impl Fn(Hint)) -> Result<()> {
        let mut listener = PgListener::connect_with(&self.pool).await?;
        listener.listen(CHANNEL).await?;
        loop {
            hint(if listener.recv().await?.payload() == "queued" { Hint::Queued } else { Hint::Other });
        }
    }
}

/// Locks a study, as every change to several of its rows does first.
async fn lock_study(connection: &mut PgConnection, study_id: i64) -> Result<()> {
    sqlx::query!("select id from studies where id = $1 for no key update", study_id)
        .fetch_one(connection)
        .await?;
    Ok(())
}

async fn add_event(connection: &mut PgConnection, job_id: i64, text: &str) -> Result<()> {
    sqlx::query!("insert into job_events (job_id, text) values ($1, $2)", job_id, text)
        .execute(connection)
        .await?;
    Ok(())
}

/// For a `jsonb` parameter. Our types all have string keys, so this cannot fail.
fn json(value: impl Serialize) -> serde_json::Value {
    serde_json::to_value(value).unwrap_or_default()
}
