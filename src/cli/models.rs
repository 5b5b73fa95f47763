//! `suvnode models`

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::install::Installer;
use super::terminal::{Bar, note, say, table};
use crate::config::{Config, Precision, Provider, Tiling};
use crate::failure::{AtPath, Failure};
use crate::inference::{Engine, Subject, Trial, Wanted, predict};
use crate::models::catalogue::{Catalogue, Part};
use crate::models::{self, BUNDLED, Image, ImportError, MANIFEST_FILE, Manifest, Model, Options};
use crate::recipe::BUNDLED_RECIPES;
use crate::scan::converted;
use crate::volume::{Volume, nifti};

#[derive(clap::Subcommand)]
pub enum Command {
    /// The models that are installed, and those that can be pulled
    List,
    /// Download a published model, and leave a recipe of that name
    Pull {
        /// A name from `models list`, hf:OWNER/REPOSITORY/FILE, or a local file
        name: String,
        /// The publisher's archive, or a folder of them, for a machine with no internet
        #[arg(long, value_name = "PATH")]
        from: Option<PathBuf>,
        /// A catalogue of your own, such as one that points to a mirror
        #[arg(long, value_name = "FILE")]
        catalogue: Option<PathBuf>,
        #[command(flatten)]
        import: ImportArgs,
    },
    /// Convert an nnU-Net v2 results folder or zip, or take an ONNX file
    Import {
        source: PathBuf,
        /// The model's new folder
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        #[command(flatten)]
        import: ImportArgs,
    },
    /// Write a model's logits on the PET's grid, to compare them with its own tool's
    Logits {
        #[arg(value_name = "MODEL_DIR")]
        model: PathBuf,
        /// A folder that `convert` wrote
        scan: PathBuf,
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        #[arg(long, value_enum, default_value_t)]
        provider: Provider,
        #[arg(long, default_value = "f32")]
        precision: Precision,
        #[arg(long, default_value = "full")]
        tiling: Tiling,
    },
}

#[derive(clap::Args)]
pub struct ImportArgs {
    /// The folds to average, as in 0,1 or all; each adds its time [default: every numbered one]
    #[arg(long, value_delimiter = ',')]
    folds: Vec<String>,
    /// Do not average over mirror images, which takes up to eight times as long
    #[arg(long)]
    no_mirror: bool,
    /// What each input channel is, as in ct,suv
    #[arg(long, value_delimiter = ',')]
    channels: Vec<Image>,
    /// How the training files were stored, as in LPS, LAS or RAS
    #[arg(long)]
    orientation: Option<String>,
    /// A tracer that the model was made for; may be repeated [default: FDG]
    #[arg(long)]
    tracer: Vec<String>,
    /// Which results folder, where there are several, as in 3d_fullres
    #[arg(long, value_name = "NAME")]
    configuration: Option<String>,
    /// The short manifest of an ONNX file [default: the .toml file beside it]
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
}

impl ImportArgs {
    /// For a model that is named after the last part of `path`.
    fn options(self, path: &Path) -> Options {
        let stem = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = stem.trim_end_matches(".zip").trim_end_matches(".onnx");
        let plain: String =
            stem.chars().filter(|c| c.is_ascii_alphanumeric() || "_-.".contains(*c)).take(36).collect();
        let Self { folds, no_mirror, channels, orientation, tracer, configuration, manifest } = self;
        let name = if models::is_plain_name(&plain) { plain } else { "model".into() };
        Options {
            name,
            configuration,
            folds,
            no_mirror,
            channels,
            orientation: orientation.map(|code| code.to_uppercase()),
            tracers: tracer,
            manifest,
        }
    }
}

pub async fn run(command: Command, mut config: Config) -> Result<(), Failure> {
    crate::pipeline::limit_threads(&config.inference);
    match command {
        Command::List => list(&config),
        Command::Import { source, out, import } => {
            let options = import.options(&std::path::absolute(&out).writing(&out)?);
            Installer::new(&config, &out, options)?.import_alone(&source)
        }
        Command::Pull { name, from, catalogue, import } => {
            let (catalogue, mut options) =
                (Catalogue::load(catalogue.as_deref())?, import.options(Path::new(&name)));
            if name.starts_with("hf:") && name.ends_with(".onnx") {
                options.manifest.get_or_insert_with(|| format!("{}.toml", options.name).into());
            }
            let installer =
                |options: Options| Installer::new(&config, &config.models_dir.join(&options.name), options);
            if let Some(entry) = catalogue.models.iter().find(|entry| entry.name.eq_ignore_ascii_case(&name))
            {
                installer(entry.options(options))?.pull(entry, from.as_deref()).await
            } else if let Some(part) = Part::on_hugging_face(&name) {
                let installer = installer(options)?;
                let file = installer.fetch(&part, from.as_deref()).await?;
                installer.import_alone(&file.path)
            } else if Path::new(&name).exists() {
                installer(options)?.import_alone(Path::new(&name))
            } else {
                Err(ImportError::UnknownModel(
                    name,
                    catalogue.models.iter().map(|entry| &entry.name).join(", "),
                )
                .into())
            }
        }
        Command::Logits { model, scan, out, provider, precision, tiling } => {
            (config.inference.provider, config.inference.precision, config.inference.tiling) =
                (provider, precision, tiling);
            write_logits(&config, &Model::from_folder(&model)?, &scan, &out)
        }
    }
}

fn list(config: &Config) -> Result<(), Failure> {
    let row = |recipe: &str, manifest: Manifest| {
        [recipe.to_owned(), manifest.name, manifest.licence, manifest.sha256]
    };
    let mut rows: Vec<_> = BUNDLED
        .iter()
        .map(|(name, ..)| Ok::<_, Failure>(row("(built in)", Model::find(name, None)?.manifest)))
        .try_collect()?;
    let entries = walkdir::WalkDir::new(&config.models_dir)
        .min_depth(2)
        .max_depth(3)
        .follow_links(true)
        .sort_by_file_name();
    for entry in entries.into_iter().flatten().filter(|entry| entry.file_name() == MANIFEST_FILE) {
        let recipe = entry
            .path()
            .ancestors()
            .nth(entry.depth() - 1)
            .and_then(Path::file_name)
            .unwrap_or_default()
            .to_string_lossy();
        match Manifest::read(entry.path()) {
            _ if recipe.starts_with('.') => {}
            Ok(manifest) => rows.push(row(&recipe, manifest)),
            Err(failure) => note!("{failure}"),
        }
    }
    let available = Catalogue::load(None)?
        .models
        .into_iter()
        .filter(|entry| rows.iter().all(|[recipe, ..]| *recipe != entry.name));
    let available = table(
        ["can be pulled", "", "licence"],
        available.map(|entry| [entry.name, entry.about, entry.licence]),
    );
    say!("Built-in recipes: {}\n", BUNDLED_RECIPES.iter().map(|(name, _)| name).join(", "));
    say!("{}\n\n{available}", table(["recipe", "model", "licence", "SHA-256"], rows));
    Ok(())
}

fn write_logits(config: &Config, model: &Model, folder: &Path, out: &Path) -> Result<(), Failure> {
    let (scan, bar) = (converted::read(folder, model.manifest.ct_needs())?, Bar::new());
    let mut engine = Engine::start(&config.inference, &[model], Trial::Run)?;
    let (grid, classes) = (*scan.suv.volume().grid(), engine.classes(model)?);
    let mut logits = vec![f32::NAN; grid.len() * classes];
    let progress = |stage: &str, done, total| bar.show(stage, done, total);
    predict(
        &mut engine,
        model,
        Subject::of(&scan),
        Wanted::Everywhere,
        &progress,
        &mut logits,
        |_, found, kept| kept.copy_from_slice(found),
    )?;
    fs::create_dir_all(out).writing(out)?;
    for class in 0..classes {
        nifti::write(
            &Volume::from_fn(grid, |voxel| logits[grid.offset(voxel) * classes + class]),
            &out.join(format!("logits-{class}.nii.gz")),
        )?;
    }
    Ok(())
}
