//! The simulated volumes as a scanner would export them.

use std::f64::consts::LN_2;

use glam::IVec3;

use crate::dicom::{Code, DataSet, new_uid, tags, uids};
use crate::volume::Volume;

const WEIGHT_KG: f64 = 76.0;
const DOSE_BQ: f64 = 300e6;
const HALF_LIFE_S: f64 = 6586.2;
const DATE: &str = "20250314";
const INJECTED: &str = "090000";
const SCANNED: &str = "100000";
const UPTAKE_S: f64 = 3600.0;

pub fn encode(suv: &Volume<f32>, hounsfield: &Volume<f32>) -> (Vec<DataSet>, Vec<DataSet>) {
    let study = study();
    let bq_per_ml = DOSE_BQ * (-LN_2 * UPTAKE_S / HALF_LIFE_S).exp() / (1000.0 * WEIGHT_KG);
    let pet = slices(&pet_series(study.clone(), suv.grid().size.z), suv, |image, index, values| {
        let peak = values.iter().fold(1e-3f32, |peak, value| peak.max(*value));
        let step = peak / f32::from(i16::MAX);
        (
            image
                .with_number(tags::RESCALE_SLOPE, f64::from(step) * bq_per_ml)
                .with_number(tags::IMAGE_INDEX, index + 1),
            step,
        )
    });
    (
        pet,
        slices(&ct_series(study), hounsfield, |image, _, _| (image.with_number(tags::RESCALE_SLOPE, 1), 1.0)),
    )
}

/// `scale` completes a slice's header, and gives the value of one stored unit.
fn slices(
    series: &DataSet,
    volume: &Volume<f32>,
    scale: impl Fn(DataSet, i32, &[f32]) -> (DataSet, f32),
) -> Vec<DataSet> {
    let (grid, spacing) = (volume.grid(), volume.grid().spacing_mm());
    let slice = |(index, values): (i32, &[f32])| {
        let (image, step) = scale(series.clone(), index, values);
        let pixels = values.iter().flat_map(|value| ((value / step).round() as i16).to_le_bytes()).collect();
        image
            .with(tags::SOP_INSTANCE_UID, new_uid())
            .with_number(tags::INSTANCE_NUMBER, index + 1)
            .with_numbers(tags::IMAGE_POSITION_PATIENT, grid.position(IVec3::Z * index).to_array())
            .with(tags::IMAGE_ORIENTATION_PATIENT, "1\\0\\0\\0\\1\\0")
            .with_numbers(tags::PIXEL_SPACING, [spacing.y, spacing.x])
            .with_number(tags::SLICE_THICKNESS, spacing.z)
            .with_number(tags::RESCALE_INTERCEPT, 0)
            .with_grey_pixels([grid.size.x, grid.size.y], 16, true, pixels)
    };
    (0..).zip(volume.values().chunks(grid.slice_len())).map(slice).collect()
}

fn study() -> DataSet {
    let texts = [
        (tags::PATIENT_NAME, "Phantom^Simulated"),
        (tags::PATIENT_ID, "SIMULATED"),
        (tags::PATIENT_BIRTH_DATE, ""),
        (tags::PATIENT_SEX, "M"),
        (tags::PATIENT_SIZE, "1.78"),
        (tags::STUDY_DESCRIPTION, "Simulated FDG PET/CT"),
        (tags::STUDY_ID, "1"),
        (tags::ACCESSION_NUMBER, "DEMO"),
        (tags::REFERRING_PHYSICIAN_NAME, ""),
        (tags::MANUFACTURER, "suvnode simulator"),
        (tags::BODY_PART_EXAMINED, "WHOLEBODY"),
        (tags::POSITION_REFERENCE_INDICATOR, ""),
        (tags::STUDY_DATE, DATE),
        (tags::SERIES_DATE, DATE),
        (tags::ACQUISITION_DATE, DATE),
        (tags::STUDY_TIME, SCANNED),
        (tags::SERIES_TIME, SCANNED),
        (tags::ACQUISITION_TIME, SCANNED),
    ];
    with_texts(DataSet::new(), texts)
        .with_number(tags::PATIENT_WEIGHT, WEIGHT_KG)
        .with(tags::STUDY_INSTANCE_UID, new_uid())
        .with(tags::FRAME_OF_REFERENCE_UID, new_uid())
}

fn with_texts<const N: usize>(dataset: DataSet, texts: [(crate::dicom::Tag, &str); N]) -> DataSet {
    texts.into_iter().fold(dataset, |dataset, (tag, text)| dataset.with(tag, text))
}

fn ct_series(study: DataSet) -> DataSet {
    let texts = [
        (tags::SOP_CLASS_UID, uids::CT_IMAGE_STORAGE),
        (tags::MODALITY, "CT"),
        (tags::IMAGE_TYPE, "ORIGINAL\\PRIMARY\\AXIAL"),
        (tags::SERIES_NUMBER, "2"),
        (tags::SERIES_DESCRIPTION, "CT simulated"),
        (tags::PATIENT_POSITION, "HFS"),
        (tags::KVP, "120"),
        (tags::ACQUISITION_NUMBER, "1"),
        (tags::WINDOW_CENTER, "40"),
        (tags::WINDOW_WIDTH, "400"),
    ];
    with_texts(study, texts).with(tags::SERIES_INSTANCE_UID, new_uid())
}

fn pet_series(study: DataSet, slices: i32) -> DataSet {
    let drug = DataSet::new()
        .with(tags::RADIOPHARMACEUTICAL_START_TIME, INJECTED)
        .with_number(tags::RADIONUCLIDE_TOTAL_DOSE, DOSE_BQ)
        .with_number(tags::RADIONUCLIDE_HALF_LIFE, HALF_LIFE_S)
        .with_code(tags::RADIONUCLIDE_CODE_SEQUENCE, &Code::new("SCT", "77004003", "^18^Fluorine"))
        .with_code(
            tags::RADIOPHARMACEUTICAL_CODE_SEQUENCE,
            &Code::new("SCT", "35321007", "Fluorodeoxyglucose F^18^"),
        );
    let texts = [
        (tags::SOP_CLASS_UID, uids::POSITRON_EMISSION_TOMOGRAPHY_IMAGE_STORAGE),
        (tags::MODALITY, "PT"),
        (tags::IMAGE_TYPE, "ORIGINAL\\PRIMARY"),
        (tags::SERIES_NUMBER, "3"),
        (tags::SERIES_DESCRIPTION, "PET AC simulated"),
        (tags::SERIES_TYPE, "WHOLE BODY\\IMAGE"),
        (tags::UNITS, "BQML"),
        (tags::COUNTS_SOURCE, "EMISSION"),
        (tags::CORRECTED_IMAGE, "DECY\\ATTN\\SCAT"),
        (tags::DECAY_CORRECTION, "START"),
        (tags::DECAY_FACTOR, "1"),
        (tags::COLLIMATOR_TYPE, "NONE"),
        (tags::ACTUAL_FRAME_DURATION, "120000"),
        (tags::FRAME_REFERENCE_TIME, "60000"),
    ];
    with_texts(study, texts)
        .with(tags::SERIES_INSTANCE_UID, new_uid())
        .with_number(tags::NUMBER_OF_SLICES, slices)
        .with_item(tags::RADIOPHARMACEUTICAL_INFORMATION_SEQUENCE, drug)
        .with_items(tags::PATIENT_ORIENTATION_CODE_SEQUENCE, [])
        .with_items(tags::PATIENT_GANTRY_RELATIONSHIP_CODE_SEQUENCE, [])
}
