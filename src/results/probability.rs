//! A lesion's probability contours: the smallest regions that hold given shares of its density.

use glam::{DVec2, Vec3Swizzles};
use itertools::Itertools;

use super::isolines::isolines;
use super::reslice::Slab;
use crate::recipe::Surface;

const PERCENTS: [u8; 5] = [10, 30, 50, 70, 90];
const SAMPLES_PER_BANDWIDTH: f64 = 5.0;
const MAX_SAMPLES: f64 = 256.0;

pub struct Contours {
    pub suffix: String,
    pub meaning: String,
    /// Each line's plane, and its points in the PET's columns and rows.
    pub lines: Vec<(usize, Vec<DVec2>)>,
}

/// Whether the rising `slabs` reach both ends of the lesion. If not, shares cannot be drawn on them.
pub fn is_spanned(surface: &Surface, slabs: &[Slab]) -> bool {
    let (first, last) = surface.density.voxels();
    slabs[0].low <= f64::from(first.z) + 0.5 && slabs[slabs.len() - 1].high >= f64::from(last.z) - 0.5
}

/// The surface, then each share from the innermost. The shares are those of the very planes that
/// are drawn on, within the PET's `slices`, so a planning system finds them true.
pub fn contours(surface: &Surface, slabs: &[Slab], slices: i32) -> Option<Vec<Contours>> {
    if !is_spanned(surface, slabs) {
        return None;
    }
    let (low, high) = surface.density.support();
    let pitch = (surface.density.bandwidth / SAMPLES_PER_BANDWIDTH).max((high - low) / MAX_SAMPLES);
    let [xs, ys] = [0, 1].map(|axis| {
        let count = ((high[axis] - low[axis]) / pitch[axis]) as i32;
        (0..=count).map(|index| low[axis] + f64::from(index) * pitch[axis]).collect_vec()
    });
    let heights = low.z.max(-0.5)..high.z.min(f64::from(slices) - 0.5);
    let planes = (slabs.iter().enumerate().filter(|(_, slab)| heights.contains(&slab.height)))
        .map(|(index, slab)| {
            (index, (slab.high - slab.low) as f32, surface.density.plane(&xs, &ys, slab.height))
        })
        .collect_vec();

    let mut samples = (planes.iter())
        .flat_map(|(_, thickness, field)| field.iter().map(move |value| (*value, value * thickness)))
        .collect_vec();
    samples.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let mass = samples.iter().map(|(_, mass)| f64::from(*mass));
    let held = mass
        .scan(0.0, |sum, mass| {
            *sum += mass;
            Some(*sum)
        })
        .collect_vec();
    let total = *held.last()?;
    let shares = PERCENTS.map(|percent| {
        let level = samples[held.partition_point(|held| *held < total * f64::from(percent) / 100.0)].0;
        (format!("P{percent}"), format!("the densest {percent}% of its smoothed uptake"), level)
    });
    let levels =
        [("Surf".to_owned(), "its smooth surface".to_owned(), surface.level)].into_iter().chain(shares);
    let drawn = levels.map(|(suffix, meaning, level)| {
        let lines = planes.iter().flat_map(|(plane, _, field)| {
            let placed =
                |line: Vec<DVec2>| line.into_iter().map(|point| low.xy() + point * pitch.xy()).collect();
            isolines(field, xs.len(), level).into_iter().map(move |line| (*plane, placed(line)))
        });
        Contours { suffix, meaning, lines: lines.collect() }
    });
    Some(drawn.collect())
}
