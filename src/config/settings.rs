//! Settings for inference, results, timing and the log. The first two also travel to the worker.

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
    /// 16 bits where the hardware is quick at them
    #[default]
    Auto,
    F32,
    /// What a GPU computes in, on any provider; it is slow on a CPU
    F16,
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
    /// CUDA's device numbers. A process computes on the first; the node runs a worker on each.
    pub gpus: Option<Vec<u8>>,
    /// The most tiles to run at once.
    pub batch: Option<std::num::NonZeroU8>,
    /// For TensorRT's engines.
    pub cache_dir: Option<PathBuf>,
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

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}
