//! A CT stack, linearly interpolated onto the PET's grid.
//!
//! For that the CT is never held whole: each slice adds its share to the voxels within one slice of it and
//! is dropped. Each is placed by its own position, so gantry tilt and uneven spacing are exact.

use std::ops::Range;
use std::sync::Mutex;

use glam::{DAffine3, DVec3, IVec3};

use super::image::{ImageError, OpenImage, for_each_slice};
use crate::dicom::{Attributes, tags};
use crate::failure::Failure;
use crate::progress::Progress;
use crate::study::{GeometryError, Slice, Stack};
use crate::volume::{Corners, Grid, MAX_VOXELS, Volume};

/// Padding, and whatever the CT does not reach, is air.
pub const AIR_HU: f32 = -1024.0;

/// One CT slice's part in the interpolation.
struct Reach {
    /// The slice as a grid whose third axis is millimetres above it.
    plane: Grid,
    from_pet: DAffine3,
    /// The heights that it contributes to.
    heights_mm: Range<f64>,
    /// The distances to the slices below and above; infinite at the stack's ends.
    neighbours_mm: [f64; 2],
    pet_slices: Vec<usize>,
}

impl Reach {
    fn new(stack: &Stack, index: usize, pet: &Grid) -> Self {
        let slices = stack.slices();
        let Slice { plane, height_mm, .. } = slices[index];
        let distance = |other: Option<&Slice>| other.map(|other| (other.height_mm - height_mm).abs());
        let gaps = [distance(slices[..index].last()), distance(slices.get(index + 1))];
        let [below, above] = gaps.map(|gap| gap.unwrap_or(stack.spacing_mm() / 2.0));
        let size = IVec3::new(plane.columns.into(), plane.rows.into(), 1);
        let plane = Grid::new(size, plane.origin, [plane.column_step, plane.row_step, stack.normal()]);
        let from_pet = pet.to_indices_of(&plane);
        let lean = from_pet.matrix3.row(2).truncate() * (pet.size.truncate() - 1).as_dvec2();
        let (dip, rise) =
            (lean.min(glam::DVec2::ZERO).element_sum(), lean.max(glam::DVec2::ZERO).element_sum());
        let touches = |z: &usize| {
            let height = from_pet.transform_point3(DVec3::Z * *z as f64).z;
            height + rise > -below && height + dip < above
        };
        Self {
            plane,
            from_pet,
            heights_mm: -below..above,
            neighbours_mm: gaps.map(|gap| gap.unwrap_or(f64::INFINITY)),
            pet_slices: (0..pet.size.z as usize).filter(touches).collect(),
        }
    }

    fn add_to(&self, sums: &mut [f32], columns: usize, z: usize, above_air: &[f32]) {
        for (y, row) in sums.chunks_mut(columns).enumerate() {
            let start = self.from_pet.transform_point3(DVec3::new(0.0, y as f64, z as f64));
            for (x, sum) in row.iter_mut().enumerate() {
                let at = start + self.from_pet.matrix3.x_axis * x as f64;
                if self.heights_mm.contains(&at.z)
                    && let Some(corners) = Corners::around(&self.plane, at.with_z(0.0))
                {
                    let weight = 1.0 - at.z.abs() / self.neighbours_mm[usize::from(at.z > 0.0)];
                    *sum += weight as f32 * corners.interpolate(above_air);
                }
            }
        }
    }
}

pub fn read_onto(stack: &Stack, pet: Grid, progress: Progress) -> Result<Volume<f32>, Failure> {
    let mut volume = Volume::filled(pet, 0.0f32);
    let sums: Vec<_> = volume.values_mut().chunks_mut(pet.slice_len()).map(Mutex::new).collect();
    let reaches =
        stack.slices().iter().enumerate().map(|(index, slice)| (slice, Reach::new(stack, index, &pet)));
    let tasks = reaches.filter(|(_, reach)| !reach.pet_slices.is_empty());
    for_each_slice(
        tasks,
        |done, total| progress("reading CT", done, total),
        |image, slice, reach| {
            let above_air = hounsfield_above_air(image, slice)?;
            for &z in &reach.pet_slices {
                let mut sums = sums[z].lock().unwrap_or_else(|poisoned| poisoned.into_inner());
                reach.add_to(&mut sums, pet.size.x as usize, z, &above_air);
            }
            Ok(())
        },
    )?;
    drop(sums);
    volume.values_mut().iter_mut().for_each(|value| *value += AIR_HU);
    Ok(volume)
}

/// The CT on its own grid. One that has none, being tilted or uneven, goes onto a grid of its own
/// fineness along the PET's axes.
pub fn read_native(stack: &Stack, pet: &Grid, progress: Progress) -> Result<Volume<i16>, Failure> {
    let Ok(grid) = stack.grid() else {
        let plane = stack.slices()[0].plane;
        let spacing = DVec3::new(plane.column_step.length(), plane.row_step.length(), stack.spacing_mm())
            .max(DVec3::ONE);
        let grid = pet.covering([0, 1, 2].map(|axis| pet.step(axis).normalize() * spacing[axis]));
        if grid.size.as_dvec3().element_product() > MAX_VOXELS as f64 {
            return Err(GeometryError::VolumeTooLarge(grid.size.as_dvec3().element_product() as usize).into());
        }
        return Ok(read_onto(stack, grid, progress)?.map(whole_units));
    };
    let mut volume = Volume::filled(grid, 0);
    let tasks = stack.slices().iter().zip(volume.values_mut().chunks_mut(grid.slice_len()));
    for_each_slice(
        tasks,
        |done, total| progress("reading CT", done, total),
        |image, slice, values| {
            let above_air = hounsfield_above_air(image, slice)?;
            values
                .iter_mut()
                .zip(above_air)
                .for_each(|(value, above_air)| *value = whole_units(above_air + AIR_HU));
            Ok(())
        },
    )?;
    Ok(volume)
}

pub fn whole_units(hounsfield: f32) -> i16 {
    hounsfield.round_ties_even() as i16
}

fn hounsfield_above_air(image: &OpenImage, slice: &Slice) -> Result<Vec<f32>, Failure> {
    let frame = image.frame(slice.frame);
    let rescale = frame.positive(tags::RESCALE_SLOPE).zip(frame.number(tags::RESCALE_INTERCEPT));
    let (slope, intercept) = rescale
        .filter(|(slope, intercept)| slope.max(intercept.abs()) < 1e6)
        .ok_or_else(|| ImageError::CtRescaleMissing(slice.image.header.sop_uid.clone()))?;
    // These two are US or SS as the pixels are, whatever Implicit VR or the writer made of them.
    let signed = frame.count(tags::PIXEL_REPRESENTATION).is_some();
    let padding = |tag| {
        let word = *frame.bytes(tag)?.first_chunk()?;
        Some(if signed { f32::from(i16::from_le_bytes(word)) } else { f32::from(u16::from_le_bytes(word)) })
    };
    let value = padding(tags::PIXEL_PADDING_VALUE).unwrap_or(f32::NAN);
    let limit = padding(tags::PIXEL_PADDING_RANGE_LIMIT).unwrap_or(value);
    let (low, high) = (value.min(limit), value.max(limit));
    let (slope, offset) = (slope as f32, intercept as f32 - AIR_HU);
    // Some scanners declare a padding value that is also water's; that one cannot be told apart.
    let ambiguous = (low * slope + offset + AIR_HU).abs() < 900.0;
    let padding = if ambiguous { f32::NAN..=f32::NAN } else { low..=high };

    let mut values = image.stored_values(slice)?;
    for value in &mut values {
        let is_padding = (*value >= *padding.start()) & (*value <= *padding.end());
        *value = if is_padding { 0.0 } else { (*value * slope + offset).max(0.0) };
    }
    Ok(values)
}
