//! `suvnode serve`

use std::io::IsTerminal;

use nix::sys::stat::{Mode, umask};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::config::Config;
use crate::failure::Failure;
use crate::node::{self, Node, NodeError};

pub async fn run(config: Config) -> Result<(), Failure> {
    let stop = prepare("info")?;
    let node = start(config).await?;
    node.run(stop).await?;
    tracing::info!("stopped");
    Ok(())
}

/// Sets up the process for a daemon, and returns what ends when it is told to stop.
pub fn prepare(log_level: &str) -> Result<impl Future<Output = Result<(), Failure>> + use<>, NodeError> {
    // A folder destination is for this user's group to read; the node's own files are stricter.
    umask(Mode::from_bits_truncate(0o027));
    // The database driver's own lines can quote a statement's data.
    let level = std::env::var("SUVNODE_LOG").unwrap_or(log_level.into());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("suvnode={level}")))
        .with_target(false);
    logs.with_ansi(std::io::stderr().is_terminal())
        .log_internal_errors(false)
        .with_writer(std::io::stderr)
        .init();
    let listen = |kind| signal(kind).map_err(|error| NodeError::NodeFailed(error.to_string()));
    let (mut interrupt, mut terminate, mut hangup) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?, listen(SignalKind::hangup())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
            _ = hangup.recv() => Ok(()),
        }
    })
}

pub async fn start(config: Config) -> Result<Node, Failure> {
    let http = match config.http.listen {
        Some(address) => Some(node::bind(address).await?),
        None => None,
    };
    let ae_title = config.dicom.ae_title.clone();
    let node = Node::start(config).await?;
    node.provider.passed_over.iter().for_each(|why| tracing::warn!("provider passed over: {why}"));
    tracing::info!("inference provider: {}", node.provider);
    if let Some((socket, address)) = http {
        tokio::spawn(crate::web::serve(socket, node.shared.clone()));
        tracing::info!("HTTP on {address}");
    }
    tracing::info!("ready: DICOM on {} as {}", node.dicom_address, ae_title.as_str());
    Ok(node)
}
