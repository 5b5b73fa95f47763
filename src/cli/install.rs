//! The steps that `models pull` and `models import` share: fetch, convert, check, and put in place.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use tokio::task::block_in_place;

use super::terminal::{Bar, say};
use crate::config::{Config, RECIPE_FILE};
use crate::failure::Failure;
use crate::inference::{Engine, Trial};
use crate::models::catalogue::{Entry, Part};
use crate::models::{self, Manifest, Model, Options, Staging};

pub struct Installer<'a> {
    config: &'a Config,
    options: Options,
    staging: Staging,
    bar: Bar,
}

/// An archive. A download is removed once it has served, or has proved bad.
pub struct Fetched {
    pub path: PathBuf,
    is_download: bool,
}

impl Drop for Fetched {
    fn drop(&mut self) {
        if self.is_download {
            drop(fs::remove_file(&self.path));
        }
    }
}

impl<'a> Installer<'a> {
    pub fn new(config: &'a Config, destination: &Path, options: Options) -> Result<Self, Failure> {
        // The check at the end needs a runtime, which is better missed before a long download.
        Engine::start(&config.inference, &[], Trial::Run)?;
        Ok(Self { config, options, staging: Staging::new(destination)?, bar: Bar::new() })
    }

    pub async fn fetch(&self, part: &Part, from: Option<&Path>) -> Result<Fetched, Failure> {
        let progress = |stage: &str, done, total| self.bar.show(stage, done, total);
        let file = match from {
            Some(folder) if folder.is_dir() => {
                Fetched { path: folder.join(part.file_name()), is_download: false }
            }
            Some(file) => Fetched { path: file.to_owned(), is_download: false },
            None => Fetched {
                path: models::download(
                    part.url.as_str(),
                    &self.config.models_dir.join(".downloads"),
                    &progress,
                )
                .await?,
                is_download: true,
            },
        };
        progress("checking the digest", 0, 0);
        let verdict = part.verify(&file.path)?;
        self.bar.above(|| say!("{verdict}"));
        Ok(file)
    }

    pub async fn pull(mut self, entry: &Entry, from: Option<&Path>) -> Result<(), Failure> {
        self.bar.above(|| {
            say!("{}: {}\nLicence: {}\nCite: {}", entry.name, entry.about, entry.licence, entry.citation)
        });
        for (number, part) in (1..).zip(&entry.parts) {
            let file = self.fetch(part, from).await?;
            let folder = if entry.parts.len() > 1 { format!("part-{number}") } else { ".".into() };
            self.import(&file.path, &folder, |mut manifest| {
                if entry.parts.len() > 1 {
                    manifest.name += &format!("-{number}");
                }
                entry.adapt(part, manifest)
            })?;
        }
        self.finish()
    }

    pub fn import_alone(mut self, source: &Path) -> Result<(), Failure> {
        self.import(source, ".", Ok)?;
        self.finish()
    }

    fn import(
        &mut self,
        source: &Path,
        folder: &str,
        adapt: impl FnOnce(Manifest) -> Result<Manifest, Failure>,
    ) -> Result<(), Failure> {
        let (path, progress) =
            (self.staging.path(folder), |stage: &str, done, total| self.bar.show(stage, done, total));
        let (manifest, notes) = block_in_place(|| models::import(source, &path, &self.options, &progress))?;
        let manifest = adapt(manifest)?;
        self.staging.add(folder, &manifest)?;
        progress("checking one tile", 0, 0);
        Engine::start(&self.config.inference, &[&Model::from_folder(&path)?], Trial::Run)?;
        self.bar.above(|| {
            notes.iter().for_each(|text| say!("{text}"));
            let labels = manifest
                .labels
                .iter()
                .map(|label| format!("{} ({})", label.name, label.code.meaning.to_lowercase()));
            say!(
                "Labels: {}\nTracers: {}",
                { labels }.join(", "),
                if manifest.tracers.is_empty() { "any".into() } else { manifest.tracers.join(", ") }
            );
        });
        Ok(())
    }

    fn finish(self) -> Result<(), Failure> {
        drop(self.bar);
        let folder = self.staging.install(&self.options.name)?;
        let is_named = self.config.models_dir.join(&self.options.name) == folder;
        let recipe =
            if is_named { self.options.name } else { folder.join(RECIPE_FILE).display().to_string() };
        say!(
            "Installed in {}\nRun it with: suvnode segment STUDY_DIR --out DIR --recipe {recipe}",
            folder.display()
        );
        Ok(())
    }
}
