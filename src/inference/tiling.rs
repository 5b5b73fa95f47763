//! Where the sliding windows go, and how they are blended. Pure functions.

use glam::IVec3;
use itertools::iproduct;

use crate::volume::{Volume, Voxel};

/// The fewest evenly spread starts whose patches cover `length` and overlap by at least `overlap`.
pub fn starts(length: i32, patch: i32, overlap: f64) -> Vec<i32> {
    let slack = f64::from(length - patch).max(0.0);
    let steps = (slack / (f64::from(patch) * (1.0 - overlap)).max(1.0)).ceil();
    (0..=steps as i32)
        .map(|step| (slack * f64::from(step) / steps.max(1.0)).round_ties_even() as i32)
        .collect()
}

pub fn tiles(size: IVec3, patch: IVec3, overlap: f64) -> Vec<Voxel> {
    let [x, y, z] = [0, 1, 2].map(|axis| starts(size[axis], patch[axis], overlap));
    iproduct!(z, y, x).map(|(z, y, x)| Voxel::new(x, y, z)).collect()
}

/// A Gaussian along one axis of a patch, whose edges see the least context and count least.
pub fn weights(patch: i32) -> Vec<f32> {
    let sigma = patch as f32 / 8.0;
    (0..patch).map(|index| (-0.5 * ((index - patch / 2) as f32 / sigma).powi(2)).exp()).collect()
}

/// The first and last voxel of the box around every value above `threshold`.
pub fn bounds_above(volume: &Volume<f32>, threshold: f32) -> Option<(Voxel, Voxel)> {
    let columns = volume.grid().size.x as usize;
    let rows = volume.values().chunks(columns).enumerate().filter_map(|(row, values)| {
        let above = |value: &f32| *value > threshold;
        let start = volume.grid().voxel(row * columns);
        Some((
            start.with_x(values.iter().position(above)? as i32),
            start.with_x(values.iter().rposition(above)? as i32),
        ))
    });
    rows.reduce(|(low, high), (first, last)| (low.min(first), high.max(last)))
}

/// The first voxel and size of the window that holds `low..=high` and at least one patch.
pub fn window(low: Voxel, high: Voxel, patch: IVec3) -> (Voxel, IVec3) {
    let size = high - low + 1;
    let grown = size.max(patch);
    (low - (grown - size) / 2, grown)
}
