//! A Gaussian kernel density of the values in a box. It is defined everywhere, not only at voxels.

use glam::{DVec3, IVec3};
use itertools::Itertools;

use super::{Grid, Region, Volume, Voxel};

/// A narrower kernel would show each voxel as a peak of its own.
const NARROWEST_VOXELS: f64 = 0.6;
/// The kernel is taken to end at this many bandwidths.
const REACH: f64 = 4.0;

/// Positions and bandwidths are in the fractional indices of the source's grid.
#[derive(Clone, Debug)]
pub struct Density {
    grid: Grid,
    /// Each voxel's value times the share of it that lies in the box, from voxel `first` on.
    weights: Volume<f32>,
    first: Voxel,
    pub bandwidth: DVec3,
}

impl Density {
    pub fn new(source: &Volume<f32>, low: DVec3, high: DVec3, bandwidth: DVec3) -> Self {
        let grid = *source.grid();
        let [first, last] =
            [low, high].map(|corner| corner.round().as_ivec3().clamp(IVec3::ZERO, grid.size - 1));
        let weights = Volume::from_fn(grid.window(first, last - first + 1), |offset| {
            let at = (first + offset).as_dvec3();
            let share = (high.min(at + 0.5) - low.max(at - 0.5)).max(DVec3::ZERO).element_product();
            source.at(first + offset).max(0.0) * share as f32
        });
        Self { grid, weights, first, bandwidth: bandwidth.max(DVec3::splat(NARROWEST_VOXELS)) }
    }

    /// The first and last voxel that the box touches.
    pub fn voxels(&self) -> (Voxel, Voxel) {
        (self.first, self.first + self.weights.grid().size - 1)
    }

    /// The corners of the space outside which it is zero.
    pub fn support(&self) -> (DVec3, DVec3) {
        let (first, last) = self.voxels();
        (first.as_dvec3() - REACH * self.bandwidth, last.as_dvec3() + REACH * self.bandwidth)
    }

    /// The smoothed values at each of `xs` on each of `ys`, at the height `z`. They are the density
    /// times a constant.
    pub fn plane(&self, xs: &[f64], ys: &[f64], z: f64) -> Vec<f32> {
        let columns = self.weights.grid().size.x as usize;
        let slice = self.smoothed(2, z, self.weights.values());
        let across = xs.iter().map(|x| self.kernel(0, *x)).collect_vec();
        let rows = ys.iter().map(|y| self.smoothed(1, *y, &slice));
        let dot = |row: &[f32], kernel: &[f32]| row[..columns].iter().zip(kernel).map(|(a, b)| a * b).sum();
        rows.flat_map(|row| across.iter().map(|kernel| dot(&row, kernel)).collect_vec()).collect()
    }

    /// The source's voxels at which the smoothed value is above `level`.
    pub fn above(&self, level: f32) -> Option<Region> {
        let (low, high) = self.support();
        let (first, last) = (low.as_ivec3().max(IVec3::ZERO), high.as_ivec3().min(self.grid.size - 1));
        let [xs, ys] = [0, 1].map(|axis| (first[axis]..=last[axis]).map(f64::from).collect_vec());
        let voxels = (first.z..=last.z).flat_map(|z| {
            let values = self.plane(&xs, &ys, z.into());
            let places = (first.y..=last.y).cartesian_product(first.x..=last.x);
            places.zip(values).filter(|(_, value)| *value > level).map(move |((y, x), _)| Voxel::new(x, y, z))
        });
        Region::new(self.grid, voxels)
    }

    fn kernel(&self, axis: usize, at: f64) -> Vec<f32> {
        let (bandwidth, first) = (self.bandwidth[axis], f64::from(self.first[axis]));
        let weight = |index: i32| match (first + f64::from(index) - at).abs() / bandwidth {
            // Beyond this, weights would be subnormal numbers, which are slow.
            8.0.. => 0.0,
            distance => (-0.5 * distance * distance).exp() / (bandwidth * std::f64::consts::TAU.sqrt()),
        };
        (0..self.weights.grid().size[axis]).map(|index| weight(index) as f32).collect()
    }

    /// Sums `values` over their slowest axis, which is `axis`, under the kernel at `at`.
    fn smoothed(&self, axis: usize, at: f64, values: &[f32]) -> Vec<f32> {
        let kernel = self.kernel(axis, at);
        let mut sum = vec![0.0; values.len() / kernel.len()];
        super::resize::mix(&mut sum, &kernel, values);
        sum
    }
}
