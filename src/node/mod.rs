//! The daemon. Its parts share nothing but Postgres and the spool, so any of them can run in
//! another process.

mod assembler;
mod child;
pub mod compute;
mod counters;
pub mod data_dir;
mod deliverer;
pub mod fetch;
mod intake;
mod janitor;
mod listener;
mod presence;
pub mod readiness;
mod repertoire;
mod shared;
mod webhook;
mod worker;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub use counters::{Counters, label};
pub use listener::{MAX_ASSOCIATIONS, syntax_tier};
pub use shared::{Hints, Shared};

use crate::config::Config;
use crate::deliver::DeliveryError;
use crate::failure::{Failure, reported_as_failure};
use crate::inference::ProviderReport;
use crate::jobs::Database;
use crate::spool::Spool;
use data_dir::DataDir;
use repertoire::Repertoire;

/// How long a stopping node lets transfers that are under way finish.
const DRAIN: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum NodeError {
    #[error("another node is running in {0}; stop it, or give this one its own data_dir")]
    DataDirInUse(PathBuf),
    #[error("cannot listen on {0}: {1}; stop what holds the port, or choose another")]
    CannotListen(SocketAddr, std::io::Error),
    #[error("this process cannot take these roles: {0}")]
    RoleImpossible(&'static str),
    #[error(
        "process {0} uses the same database and {1}; give every process the same settings, as docs/scaling.md says"
    )]
    ProcessesDisagree(String, String),
    #[error("the disk has {0} free, below storage.reserve; free some space, or shorten storage.retention")]
    DiskBelowReserve(bytesize::ByteSize),
    #[error("more images may be on their way: {0}")]
    StudyIncomplete(String),
    #[error(
        "the transfer was cut off, and {0}; send the study again, or run it as it is with `suvnode jobs retry`"
    )]
    TransferAborted(String),
    #[error("the study's files have been purged; send the whole study again, then retry the job")]
    FilesPurged,
    #[error("the worker ended unexpectedly ({0}); check the node's memory and log, then retry the job")]
    WorkerCrashed(String),
    #[error("the job took longer than {0:?}; raise timing.job_deadline, then retry it")]
    DeadlineExceeded(Duration),
    #[error("a part of the node stopped: {0}; this is a fault in suvnode, please report it")]
    NodeFailed(String),
}
reported_as_failure!(NodeError);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// Takes images, decides when a study is whole, and purges old ones
    Receiver,
    /// Runs jobs
    Worker,
    /// Sends results, and calls the webhook
    Deliverer,
    /// Serves the dashboard and the API
    Web,
}

pub struct Node {
    pub shared: Arc<Shared>,
    /// `None` unless it is a receiver.
    pub dicom_address: Option<SocketAddr>,
    /// `None` unless it is a worker.
    pub provider: Option<ProviderReport>,
    parts: JoinSet<()>,
    data_dir: DataDir,
}

impl Node {
    /// Returns once it can do its work. Recipes, provider, spool and TLS have been checked by then.
    pub async fn start(config: Config, roles: &[Role]) -> Result<Self, Failure> {
        let is_alone = <Role as strum::VariantArray>::VARIANTS.iter().all(|role| roles.contains(role));
        if !is_alone && config.database.url.is_none() {
            return Err(NodeError::RoleImpossible("processes that share the work need database.url").into());
        }
        let mut data_dir = DataDir::lock(&config.data_dir)?;
        let tls = (config.dicom.tls && roles.contains(&Role::Receiver))
            .then(|| config.tls.acceptor())
            .transpose()?;
        config.tls.client()?;
        let spool = Spool::open(&config)?;
        spool.clear_scratch();
        let registration = presence::registration(&config, roles, spool.create().await?);
        let repertoire = Repertoire::new(&config, is_alone);
        let starting_workers = async {
            match roles.contains(&Role::Worker) {
                true => worker::start_all(&config, &repertoire).await,
                false => Ok(Vec::new()),
            }
        };
        let (database, workers) =
            tokio::join!(data_dir.open_database(&config, Some(&spool)), starting_workers);
        let opening = async {
            let (database, workers) = (database?, workers?);
            database.migrate().await?;
            presence::check_agreement(&database, &config, &registration).await?;
            if roles.contains(&Role::Deliverer) {
                take_over_deliveries(&database, &config, &registration.destinations).await?;
            }
            let socket = match roles.contains(&Role::Receiver) {
                true => Some(bind(config.dicom.listen).await?),
                false => None,
            };
            let provider = workers.first().map(|worker| worker.ready.clone());
            let shared = Arc::new(Shared::new(
                config,
                database,
                spool,
                registration,
                repertoire,
                workers.len(),
                provider,
            ));
            presence::announce(&shared).await?;
            Ok::<_, Failure>((shared, workers, socket))
        };
        let (shared, workers, socket) = match opening.await {
            Ok(opened) => opened,
            Err(failure) => {
                data_dir.close().await;
                return Err(failure);
            }
        };

        let (mut parts, dicom_address) = (JoinSet::new(), socket.as_ref().map(|(_, address)| *address));
        let provider = workers.first().map(|worker| worker.ready.provider.clone());
        parts.spawn(presence::run(shared.clone()));
        parts.spawn(shared.clone().relay_hints());
        if let Some((socket, _)) = socket {
            parts.spawn(listener::run(shared.clone(), socket, tls));
            parts.spawn(assembler::run(shared.clone()));
            parts.spawn(janitor::run(shared.clone()));
        }
        if !workers.is_empty() {
            parts.spawn(worker::tend_queue(shared.clone()));
        }
        for process in workers {
            parts.spawn(worker::run(shared.clone(), process));
        }
        if roles.contains(&Role::Deliverer) {
            parts.spawn(webhook::run(shared.clone()));
            for destination in &shared.config.destinations {
                parts.spawn(deliverer::run(shared.clone(), destination.clone()));
            }
        }
        Ok(Self { shared, dicom_address, provider, parts, data_dir })
    }

    /// Serves until `until` is done. Then it lets transfers finish, hands back any job in hand and
    /// stops Postgres.
    pub async fn run<T>(mut self, until: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let outcome = tokio::select! {
            outcome = until => outcome,
            ended = self.parts.join_next() => Err(NodeError::NodeFailed(format!("{ended:?}")).into()),
        };
        self.shared.stop.cancel();
        let draining = async { while self.parts.join_next().await.is_some() {} };
        drop(tokio::time::timeout(DRAIN, draining).await);
        self.parts.shutdown().await;
        let leaving = self.shared.database.deregister(&self.shared.registration.name);
        drop(tokio::time::timeout(Duration::from_secs(1), leaving).await);
        self.data_dir.close().await;
        outcome
    }
}

async fn take_over_deliveries(
    database: &Database,
    config: &Config,
    destinations: &[String],
) -> Result<(), Failure> {
    database.flag_orphaned_deliveries(destinations, &DeliveryError::DestinationRemoved.into()).await?;
    Ok(database.set_has_webhook(config.webhook.url.is_some()).await?)
}

/// The socket and the address that it got, which differs from `address` for port 0.
pub async fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr), NodeError> {
    let bound =
        TcpListener::bind(address).await.and_then(|socket| socket.local_addr().map(|local| (socket, local)));
    bound.map_err(|error| NodeError::CannotListen(address, error))
}
