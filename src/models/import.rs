//! Makes a model's folder from an nnU-Net results folder, its zip, or an ONNX file.

use std::fs;
use std::path::{Path, PathBuf};

use glam::{DVec3, IVec3};
use serde::Deserialize;
use sha2::Sha256;
use tempfile::TempDir;

use super::labels::Vocabulary;
use super::{
    Channel, Image, MANIFEST_FILE, Manifest, ModelError, NETWORK_FILE, Output, Validation, archive,
    file_digest, nnunet,
};
use crate::config::{RECIPE_FILE, parse_toml};
use crate::failure::{AtPath, Failure, reported_as_failure};
use crate::progress::Progress;
use crate::volume::Interpolation;

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum ImportError {
    #[error(
        "{0} holds no nnU-Net v2 results (plans.json, dataset.json and fold_*/checkpoint_final.pth); give such a folder, its zip, or an ONNX file"
    )]
    NotAModel(PathBuf),
    #[error("{0}")]
    ImportAmbiguous(String),
    #[error("this model cannot be reproduced: {0}; export it to ONNX with its own code, and import that")]
    ModelUnsupported(String),
    #[error(
        "the checkpoint asks to call {0}, and importing runs no code; get it again from a source that you trust"
    )]
    UnsafeCheckpoint(String),
    #[error("the checkpoint or its plans are damaged: {0}; get them again")]
    DamagedCheckpoint(String),
    #[error("the archive is refused: {0}; get it again from a source that you trust")]
    UnsafeArchive(String),
    #[error("{0} is not a whole zip file: {1}; download it again")]
    DamagedArchive(PathBuf, String),
    #[error("{0} is there already; remove it, or choose another folder")]
    AlreadyInstalled(PathBuf),
    #[error(
        "{0:?} is not in the catalogue; choose from {1}, or give hf:OWNER/REPOSITORY/FILE or a local file"
    )]
    UnknownModel(String, String),
    #[error(
        "cannot download {0}: {1}; run the command again to resume, or fetch the file elsewhere and give it with --from"
    )]
    ModelDownloadFailed(String, String),
    #[error(
        "{file} has {algorithm} {found}, and the catalogue says {stated}; it is damaged or has been changed, so download it again"
    )]
    ArchiveDigestMismatch { file: String, algorithm: &'static str, found: String, stated: String },
}
reported_as_failure!(ImportError);

/// What the source does not say, or says otherwise than is wanted.
pub struct Options {
    pub name: String,
    /// Part of the path of the one results folder that is meant.
    pub configuration: Option<String>,
    pub folds: Vec<String>,
    pub no_mirror: bool,
    pub channels: Vec<Image>,
    /// Of the training files' x, y and z.
    pub orientation: Option<String>,
    pub tracers: Vec<String>,
    /// For an ONNX file.
    pub manifest: Option<PathBuf>,
}

/// The least that must be said about an ONNX file. docs/models.md has an example.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ShortManifest {
    orientation: String,
    spacing_mm: DVec3,
    patch: IVec3,
    inputs: Vec<Channel>,
    /// Of classes 1, 2, ...
    labels: Vec<String>,
    licence: Option<String>,
    tracers: Option<Vec<String>>,
    #[serde(default = "super::manifest::linear")]
    interpolation: Interpolation,
    #[serde(default)]
    output: Output,
}

/// Writes the network into `folder`, and gives its manifest with what the user should know of it.
pub fn import(
    source: &Path,
    folder: &Path,
    options: &Options,
    progress: Progress,
) -> Result<(Manifest, Vec<String>), Failure> {
    fs::create_dir_all(folder).writing(folder)?;
    let network = folder.join(NETWORK_FILE);
    let (mut manifest, notes) = if fs::metadata(source).reading(source)?.is_dir() {
        nnunet::import(source, &network, options, progress)?
    } else if options.manifest.is_some() || source.extension().is_some_and(|extension| extension == "onnx") {
        let manifest =
            describe_onnx(&options.manifest.clone().unwrap_or(source.with_extension("toml")), options)?;
        fs::copy(source, &network).writing(&network)?;
        (manifest, Vec::new())
    } else {
        let unpacked = tempfile::tempdir_in(folder).writing(folder)?;
        archive::unpack(source, unpacked.path(), |path| nnunet::is_read(path, options), progress)?;
        nnunet::import(unpacked.path(), &network, options, progress).map_err(|failure| Failure {
            message: failure
                .message
                .replace(&unpacked.path().display().to_string(), &source.display().to_string()),
            ..failure
        })?
    };
    manifest.sha256 = file_digest::<Sha256>(&network)?;
    if !options.tracers.is_empty() {
        manifest.tracers = options.tracers.clone();
    }
    Ok((manifest, notes))
}

fn describe_onnx(path: &Path, options: &Options) -> Result<Manifest, Failure> {
    if !path.exists() {
        let advice = format!(
            "an ONNX file needs a short manifest; write {}, or give one with --manifest (see docs/models.md)",
            path.display()
        );
        return Err(ImportError::ImportAmbiguous(advice).into());
    }
    let short: ShortManifest = parse_toml(&fs::read_to_string(path).reading(path)?, path)?;
    let plain = Manifest::plain(&options.name, short.inputs);
    Ok(Manifest {
        orientation: short.orientation,
        spacing_mm: short.spacing_mm,
        patch: short.patch,
        labels: Vocabulary::built_in()?.labels(&(1..=u8::MAX).zip(short.labels).collect::<Vec<_>>()),
        licence: short.licence.unwrap_or(plain.licence.clone()),
        tracers: short.tracers.unwrap_or(plain.tracers.clone()),
        interpolation: short.interpolation,
        output: short.output,
        ..plain
    })
}

impl Manifest {
    /// What is assumed of an imported model. Its geometry and labels are still to be set.
    pub(super) fn plain(name: &str, inputs: Vec<Channel>) -> Self {
        Self {
            name: name.to_owned(),
            sha256: String::new(),
            licence: "not stated".into(),
            tracers: inputs
                .iter()
                .find(|input| input.image == Image::Suv)
                .map(|_| "FDG".into())
                .into_iter()
                .collect(),
            validated_on: Validation::Nothing,
            orientation: String::new(),
            spacing_mm: DVec3::ZERO,
            patch: IVec3::ZERO,
            view: Default::default(),
            blend: Default::default(),
            overlap: 0.5,
            interpolation: Interpolation::Linear,
            nearest_on_coarse_axis: false,
            crop_to_nonzero: false,
            align: IVec3::ONE,
            whole_field: false,
            mirror: [false; 3],
            output: Output::Classes,
            inputs,
            labels: Vec::new(),
        }
    }
}

/// A hidden folder beside its destination, which it becomes whole or not at all.
pub struct Staging {
    folder: TempDir,
    destination: PathBuf,
    /// Each model's folder, relative to this one.
    models: Vec<String>,
}

impl Staging {
    pub fn new(destination: &Path) -> Result<Self, Failure> {
        let destination = std::path::absolute(destination).writing(destination)?;
        if destination.exists()
            && fs::read_dir(&destination).map_or(true, |mut entries| entries.next().is_some())
        {
            return Err(ImportError::AlreadyInstalled(destination).into());
        }
        let parent = destination.parent().unwrap_or(&destination);
        fs::create_dir_all(parent).writing(parent)?;
        let folder = tempfile::Builder::new().prefix(".importing").tempdir_in(parent).writing(parent)?;
        Ok(Self { folder, destination, models: Vec::new() })
    }

    pub fn path(&self, model: &str) -> PathBuf {
        self.folder.path().join(model)
    }

    pub fn add(&mut self, model: &str, manifest: &Manifest) -> Result<(), Failure> {
        manifest
            .check()
            .map_err(|problem| ModelError::InvalidManifest(manifest.name.clone().into(), problem))?;
        let path = self.path(model).join(MANIFEST_FILE);
        toml::to_string(manifest)
            .map_err(std::io::Error::other)
            .and_then(|text| fs::write(&path, text))
            .writing(&path)?;
        self.models.push(model.to_owned());
        Ok(())
    }

    /// Adds a recipe that keeps all that the models mark, and moves everything into place.
    pub fn install(self, name: &str) -> Result<PathBuf, Failure> {
        let mut recipe = format!("name = {name:?}\n");
        let mut add_step =
            |name: &str, keys: String| recipe += &format!("\n[[steps]]\nname = {name:?}\n{keys}\n");
        let masks: Vec<_> = (1..=self.models.len()).map(|number| format!("masks {number}")).collect();
        for ((number, model), mask) in (1..).zip(&self.models).zip(&masks) {
            add_step(&format!("scores {number}"), format!("do = \"predict\"\nmodel = {model:?}"));
            add_step(mask, format!("do = \"classify\"\nfrom = \"scores {number}\""));
        }
        if masks.len() > 1 {
            add_step("all", format!("do = \"merge\"\nfrom = {masks:?}"));
        }
        let installed = fs::write(self.path(RECIPE_FILE), recipe)
            .and_then(|()| fs::rename(self.folder.path(), &self.destination));
        installed.writing(&self.destination)?;
        Ok(self.destination)
    }
}
