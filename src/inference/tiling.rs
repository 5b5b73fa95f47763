//! Where the sliding windows go, and how they are blended. Pure functions.

use glam::IVec3;

use crate::volume::{Volume, Voxel};

/// The fewest evenly spread starts, each a multiple of `align`, whose patches cover `length` and
/// overlap by `overlap`. A length that is shorter than the patch lies in its middle.
pub fn starts(length: i32, patch: i32, overlap: f64, align: i32) -> Vec<i32> {
    if length <= patch {
        return vec![-((patch - length) / 2 / align * align)];
    }
    let slack = (f64::from(length - patch) / f64::from(align)).ceil();
    let steps = (slack / (f64::from(patch / align) * (1.0 - overlap)).max(1.0)).ceil();
    (0..=steps as i32)
        .map(|step| (slack / steps * f64::from(step)).round_ties_even() as i32 * align)
        .collect()
}

/// A Gaussian along one axis of a patch, whose edges see the least context and count least.
pub fn weights(patch: i32) -> Vec<f32> {
    let sigma = patch as f32 / 8.0;
    (0..patch).map(|index| (-0.5 * ((index - patch / 2) as f32 / sigma).powi(2)).exp()).collect()
}

/// The first and last voxel of the box around every value that is `wanted`.
pub fn bounds<T: Copy>(volume: &Volume<T>, wanted: impl Fn(T) -> bool) -> Option<(Voxel, Voxel)> {
    let columns = volume.grid().size.x as usize;
    let rows = volume.values().chunks(columns).enumerate().filter_map(|(row, values)| {
        let (first, last) = (
            values.iter().position(|value| wanted(*value))?,
            values.iter().rposition(|value| wanted(*value))?,
        );
        let start = volume.grid().voxel(row * columns);
        Some((start.with_x(first as i32), start.with_x(last as i32)))
    });
    rows.reduce(|(low, high), (first, last)| (low.min(first), high.max(last)))
}

/// The first voxel and size of the window in `whole` that holds `low..=high` and, if there is room,
/// a patch. It starts at a multiple of `align`.
pub fn window(low: Voxel, high: Voxel, patch: IVec3, align: IVec3, whole: IVec3) -> (Voxel, IVec3) {
    let size = high - low + 1;
    let grown = size.max(patch).min(whole);
    let centred = (low - (grown - size) / 2).clamp(IVec3::ZERO, whole - grown);
    let first = (centred + align / 2).min(low) / align * align;
    (first, (high + 1).max(first + patch).min(whole) - first)
}
