//! Models: an ONNX file and the manifest that says how to feed and read it.

mod manifest;

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

pub use manifest::{
    Channel, Image, Label, LabelKind, Manifest, Normalisation, Side, Validation, is_plain_name,
};

use crate::config::parse_toml;
use crate::failure::{AtPath, Failure, reported_as_failure};

const MANIFEST_FILE: &str = "manifest.toml";
const NETWORK_FILE: &str = "model.onnx";

/// Name, manifest and network of each model that is built into the program.
const BUNDLED: [(&str, &str, &[u8]); 1] = [(
    "pet-unet",
    include_str!("../../onnx/pet-unet/manifest.toml"),
    include_bytes!("../../onnx/pet-unet/model.onnx"),
)];

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum ModelError {
    #[error("{0}: {1}")]
    InvalidManifest(PathBuf, &'static str),
    #[error(
        "{path} has SHA-256 {found}, and its manifest says {stated}; copy the model again, or correct the manifest"
    )]
    ModelDigestMismatch { path: PathBuf, found: String, stated: String },
}
reported_as_failure!(ModelError);

pub struct Model {
    pub manifest: Manifest,
    pub network: Cow<'static, [u8]>,
}

impl Model {
    /// A bundled model by name, or else the folder of that name below `base`.
    pub fn find(name: &str, base: &Path) -> Result<Self, Failure> {
        match BUNDLED.iter().find(|(bundled, ..)| *bundled == name) {
            Some((_, manifest, network)) => Self::new(manifest, Cow::Borrowed(network), Path::new(name)),
            None => Self::from_folder(&base.join(name)),
        }
    }

    pub fn from_folder(folder: &Path) -> Result<Self, Failure> {
        let (manifest, network) = (folder.join(MANIFEST_FILE), folder.join(NETWORK_FILE));
        let text = fs::read_to_string(&manifest).reading(&manifest)?;
        Self::new(&text, fs::read(&network).reading(&network)?.into(), folder)
    }

    fn new(manifest: &str, network: Cow<'static, [u8]>, folder: &Path) -> Result<Self, Failure> {
        let path = folder.join(MANIFEST_FILE);
        let mut manifest: Manifest = parse_toml(manifest, &path)?;
        manifest.check().map_err(|problem| ModelError::InvalidManifest(path, problem))?;
        manifest.sha256.make_ascii_lowercase();
        let found = hex::encode(Sha256::digest(&network));
        if found != manifest.sha256 {
            return Err(ModelError::ModelDigestMismatch {
                path: folder.join(NETWORK_FILE),
                found,
                stated: manifest.sha256,
            }
            .into());
        }
        Ok(Self { manifest, network })
    }
}
