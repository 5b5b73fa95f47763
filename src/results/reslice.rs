//! Carries a region from the PET's slices to parallel planes at other heights, keeping its volume.
//!
//! Taking the nearest PET slice would lose thin findings between thick CT slices and miss small
//! volumes by several percent. Instead each plane gets as many pixels as its slab holds of the
//! region: those that the region fills most.

use glam::{IVec2, IVec3};
use itertools::{Itertools, iproduct};

use crate::volume::{Region, components};

/// A slab that shares all but this much with one PET slice is that slice, give or take rounding.
const ROUNDING: f64 = 0.03;

/// The heights that a plane stands for, in PET slices.
#[derive(Clone, Copy, Debug)]
pub struct Slab {
    pub height: f64,
    pub low: f64,
    pub high: f64,
}

impl Slab {
    /// Each of two or more rising `heights` reaches half way to its neighbours.
    pub fn around(heights: &[f64]) -> Vec<Self> {
        let steps = heights.iter().tuple_windows().map(|(a, b)| b - a).collect_vec();
        let slab = |(index, height): (usize, &f64)| Self {
            height: *height,
            low: height - steps[index.saturating_sub(1)] / 2.0,
            high: height + steps[index.min(steps.len() - 1)] / 2.0,
        };
        heights.iter().enumerate().map(slab).collect()
    }

    pub fn holds(&self, slice: i32) -> bool {
        (self.low..self.high).contains(&slice.into())
    }

    /// The PET slices that it crosses, with the share of the slab that each takes.
    fn shares(&self) -> Vec<(i32, f64)> {
        let share = |slice: i32| {
            (self.high.min(f64::from(slice) + 0.5) - self.low.max(f64::from(slice) - 0.5))
                / (self.high - self.low)
        };
        let shares = (self.low.round() as i32..=self.high.round() as i32)
            .map(|slice| (slice, share(slice)))
            .collect_vec();
        match shares.iter().find(|(_, share)| *share > 1.0 - ROUNDING) {
            Some((slice, _)) => vec![(*slice, 1.0)],
            None => shares,
        }
    }
}

/// The pixels on each of the rising `slabs`.
pub fn reslice(region: &Region, slabs: &[Slab]) -> Vec<Vec<IVec2>> {
    let mut planes = vec![Vec::new(); slabs.len()];
    let shares = slabs.iter().map(Slab::shares).collect_vec();
    let is_one_slice = |slab: &Slab| (slab.high - slab.low - 1.0).abs() < ROUNDING;
    if shares.iter().all(|shares| shares.len() == 1) && slabs.iter().all(is_one_slice) {
        for (pixels, shares) in planes.iter_mut().zip(&shares) {
            pixels.extend(region.slice(shares[0].0).iter().map(|voxel| voxel.truncate()));
        }
        return planes;
    }
    for part in components(region) {
        let (bottom, top) = (part.voxels()[0].z, part.voxels()[part.voxels().len() - 1].z);
        let first = slabs.partition_point(|slab| slab.high <= f64::from(bottom) - 0.5);
        let last = slabs.partition_point(|slab| slab.low < f64::from(top) + 0.5);
        let mut owed = 0.0;
        for index in first..last {
            let ranked = by_filling(&part, &shares[index]);
            owed += ranked.iter().map(|(_, filled)| filled).sum::<f64>();
            let at_least = if slabs[index].holds(bottom) { 1.0 } else { 0.0 };
            let count = (owed.round().max(at_least) as usize).min(ranked.len());
            owed -= count as f64;
            planes[index].extend(ranked[..count].iter().map(|(pixel, _)| *pixel));
        }
    }
    for pixels in &mut planes {
        pixels.sort_unstable_by_key(|pixel| (pixel.y, pixel.x));
        pixels.dedup();
    }
    planes
}

/// The pixels that `part` touches in a slab with how far it fills each, the fullest first. Among
/// equals, those with fuller neighbours and then those nearer the middle come first.
fn by_filling(part: &Region, shares: &[(i32, f64)]) -> Vec<(IVec2, f64)> {
    let touched = || {
        shares
            .iter()
            .flat_map(|(slice, share)| part.slice(*slice).iter().map(move |voxel| (voxel.with_z(0), *share)))
    };
    let Some(footprint) = Region::new(*part.grid(), touched().map(|(voxel, _)| voxel)) else {
        return Vec::new();
    };
    let (mask, first) = footprint.boxed();
    let mut filled = mask.map(|_| 0.0);
    touched().for_each(|(voxel, share)| filled.set(voxel - first, filled.at(voxel - first) + share));
    let middle = footprint.centroid();
    let rank = |voxel: &IVec3| {
        let around: f64 =
            iproduct!(-1..=1, -1..=1).map(|(x, y)| filled.at(*voxel - first + IVec3::new(x, y, 0))).sum();
        [-filled.at(*voxel - first), -around, part.grid().position(*voxel).distance(middle)]
            .map(|key| (key * 1e4).round() as i64)
    };
    let ranked = footprint.voxels().iter().sorted_by_cached_key(|voxel| rank(voxel));
    ranked.map(|voxel| (voxel.truncate(), filled.at(*voxel - first))).collect()
}
