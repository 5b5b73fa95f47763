//! NIfTI-1 files, whose world is RAS where ours is LPS.

use std::io;
use std::path::Path;

use glam::{DAffine3, DMat3, DQuat, DVec3, IVec3};
use ndarray::{ArrayView3, Ix3};
use nifti::writer::WriterOptions;
use nifti::{DataElement, IntoNdArray, NiftiHeader, NiftiObject, ReaderOptions};

use super::{Grid, MAX_VOXELS, Volume};
use crate::failure::{AtPath, FileError};

const LPS_TO_RAS: DVec3 = DVec3::new(-1.0, -1.0, 1.0);
const SCANNER_COORDINATES: i16 = 1;
const MILLIMETRES: u8 = 2;

pub fn write<T: DataElement + bytemuck::Pod>(volume: &Volume<T>, path: &Path) -> Result<(), FileError> {
    let grid = volume.grid();
    let shape = [grid.size.z, grid.size.y, grid.size.x].map(|length| length as usize);
    let array = ArrayView3::from_shape(shape, volume.values()).map_err(io::Error::other).writing(path)?;
    WriterOptions::new(path)
        .reference_header(&header(grid))
        .write_nifti(&array.reversed_axes())
        .map_err(io::Error::other)
        .writing(path)
}

/// Readers disagree on which of the two transforms to trust, so both are written.
fn header(grid: &Grid) -> NiftiHeader {
    let to_ras = DAffine3::from_scale(LPS_TO_RAS) * grid.to_patient;
    let row = |axis| to_ras.matrix3.row(axis).extend(to_ras.translation[axis]).as_vec4().to_array();
    let [x, y, z] = [0, 1, 2].map(|axis| to_ras.matrix3.col(axis).normalize());
    let handedness = x.cross(y).dot(z).signum();
    let turn = DQuat::from_mat3(&DMat3::from_cols(x, y, z * handedness));
    let turn = (if turn.w < 0.0 { -turn } else { turn }).as_quat();
    let (spacing, origin) = (grid.spacing_mm().as_vec3(), to_ras.translation.as_vec3());
    NiftiHeader {
        pixdim: [handedness as f32, spacing.x, spacing.y, spacing.z, 1.0, 1.0, 1.0, 1.0],
        xyzt_units: MILLIMETRES,
        qform_code: SCANNER_COORDINATES,
        quatern_b: turn.x,
        quatern_c: turn.y,
        quatern_d: turn.z,
        quatern_x: origin.x,
        quatern_y: origin.y,
        quatern_z: origin.z,
        sform_code: SCANNER_COORDINATES,
        srow_x: row(0),
        srow_y: row(1),
        srow_z: row(2),
        ..NiftiHeader::default()
    }
}

pub fn read(path: &Path) -> Result<Volume<f32>, FileError> {
    let load = || -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
        let grid = grid(&NiftiHeader::from_file(path)?)?;
        let array = ReaderOptions::new().read_file(path)?.into_volume().into_ndarray::<f32>()?;
        let values = array.into_dimensionality::<Ix3>()?.t().iter().copied().collect();
        Ok(Volume { grid, values })
    };
    load().map_err(io::Error::other).reading(path)
}

fn grid(header: &NiftiHeader) -> Result<Grid, &'static str> {
    let [3, x, y, z, ..] = header.dim.map(i32::from) else {
        return Err("it does not have three dimensions");
    };
    let column = |index: usize| {
        let [x, y, z] = [header.srow_x, header.srow_y, header.srow_z].map(|row| f64::from(row[index]));
        DVec3::new(x, y, z) * LPS_TO_RAS
    };
    let grid = Grid::new(IVec3::new(x, y, z), column(3), [0, 1, 2].map(column));
    let skew = |axis: usize| grid.step(axis).normalize().dot(grid.step((axis + 1) % 3).normalize());
    if header.sform_code == 0 || !grid.to_patient.is_finite() || !(0..3).all(|axis| skew(axis).abs() < 1e-3) {
        return Err("its sform is absent or sheared");
    }
    if grid.is_empty() || grid.len() > MAX_VOXELS {
        return Err("it has no voxels, or over 2^30");
    }
    Ok(grid)
}
