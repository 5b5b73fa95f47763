//! Warm sessions for a set of models, on a provider that has been seen to work.

use std::collections::HashMap;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use itertools::Itertools;
use ort::environment::Environment;
use ort::logging::LogLevel;
use serde::{Deserialize, Serialize};

use super::network::Network;
use super::runtime::Flavour;
use super::{InferenceError, provider};
use crate::config::{Inference, Provider, Tiling};
use crate::models::Model;

/// A process can load one build of the library, once.
static ENVIRONMENT: OnceLock<Result<Environment, String>> = OnceLock::new();

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderReport {
    pub name: Provider,
    pub precision: String,
    /// Why `auto` did not take each better provider that is installed.
    pub passed_over: Vec<String>,
}

impl std::fmt::Display for ProviderReport {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} ({})", self.name, self.precision)
    }
}

pub struct Engine {
    settings: Inference,
    environment: &'static Environment,
    report: ProviderReport,
    /// By digest.
    networks: HashMap<String, Network>,
    network_time: Duration,
}

/// How far each model is tried before the engine is handed over.
#[derive(Clone, Copy, PartialEq)]
pub enum Trial {
    /// For one study, where a spare tile would cost as much as a real one.
    Load,
    Run,
}

impl Engine {
    /// Takes the named provider, or for `auto` the best on which all of `models` pass their `trial`.
    pub fn start(settings: &Inference, models: &[&Model], trial: Trial) -> Result<Self, InferenceError> {
        let on = |name| Self::on(name, settings, models, trial);
        if settings.provider != Provider::Auto {
            return on(settings.provider);
        }
        let runtime_dir = settings.runtime_dir.as_deref();
        provider::library(Provider::Auto, runtime_dir)?;
        let mut passed_over = Vec::new();
        let mut engine = None;
        if Flavour::Cuda.find(runtime_dir).is_some() {
            match probe_cuda(settings) {
                Ok(()) => engine = Some(on(Provider::Cuda)?),
                Err(why) => passed_over.push(why),
            }
        }
        if engine.is_none() && Flavour::Openvino.find(runtime_dir).is_some() {
            engine = on(Provider::Openvino).map_err(|why| passed_over.push(why.to_string())).ok();
        }
        let mut engine = engine.map_or_else(|| on(Provider::Cpu), Ok)?;
        engine.report.passed_over = passed_over;
        Ok(engine)
    }

    fn on(
        name: Provider,
        settings: &Inference,
        models: &[&Model],
        trial: Trial,
    ) -> Result<Self, InferenceError> {
        let library = provider::library(name, settings.runtime_dir.as_deref())?;
        let environment = ENVIRONMENT.get_or_init(|| {
            let builder = ort::init_from(&library).map_err(|error| error.to_string())?;
            let environment = builder.with_telemetry(false).build().map_err(|error| error.to_string())?;
            // Errors come back as values, so the library need not print them too.
            environment.set_log_level(LogLevel::Fatal);
            Ok(environment)
        });
        let precision = provider::precision(name, settings.precision).to_owned();
        let mut engine = Self {
            settings: settings.clone(),
            environment: environment
                .as_ref()
                .map_err(|why| InferenceError::ProviderFailed(name, why.clone()))?,
            report: ProviderReport { name, precision, passed_over: Vec::new() },
            networks: HashMap::new(),
            network_time: Duration::ZERO,
        };
        models.iter().try_for_each(|model| {
            if trial == Trial::Run { engine.warm(model) } else { engine.load(model).map(drop) }
        })?;
        Ok(engine)
    }

    pub fn report(&self) -> &ProviderReport {
        &self.report
    }

    pub(super) fn tiling(&self) -> Tiling {
        self.settings.tiling
    }

    /// The time spent inside networks since this was last asked.
    pub fn take_network_time(&mut self) -> Duration {
        std::mem::take(&mut self.network_time)
    }

    /// The model's number of output channels.
    pub fn classes(&mut self, model: &Model) -> Result<usize, InferenceError> {
        if self.load(model)?.classes.is_none() {
            self.warm(model)?;
        }
        Ok(self.load(model)?.classes.unwrap_or(1))
    }

    /// The most tiles that are worth giving it at once.
    pub(super) fn batch(&mut self, model: &Model) -> Result<usize, InferenceError> {
        Ok(self.load(model)?.batch)
    }

    fn failed(&self, model: &Model, why: &str) -> InferenceError {
        let why = format!("with model {}, {}", model.manifest.name, why.split_whitespace().join(" "));
        InferenceError::ProviderFailed(self.report.name, why)
    }

    fn load(&mut self, model: &Model) -> Result<&mut Network, InferenceError> {
        let (name, key) = (self.report.name, &model.manifest.sha256);
        let network = match self.networks.remove(key) {
            Some(network) => network,
            None => {
                let session = provider::session(self.environment, name, &self.settings, model);
                let (session, batch) = session.map_err(|error| self.failed(model, &error.to_string()))?;
                Network::new(
                    session,
                    batch,
                    provider::is_gpu(name).then(|| provider::gpus(&self.settings)[0].into()),
                )
            }
        };
        Ok(self.networks.entry(key.clone()).or_insert(network))
    }

    fn warm(&mut self, model: &Model) -> Result<(), InferenceError> {
        let manifest = &model.manifest;
        let tile = vec![0.0; manifest.inputs.len() * manifest.patch.element_product() as usize];
        match self.load(model)?.run(manifest, &tile, |_, _| {}) {
            Err(InferenceError::InferenceFailed(_, why)) => Err(self.failed(model, &why)),
            outcome => outcome,
        }
    }

    /// Runs whole `tiles`, and gives `read` each one's position among them and its logits, class by class.
    pub(super) fn run(
        &mut self,
        model: &Model,
        tiles: &[f32],
        mut read: impl FnMut(usize, &[f32]),
    ) -> Result<(), InferenceError> {
        let network = self.load(model)?;
        let (started, mut reading) = (Instant::now(), Duration::ZERO);
        network.run(&model.manifest, tiles, |at, logits| {
            let started = Instant::now();
            read(at, logits);
            reading += started.elapsed();
        })?;
        self.network_time += started.elapsed().saturating_sub(reading);
        Ok(())
    }

    /// For a model that gives a few numbers for its one tile.
    pub(super) fn numbers(&mut self, model: &Model, tile: &[f32]) -> Result<Vec<f32>, InferenceError> {
        let mut numbers = Vec::new();
        self.run(model, tile, |_, given| numbers = given.to_vec())?;
        Ok(numbers)
    }
}

/// Once the CUDA build is loaded no other can be, so it is tried in a process of its own.
fn probe_cuda(settings: &Inference) -> Result<(), String> {
    let mut command = Command::new(std::env::current_exe().map_err(|error| error.to_string())?);
    command.args(["runtime", "check", "--provider", "cuda", "--config", "/dev/null"]).stdin(Stdio::null());
    command.env("SUVNODE_INFERENCE__GPUS", format!("[{}]", provider::gpus(settings)[0]));
    if let Some(dir) = &settings.runtime_dir {
        command.arg("--dir").arg(dir);
    }
    let output = command.output().map_err(|error| error.to_string())?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    match stderr.lines().last().and_then(|line| line.strip_prefix("error: ")) {
        _ if output.status.success() => Ok(()),
        Some(why) => Err(why.to_owned()),
        None => Err(format!("the cuda provider's warm-up ended with {}", output.status)),
    }
}
