//! Figures measured on the PET's original voxels. docs/results.md defines each.

mod lesions;
mod reference;
mod sphere;

use glam::DVec3;
use serde::{Deserialize, Serialize};

pub use lesions::{Burden, Lesion, LesionMeter, Site};
pub use reference::{BloodPool, LiverReference, Percist};

use crate::volume::{Region, Volume};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Uptake {
    pub volume_ml: f64,
    pub suv_max: f64,
    pub suv_mean: f64,
}

impl Uptake {
    pub fn of(region: &Region, suv: &Volume<f32>) -> Self {
        let values = || region.voxels().iter().map(|voxel| f64::from(suv.at(*voxel)));
        Self {
            volume_ml: rounded(region.volume_ml()),
            suv_max: rounded(values().fold(f64::MIN, f64::max)),
            suv_mean: rounded(values().sum::<f64>() / region.voxels().len() as f64),
        }
    }
}

/// To five decimals, so that every report can state the very same number.
fn rounded(value: f64) -> f64 {
    (value * 1e5).round() / 1e5
}

fn rounded_position(position: DVec3) -> DVec3 {
    position.map(rounded)
}
