//! Normal tissue that lesions are compared with: the liver, and the blood in the aorta.

use glam::DVec3;
use serde::{Deserialize, Serialize};

use super::sphere::Sphere;
use super::{Uptake, rounded, rounded_position};
use crate::scan::suv::{Body, Normalisation};
use crate::volume::{Region, Volume, depth_mm};

const LIVER_RADIUS_MM: f64 = 15.0;
const AORTA_WALL_MM: f32 = 6.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiverReference {
    pub centre_mm: DVec3,
    pub suv_mean: f64,
    pub suv_sd: f64,
    /// `None` unless weight, height and sex are known.
    pub percist: Option<Percist>,
}

/// In SUV by lean body mass.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Percist {
    pub sul_mean: f64,
    pub sul_sd: f64,
    pub threshold_sul: f64,
}

fn percist_threshold(mean: f64, sd: f64) -> f64 {
    1.5 * mean + 2.0 * sd
}

impl LiverReference {
    /// Lean mass scales the liver and a lesion alike, so the threshold needs no height or sex.
    pub fn percist_threshold_suv(&self) -> f64 {
        percist_threshold(self.suv_mean, self.suv_sd)
    }

    /// A 3 cm sphere at the deepest point of the right half of `healthy_liver`, if one fits.
    pub fn of(healthy_liver: &Region, suv: &Volume<f32>, body: &Body) -> Option<Self> {
        let (grid, middle) = (suv.grid(), healthy_liver.centroid().x);
        let depths = healthy_liver.voxels().iter().zip(depth_mm(healthy_liver));
        let on_the_right = depths.filter(|(voxel, _)| grid.position(**voxel).x <= middle);
        // Depths tie often; position breaks the tie, so that the order of storage does not.
        let rank = |voxel, depth: f32| {
            ((depth * 100.0).round() as i64, grid.position(voxel).round().as_i64vec3().to_array())
        };
        let (&centre, depth) = on_the_right.max_by_key(|(voxel, depth)| rank(**voxel, *depth))?;
        if f64::from(depth) < LIVER_RADIUS_MM + grid.spacing_mm().max_element() / 2.0 {
            return None;
        }
        let (mean, sd) = Sphere::new(grid, LIVER_RADIUS_MM).mean_and_sd(suv, centre);
        let percist = body.ratio(Normalisation::Lbm).ok().map(|ratio| Percist {
            sul_mean: rounded(mean * ratio),
            sul_sd: rounded(sd * ratio),
            threshold_sul: rounded(percist_threshold(mean, sd) * ratio),
        });
        Some(Self {
            centre_mm: rounded_position(grid.position(centre)),
            suv_mean: rounded(mean),
            suv_sd: rounded(sd),
            percist,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BloodPool {
    pub suv_mean: f64,
    pub volume_ml: f64,
}

impl BloodPool {
    /// The aorta without the voxels near its wall, which the blur mixes with other tissue.
    pub fn of(aorta: &Region, suv: &Volume<f32>) -> Option<Self> {
        let depths = aorta.voxels().iter().zip(depth_mm(aorta));
        let core = Region::new(
            *aorta.grid(),
            depths.filter(|(_, depth)| *depth >= AORTA_WALL_MM).map(|(voxel, _)| *voxel),
        )?;
        let Uptake { suv_mean, volume_ml, .. } = Uptake::of(&core, suv);
        Some(Self { suv_mean, volume_ml })
    }
}
