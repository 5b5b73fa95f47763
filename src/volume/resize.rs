//! Resizing a volume one axis at a time, with both grids covering the same extent and the edge
//! voxels repeated beyond it. This is the resampling that nnU-Net gets from scikit-image.

use std::ops::Range;

use glam::IVec3;
use rayon::prelude::*;

use super::{Grid, Volume};

/// The cubic spline's weights fall by a factor of 3.7 with each voxel, to 2e-6 at this distance.
const SPLINE_REACH: i32 = 10;
/// Decides a tie between two nearest voxels the same way whatever the rounding.
pub const TIE: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Interpolation {
    Nearest,
    Linear,
    /// The interpolating cubic B-spline.
    Cubic,
}

/// For each output index along one axis, the first input index and the weights from there on.
pub struct Taps(Vec<(usize, Vec<f32>)>);

impl Taps {
    /// For the `wanted` part of a resize from `from` to `to` voxels.
    pub fn new(from: i32, to: i32, wanted: Range<i32>, interpolation: Interpolation) -> Self {
        let taps = wanted.map(|index| {
            let at = (f64::from(index) + 0.5) * f64::from(from) / f64::from(to) - 0.5;
            let low = at.floor() as i32;
            let (reach, weight): (_, fn(f64) -> f64) = match interpolation {
                Interpolation::Linear if from != to => (low..=low + 1, |distance| 1.0 - distance.abs()),
                Interpolation::Cubic if from != to => (low + 1 - SPLINE_REACH..=low + SPLINE_REACH, spline),
                _ => {
                    let nearest = (at + 0.5 + TIE).floor() as i32;
                    (nearest..=nearest, |_| 1.0)
                }
            };
            let inside = |index: i32| index.clamp(0, from - 1) as usize;
            let first = inside(*reach.start());
            let mut weights = vec![0.0; inside(*reach.end()) - first + 1];
            reach.for_each(|source| weights[inside(source) - first] += weight(at - f64::from(source)) as f32);
            (first, weights)
        });
        Self(taps.collect())
    }

    /// The first input index that each output reads.
    pub fn firsts(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|(first, _)| *first)
    }

    /// All the input indices that are read.
    fn reach(&self) -> Range<usize> {
        self.firsts().next().unwrap_or(0)..self.0.last().map_or(0, |(first, weights)| first + weights.len())
    }
}

/// The cardinal cubic spline: B-splines scaled so that their sum passes through the samples.
fn spline(distance: f64) -> f64 {
    let basis = |x: f64| match x.abs() {
        x @ ..1.0 => 2.0 / 3.0 - x * x + x.powi(3) / 2.0,
        x => (2.0 - x).max(0.0).powi(3) / 6.0,
    };
    let (root, low) = (3f64.sqrt(), distance.floor() as i32);
    (low - 1..=low + 2)
        .map(|knot| root * (root - 2.0).powi(knot.abs()) * basis(distance - f64::from(knot)))
        .sum()
}

/// `read_row` fills its buffer with the input's values from a voxel on, along x. Only the rows that
/// `taps` reach are read, so the input need never exist as a whole.
pub fn resize(
    target: Grid,
    [along_x, along_y, along_z]: &[Taps; 3],
    read_row: impl Fn(IVec3, &mut [f32]) + Sync,
) -> Volume<f32> {
    let (xs, ys, zs) = (along_x.reach(), along_y.reach(), along_z.reach());
    let (columns, plane_len) = (target.size.x as usize, target.slice_len());
    let mut planes = vec![0.0; zs.len() * plane_len];
    planes.par_chunks_mut(plane_len).zip(zs.clone()).for_each(|(plane, z)| {
        let (mut input, mut rows) = (vec![0.0; xs.len()], vec![0.0; ys.len() * columns]);
        for (row, y) in rows.chunks_mut(columns).zip(ys.clone()) {
            read_row(IVec3::new(xs.start as i32, y as i32, z as i32), &mut input);
            for (value, (first, weights)) in row.iter_mut().zip(&along_x.0) {
                *value = weights
                    .iter()
                    .zip(&input[first - xs.start..])
                    .map(|(weight, input)| weight * input)
                    .sum();
            }
        }
        for (row, (first, weights)) in plane.chunks_mut(columns).zip(&along_y.0) {
            mix(row, weights, &rows[(first - ys.start) * columns..]);
        }
    });
    let mut volume = Volume::filled(target, 0.0);
    volume.values.par_chunks_mut(plane_len).zip(&along_z.0).for_each(|(plane, (first, weights))| {
        mix(plane, weights, &planes[(first - zs.start) * plane_len..]);
    });
    volume
}

/// Adds to `sum` the consecutive pieces of `inputs`, each as long as `sum`, times their weights.
pub(super) fn mix(sum: &mut [f32], weights: &[f32], inputs: &[f32]) {
    for (weight, input) in weights.iter().zip(inputs.chunks(sum.len())) {
        sum.iter_mut().zip(input).for_each(|(sum, value)| *sum += weight * value);
    }
}
