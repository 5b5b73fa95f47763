//! Runs models with ONNX Runtime: finds the library, picks a provider, and slides windows.

mod accumulator;
mod around;
mod engine;
mod input;
mod network;
mod predict;
mod prepare;
mod projection;
mod provider;
mod restore;
pub mod runtime;
pub mod scores;
pub mod tiling;
mod windows;

pub use around::choose_density;
pub use engine::{Engine, ProviderReport, Trial};
pub use input::Subject;
pub use predict::{Wanted, predict};
pub use projection::classify_projections;
pub use provider::{gpus, is_gpu};

use crate::config::Provider;
use crate::failure::reported_as_failure;

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum InferenceError {
    #[error(
        "the {0} provider needs an ONNX Runtime that is not installed; run `suvnode runtime install {1}`"
    )]
    RuntimeMissing(Provider, runtime::Flavour),
    #[error("the {0} provider does not work here: {1}; see docs/inference.md, or choose another provider")]
    ProviderFailed(Provider, String),
    #[error("model {0} does not fit its manifest: {1}; correct the manifest, or export the model again")]
    ModelMismatch(String, String),
    #[error(
        "model {0} gave a value that is not a number; try --precision f32, and check the model's normalisation"
    )]
    ModelNotFinite(String),
    #[error("model {0} failed to run: {1}; check the free memory, and retry")]
    InferenceFailed(String, String),
    #[error(
        "model {0} needs a CT, and none goes with this PET; send the CT, or choose a recipe for PET alone"
    )]
    CtRequired(String),
    #[error(
        "at the spacing of model {0} the scan has {1} voxels, over the limit of 2^30; check the pixel spacing"
    )]
    ScanTooLarge(String, usize),
    #[error("the PET shows no body: no voxel reaches an SUV of {0}; check its unit, dose and weight")]
    EmptyScan(f32),
    #[error(
        "model {0} has too many classes to blend in memory, and its temporary files failed: {1}; free space in $TMPDIR"
    )]
    SpillFailed(String, std::io::Error),
}
reported_as_failure!(InferenceError);
