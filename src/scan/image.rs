//! Opens image files, and runs work on a stack's slices in parallel.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use itertools::Itertools;
use rayon::prelude::*;

use super::pixels::{PixelError, Pixels};
use crate::dicom::{DataSet, DicomFile, Frame, Syntax};
use crate::failure::{AtPath, Failure, reported_as_failure};
use crate::study::{FolderError, Slice};

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum ImageError {
    #[error(
        "CT image {0} has no valid Rescale Slope and Intercept (0028,1053 and 1052); export the original series"
    )]
    CtRescaleMissing(String),
    #[error(
        "image {uid} came twice with different {what}: first {first}, then {second}; remove one file, \
         or choose with `suvnode jobs retry --copies first|latest`"
    )]
    ConflictingCopies { uid: String, what: &'static str, first: String, second: String },
}
reported_as_failure!(ImageError);

pub fn read_dataset(path: &Path) -> Result<(DataSet, Syntax), Failure> {
    let parsed = DicomFile::read(path).reading(path)?.and_then(|file| Ok((file.dataset()?, file.syntax()?)));
    parsed.map_err(|error| FolderError::DamagedFile(path.to_owned(), error.to_string()).into())
}

pub struct OpenImage<'a> {
    uid: &'a str,
    dataset: DataSet,
    pixels: Pixels,
}

impl<'a> OpenImage<'a> {
    pub fn open(path: &Path, uid: &'a str) -> Result<Self, Failure> {
        let (dataset, syntax) = read_dataset(path)?;
        let pixels = Pixels::new(&dataset, syntax).map_err(|error| naming(uid, error.into()))?;
        Ok(Self { uid, dataset, pixels })
    }

    pub fn dataset(&self) -> &DataSet {
        &self.dataset
    }

    pub fn frame(&self, index: usize) -> Frame<'_> {
        Frame::new(&self.dataset, index)
    }

    pub fn frame_values(&self, frame: usize) -> Result<Vec<f32>, Failure> {
        self.pixels.frame(frame).map_err(|error| naming(self.uid, error.into()))
    }

    /// The slice's stored values, as many as its plane has pixels.
    pub fn stored_values(&self, slice: &Slice) -> Result<Vec<f32>, Failure> {
        let values = self.frame_values(slice.frame)?;
        if values.len() != slice.plane.pixels() {
            let error = PixelError::CorruptPixels("the frame's size is not the image's".into());
            return Err(naming(self.uid, error.into()));
        }
        Ok(values)
    }
}

fn naming(uid: &str, failure: Failure) -> Failure {
    Failure { message: format!("image {uid}: {}", failure.message), ..failure }
}

/// Runs `work` on each slice with its task, opening a multi-frame file once. Results, and the
/// error that is returned, follow the order of `tasks`.
pub fn for_each_slice<'a, Task: Send, T: Send>(
    tasks: impl IntoIterator<Item = (&'a Slice<'a>, Task)>,
    progress: impl Fn(usize, usize) + Sync,
    work: impl Fn(&OpenImage, &Slice, Task) -> Result<T, Failure> + Sync,
) -> Result<Vec<T>, Failure> {
    let by_file = tasks.into_iter().enumerate().into_group_map_by(|(_, (slice, _))| &slice.image.path);
    let (done, total) = (AtomicUsize::new(0), by_file.values().map(Vec::len).sum());
    let mut results: Vec<_> = (by_file.into_par_iter())
        .flat_map(|(path, tasks)| {
            let (_, (first, _)) = &tasks[0];
            let image = OpenImage::open(path, &first.image.header.sop_uid);
            let results = tasks.into_par_iter().map(|(order, (slice, task))| {
                progress(done.fetch_add(1, Ordering::Relaxed), total);
                let image = image.as_ref().map_err(Failure::clone);
                (order, image.and_then(|image| work(image, slice, task)))
            });
            results.collect::<Vec<_>>()
        })
        .collect();
    results.sort_by_key(|(order, _)| *order);
    results.into_iter().map(|(_, result)| result).collect()
}
