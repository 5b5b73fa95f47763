//! A study's files, grouped into series and images.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Header, Modality, Patient, PatientError, SeriesFacts};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StudyFile {
    pub path: PathBuf,
    pub header: Header,
}

/// One SOP instance. `repeats` are later files that claim the same UID.
#[derive(Clone, Debug)]
pub struct Image {
    pub path: PathBuf,
    pub header: Header,
    pub repeats: Vec<PathBuf>,
}

/// Never empty.
#[derive(Clone, Debug)]
pub struct Series {
    images: Vec<Image>,
}

/// How a series is named to people.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SeriesName {
    pub uid: String,
    pub number: Option<i64>,
    pub description: String,
    pub images: usize,
}

impl fmt::Display for SeriesName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.number {
            Some(number) => write!(f, "series {number}")?,
            None => write!(f, "series {}", self.uid)?,
        }
        if self.description.is_empty() { Ok(()) } else { write!(f, " \"{}\"", self.description) }
    }
}

impl Series {
    pub fn images(&self) -> &[Image] {
        &self.images
    }

    pub fn uid(&self) -> &str {
        &self.images[0].header.series_uid
    }

    /// The images that can be slices: some scanners put a planning view among them.
    pub fn slice_images(&self) -> impl Iterator<Item = &Image> {
        self.images.iter().filter(|image| {
            image.header.series.modality != Modality::Other && !image.header.series.is("LOCALIZER")
        })
    }

    pub fn facts(&self) -> &SeriesFacts {
        &self.slice_images().next().unwrap_or(&self.images[0]).header.series
    }

    pub fn name(&self) -> SeriesName {
        let SeriesFacts { number, description, .. } = self.facts().clone();
        SeriesName { uid: self.uid().to_owned(), number, description, images: self.images.len() }
    }
}

#[derive(Clone, Debug)]
pub struct Study {
    /// By series number.
    pub series: Vec<Series>,
    patients: Vec<Patient>,
}

impl Study {
    /// Of files with one SOP Instance UID in one series, the earliest in `files` is the image.
    pub fn new(files: impl IntoIterator<Item = StudyFile>) -> Self {
        let mut grouped = BTreeMap::<String, BTreeMap<String, Image>>::new();
        let mut patients = Vec::new();
        for StudyFile { path, header } in files {
            if patients.last() != Some(&header.patient) {
                patients.push(header.patient.clone());
            }
            (grouped.entry(header.series_uid.clone()).or_default().entry(header.sop_uid.clone()))
                .and_modify(|image| image.repeats.push(path.clone()))
                .or_insert_with(|| Image { path, header, repeats: Vec::new() });
        }
        let mut series: Vec<_> =
            grouped.into_values().map(|images| Series { images: images.into_values().collect() }).collect();
        series.sort_by_key(|series| series.facts().number);
        Self { series, patients }
    }

    pub fn find(&self, series_uid: &str) -> Option<&Series> {
        self.series.iter().find(|series| series.uid() == series_uid)
    }

    pub fn check_patient(&self) -> Result<(), PatientError> {
        Patient::check_same(self.patients.iter())
    }
}
