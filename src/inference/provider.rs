//! Each execution provider's library and session options.

use std::path::{Path, PathBuf};

use ort::environment::Environment;
use ort::ep::{self, ArbitrarilyConfigurableExecutionProvider};
use ort::session::Session;
use ort::session::builder::GraphOptimizationLevel;

use super::InferenceError;
use super::runtime::Flavour;
use crate::config::{Inference, Precision, Provider};
use crate::models::Network;

/// The installed library that holds `provider`.
pub fn library(provider: Provider, runtime_dir: Option<&Path>) -> Result<PathBuf, InferenceError> {
    let flavours: &[Flavour] = match provider {
        Provider::Cuda | Provider::Tensorrt => &[Flavour::Cuda],
        Provider::Openvino => &[Flavour::Openvino],
        Provider::Cpu => &[Flavour::Cpu, Flavour::Openvino, Flavour::Cuda],
        Provider::Auto => &[Flavour::Openvino, Flavour::Cpu, Flavour::Cuda],
    };
    let found = flavours.iter().find_map(|flavour| flavour.find(runtime_dir));
    found.ok_or(InferenceError::RuntimeMissing(provider, flavours[0]))
}

/// The arithmetic that `provider` will use.
pub fn precision(provider: Provider, wanted: Precision) -> &'static str {
    #[cfg(target_arch = "x86_64")]
    let has_bf16 = std::arch::is_x86_feature_detected!("avx512bf16");
    #[cfg(not(target_arch = "x86_64"))]
    let has_bf16 = false;
    match (provider, wanted) {
        (Provider::Openvino, Precision::Auto) if has_bf16 => "bf16",
        (Provider::Cuda | Provider::Tensorrt, Precision::Auto) => "tf32",
        _ => "f32",
    }
}

pub fn session(
    environment: &Environment,
    provider: Provider,
    settings: &Inference,
    network: &Network,
) -> ort::Result<Session> {
    let threads = rayon::current_num_threads();
    let precision = precision(provider, settings.precision);
    let cuda = || ep::CUDA::default().with_tf32(precision == "tf32").build();
    let mut builder =
        Session::builder(environment)?.with_intra_threads(threads)?.with_intra_op_spinning(false)?;
    let providers = match provider {
        Provider::Cuda => vec![cuda()],
        Provider::Tensorrt => vec![ep::TensorRT::default().build(), cuda()],
        Provider::Openvino => {
            // OpenVINO fuses the graph itself, and does it best on the graph as exported.
            builder =
                builder.with_optimization_level(GraphOptimizationLevel::Disable)?.with_intra_threads(1)?;
            let config = serde_json::json!({"CPU": {
                "INFERENCE_PRECISION_HINT": precision,
                "INFERENCE_NUM_THREADS": threads.to_string(),
                "ENABLE_CPU_PINNING": "NO",
            }});
            vec![
                ep::OpenVINO::default()
                    .with_device_type("CPU")
                    .with_arbitrary_config("load_config", config)
                    .build(),
            ]
        }
        Provider::Cpu | Provider::Auto => Vec::new(),
    };
    // By default a provider that cannot register leaves the work to the CPU in silence.
    let providers: Vec<_> = providers.into_iter().map(|provider| provider.error_on_failure()).collect();
    let mut builder = builder.with_execution_providers(providers)?;
    match network {
        Network::Bundled(bytes) => builder.commit_from_memory(bytes),
        Network::File(path) => builder.commit_from_file(path),
    }
}
