//! Warm sessions for a set of models, on a provider that has been seen to work.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use itertools::Itertools;
use ort::environment::Environment;
use ort::logging::LogLevel;
use ort::session::Session;
use ort::value::TensorRef;
use serde::{Deserialize, Serialize};

use super::runtime::Flavour;
use super::{InferenceError, provider};
use crate::config::{Inference, Provider, Tiling};
use crate::models::{Manifest, Model, Output};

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
    /// By the network's digest, each with its number of output channels.
    sessions: HashMap<String, (Session, usize)>,
}

impl Engine {
    /// Takes the named provider, or for `auto` the best on which all of `models` warm up.
    pub fn start(settings: &Inference, models: &[&Model]) -> Result<Self, InferenceError> {
        if settings.provider != Provider::Auto {
            return Self::on(settings.provider, settings, models);
        }
        let runtime_dir = settings.runtime_dir.as_deref();
        provider::library(Provider::Auto, runtime_dir)?;
        let mut passed_over = Vec::new();
        let mut engine = None;
        if Flavour::Cuda.find(runtime_dir).is_some() {
            match probe_cuda(settings) {
                Ok(()) => engine = Some(Self::on(Provider::Cuda, settings, models)?),
                Err(why) => passed_over.push(why),
            }
        }
        if engine.is_none() && Flavour::Openvino.find(runtime_dir).is_some() {
            engine = Self::on(Provider::Openvino, settings, models)
                .map_err(|why| passed_over.push(why.to_string()))
                .ok();
        }
        let mut engine = engine.map_or_else(|| Self::on(Provider::Cpu, settings, models), Ok)?;
        engine.report.passed_over = passed_over;
        Ok(engine)
    }

    fn on(name: Provider, settings: &Inference, models: &[&Model]) -> Result<Self, InferenceError> {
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
            sessions: HashMap::new(),
        };
        models.iter().try_for_each(|model| engine.warm(model).map(drop))?;
        Ok(engine)
    }

    pub fn report(&self) -> &ProviderReport {
        &self.report
    }

    pub(super) fn tiling(&self) -> Tiling {
        self.settings.tiling
    }

    /// The model's number of output channels.
    pub fn classes(&mut self, model: &Model) -> Result<usize, InferenceError> {
        Ok(self.warm(model)?.1)
    }

    fn warm(&mut self, model: &Model) -> Result<&mut (Session, usize), InferenceError> {
        let (manifest, name) = (&model.manifest, self.report.name);
        let vacancy = match self.sessions.entry(manifest.sha256.clone()) {
            Entry::Occupied(warm) => return Ok(warm.into_mut()),
            Entry::Vacant(vacancy) => vacancy,
        };
        let failed = |why: &str| {
            InferenceError::ProviderFailed(
                name,
                format!("with model {}, {}", manifest.name, why.split_whitespace().join(" ")),
            )
        };
        let session = provider::session(self.environment, name, &self.settings, &model.network);
        let mut session = session.map_err(|error| failed(&error.to_string()))?;
        let tile_len = manifest.patch.element_product() as usize;
        match run(&mut session, manifest, &vec![0.0; manifest.inputs.len() * tile_len], <[f32]>::len) {
            Err(InferenceError::InferenceFailed(_, why)) => Err(failed(&why)),
            logits => Ok(vacancy.insert((session, logits? / tile_len))),
        }
    }

    /// Runs one tile, and gives `read` its logits, class by class.
    pub(super) fn run<T>(
        &mut self,
        model: &Model,
        tile: &[f32],
        read: impl FnOnce(&[f32]) -> T,
    ) -> Result<T, InferenceError> {
        run(&mut self.warm(model)?.0, &model.manifest, tile, read)
    }
}

/// Once the CUDA build is loaded no other can be, so it is tried in a process of its own.
fn probe_cuda(settings: &Inference) -> Result<(), String> {
    let mut command = Command::new(std::env::current_exe().map_err(|error| error.to_string())?);
    command.args(["runtime", "check", "--provider", "cuda", "--config", "/dev/null"]).stdin(Stdio::null());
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

fn run<T>(
    session: &mut Session,
    manifest: &Manifest,
    tile: &[f32],
    read: impl FnOnce(&[f32]) -> T,
) -> Result<T, InferenceError> {
    let name = || manifest.name.clone();
    let failed = |error: ort::Error| InferenceError::InferenceFailed(name(), error.to_string());
    let mismatch = |what: String| InferenceError::ModelMismatch(name(), what);

    let taken = session
        .inputs()
        .iter()
        .filter_map(|input| Some(input.dtype().tensor_shape()?.to_vec()))
        .collect_vec();
    // A 2D network has no axis for the patch's single slice.
    let is_flat = manifest.patch.z == 1 && taken.first().is_some_and(|shape| shape.len() == 4);
    let shape_with = |channels: i64| {
        let sizes = manifest.patch.to_array().into_iter().rev().skip(is_flat.into());
        [1, channels].into_iter().chain(sizes.map(i64::from)).collect_vec()
    };
    let given = shape_with(manifest.inputs.len() as i64);
    let fits = |shape: &Vec<i64>| {
        shape.len() == given.len() && shape.iter().zip(&given).all(|(size, given)| *size < 0 || size == given)
    };
    if !matches!(&taken[..], [shape] if fits(shape)) {
        return Err(mismatch(format!("it takes {taken:?}, not {given:?}")));
    }

    let outputs = session
        .run(ort::inputs![TensorRef::from_array_view((given, tile)).map_err(failed)?])
        .map_err(failed)?;
    let output = outputs.values().next().ok_or_else(|| mismatch("it has no output".into()))?;
    let (shape, logits) = output.try_extract_tensor::<f32>().map_err(failed)?;
    let channels = shape.get(1).copied().unwrap_or_default();
    let last_class = if manifest.output == Output::Regions { channels } else { channels - 1 };
    let labelled = manifest.labels.iter().all(|label| i64::from(label.channel) <= last_class);
    if shape[..] != shape_with(channels) || !labelled || last_class > u8::MAX.into() {
        return Err(mismatch(format!("it gives {:?}, not a patch of logits for each label", &shape[..])));
    }
    if !logits.iter().fold(true, |all, logit| all & logit.is_finite()) {
        return Err(InferenceError::ModelNotFinite(name()));
    }
    Ok(read(logits))
}
