//! Models: an ONNX file and the manifest that says how to feed and read it, and the ways to get one.

mod archive;
pub mod catalogue;
mod download;
mod import;
mod labels;
mod manifest;
pub mod nnunet;
mod onnx;
pub mod rewrite;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

pub use download::download;
pub use import::{ImportError, Options, Staging, import};
pub use labels::{AORTA, LIVER, SPLEEN, Vocabulary};
pub use manifest::{
    Blend, Channel, Image, Label, LabelKind, Manifest, Normalisation, Output, Side, Validation, View,
    is_plain_name,
};

use crate::config::parse_toml;
use crate::failure::{AtPath, Failure, FileError, reported_as_failure};

pub const MANIFEST_FILE: &str = "manifest.toml";
const NETWORK_FILE: &str = "model.onnx";

/// Name, manifest and network of each model that is built into the program.
pub static BUNDLED: &[(&str, &str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/models.rs"));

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

pub enum Network {
    Bundled(&'static [u8]),
    File(PathBuf),
}

pub struct Model {
    pub manifest: Manifest,
    pub network: Network,
}

impl Model {
    /// The folder of that name below `base`, or else the bundled model.
    pub fn find(name: &str, base: Option<&Path>) -> Result<Self, Failure> {
        let folder = base.map(|base| base.join(name));
        let is_own = folder.as_ref().is_some_and(|folder| folder.join(MANIFEST_FILE).exists());
        match BUNDLED.iter().find(|(bundled, ..)| *bundled == name && !is_own) {
            Some((_, manifest, network)) => Ok(Self {
                manifest: Manifest::parse(manifest, Path::new(name))?,
                network: Network::Bundled(network),
            }),
            None => Self::from_folder(&folder.unwrap_or(name.into())),
        }
    }

    pub fn from_folder(folder: &Path) -> Result<Self, Failure> {
        let (manifest, path) = (Manifest::read(&folder.join(MANIFEST_FILE))?, folder.join(NETWORK_FILE));
        let found = file_digest::<Sha256>(&path)?;
        if found != manifest.sha256 {
            return Err(ModelError::ModelDigestMismatch { path, found, stated: manifest.sha256 }.into());
        }
        Ok(Self { manifest, network: Network::File(path) })
    }
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        Self::parse(&fs::read_to_string(path).reading(path)?, path)
    }

    fn parse(text: &str, path: &Path) -> Result<Self, Failure> {
        let mut manifest: Self = parse_toml(text, path)?;
        manifest.check().map_err(|problem| ModelError::InvalidManifest(path.to_owned(), problem))?;
        manifest.sha256.make_ascii_lowercase();
        Ok(manifest)
    }
}

/// In hexadecimal.
fn file_digest<D: Digest>(path: &Path) -> Result<String, FileError> {
    let digest = || {
        let (mut file, mut digest, mut buffer) = (File::open(path)?, D::new(), vec![0; 1 << 20]);
        loop {
            match file.read(&mut buffer)? {
                0 => return io::Result::Ok(hex::encode(digest.finalize())),
                length => digest.update(&buffer[..length]),
            }
        }
    };
    digest().reading(path)
}
