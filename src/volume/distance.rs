//! The exact Euclidean distance transform, one axis at a time.

use super::Region;

/// For each of the region's voxels, in their order, the distance to the nearest voxel outside it.
pub fn depth_mm(region: &Region) -> Vec<f32> {
    let (mask, first) = region.boxed();
    let frame = *mask.grid();
    let mut squared = mask.map(|inside| if inside { f32::INFINITY } else { 0.0 });
    let strides = [1, frame.size.x as usize, frame.slice_len()];
    let mut line = Vec::new();
    for (axis, stride) in strides.into_iter().enumerate() {
        let (length, spacing) = (frame.size[axis] as usize, frame.spacing_mm()[axis] as f32);
        for block in squared.values_mut().chunks_mut(stride * length) {
            for start in 0..stride {
                line.clear();
                line.extend(block[start..].iter().step_by(stride));
                for (index, value) in block[start..].iter_mut().step_by(stride).enumerate() {
                    *value = nearest(&line, index, spacing);
                }
            }
        }
    }
    region.voxels().iter().map(|voxel| squared.at(*voxel - first).sqrt()).collect()
}

/// The search stops at the best distance so far, so it costs the depth and not the line's length.
/// Each line begins and ends outside the region, which keeps it in bounds.
fn nearest(line: &[f32], index: usize, spacing: f32) -> f32 {
    let mut best = line[index];
    for step in 1..=index.min(line.len() - 1 - index) {
        let travelled = (step as f32 * spacing).powi(2);
        if travelled >= best {
            break;
        }
        best = best.min(travelled + line[index - step].min(line[index + step]));
    }
    best
}
