//! A simulated FDG PET/CT study, for the demo and the tests. It is nobody's scan.

mod anatomy;
mod images;

use std::ops::Range;

use glam::{DVec3, IVec3};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand_distr::{Distribution, StandardNormal};

pub use anatomy::LESIONS;

use crate::dicom::DataSet;
use crate::volume::{Grid, Volume};

const FIELD_OF_VIEW_MM: f64 = 512.0;
const NOISE: f32 = 0.3;

pub struct Phantom {
    pub pet_pixel_mm: f64,
    pub ct_pixel_mm: f64,
    pub slice_mm: f64,
    /// Heights above the bladder.
    pub range_mm: Range<f64>,
}

pub struct SimulatedStudy {
    pub pet: Vec<DataSet>,
    pub ct: Vec<DataSet>,
    /// What the PET images encode.
    pub suv: Volume<f32>,
}

impl Phantom {
    /// From mid-thigh to the top of the head.
    pub const WHOLE_BODY: Self =
        Self { pet_pixel_mm: 4.0, ct_pixel_mm: 2.0, slice_mm: 4.0, range_mm: -200.0..860.0 };

    /// The same pixels every time, under new UIDs.
    pub fn study(&self) -> SimulatedStudy {
        let mut random = SmallRng::seed_from_u64(0);
        let mut suv = anatomy::paint(self.grid(self.pet_pixel_mm), |tissue| tissue.suv);
        for value in suv.values_mut() {
            let noise: f32 = StandardNormal.sample(&mut random);
            *value += NOISE * noise * value.sqrt();
        }
        let suv = blurred(suv).map(|value| value.max(0.0));
        let hounsfield = anatomy::paint(self.grid(self.ct_pixel_mm), |tissue| tissue.hounsfield);
        let (pet, ct) = images::encode(&suv, &hounsfield);
        SimulatedStudy { pet, ct, suv }
    }

    fn grid(&self, pixel_mm: f64) -> Grid {
        let across = (FIELD_OF_VIEW_MM / pixel_mm).round();
        let slices = ((self.range_mm.end - self.range_mm.start) / self.slice_mm).round();
        let edge = -(across - 1.0) * pixel_mm / 2.0;
        let steps = [DVec3::X * pixel_mm, DVec3::Y * pixel_mm, DVec3::Z * self.slice_mm];
        Grid::new(
            DVec3::new(across, across, slices).as_ivec3(),
            DVec3::new(edge, edge, self.range_mm.start),
            steps,
        )
    }
}

/// The scanner's blur: about 7 mm at half maximum on 4 mm voxels.
fn blurred(volume: Volume<f32>) -> Volume<f32> {
    IVec3::AXES.into_iter().fold(volume, |volume, axis| {
        Volume::from_fn(*volume.grid(), |voxel| {
            let beside = |step: IVec3| volume.get(voxel + step).unwrap_or(volume.at(voxel));
            0.5 * volume.at(voxel) + 0.25 * (beside(axis) + beside(-axis))
        })
    })
}
