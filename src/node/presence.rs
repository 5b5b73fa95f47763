//! Tells the other processes, and the dashboard, what this one is and how it fares.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use super::{NodeError, Role, Shared};
use crate::config::Config;
use crate::failure::Failure;
use crate::jobs::{Database, DatabaseError, ProcessStatus, Registration};

const SAMPLE: Duration = Duration::from_millis(100);
const SAMPLES_BETWEEN_BEATS: u32 = 20;
/// The load forgets in about a minute.
const LOAD_SAMPLES: f64 = 600.0;
const SPOOL_CHECK: Duration = Duration::from_secs(15);

/// The lock on `data_dir` makes the name unique, and a restarted process takes over its own row.
pub fn registration(config: &Config, roles: &[Role], spool: String) -> Registration {
    let host = nix::unistd::gethostname().unwrap_or_default();
    Registration {
        name: format!("{}:{}", host.to_string_lossy(), config.data_dir.display()),
        roles: roles.iter().map(Role::to_string).collect(),
        spool,
        destinations: config.destinations.iter().map(|destination| destination.name.clone()).collect(),
    }
}

/// Processes with different spools would each lack the others' images. And receivers and workers
/// create the deliveries, so one that lacked a destination would leave it out in silence.
pub async fn check_agreement(
    database: &Database,
    config: &Config,
    own: &Registration,
) -> Result<(), Failure> {
    let has = |roles: &[String], wanted: &[Role]| wanted.iter().any(|role| roles.contains(&role.to_string()));
    let left_out = |(roles, served): (&[String], &[String]), (other_roles, known): (&[String], &[String])| {
        let matters = has(roles, &[Role::Deliverer]) && has(other_roles, &[Role::Receiver, Role::Worker]);
        served.iter().find(|name| matters && !known.contains(name)).cloned()
    };
    let others = database.processes().await?.into_iter();
    for other in others.filter(|other| config.database.url.is_some() && other.alive && other.name != own.name)
    {
        let (ours, theirs) =
            ((&own.roles[..], &own.destinations[..]), (&other.roles[..], &other.destinations[..]));
        let difference = match left_out(ours, theirs).or(left_out(theirs, ours)) {
            _ if other.spool != own.spool => format!("another spool, {}", other.spool),
            Some(name) => format!("differs on destination {name:?}"),
            None => continue,
        };
        return Err(NodeError::ProcessesDisagree(other.name, difference).into());
    }
    Ok(())
}

pub async fn run(node: Arc<Shared>) {
    let beating = async {
        let mut load = 0.0;
        loop {
            for _ in 0..SAMPLES_BETWEEN_BEATS {
                tokio::time::sleep(SAMPLE).await;
                load += (node.counters.busy_workers.get() as f64 / node.workers.max(1) as f64 - load)
                    / LOAD_SAMPLES;
            }
            // Every other part reports a database that is away.
            drop(beat(&node, load, false).await);
        }
    };
    let watching_spool = async {
        let mut since_check = Duration::ZERO;
        loop {
            tokio::time::sleep(10 * SAMPLE).await;
            since_check += 10 * SAMPLE;
            if since_check >= SPOOL_CHECK || node.spool_fault().is_some() {
                node.set_spool_fault(node.spool.check().await.err());
                since_check = Duration::ZERO;
            }
        }
    };
    node.stop.run_until_cancelled(async { tokio::join!(beating, watching_spool) }).await;
}

pub async fn announce(node: &Shared) -> Result<(), DatabaseError> {
    beat(node, 0.0, true).await
}

async fn beat(node: &Shared, load: f64, is_first: bool) -> Result<(), DatabaseError> {
    let ready = node.ready.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let disk = node.spool.space().ok();
    let status = ProcessStatus {
        provider: ready.as_ref().map(|ready| ready.provider.to_string()),
        provider_faults: ready.iter().flat_map(|ready| ready.provider.passed_over.clone()).collect(),
        models: ready.map(|ready| ready.models).unwrap_or_default(),
        workers: node.workers,
        load,
        associations: node.counters.associations.get().unsigned_abs() as usize,
        disk,
        disk_is_low: disk.is_some_and(|disk| disk.is_low(node.config.storage.reserve.as_u64())),
        fault: node.spool_fault().or(node.check_space().err()),
    };
    let recipes = if node.workers > 0 { node.repertoire.held() } else { Vec::new() };
    node.database.heartbeat(&node.registration, &recipes, &status, is_first).await
}
