//! The daemon. Its parts share nothing but Postgres and the spool.

mod assembler;
mod child;
pub mod compute;
mod deliverer;
pub mod fetch;
mod intake;
mod janitor;
mod listener;
pub mod readiness;
mod worker;

use std::fs::File;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

pub use listener::{MAX_ASSOCIATIONS, syntax_tier};

use crate::config::Config;
use crate::deliver::DeliveryError;
use crate::failure::{AtPath, Failure, reported_as_failure};
use crate::inference::ProviderReport;
use crate::jobs::{Database, DatabaseError, EmbeddedServer};
use crate::spool::{Spool, create_private_dir};

/// Notifications are only hints; polling is what guarantees progress.
const POLL: Duration = Duration::from_millis(200);
const AFTER_ERROR: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum NodeError {
    #[error("another node is running in {0}; stop it, or give this one its own data_dir")]
    DataDirInUse(PathBuf),
    #[error("cannot listen on {0}: {1}; stop what holds the port, or choose another")]
    CannotListen(SocketAddr, std::io::Error),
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

/// What every part of the daemon holds.
pub struct Shared {
    config: Config,
    database: Database,
    spool: Spool,
    hint: Notify,
    stop: CancellationToken,
    /// Set whenever images could not be taken, so that waits for them start afresh.
    receiving_paused: AtomicBool,
}

impl Shared {
    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Whether an image could be stored now.
    pub async fn check_ready(&self) -> Result<(), Failure> {
        self.check_space()?;
        Ok(self.database.ping().await?)
    }

    fn check_space(&self) -> Result<(), Failure> {
        let free = bytesize::ByteSize(self.spool.space()?.free);
        if free < self.config.storage.reserve {
            Err(NodeError::DiskBelowReserve(free).into())
        } else {
            Ok(())
        }
    }

    /// Between two steps of a part: waits unless the last `worked`. False once the node stops.
    async fn rest(&self, part: &str, worked: Result<bool, DatabaseError>) -> bool {
        let pause = async {
            match worked {
                Ok(true) => {}
                Ok(false) => drop(tokio::time::timeout(POLL, self.hint.notified()).await),
                Err(error) => {
                    tracing::warn!(part, "{error}");
                    self.receiving_paused.store(true, Ordering::Relaxed);
                    tokio::time::sleep(AFTER_ERROR).await;
                }
            }
        };
        self.stop.run_until_cancelled(pause).await;
        !self.stop.is_cancelled()
    }

    /// Repeats `write` until the database takes it, so that an outage does not undo finished work.
    /// `None` if the node stops first.
    async fn insist<T, F: Future<Output = Result<T, DatabaseError>>>(
        &self,
        part: &str,
        write: impl Fn() -> F,
    ) -> Option<T> {
        loop {
            match write().await {
                Ok(value) => return Some(value),
                Err(error) => self.rest(part, Err(error)).await.then_some(())?,
            }
        }
    }
}

/// Calls `renew` well within each lease, and returns once it answers that the lease is gone.
async fn until_lease_is_lost<F: Future<Output = Result<bool, DatabaseError>>>(renew: impl Fn() -> F) {
    loop {
        tokio::time::sleep(crate::jobs::LEASE / 8).await;
        if matches!(renew().await, Ok(false)) {
            return;
        }
    }
}

pub struct Node {
    pub shared: Arc<Shared>,
    pub dicom_address: SocketAddr,
    pub provider: ProviderReport,
    parts: JoinSet<()>,
    server: Option<Server>,
    _lock: File,
}

/// The embedded Postgres, which is stopped last.
struct Server {
    stop: CancellationToken,
    supervisor: JoinHandle<()>,
}

impl Server {
    async fn start(data_dir: &Path) -> Result<Self, Failure> {
        let stop = CancellationToken::new();
        Ok(Self {
            supervisor: tokio::spawn(EmbeddedServer::start(data_dir).await?.supervise(stop.clone())),
            stop,
        })
    }

    async fn shut_down(server: Option<Self>) {
        if let Some(server) = server {
            server.stop.cancel();
            drop(server.supervisor.await);
        }
    }
}

impl Node {
    /// Returns once images can be received. Recipes, provider and TLS have been checked by then.
    pub async fn start(config: Config) -> Result<Self, Failure> {
        let lock = lock(&config.data_dir)?;
        let tls = config.dicom.tls.then(|| config.tls.acceptor()).transpose()?;
        config.tls.client()?;
        let spool = Spool::at(&config.data_dir);
        spool.create()?;
        let starting_server = async {
            match config.database.url {
                Some(_) => Ok(None),
                None => Server::start(&config.data_dir).await.map(Some),
            }
        };
        let (server, child) = tokio::join!(starting_server, child::Process::start(&config));
        let server = server?;
        let opening = async {
            let child = child?;
            let database = open_database(&config).await?;
            Ok::<_, Failure>((child, database, bind(config.dicom.listen).await?))
        };
        let ((child, provider), database, (socket, dicom_address)) = match opening.await {
            Ok(opened) => opened,
            Err(failure) => {
                Server::shut_down(server).await;
                return Err(failure);
            }
        };
        let shared = Arc::new(Shared {
            config,
            database,
            spool,
            hint: Notify::new(),
            stop: CancellationToken::new(),
            receiving_paused: true.into(),
        });
        let mut parts = JoinSet::new();
        parts.spawn(listener::run(shared.clone(), socket, tls));
        parts.spawn(assembler::run(shared.clone()));
        parts.spawn(worker::run(shared.clone(), child));
        parts.spawn(janitor::run(shared.clone()));
        parts.spawn(relay_hints(shared.clone()));
        for destination in &shared.config.destinations {
            parts.spawn(deliverer::run(shared.clone(), destination.clone()));
        }
        Ok(Self { shared, dicom_address, provider, parts, server, _lock: lock })
    }

    /// Serves until `until` is done, then hands back any work in hand and stops Postgres.
    pub async fn run<T>(mut self, until: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let outcome = tokio::select! {
            outcome = until => outcome,
            ended = self.parts.join_next() => Err(NodeError::NodeFailed(format!("{ended:?}")).into()),
        };
        self.shared.stop.cancel();
        let draining = async { while self.parts.join_next().await.is_some() {} };
        drop(tokio::time::timeout(Duration::from_secs(10), draining).await);
        self.parts.shutdown().await;
        Server::shut_down(self.server).await;
        outcome
    }
}

fn lock(data_dir: &Path) -> Result<File, Failure> {
    create_private_dir(data_dir)?;
    let path = data_dir.join("lock");
    let file = File::create(&path).writing(&path)?;
    file.try_lock().map_err(|_| NodeError::DataDirInUse(data_dir.to_owned()))?;
    Ok(file)
}

async fn open_database(config: &Config) -> Result<Database, Failure> {
    let database = Database::connect(config).await?;
    database.migrate().await?;
    let names: Vec<_> = config.destinations.iter().map(|destination| destination.name.clone()).collect();
    database.flag_orphaned_deliveries(&names, &DeliveryError::DestinationRemoved.into()).await?;
    Ok(database)
}

/// The socket and the address that it got, which differs from `address` for port 0.
pub async fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr), NodeError> {
    let bound =
        TcpListener::bind(address).await.and_then(|socket| socket.local_addr().map(|local| (socket, local)));
    bound.map_err(|error| NodeError::CannotListen(address, error))
}

async fn relay_hints(node: Arc<Shared>) {
    let listen = || node.database.listen(|| node.hint.notify_waiters());
    node.stop.run_until_cancelled(node.insist("hints", listen)).await;
}
