//! Each execution provider's library and session options.

use std::path::{Path, PathBuf};

use ort::environment::Environment;
use ort::ep::cuda::ConvAlgorithmSearch;
use ort::ep::{self, ArbitrarilyConfigurableExecutionProvider, ArenaExtendStrategy};
use ort::session::Session;
use ort::session::builder::GraphOptimizationLevel;

use super::InferenceError;
use super::runtime::{self, Flavour};
use crate::config::{Inference, Precision, Provider};
use crate::models::{Model, Network, rewrite};

/// Four of nnU-Net's usual tiles.
const BATCH_VOXELS: usize = 4 << 21;
const LARGEST_BATCH: usize = 32;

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
        (Provider::Cuda | Provider::Tensorrt, Precision::Auto) | (_, Precision::F16) => "f16",
        _ => "f32",
    }
}

pub fn is_gpu(provider: Provider) -> bool {
    matches!(provider, Provider::Cuda | Provider::Tensorrt)
}

/// The session, and the most tiles that it should be given at once.
pub fn session(
    environment: &Environment,
    provider: Provider,
    settings: &Inference,
    model: &Model,
) -> ort::Result<(Session, usize)> {
    let threads = rayon::current_num_threads();
    let (precision, gpu) = (precision(provider, settings.precision), i32::from(gpus(settings)[0]));
    // The default search tries every algorithm, again for each size of batch.
    let cuda = || {
        let cuda = ep::CUDA::default().with_device_id(gpu).with_tf32(precision != "f32");
        cuda.with_conv_algorithm_search(ConvAlgorithmSearch::Heuristic)
            .with_arena_extend_strategy(ArenaExtendStrategy::SameAsRequested)
            .build()
    };
    let mut builder =
        Session::builder(environment)?.with_intra_threads(threads)?.with_intra_op_spinning(false)?;
    let providers = match provider {
        Provider::Cuda => vec![cuda()],
        Provider::Tensorrt => {
            let tensorrt = ep::TensorRT::default().with_device_id(gpu).with_fp16(precision == "f16");
            // The library names an engine by its graph and not its weights, so each model has a folder.
            let cache = settings
                .cache_dir
                .as_ref()
                .map(|cache| cache.join(format!("{}-{}", runtime::VERSION, model.manifest.sha256)));
            let cached = match cache.filter(|cache| std::fs::create_dir_all(cache).is_ok()) {
                Some(cache) => tensorrt.with_engine_cache(true).with_engine_cache_path(cache.display()),
                None => tensorrt,
            };
            vec![cached.build(), cuda()]
        }
        Provider::Openvino => {
            // OpenVINO fuses the graph itself, and does it best on the graph as exported.
            builder =
                builder.with_optimization_level(GraphOptimizationLevel::Disable)?.with_intra_threads(1)?;
            let config = serde_json::json!({"CPU": {
                "INFERENCE_PRECISION_HINT": if precision == "bf16" { "bf16" } else { "f32" },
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
    let filling = (BATCH_VOXELS / model.manifest.patch.element_product() as usize).clamp(1, LARGEST_BATCH);
    let batch = settings
        .batch
        .map_or(if provider == Provider::Cuda { filling } else { 1 }, |batch| batch.get().into());
    // TensorRT chooses its own arithmetic, and would build an engine for each size of batch.
    let wants_rewriting = provider != Provider::Tensorrt
        && (batch > 1 || precision == "f16")
        && model.manifest.view.numbers().is_none();
    let rewrite = |stored: &[u8]| rewrite::batched(stored, precision == "f16");
    let rewritten = match &model.network {
        _ if !wants_rewriting => None,
        Network::Bundled(bytes) => rewrite(bytes),
        Network::File(path) => std::fs::read(path).ok().and_then(|bytes| rewrite(&bytes)),
    };
    Ok(match (rewritten, &model.network) {
        (Some(bytes), _) => (builder.commit_from_memory(&bytes)?, batch),
        (None, Network::Bundled(bytes)) => (builder.commit_from_memory(bytes)?, 1),
        (None, Network::File(path)) => (builder.commit_from_file(path)?, 1),
    })
}

/// The configured GPUs, or else all that CUDA would show.
pub fn gpus(settings: &Inference) -> Vec<u8> {
    let visible = std::env::var("CUDA_VISIBLE_DEVICES").map(|list| list.split(',').count());
    let present =
        || (0..u8::MAX).filter(|number| Path::new(&format!("/dev/nvidia{number}")).exists()).count();
    settings
        .gpus
        .clone()
        .unwrap_or_else(|| (0..u8::MAX).take(visible.unwrap_or_else(|_| present()).max(1)).collect())
}
