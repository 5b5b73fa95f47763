//! `suvnode runtime`

use std::path::PathBuf;

use super::terminal::{Bar, note, say};
use crate::config::{Config, Provider};
use crate::failure::Failure;
use crate::inference::runtime::{self, Flavour};
use crate::inference::{Engine, Trial};
use crate::models::Model;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Fetch the pinned ONNX Runtime; the openvino build is the fast one for a CPU
    Install {
        #[arg(default_value = "openvino")]
        flavour: Flavour,
        /// A wheel that was fetched elsewhere, for a machine with no internet
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        /// Where to install [default: inference.runtime_dir, or ~/.local/share/suvnode/runtime]
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// Warm up the bundled model, and say which provider ran it
    Check {
        /// [default: inference.provider]
        #[arg(long)]
        provider: Option<Provider>,
        /// Where the runtimes are
        #[arg(long)]
        dir: Option<PathBuf>,
    },
}

pub fn run(command: Command, config: Config) -> Result<(), Failure> {
    let mut settings = config.inference;
    match command {
        Command::Install { flavour, from, dir } => {
            let root = dir.or(settings.runtime_dir).unwrap_or_else(runtime::default_root);
            let bar = Bar::new();
            let folder = runtime::install(flavour, from.as_deref(), &root, &|stage, done, total| {
                bar.show(stage, done, total)
            })?;
            drop(bar);
            say!("The {flavour} runtime is in {}", folder.display());
        }
        Command::Check { provider, dir } => {
            settings.provider = provider.unwrap_or(settings.provider);
            settings.runtime_dir = dir.or(settings.runtime_dir);
            let engine = Engine::start(&settings, &[&Model::find("pet-unet", None)?], Trial::Run)?;
            engine.report().passed_over.iter().for_each(|why| note!("Passed over: {why}"));
            say!("{} works", engine.report());
        }
    }
    Ok(())
}
