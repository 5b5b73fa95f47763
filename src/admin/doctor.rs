//! Checks all that a node needs, whether or not one is running.

use bytesize::ByteSize;
use futures_util::future::join_all;
use itertools::Itertools;
use serde::Serialize;
use tokio::task::block_in_place;

use super::Status;
use crate::config::Config;
use crate::deliver;
use crate::dimse::Client;
use crate::failure::{Failure, reported_as_failure};
use crate::inference::{Engine, Trial};
use crate::jobs::{Database, EmbeddedServer};
use crate::node::{self, NodeError};
use crate::recipe::Recipe;
use crate::spool::{Spool, check_writable};

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Diagnosis {
    #[error("work would run on {0}, because {1}; mend that runtime or remove it, or set inference.provider")]
    ProviderPassedOver(String, String),
    #[error("the disk has only {0} free; free some space, or shorten storage.retention")]
    DiskLow(ByteSize),
    #[error("it has not been heard from since {0}; start it again, and read its log")]
    ProcessLost(String),
}
reported_as_failure!(Diagnosis);

#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub ok: bool,
    /// What was found, or the fault and its remedy.
    pub message: String,
    pub code: Option<String>,
}

impl Check {
    pub fn new(name: impl Into<String>, outcome: Result<String, Failure>) -> Self {
        let (name, code) = (name.into(), outcome.as_ref().err().map(|failure| failure.code.clone()));
        Self { name, ok: outcome.is_ok(), code, message: outcome.unwrap_or_else(|failure| failure.message) }
    }
}

pub async fn examine(config: &Config) -> Vec<Check> {
    let (database, status) = match database(config).await {
        Ok((found, status)) => (Ok(found), status),
        Err(failure) => (Err(failure), None),
    };
    let is_running =
        status.as_ref().is_some_and(|status| status.processes.iter().any(|process| process.alive));
    let mut checks = vec![
        Check::new("configuration", secrets_and_certificates(config)),
        Check::new("database", database),
        Check::new("spool", spool(config).await),
        Check::new("disk", disk(config)),
    ];
    if !is_running {
        checks.push(Check::new("ports", ports(config).await));
    }
    let recipes = Recipe::load_all(config.rules.iter().flat_map(|rule| &rule.recipes), &config.models_dir);
    let models = recipes.iter().flatten().flat_map(Recipe::models).collect_vec();
    let names = models.iter().map(|model| &model.manifest.name).unique().join(", ");
    checks.push(Check::new("models", recipes.as_ref().map(|_| names).map_err(Failure::clone)));
    checks.push(Check::new("runtime", block_in_place(|| runtime(config, &models))));

    let client = &Client { ae_title: config.dicom.ae_title.clone(), tls: config.tls.clone() };
    let probes = config.destinations.iter().map(|destination| async move {
        let outcome = deliver::probe(client, destination).await.map(|()| "it answers".into());
        Check::new(format!("destination {}", destination.name), outcome)
    });
    checks.extend(join_all(probes).await);
    if let Some(status) = status {
        checks.extend(status.queue.webhook_failure.map(|failure| Check::new("webhook", Err(failure.0))));
        checks.extend(status.processes.into_iter().map(|process| {
            let provider = process.status.provider.clone().unwrap_or_default();
            let fault = match (&process.status.fault, &process.status.provider_faults[..]) {
                _ if !process.alive => {
                    Some(Diagnosis::ProcessLost(process.seen_at.format("%F %T UTC").to_string()).into())
                }
                (None, faults @ [_, ..]) => {
                    Some(Diagnosis::ProviderPassedOver(provider, faults.join("; and ")).into())
                }
                (fault, _) => fault.clone(),
            };
            Check::new(format!("process {}", process.name), fault.map_or(Ok(process.roles.join(", ")), Err))
        }));
    }
    checks
}

fn secrets_and_certificates(config: &Config) -> Result<String, Failure> {
    config.tls.client()?;
    config.dicom.tls.then(|| config.tls.acceptor()).transpose()?;
    config.http.tokens.iter().try_for_each(|token| token.reveal().map(drop))?;
    config.webhook.token.iter().try_for_each(|token| token.reveal().map(drop))?;
    Ok(format!(
        "{} sender(s), {} destination(s), {} token(s)",
        config.senders.len(),
        config.destinations.len(),
        config.http.tokens.len()
    ))
}

async fn database(config: &Config) -> Result<(String, Option<Status>), Failure> {
    let database = match Database::connect(config).await {
        Err(failure) if failure.code == "node-not-running" => {
            let (version, programs) = EmbeddedServer::find(&config.data_dir)?;
            let cluster = version.map_or("make a new database".into(), |major| {
                format!("start its PostgreSQL {major} database")
            });
            return Ok((format!("no node is running; one will {cluster} with {}", programs.display()), None));
        }
        connected => connected?,
    };
    Ok(match database.is_migrated().await? {
        true => ("it answers".into(), Some(Status::read(&database, config).await?)),
        false => ("it answers; the node will bring its tables up to date when it starts".into(), None),
    })
}

async fn spool(config: &Config) -> Result<String, Failure> {
    check_writable(&config.data_dir)?;
    Spool::open(config)?.check_writable().await?;
    Ok("it can be written".into())
}

fn disk(config: &Config) -> Result<String, Failure> {
    let space = Spool::open(config)?.space()?;
    match ByteSize(space.free) {
        free if free < config.storage.reserve => Err(NodeError::DiskBelowReserve(free).into()),
        free if space.is_low(config.storage.reserve.as_u64()) => Err(Diagnosis::DiskLow(free).into()),
        free => Ok(format!("{free} free of {}", ByteSize(space.total))),
    }
}

async fn ports(config: &Config) -> Result<String, Failure> {
    let addresses = [config.dicom.listen].into_iter().chain(config.http.listen).collect_vec();
    for address in &addresses {
        node::bind(*address).await?;
    }
    Ok(format!("{} free", addresses.iter().join(" and ")))
}

fn runtime(config: &Config, models: &[&crate::models::Model]) -> Result<String, Failure> {
    let engine = Engine::start(&config.inference, models, Trial::Run)?;
    match engine.report() {
        report if report.passed_over.is_empty() => Ok(format!("{report} ran each model")),
        report => {
            Err(Diagnosis::ProviderPassedOver(report.to_string(), report.passed_over.join("; and ")).into())
        }
    }
}
