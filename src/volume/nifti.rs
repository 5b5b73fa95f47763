//! NIfTI-1 files, whose world is RAS where ours is LPS.

use std::io;
use std::path::Path;

use glam::{DAffine3, DMat3, DQuat, DVec3, IVec3, Vec3};
use ndarray::ArrayView3;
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
        let values = array.t().as_standard_layout().into_owned().into_raw_vec_and_offset().0;
        Ok(Volume { grid, values })
    };
    load().map_err(io::Error::other).reading(path)
}

fn grid(header: &NiftiHeader) -> Result<Grid, &'static str> {
    let [dimensions, x, y, z, more @ ..] = header.dim.map(i32::from);
    if dimensions < 3 || more.iter().take(dimensions as usize - 3).any(|length| *length != 1) {
        return Err("it does not have three dimensions");
    }
    let to_ras = to_ras(header).ok_or("it has neither an sform nor a qform")?;
    let grid = Grid { size: IVec3::new(x, y, z), to_patient: DAffine3::from_scale(LPS_TO_RAS) * to_ras };
    let skew = |axis: usize| grid.step(axis).normalize().dot(grid.step((axis + 1) % 3).normalize());
    if !grid.to_patient.is_finite() || !(0..3).all(|axis| skew(axis).abs() < 1e-3) {
        return Err("its grid is sheared or has no extent");
    }
    if grid.is_empty() || grid.len() > MAX_VOXELS {
        return Err("it has no voxels, or over 2^30");
    }
    Ok(grid)
}

fn to_ras(header: &NiftiHeader) -> Option<DAffine3> {
    let vector = |values: [f32; 3]| Vec3::from_array(values).as_dvec3();
    if header.sform_code > 0 {
        let [x, y, z, origin] = [0, 1, 2, 3]
            .map(|column| vector([header.srow_x, header.srow_y, header.srow_z].map(|row| row[column])));
        return Some(DAffine3::from_cols(x, y, z, origin));
    }
    let [handedness, x, y, z, ..] = header.pixdim;
    let axis = vector([header.quatern_b, header.quatern_c, header.quatern_d]);
    let turn = DQuat::from_vec4(axis.extend((1.0 - axis.length_squared()).max(0.0).sqrt())).normalize();
    let (scale, origin) = (
        vector([x, y, z * handedness.signum()]),
        vector([header.quatern_x, header.quatern_y, header.quatern_z]),
    );
    (header.qform_code > 0).then(|| DAffine3::from_scale_rotation_translation(scale, turn, origin))
}
