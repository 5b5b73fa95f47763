//! The few attributes of an object that decide what happens to it.
//!
//! The node stores headers as JSON, so a field added here needs a default.

use glam::DVec3;
use serde::{Deserialize, Serialize};

use super::{Patient, Tracer};
use crate::dicom::{Attributes, Charset, DataSet, Frame, Tag, tags, uids};

const MAX_FRAMES: usize = 100_000;
const MAX_UID_BYTES: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum HeaderError {
    #[error("it has no valid {0}")]
    Lacks(&'static str),
    #[error("it has more than {MAX_FRAMES} frames")]
    TooManyFrames,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Modality {
    Pet,
    Ct,
    #[default]
    Other,
}

impl Modality {
    /// By SOP class: screenshots and dose reports also call themselves PT or CT.
    pub fn of(sop_class: &str) -> Self {
        match sop_class {
            uids::POSITRON_EMISSION_TOMOGRAPHY_IMAGE_STORAGE
            | uids::ENHANCED_PET_IMAGE_STORAGE
            | uids::LEGACY_CONVERTED_ENHANCED_PET_IMAGE_STORAGE => Self::Pet,
            uids::CT_IMAGE_STORAGE
            | uids::ENHANCED_CT_IMAGE_STORAGE
            | uids::LEGACY_CONVERTED_ENHANCED_CT_IMAGE_STORAGE => Self::Ct,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub study_uid: String,
    pub series_uid: String,
    pub sop_uid: String,
    pub sop_class: String,
    pub patient: Patient,
    pub accession_number: String,
    pub series: SeriesFacts,
    /// One for each frame of a PET or CT image; empty if any frame lacks its geometry.
    pub planes: Vec<Plane>,
}

/// What every image of a series should agree on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SeriesFacts {
    pub modality: Modality,
    pub number: Option<i64>,
    pub description: String,
    pub protocol: String,
    pub body_part: String,
    pub frame_of_reference: String,
    /// The terms of Image Type and Series Type.
    pub kind: Vec<String>,
    pub units: Option<String>,
    pub attenuation_corrected: bool,
    pub expected_slices: Option<usize>,
    pub time_frames: Option<usize>,
    pub tracer: Option<Tracer>,
}

impl SeriesFacts {
    pub fn is(&self, term: &str) -> bool {
        self.kind.iter().any(|own| own == term)
    }
}

/// Where one frame lies (PS3.3 C.7.6.2).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plane {
    /// The centre of the first pixel.
    pub origin: DVec3,
    pub column_step: DVec3,
    pub row_step: DVec3,
    pub columns: u16,
    pub rows: u16,
    pub thickness_mm: Option<f64>,
    pub acquisition: Option<i64>,
}

impl Plane {
    pub fn normal(&self) -> DVec3 {
        self.column_step.cross(self.row_step).normalize()
    }

    pub fn pixels(&self) -> usize {
        usize::from(self.columns) * usize::from(self.rows)
    }

    pub fn read(frame: &Frame) -> Option<Self> {
        let cosines = frame.numbers::<6>(tags::IMAGE_ORIENTATION_PATIENT)?;
        let along_row = DVec3::from_slice(&cosines[..3]).try_normalize()?;
        let down_column = DVec3::from_slice(&cosines[3..]).try_normalize()?;
        // Pixel Spacing gives the distance between rows first.
        let [between_rows, between_columns] = frame.numbers(tags::PIXEL_SPACING)?;
        let origin = DVec3::from_array(frame.numbers(tags::IMAGE_POSITION_PATIENT)?);
        let plausible = along_row.dot(down_column).abs() < 0.01
            && [between_rows, between_columns].iter().all(|mm| (0.01..100.0).contains(mm))
            && origin.length() < 1e5;
        plausible.then_some(Self {
            origin,
            column_step: along_row * between_columns,
            row_step: down_column.reject_from(along_row).try_normalize()? * between_rows,
            columns: frame.count(tags::COLUMNS)?.try_into().ok()?,
            rows: frame.count(tags::ROWS)?.try_into().ok()?,
            thickness_mm: frame.positive(tags::SLICE_THICKNESS),
            acquisition: (frame.number(tags::FRAME_ACQUISITION_NUMBER))
                .or(frame.number(tags::ACQUISITION_NUMBER))
                .map(|number| number as i64),
        })
    }
}

impl Header {
    pub fn read(dataset: &DataSet) -> Result<Self, HeaderError> {
        let uid = |tag: Tag, name| {
            let printable =
                |uid: &&str| uid.len() <= MAX_UID_BYTES && uid.bytes().all(|b| b.is_ascii_graphic());
            dataset.text(tag).filter(printable).map(str::to_owned).ok_or(HeaderError::Lacks(name))
        };
        let sop_class = uid(tags::SOP_CLASS_UID, "SOP Class UID")?;
        let modality = Modality::of(&sop_class);
        let frames = if modality == Modality::Other { 0 } else { Frame::count(dataset) };
        if frames > MAX_FRAMES {
            return Err(HeaderError::TooManyFrames);
        }
        let described = dataset.items(tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE).len().max(1);
        let frames = if frames == described { frames } else { 0 };
        let planes = (0..frames).map(|index| Plane::read(&Frame::new(dataset, index)));
        Ok(Self {
            study_uid: uid(tags::STUDY_INSTANCE_UID, "Study Instance UID")?,
            series_uid: uid(tags::SERIES_INSTANCE_UID, "Series Instance UID")?,
            sop_uid: uid(tags::SOP_INSTANCE_UID, "SOP Instance UID")?,
            sop_class,
            patient: Patient::read(dataset),
            accession_number: Charset::of(dataset).text(dataset, tags::ACCESSION_NUMBER),
            series: series_facts(dataset, modality),
            planes: planes.collect::<Option<_>>().unwrap_or_default(),
        })
    }
}

fn series_facts(dataset: &DataSet, modality: Modality) -> SeriesFacts {
    let (frame, charset) = (Frame::new(dataset, 0), Charset::of(dataset));
    let kind = [dataset.terms(tags::IMAGE_TYPE), frame.terms(tags::SERIES_TYPE)].concat();
    let frames = dataset.count(tags::NUMBER_OF_FRAMES).filter(|frames| *frames > 1);
    let all_frames = match dataset.text(tags::CONCATENATION_UID) {
        Some(_) => None,
        None => frames,
    };
    let gated = kind.iter().any(|term| term.contains("GATED"));
    let region = frame.item(tags::ANATOMIC_REGION_SEQUENCE);
    SeriesFacts {
        modality,
        number: dataset.number(tags::SERIES_NUMBER).map(|number| number as i64),
        description: charset.text(dataset, tags::SERIES_DESCRIPTION),
        protocol: charset.text(&frame, tags::PROTOCOL_NAME),
        body_part: match (charset.text(&frame, tags::BODY_PART_EXAMINED), region) {
            (part, Some(region)) if part.is_empty() => charset.text(region, tags::CODE_MEANING),
            (part, _) => part,
        },
        frame_of_reference: dataset.text(tags::FRAME_OF_REFERENCE_UID).unwrap_or_default().to_owned(),
        units: frame.term(tags::UNITS),
        attenuation_corrected: frame.terms(tags::CORRECTED_IMAGE).iter().any(|term| term == "ATTN")
            || frame.term(tags::ATTENUATION_CORRECTED).is_some_and(|term| term == "YES"),
        expected_slices: frame.count(tags::NUMBER_OF_SLICES).or(all_frames),
        time_frames: frame.count(if gated {
            tags::NUMBER_OF_TIME_SLOTS
        } else {
            tags::NUMBER_OF_TIME_SLICES
        }),
        tracer: Tracer::read(dataset),
        kind,
    }
}
