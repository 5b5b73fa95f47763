//! What every result object shares: the patient and study, the series, and references to images.

use chrono::{DateTime, FixedOffset, Local};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::dicom::{Attributes, Code, DataSet, Frame, Tag, new_uid, tags, uids};
use crate::models::{Label, Side};
use crate::scan::{SourceSeries, SourceSlice};
use crate::study::SeriesName;

pub const PRODUCT: &str = "suvnode";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const SOFTWARE: &str = concat!("suvnode ", env!("CARGO_PKG_VERSION"));

/// Series numbers, above any that a scanner uses.
pub mod series_number {
    pub const SUMMARY: usize = 9000;
    pub const REPORT: usize = 9100;
    pub const STRUCTURES: usize = 9200;
    pub const SEGMENTS: usize = 9300;
}

/// Type 2 attributes of the Patient and General Study modules, present even if empty.
const ALWAYS_PRESENT: [Tag; 9] = [
    tags::STUDY_DATE,
    tags::STUDY_TIME,
    tags::ACCESSION_NUMBER,
    tags::REFERRING_PHYSICIAN_NAME,
    tags::PATIENT_NAME,
    tags::PATIENT_ID,
    tags::PATIENT_BIRTH_DATE,
    tags::PATIENT_SEX,
    tags::STUDY_ID,
];
/// Copied if the source has them, as is all of group 0010.
const COPIED: [Tag; 15] = [
    tags::SPECIFIC_CHARACTER_SET,
    tags::ISSUER_OF_ACCESSION_NUMBER_SEQUENCE,
    tags::REFERRING_PHYSICIAN_IDENTIFICATION_SEQUENCE,
    tags::TIMEZONE_OFFSET_FROM_UTC,
    tags::STUDY_DESCRIPTION,
    tags::PROCEDURE_CODE_SEQUENCE,
    tags::PHYSICIANS_OF_RECORD,
    tags::NAME_OF_PHYSICIANS_READING_STUDY,
    tags::ADMITTING_DIAGNOSES_DESCRIPTION,
    tags::REFERENCED_STUDY_SEQUENCE,
    tags::PATIENT_IDENTITY_REMOVED,
    tags::DEIDENTIFICATION_METHOD,
    tags::DEIDENTIFICATION_METHOD_CODE_SEQUENCE,
    tags::STUDY_INSTANCE_UID,
    tags::ADMISSION_ID,
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectId {
    pub sop_class: String,
    pub sop_uid: String,
    pub series_uid: String,
}

impl ObjectId {
    pub(super) fn of(dataset: &DataSet) -> Self {
        let text = |tag| dataset.text(tag).unwrap_or_default().to_owned();
        Self {
            sop_class: text(tags::SOP_CLASS_UID),
            sop_uid: text(tags::SOP_INSTANCE_UID),
            series_uid: text(tags::SERIES_INSTANCE_UID),
        }
    }

    pub(super) fn reference(&self) -> DataSet {
        sop_reference(&self.sop_class, &self.sop_uid)
    }
}

/// Which of a PET series' results these are, and what they take the place of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revision {
    pub number: u32,
    pub replaces: Option<u32>,
    pub replaced_objects: Vec<ObjectId>,
}

impl Default for Revision {
    fn default() -> Self {
        Self { number: 1, replaces: None, replaced_objects: Vec::new() }
    }
}

/// The study that results belong to.
pub struct Origin<'a> {
    pub template: &'a DataSet,
    pub revision: &'a Revision,
    pet: &'a SeriesName,
    research: bool,
    now: DateTime<FixedOffset>,
}

impl<'a> Origin<'a> {
    pub fn new(template: &'a DataSet, pet: &'a SeriesName, research: bool, revision: &'a Revision) -> Self {
        // The source's zone is copied, and then governs our times too.
        let zone =
            template.text(tags::TIMEZONE_OFFSET_FROM_UTC).and_then(|zone| zone.parse::<FixedOffset>().ok());
        let now = Local::now();
        Self { template, revision, pet, research, now: now.with_timezone(&zone.unwrap_or(*now.offset())) }
    }

    pub fn study_uid(&self) -> &str {
        self.template.text(tags::STUDY_INSTANCE_UID).unwrap_or_default()
    }

    pub fn replaced(&self, sop_class: &str) -> Option<&ObjectId> {
        self.revision.replaced_objects.iter().find(|object| object.sop_class == sop_class)
    }

    pub fn stamped(&self, dataset: DataSet, date: Tag, time: Tag) -> DataSet {
        dataset.with(date, self.now.format("%Y%m%d")).with(time, self.now.format("%H%M%S"))
    }

    pub fn description(&self, content: &str) -> String {
        let research = if self.research { "RESEARCH " } else { "" };
        let pet = self.pet.number.map(|number| format!(", PET {number}")).unwrap_or_default();
        let replaces =
            self.revision.replaces.map(|old| format!(", rev {} replaces {old}", self.revision.number));
        let suffix = pet + &replaces.unwrap_or_default();
        format!(
            "{research}{content:.room$}{suffix}",
            room = 64usize.saturating_sub(research.len() + suffix.len())
        )
    }

    /// A new object in a series of its own. Patient and study are the source's very bytes, under
    /// the source's character set.
    pub fn object(&self, sop_class: &str, modality: &str, series_number: usize, content: &str) -> DataSet {
        let is_copied = |tag: Tag| {
            (tag.0 == 0x0010 && tag.1 != 0) || COPIED.contains(&tag) || ALWAYS_PRESENT.contains(&tag)
        };
        let empty = ALWAYS_PRESENT.into_iter().fold(DataSet::new(), |dataset, tag| dataset.with(tag, ""));
        let has_value = |tag| self.template.bytes(tag).is_some() || self.template.item(tag).is_some();
        let copied = self
            .template
            .elements()
            .iter()
            .filter(|element| is_copied(element.tag) && has_value(element.tag));
        let object = (copied.cloned().fold(empty, DataSet::with_element))
            .with(tags::SOP_CLASS_UID, sop_class)
            .with(tags::SOP_INSTANCE_UID, new_uid())
            .with(tags::MODALITY, modality)
            .with(tags::SERIES_INSTANCE_UID, new_uid())
            .with_count(tags::SERIES_NUMBER, series_number)
            .with(tags::SERIES_DESCRIPTION, self.description(content))
            .with_number(tags::INSTANCE_NUMBER, self.revision.number)
            .with(tags::MANUFACTURER, PRODUCT)
            .with(tags::MANUFACTURER_MODEL_NAME, PRODUCT)
            .with(tags::DEVICE_SERIAL_NUMBER, "1")
            .with(tags::SOFTWARE_VERSIONS, VERSION);
        let object = self.stamped(object, tags::SERIES_DATE, tags::SERIES_TIME);
        self.stamped(object, tags::INSTANCE_CREATION_DATE, tags::INSTANCE_CREATION_TIME)
    }

    pub fn with_frame_of_reference(&self, dataset: DataSet) -> DataSet {
        (dataset
            .with(tags::FRAME_OF_REFERENCE_UID, self.frame_of_reference())
            .with(tags::POSITION_REFERENCE_INDICATOR, ""))
        .with_some(self.template.element(tags::POSITION_REFERENCE_INDICATOR).cloned(), DataSet::with_element)
    }

    /// A source that breaks the standard by having none gets one that stands for its series.
    pub fn frame_of_reference(&self) -> String {
        self.template
            .text(tags::FRAME_OF_REFERENCE_UID)
            .map_or_else(|| crate::dicom::uid_for(&self.pet.uid), str::to_owned)
    }

    /// Once lossy, every derived image must say so (PS3.3 C.7.6.1.1.5).
    pub fn with_lossy_history(&self, dataset: DataSet) -> DataSet {
        let frame = Frame::new(self.template, 0);
        if frame.text(tags::LOSSY_IMAGE_COMPRESSION) != Some("01") {
            return dataset.with(tags::LOSSY_IMAGE_COMPRESSION, "00");
        }
        let history = [tags::LOSSY_IMAGE_COMPRESSION_RATIO, tags::LOSSY_IMAGE_COMPRESSION_METHOD];
        let stated = history.into_iter().filter_map(|tag| frame.bytes(tag).and(frame.element(tag)));
        stated.cloned().fold(dataset.with(tags::LOSSY_IMAGE_COMPRESSION, "01"), DataSet::with_element)
    }

    /// A Secondary Capture that lacks only its pixels.
    pub fn summary(&self, page: usize, content: &str) -> DataSet {
        let object = (self.object(
            uids::SECONDARY_CAPTURE_IMAGE_STORAGE,
            "OT",
            series_number::SUMMARY + page,
            content,
        ))
        .with(tags::IMAGE_TYPE, "DERIVED\\SECONDARY")
        .with(tags::CONVERSION_TYPE, "WSD")
        .with(tags::BODY_PART_EXAMINED, "WHOLEBODY")
        .with(tags::PATIENT_ORIENTATION, "")
        .with(tags::BURNED_IN_ANNOTATION, "NO");
        self.stamped(self.with_lossy_history(object), tags::CONTENT_DATE, tags::CONTENT_TIME)
    }
}

pub fn sop_reference(sop_class: &str, sop_uid: &str) -> DataSet {
    DataSet::new()
        .with(tags::REFERENCED_SOP_CLASS_UID, sop_class)
        .with(tags::REFERENCED_SOP_INSTANCE_UID, sop_uid)
}

pub fn slice_reference(slice: &SourceSlice) -> DataSet {
    sop_reference(&slice.sop_class, &slice.sop_uid).with_some(slice.frame_number, |reference, frame| {
        reference.with_count(tags::REFERENCED_FRAME_NUMBER, frame)
    })
}

/// Each of the series' images once, however many frames it has.
pub fn image_references(series: &SourceSeries) -> impl Iterator<Item = DataSet> {
    series
        .slices
        .iter()
        .unique_by(|slice| &slice.sop_uid)
        .map(|slice| sop_reference(&slice.sop_class, &slice.sop_uid))
}

pub fn laterality(label: &Label) -> Option<Code> {
    label.side.map(|side| match side {
        Side::Left => Code::new("SCT", "7771000", "Left"),
        Side::Right => Code::new("SCT", "24028007", "Right"),
    })
}
