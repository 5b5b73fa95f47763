//! Finds the studies anywhere under a folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::{Header, Modality, Study, StudyFile};
use crate::dicom::{DicomFile, ParseError};
use crate::failure::{AtPath, Failure, FileError, reported_as_failure};
use crate::progress::Progress;

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum FolderError {
    #[error(
        "{0} is not a DICOM file, or a folder that holds one; give the folder that the study was exported to"
    )]
    NotDicom(PathBuf),
    #[error("{0} is damaged: {1}; export it again, or remove it")]
    DamagedFile(PathBuf, String),
}
reported_as_failure!(FolderError);

pub struct Folder {
    pub studies: Vec<Study>,
    /// Each file that was left out, and why.
    pub ignored: Vec<String>,
}

enum Found {
    Object(Box<StudyFile>),
    Ignored(String),
}

impl Folder {
    pub fn read(root: &Path, progress: Progress) -> Result<Self, Failure> {
        let paths = files_under(root)?;
        let done = AtomicUsize::new(0);
        let found = paths.par_iter().map(|path| {
            progress("reading headers", done.fetch_add(1, Ordering::Relaxed), paths.len());
            examine(path)
        });
        let (mut studies, mut ignored) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for found in found.collect::<Result<Vec<_>, _>>()? {
            match found {
                Found::Object(file) => studies.entry(file.header.study_uid.clone()).or_default().push(*file),
                Found::Ignored(reason) => ignored.push(reason),
            }
        }
        if studies.is_empty() {
            return Err(FolderError::NotDicom(root.to_owned()).into());
        }
        Ok(Self { studies: studies.into_values().map(Study::new).collect(), ignored })
    }
}

/// `root` itself if it is a file; else every file below it, by name.
pub fn files_under(root: &Path) -> Result<Vec<PathBuf>, FileError> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name() {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            Err(error) if error.loop_ancestor().is_none() => {
                let path = error.path().unwrap_or(root).to_owned();
                return Err(error.into_io_error().unwrap_or(std::io::ErrorKind::Other.into())).reading(&path);
            }
            _ => {}
        }
    }
    Ok(files)
}

/// A damaged PET or CT image stops the work, since it may be a slice that nothing else would miss.
fn examine(path: &Path) -> Result<Found, Failure> {
    let ignored = |reason: &str| Ok(Found::Ignored(format!("{} was left out: {reason}", path.display())));
    let damaged = |reason: String| Err(FolderError::DamagedFile(path.to_owned(), reason).into());
    let file = match DicomFile::read(path).reading(path)? {
        Ok(file) => file,
        Err(error @ ParseError::NotDicom) => return ignored(&error.to_string()),
        Err(error) => return damaged(error.to_string()),
    };
    let dataset = file.dataset().map_err(|error| error.to_string());
    match dataset.and_then(|dataset| Header::read(&dataset).map_err(|error| error.to_string())) {
        Ok(header) => Ok(Found::Object(Box::new(StudyFile { path: path.to_owned(), header }))),
        Err(reason) if Modality::of(&file.meta.sop_class) == Modality::Other => ignored(&reason),
        Err(reason) => damaged(reason),
    }
}
