//! The images that a scan was read from, as results must refer to them.

use super::image::read_dataset;
use crate::dicom::{Attributes, DataSet, Frame, tags, uids};
use crate::failure::Failure;
use crate::study::{Choice, Plane, SeriesName, Stack};

pub struct SourceSlice {
    pub sop_class: String,
    pub sop_uid: String,
    /// Counted from 1, for the multi-frame classes only.
    pub frame_number: Option<usize>,
    pub plane: Plane,
}

pub struct SourceSeries {
    pub name: SeriesName,
    /// In spatial order; for the PET, one for each slice of its grid.
    pub slices: Vec<SourceSlice>,
}

pub struct Source {
    pub pet: SourceSeries,
    pub ct: Option<SourceSeries>,
    /// A PET image, from which results copy the patient and the study.
    pub template: DataSet,
}

impl Source {
    pub(super) fn new(choice: &Choice, pet: &Stack, ct: Option<&Stack>) -> Result<Self, Failure> {
        let (template, _) = read_dataset(&pet.slices()[0].image.path)?;
        Ok(Self {
            pet: SourceSeries::new(&choice.pet, pet),
            ct: choice.ct.as_ref().zip(ct).map(|(name, stack)| SourceSeries::new(name, stack)),
            template,
        })
    }

    pub fn is_lossy(&self) -> bool {
        Frame::new(&self.template, 0).text(tags::LOSSY_IMAGE_COMPRESSION) == Some("01")
    }
}

impl SourceSeries {
    fn new(name: &SeriesName, stack: &Stack) -> Self {
        let single_frame = [uids::POSITRON_EMISSION_TOMOGRAPHY_IMAGE_STORAGE, uids::CT_IMAGE_STORAGE];
        let slices = stack.slices().iter().map(|slice| {
            let header = &slice.image.header;
            SourceSlice {
                sop_class: header.sop_class.clone(),
                sop_uid: header.sop_uid.clone(),
                frame_number: (!single_frame.contains(&header.sop_class.as_str())).then_some(slice.frame + 1),
                plane: *slice.plane,
            }
        });
        Self { name: name.clone(), slices: slices.collect() }
    }
}
