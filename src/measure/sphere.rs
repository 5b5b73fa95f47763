//! Statistics in a sphere, with each voxel weighted by the share of it that lies inside.

use glam::{DVec3, IVec3};
use itertools::iproduct;

use crate::volume::{Grid, Volume, Voxel};

/// Points along each axis with which a voxel on the surface is sampled.
const SAMPLES: i32 = 20;

pub struct Sphere {
    weights: Vec<(IVec3, f64)>,
}

impl Sphere {
    pub fn new(grid: &Grid, radius_mm: f64) -> Self {
        let spacing = grid.spacing_mm();
        let reach = (radius_mm / spacing + 0.5).floor().as_ivec3();
        // One octant is enough, as the others mirror it.
        let octant = Volume::from_fn(grid.window(IVec3::ZERO, reach + 1), |offset| {
            share_inside(offset, spacing, radius_mm)
        });
        let offsets = iproduct!(-reach.z..=reach.z, -reach.y..=reach.y, -reach.x..=reach.x)
            .map(|(z, y, x)| IVec3::new(x, y, z));
        Self {
            weights: offsets
                .map(|offset| (offset, octant.at(offset.abs())))
                .filter(|(_, weight)| *weight > 0.0)
                .collect(),
        }
    }

    /// Over the part of the sphere that was scanned.
    pub fn mean_and_sd(&self, suv: &Volume<f32>, centre: Voxel) -> (f64, f64) {
        let (mut total, mut sum, mut squares) = (0.0, 0.0, 0.0);
        for (offset, weight) in &self.weights {
            if let Some(value) = suv.get(centre + *offset).map(f64::from) {
                (total, sum, squares) =
                    (total + weight, sum + weight * value, squares + weight * value * value);
            }
        }
        let mean = sum / total;
        (mean, (squares / total - mean * mean).max(0.0).sqrt())
    }
}

fn share_inside(offset: IVec3, spacing: DVec3, radius_mm: f64) -> f64 {
    let centre = offset.as_dvec3() * spacing;
    if (centre + spacing / 2.0).length() <= radius_mm {
        return 1.0;
    }
    // The third axis is integrated exactly, as the chord through each sampled point.
    let along = |axis: usize| {
        (0..SAMPLES)
            .map(move |n| centre[axis] + ((f64::from(n) + 0.5) / f64::from(SAMPLES) - 0.5) * spacing[axis])
    };
    let chords = iproduct!(along(0), along(1)).map(|(x, y)| {
        let half = (radius_mm.powi(2) - x * x - y * y).max(0.0).sqrt();
        (half.min(centre.z + spacing.z / 2.0) - (-half).max(centre.z - spacing.z / 2.0)).max(0.0)
    });
    chords.sum::<f64>() / (spacing.z * f64::from(SAMPLES * SAMPLES))
}
