//! A PET stack to an SUV volume, each slice scaled by its own header.

use super::image::for_each_slice;
use super::suv::{Corrections, Inputs, Provenance, SliceFactor, SuvVolume};
use crate::failure::Failure;
use crate::progress::Progress;
use crate::study::Stack;
use crate::volume::{Grid, Volume};

pub fn read(
    stack: &Stack,
    grid: Grid,
    corrections: &Corrections,
    progress: Progress,
) -> Result<SuvVolume, Failure> {
    let mut volume = Volume::filled(grid, 0.0f32);
    let tasks = stack.slices().iter().zip(volume.values_mut().chunks_mut(grid.slice_len()));
    let report = |done, total| progress("reading PET", done, total);
    let slices = for_each_slice(tasks, report, |image, slice, suv| {
        let factor = SliceFactor::new(&Inputs::read(&image.frame(slice.frame))?, corrections)?;
        let (slope, intercept) = factor.line();
        let stored = image.stored_values(slice)?;
        suv.iter_mut().zip(stored).for_each(|(suv, stored)| *suv = stored * slope + intercept);
        let rows = suv.chunks(grid.size.x as usize).map(|row| f64::from(row.iter().sum::<f32>()));
        Ok((factor, rows.sum::<f64>()))
    })?;
    let (factors, sums): (Vec<_>, Vec<_>) = slices.into_iter().unzip();
    let total_suv_ml = sums.iter().sum::<f64>() * grid.voxel_ml();
    let provenance = Provenance::of(&factors[0], &factors, corrections, total_suv_ml)?;
    Ok(SuvVolume::new(volume, provenance)?)
}
