//! Published models: where each is, under what terms, and what its own tool does that its plans omit.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Deserialize;

use super::labels::Vocabulary;
use super::{Image, ImportError, Manifest, Options, file_digest};
use crate::config::parse_toml;
use crate::failure::{AtPath, Failure};
use crate::volume::Interpolation;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalogue {
    pub models: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub name: String,
    pub about: String,
    pub licence: String,
    pub citation: String,
    channels: Vec<Image>,
    orientation: String,
    tracers: Vec<String>,
    interpolation: Option<Interpolation>,
    overlap: Option<f64>,
    /// Where two parts mark one voxel, the later has it.
    pub parts: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    pub url: url::Url,
    sha256: Option<String>,
    md5: Option<String>,
    /// The classes to keep, by name in config/labels.toml.
    labels: BTreeMap<String, u8>,
}

impl Catalogue {
    /// The built-in one, unless a site has its own.
    pub fn load(path: Option<&Path>) -> Result<Self, Failure> {
        Ok(match path {
            Some(path) => parse_toml(&fs::read_to_string(path).reading(path)?, path)?,
            None => parse_toml(include_str!("../../config/catalogue.toml"), Path::new("catalogue.toml"))?,
        })
    }
}

impl Entry {
    /// `asked` with what the catalogue knows in place of guesses.
    pub fn options(&self, asked: Options) -> Options {
        Options {
            name: self.name.clone(),
            channels: self.channels.clone(),
            orientation: Some(self.orientation.clone()),
            ..asked
        }
    }

    /// The imported manifest as this entry's tool would run it, with only the labels of `part`.
    pub fn adapt(&self, part: &Part, imported: Manifest) -> Result<Manifest, Failure> {
        let vocabulary = Vocabulary::built_in()?;
        let mut labels = Vec::new();
        for (name, &channel) in &part.labels {
            let own = imported.labels.iter().find(|label| label.channel == channel);
            let contradicts = |label: &super::Label| {
                own.is_none_or(|own| vocabulary.known(channel, &own.name).is_some_and(|own| own != *label))
            };
            let label = vocabulary.known(channel, name).filter(|label| !contradicts(label));
            labels.push(label.ok_or_else(|| {
                let own = own.map_or("nothing", |own| &own.name);
                ImportError::ImportAmbiguous(format!("the catalogue has class {channel} as {name}, and the archive has it as {own}; use `suvnode models import` on the archive"))
            })?);
        }
        labels.sort_by_key(|label| label.channel);
        Ok(Manifest {
            licence: self.licence.clone(),
            tracers: self.tracers.clone(),
            interpolation: self.interpolation.unwrap_or(imported.interpolation),
            overlap: self.overlap.unwrap_or(imported.overlap),
            labels,
            ..imported
        })
    }
}

impl Part {
    pub fn file_name(&self) -> &str {
        self.url.path().rsplit('/').next().unwrap_or_default()
    }

    /// Checks `file` against the digest that is known, and says what was found.
    pub fn verify(&self, file: &Path) -> Result<String, Failure> {
        let (algorithm, found, stated) = match (&self.sha256, &self.md5) {
            (None, Some(md5)) => ("MD5", file_digest::<md5::Md5>(file)?, Some(md5)),
            (sha256, _) => ("SHA-256", file_digest::<sha2::Sha256>(file)?, sha256.as_ref()),
        };
        match stated {
            None => Ok(format!("{} has no known digest; its {algorithm} is {found}", self.file_name())),
            Some(stated) if stated.eq_ignore_ascii_case(&found) => {
                Ok(format!("{} has the expected {algorithm}", self.file_name()))
            }
            Some(stated) => Err(ImportError::ArchiveDigestMismatch {
                file: self.file_name().into(),
                algorithm,
                found,
                stated: stated.clone(),
            }
            .into()),
        }
    }

    /// A download that is in no catalogue: `hf:OWNER/REPOSITORY[@REVISION]/FILE`.
    pub fn on_hugging_face(name: &str) -> Option<Self> {
        let [owner, repository, file] =
            name.strip_prefix("hf:")?.splitn(3, '/').collect::<Vec<_>>().try_into().ok()?;
        let (repository, revision) = repository.split_once('@').unwrap_or((repository, "main"));
        let mut url: url::Url =
            std::env::var("HF_ENDPOINT").as_deref().unwrap_or("https://huggingface.co").parse().ok()?;
        url.path_segments_mut()
            .ok()?
            .pop_if_empty()
            .extend([owner, repository, "resolve", revision])
            .extend(file.split('/'));
        Some(Self { url, sha256: None, md5: None, labels: BTreeMap::new() })
    }
}
