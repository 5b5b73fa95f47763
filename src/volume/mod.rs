//! Volumes in patient space (LPS, millimetres); knows nothing of DICOM.

mod density;
mod distance;
mod grid;
pub mod nifti;
mod region;
mod resample;
mod resize;

pub use density::Density;
pub use distance::depth_mm;
pub use grid::{Grid, Voxel};
pub use region::{Region, components};
pub use resample::{Corners, lerp, resample};
pub use resize::{Interpolation, TIE, Taps, resize};

/// Six times what a total-body scanner makes.
pub const MAX_VOXELS: usize = 1 << 30;

/// Values on a grid, with the column index running fastest.
#[derive(Clone, Debug, PartialEq)]
pub struct Volume<T> {
    grid: Grid,
    values: Vec<T>,
}

impl<T: Copy> Volume<T> {
    pub fn filled(grid: Grid, value: T) -> Self {
        Self { values: vec![value; grid.len()], grid }
    }

    pub fn from_fn(grid: Grid, value: impl FnMut(Voxel) -> T) -> Self {
        Self { values: grid.voxels().map(value).collect(), grid }
    }

    pub fn grid(&self) -> &Grid {
        &self.grid
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    pub fn at(&self, voxel: Voxel) -> T {
        self.values[self.grid.offset(voxel)]
    }

    /// The value at `voxel`, which may lie outside the grid.
    pub fn get(&self, voxel: Voxel) -> Option<T> {
        self.grid.contains(voxel).then(|| self.at(voxel))
    }

    pub fn set(&mut self, voxel: Voxel, value: T) {
        let offset = self.grid.offset(voxel);
        self.values[offset] = value;
    }

    pub fn map<U>(&self, convert: impl Fn(T) -> U) -> Volume<U> {
        Volume { grid: self.grid, values: self.values.iter().map(|value| convert(*value)).collect() }
    }
}
