//! `suvnode serve`

use std::io::IsTerminal;

use itertools::Itertools;
use nix::sys::stat::{Mode, umask};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::config::{Config, Log, LogFormat};
use crate::failure::Failure;
use crate::node::{Node, NodeError, Role};
use crate::web;

#[derive(clap::Args)]
pub struct Args {
    /// What this process does; see docs/scaling.md
    #[arg(
        long,
        env = "SUVNODE_ROLE",
        value_delimiter = ',',
        default_value = "receiver,worker,deliverer,web"
    )]
    role: Vec<Role>,
}

pub async fn run(args: Args, config: Config) -> Result<(), Failure> {
    let stop = prepare("info", config.log)?;
    let (node, _) = start(config, &args.role).await?;
    tell_systemd(NotifyState::Ready);
    let until = async {
        let outcome = tokio::select! {
            outcome = stop => outcome,
            outcome = feed_watchdog() => outcome,
        };
        tell_systemd(NotifyState::Stopping);
        outcome
    };
    node.run(until).await?;
    tracing::info!("stopped");
    Ok(())
}

fn tell_systemd(state: NotifyState) {
    drop(sd_notify::notify(&[state]));
}

/// It shows that tasks still run. A database or a PACS that is away is not mended by a restart.
async fn feed_watchdog() -> Result<(), Failure> {
    while let Some(limit) = sd_notify::watchdog_enabled() {
        if tokio::spawn(tokio::time::sleep(limit / 3)).await.is_ok() {
            tell_systemd(NotifyState::Watchdog);
        }
    }
    std::future::pending().await
}

/// Sets up the process for a daemon, and returns what ends when it is told to stop.
pub fn prepare(
    log_level: &str,
    log: Log,
) -> Result<impl Future<Output = Result<(), Failure>> + use<>, NodeError> {
    // A folder destination is for this user's group to read; the node's own files are stricter.
    umask(Mode::from_bits_truncate(0o027));
    // The database driver's own lines can quote a statement's data.
    let level = std::env::var("SUVNODE_LOG").unwrap_or(log_level.into());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("suvnode={level}")))
        .with_target(false);
    let logs = logs.log_internal_errors(false).with_writer(std::io::stderr);
    match log.format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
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

/// The node, and the address of its dashboard if it has one.
pub async fn start(config: Config, roles: &[Role]) -> Result<(Node, Option<String>), Failure> {
    if roles == [Role::Web] && config.http.listen.is_none() {
        return Err(NodeError::RoleImpossible("the web role needs http.listen").into());
    }
    let (server, ae_title) = (web::Server::bind(&config).await?, config.dicom.ae_title.clone());
    let node = Node::start(config, roles).await?;
    if let Some(provider) = &node.provider {
        provider
            .passed_over
            .iter()
            .for_each(|why| tracing::error!(code = "provider-passed-over", "provider passed over: {why}"));
        tracing::info!("inference provider: {provider}");
    }
    let url = server.as_ref().map(web::Server::url);
    if let Some(server) = server {
        tracing::info!("HTTP on {}", server.address);
        tokio::spawn(server.run(node.shared.clone(), roles.contains(&Role::Web)));
    }
    match node.dicom_address {
        Some(address) => tracing::info!("ready: DICOM on {address} as {}", ae_title.as_str()),
        None => tracing::info!("ready: {}", roles.iter().join(", ")),
    }
    Ok((node, url))
}
