//! Settings for inference, results, timing and storage. The first two also travel to the worker.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Provider {
    #[default]
    Auto,
    Cuda,
    Tensorrt,
    Openvino,
    Cpu,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// bf16 or TF32 where the hardware has it
    #[default]
    Auto,
    F32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Tiling {
    /// Windows over the body's box
    #[default]
    Body,
    /// Windows over the whole field of view
    Full,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Inference {
    pub provider: Provider,
    pub precision: Precision,
    pub tiling: Tiling,
    pub threads: Option<NonZeroUsize>,
    pub runtime_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LesionSegments {
    /// A segment for each of the 30 largest lesions, and one for the rest
    #[default]
    Numbered,
    /// One segment for all lesions
    Single,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Results {
    pub lesion_segments: LesionSegments,
    pub fractional: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timing {
    #[serde(with = "humantime_serde")]
    pub quiet: Duration,
    #[serde(with = "humantime_serde")]
    pub quiet_if_unsure: Duration,
    #[serde(with = "humantime_serde")]
    pub wait_for_missing: Duration,
    #[serde(with = "humantime_serde")]
    pub job_deadline: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            quiet: Duration::from_secs(5),
            quiet_if_unsure: Duration::from_secs(60),
            wait_for_missing: Duration::from_mins(10),
            job_deadline: Duration::from_hours(1),
        }
    }
}

impl Timing {
    pub(super) fn check(&self) -> Result<(), String> {
        let all = [self.quiet, self.quiet_if_unsure, self.wait_for_missing, self.job_deadline];
        if all.iter().any(|duration| *duration > Duration::from_hours(24 * 7)) || self.job_deadline.is_zero()
        {
            return Err("each [timing] value must be at most 7 days, and job_deadline above zero".into());
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Storage {
    pub reserve: bytesize::ByteSize,
    #[serde(with = "humantime_serde")]
    pub retention: Duration,
}

impl Default for Storage {
    fn default() -> Self {
        Self { reserve: bytesize::ByteSize::gib(2), retention: Duration::from_hours(14 * 24) }
    }
}

impl Storage {
    pub(super) fn check(&self) -> Result<(), String> {
        let allowed = Duration::from_secs(1)..=Duration::from_hours(24 * 365 * 100);
        allowed
            .contains(&self.retention)
            .then_some(())
            .ok_or("storage.retention must be from 1s to 99y".into())
    }
}
