//! PET pixel values to SUV. docs/suv.md gives the same rules for a physicist.

mod body;
mod corrections;
mod decay;
mod error;
mod factor;
mod inputs;
mod provenance;

pub use body::{Body, Normalisation, Sex};
pub use corrections::{Corrections, Injection};
pub use error::SuvError;
pub use factor::SliceFactor;
pub use inputs::Inputs;
pub use provenance::Provenance;

use crate::volume::Volume;

/// Body-weight SUV, which cannot exist without the account of how it was computed.
#[derive(Clone, Debug)]
pub struct SuvVolume {
    volume: Volume<f32>,
    provenance: Provenance,
}

impl SuvVolume {
    pub fn new(volume: Volume<f32>, provenance: Provenance) -> Result<Self, SuvError> {
        let finite = volume.values().iter().fold(true, |all, suv| all & suv.is_finite());
        finite.then_some(Self { volume, provenance }).ok_or(SuvError::NotFinite)
    }

    pub fn volume(&self) -> &Volume<f32> {
        &self.volume
    }

    pub fn max(&self) -> f32 {
        self.volume.values().iter().copied().fold(f32::MIN, f32::max)
    }

    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }
}
