//! DICOM series to volumes: SUV on the PET's own grid, and CT resampled onto it.

pub mod converted;
mod ct;
mod image;
mod pet;
pub mod pixels;
mod repeats;
mod source;
pub mod suv;

pub use ct::AIR_HU;
pub use image::{ImageError, read_dataset};
pub use repeats::compare_copies;
pub use source::{Source, SourceSeries, SourceSlice};

use crate::failure::Failure;
use crate::progress::Progress;
use crate::study::{Choice, SeriesName, Stack, Study, Tracer, TracerSource, Wholeness};
use crate::volume::Volume;
use suv::{Corrections, SuvVolume};

/// Which forms of the CT's pixels are wanted.
#[derive(Clone, Copy, Debug, Default)]
pub struct CtNeeds {
    pub on_pet: bool,
    pub native: bool,
}

impl CtNeeds {
    pub const ON_PET: Self = Self { on_pet: true, native: false };
}

/// One PET and its CT, ready for a recipe.
pub struct Scan {
    pub suv: SuvVolume,
    /// Hounsfield units on the PET's grid, if there is a CT and it was asked for.
    pub ct: Option<Volume<f32>>,
    /// The same at the CT's own resolution.
    pub native_ct: Option<Volume<i16>>,
    pub tracer: Option<Tracer>,
    /// `None` for a scan read from NIfTI.
    pub source: Option<Source>,
    pub warnings: Vec<String>,
}

impl Scan {
    pub fn load(
        study: &Study,
        choice: &Choice,
        corrections: &Corrections,
        ct_needs: CtNeeds,
        progress: Progress,
    ) -> Result<Self, Failure> {
        study.check_patient()?;
        let pet = stack(study, &choice.pet).map_err(in_series("PET", &choice.pet))?;
        let ct =
            (choice.ct.as_ref().map(|name| stack(study, name).map_err(in_series("CT", name)))).transpose()?;
        let grid = pet.grid().map_err(|error| in_series("PET", &choice.pet)(error.into()))?;
        let suv = pet::read(&pet, grid, corrections, progress)?;
        let hounsfield = ct.as_ref().filter(|_| ct_needs.on_pet).map(|ct| ct::read_onto(ct, grid, progress));
        let native = ct.as_ref().filter(|_| ct_needs.native).map(|ct| ct::read_native(ct, &grid, progress));
        let source = Source::new(choice, &pet, ct.as_ref())?;
        Ok(Self {
            warnings: [suv.provenance().warnings.clone(), warnings(choice, ct.as_ref(), &source)].concat(),
            suv,
            ct: hounsfield.transpose()?,
            native_ct: native.transpose()?,
            tracer: choice.tracer.clone(),
            source: Some(source),
        })
    }
}

fn stack<'a>(study: &'a Study, name: &SeriesName) -> Result<Stack<'a>, Failure> {
    let series = study.find(&name.uid).ok_or(crate::study::GeometryError::TooFewSlices)?;
    let stack = Stack::of(series)?;
    stack.check_no_gap()?;
    repeats::check(series)?;
    Ok(stack)
}

fn in_series(modality: &str, name: &SeriesName) -> impl Fn(Failure) -> Failure {
    move |failure| Failure { message: format!("{modality} {name}: {}", failure.message), ..failure }
}

fn warnings(choice: &Choice, ct: Option<&Stack>, source: &Source) -> Vec<String> {
    let assumed = choice.tracer.as_ref().is_some_and(|tracer| tracer.source == TracerSource::Assumed);
    let warnings = [
        match &choice.wholeness {
            Wholeness::Whole | Wholeness::Uncounted => None,
            lacking => Some(format!("Processed as it is: {lacking}.")),
        },
        assumed.then(|| "The tracer is an unnamed F-18 compound, and was taken to be FDG.".to_owned()),
        ct.filter(|ct| ct.overlapped > 0).map(|ct| {
            format!("{} CT slice(s) that overlap a longer acquisition were left out.", ct.overlapped)
        }),
        source.is_lossy().then(|| {
            "The PET has been through lossy compression, which may have changed its SUVs.".to_owned()
        }),
    ];
    warnings.into_iter().flatten().collect()
}
