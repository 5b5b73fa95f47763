//! Reads a DICOM Segmentation (PS3.3 C.8.20): binary, fractional or a label map.

use std::collections::BTreeMap;

use glam::IVec3;
use itertools::Itertools;

use super::masks::{Shape, Structure};
use crate::dicom::{Attributes, Charset, DataSet, Frame, Syntax, tags};
use crate::scan::pixels::Pixels;
use crate::study::Plane;
use crate::volume::{Grid, MAX_VOXELS, Region, Voxel};

/// Frames closer than this lie on one slice.
const SAME_SLICE_MM: f64 = 0.05;

pub fn read(dataset: &DataSet, syntax: Syntax) -> Result<Vec<Structure>, String> {
    let count = dataset.items(tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE).len();
    let frames = (0..count).map(|index| Frame::new(dataset, index)).collect_vec();
    let planes: Vec<_> =
        frames.iter().map(Plane::read).collect::<Option<_>>().ok_or("a frame has no position")?;
    let grid = lattice(&planes, frames.first().ok_or("it has no frame")?)?;

    let kind = dataset.term(tags::SEGMENTATION_TYPE).unwrap_or_default();
    let is_packed = dataset.count(tags::BITS_ALLOCATED) == Some(1);
    let pixels =
        (!is_packed).then(|| Pixels::new(dataset, syntax)).transpose().map_err(|error| error.to_string())?;
    let least = if kind == "FRACTIONAL" {
        dataset.positive(tags::MAXIMUM_FRACTIONAL_VALUE).unwrap_or(255.0) / 2.0
    } else {
        0.5
    };
    let mut voxels = BTreeMap::<u32, Vec<Voxel>>::new();
    for (index, (frame, plane)) in frames.iter().zip(&planes).enumerate() {
        let values = match &pixels {
            Some(pixels) => pixels.frame(index).map_err(|error| error.to_string())?,
            None => unpacked(dataset, index, plane.pixels())
                .ok_or("its one-bit frames are compressed or cut short")?,
        };
        let (first, _) =
            grid.span_of([plane.origin + (grid.step(0) + grid.step(1) + grid.step(2)) / 2.0].into_iter());
        let segment = frame.count(tags::REFERENCED_SEGMENT_NUMBER).unwrap_or_default() as u32;
        for (offset, value) in values.into_iter().enumerate().filter(|(_, value)| f64::from(*value) >= least)
        {
            let number = if kind == "LABELMAP" { value as u32 } else { segment };
            voxels.entry(number).or_default().push(first + grid.voxel(offset));
        }
    }
    let charset = Charset::of(dataset);
    let structures = dataset.items(tags::SEGMENT_SEQUENCE).iter().filter_map(|segment| {
        let number = segment.count(tags::SEGMENT_NUMBER)? as u32;
        let shape = Shape::Voxels(Region::new(grid, voxels.remove(&number)?)?);
        Some(Structure { number, name: Some(charset.text(segment, tags::SEGMENT_LABEL)), shape })
    });
    Ok(structures.collect())
}

/// Empty frames are often left out, so the slice spacing is the stated one where the frames fit it.
fn lattice(planes: &[Plane], frame: &Frame) -> Result<Grid, &'static str> {
    let (first, normal) = (planes[0], planes[0].normal());
    let heights = planes
        .iter()
        .map(|plane| (plane.origin - first.origin).dot(normal))
        .sorted_by(f64::total_cmp)
        .collect_vec();
    let (low, span) = (heights[0], heights[heights.len() - 1] - heights[0]);
    let gap = heights
        .iter()
        .tuple_windows()
        .map(|(a, b)| b - a)
        .filter(|gap| *gap > SAME_SLICE_MM)
        .reduce(f64::min);
    let candidates =
        [frame.positive(tags::SPACING_BETWEEN_SLICES), gap, first.thickness_mm].into_iter().flatten();
    let evened = |spacing: f64| if span > SAME_SLICE_MM { span / (span / spacing).round() } else { spacing };
    let fits = |spacing: &f64| {
        heights.iter().map(|height| (height - low) / spacing).all(|at| (at - at.round()).abs() < 0.1)
    };
    let spacing = candidates
        .map(evened)
        .filter(|spacing| spacing.is_finite())
        .find(fits)
        .ok_or("its slices are not evenly spaced")?;
    let in_line = |plane: &Plane| {
        (plane.origin - first.origin).reject_from(normal).length() < 0.1 * first.row_step.length()
            && plane.column_step.abs_diff_eq(first.column_step, 1e-3)
            && plane.row_step.abs_diff_eq(first.row_step, 1e-3)
    };
    let slices = (span / spacing).round() + 1.0;
    if !planes.iter().all(in_line) || slices * first.pixels() as f64 > MAX_VOXELS as f64 {
        return Err("its frames do not make one volume of under 2^30 voxels");
    }
    let size = IVec3::new(first.columns.into(), first.rows.into(), slices as i32);
    Ok(Grid::new(size, first.origin + normal * low, [first.column_step, first.row_step, normal * spacing]))
}

/// Frames of one bit follow each other with no padding (PS3.5 8.1.1).
fn unpacked(dataset: &DataSet, frame: usize, pixels: usize) -> Option<Vec<f32>> {
    let bytes = dataset.bytes(tags::PIXEL_DATA).filter(|bytes| 8 * bytes.len() >= (frame + 1) * pixels)?;
    Some(
        (frame * pixels..(frame + 1) * pixels)
            .map(|bit| f32::from(bytes[bit / 8] >> (bit % 8) & 1))
            .collect(),
    )
}
