//! Files that share a SOP Instance UID must be the same image, however each is encoded.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::image::{ImageError, OpenImage};
use super::suv::Inputs;
use crate::dicom::{Attributes, Frame, tags};
use crate::failure::Failure;
use crate::study::{Header, Image, Modality, Patient, Series};

pub fn check(series: &Series) -> Result<(), Failure> {
    let pairs: Vec<_> = series
        .slice_images()
        .flat_map(|image| image.repeats.iter().map(move |repeat| (image, repeat)))
        .collect();
    let differs = |(image, repeat): (&Image, &PathBuf)| {
        compare_copies(&image.header.sop_uid, &image.path, repeat).err()
    };
    pairs.into_par_iter().find_map_first(differs).map_or(Ok(()), Err)
}

/// Fails with both values unless the two files agree on patient, SUV inputs, geometry and pixels.
pub fn compare_copies(uid: &str, first: &Path, second: &Path) -> Result<(), Failure> {
    let conflict =
        |what, first, second| ImageError::ConflictingCopies { uid: uid.to_owned(), what, first, second };
    let (first, second) = (OpenImage::open(first, uid)?, OpenImage::open(second, uid)?);
    let headers = [&first, &second].map(|copy| Header::read(copy.dataset()).unwrap_or_default());
    Patient::check_same(headers.iter().map(|header| &header.patient))?;
    for frame in 0..Frame::count(first.dataset()) {
        let (ours, theirs) = (facts(&first, &headers[0], frame), facts(&second, &headers[1], frame));
        if let Some(((what, first), (_, second))) = ours.into_iter().zip(theirs).find(|(a, b)| a != b) {
            return Err(conflict(what, first, second).into());
        }
        let (ours, theirs) = (first.frame_values(frame)?, second.frame_values(frame)?);
        if let Some((at, (first, second))) = ours.iter().zip(&theirs).enumerate().find(|(_, (a, b))| a != b) {
            return Err(conflict("pixels", format!("{first} at pixel {at}"), second.to_string()).into());
        }
    }
    Ok(())
}

/// All but the pixels that the results depend on, the likeliest differences first.
fn facts(image: &OpenImage, header: &Header, index: usize) -> [(&'static str, String); 8] {
    fn show(value: Option<impl ToString>) -> String {
        value.map_or("none".into(), |value| value.to_string())
    }
    let frame = image.frame(index);
    let inputs = Inputs::read(&frame).ok().filter(|_| header.series.modality == Modality::Pet);
    let inputs = inputs.as_ref();
    [
        ("weights", show(inputs.and_then(|inputs| inputs.body.weight_kg))),
        ("doses", show(inputs.and_then(|inputs| inputs.dose_mbq))),
        ("injection times", show(inputs.and_then(|inputs| inputs.injection))),
        ("rescale slopes", show(frame.number(tags::RESCALE_SLOPE))),
        ("rescale intercepts", show(frame.number(tags::RESCALE_INTERCEPT))),
        ("positions", show(header.planes.get(index).map(|plane| plane.origin))),
        ("geometry", format!("{} frame(s), {:?}", header.planes.len(), header.planes.get(index))),
        ("SUV inputs", format!("{inputs:?}")),
    ]
}
