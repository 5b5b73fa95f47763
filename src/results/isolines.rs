//! Smooth outlines of the part of a sampled field that is above a level.

use glam::{DVec2, IVec2};
use itertools::Itertools;

use super::contour::outlines;

/// `field` is stored row by row and is zero beyond its edges. Sample (x, y) lies at (x, y).
///
/// Each pixel edge of the stepped outline becomes the point between its two samples at which the
/// field crosses the level. This is marching squares, with holes already joined by keyholes.
pub fn isolines(field: &[f32], columns: usize, level: f32) -> Vec<Vec<DVec2>> {
    let sample = |offset: usize| IVec2::new((offset % columns) as i32, (offset / columns) as i32);
    let value = |at: IVec2| match (usize::try_from(at.x), usize::try_from(at.y)) {
        (Ok(x), Ok(y)) if x < columns => field.get(y * columns + x).copied().unwrap_or(0.0),
        _ => 0.0,
    };
    let crossing = |from: IVec2, along: IVec2| {
        // An edge has the inside on its right.
        let [inside, outside] = [along.perp(), -along.perp()].map(|side| from + (along + side - 1) / 2);
        let (high, low) = (value(inside), value(outside));
        let share = if low > level { 0.5 } else { (high - level) / (high - low) };
        inside.as_dvec2().lerp(outside.as_dvec2(), share.into())
    };
    let above = field.iter().positions(|value| *value > level).map(sample).collect_vec();
    let smooth = |corners: Vec<IVec2>| {
        let edges = corners.into_iter().circular_tuple_windows().flat_map(|(from, to): (IVec2, IVec2)| {
            let along = (to - from).signum();
            (0..(to - from).abs().max_element()).map(move |step| (from + along * step, along))
        });
        edges.map(|(from, along)| crossing(from, along)).collect()
    };
    outlines(&above).into_iter().map(smooth).collect()
}
