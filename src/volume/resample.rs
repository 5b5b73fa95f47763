//! Trilinear interpolation between grids.

use glam::{DVec3, IVec3, Vec3};
use rayon::prelude::*;

use super::{Grid, Volume};

/// The eight voxels around a point, and where the point lies between them.
pub struct Corners {
    first: usize,
    strides: [usize; 3],
    fraction: Vec3,
}

impl Corners {
    /// `None` if the fractional `index` lies outside every voxel of `grid`.
    #[inline]
    pub fn around(grid: &Grid, index: DVec3) -> Option<Self> {
        let last = (grid.size - 1).as_dvec3();
        if !(index.cmpge(DVec3::splat(-0.5)).all() && index.cmple(last + 0.5).all()) {
            return None;
        }
        let index = index.clamp(DVec3::ZERO, last);
        let low = index.as_ivec3();
        let room = (grid.size - 1 - low).min(IVec3::ONE);
        Some(Self {
            first: grid.offset(low),
            strides: [room.x as usize, (room.y * grid.size.x) as usize, room.z as usize * grid.slice_len()],
            fraction: (index - low.as_dvec3()).as_vec3(),
        })
    }

    #[inline]
    pub fn interpolate(&self, values: &[f32]) -> f32 {
        let (below, above) =
            (self.interpolate_in_slice(values), self.interpolate_in_slice(&values[self.strides[2]..]));
        lerp(below, above, self.fraction.z)
    }

    /// Between the four corners in the lower slice.
    #[inline]
    pub fn interpolate_in_slice(&self, values: &[f32]) -> f32 {
        let [a, b, c, d] = self.in_slice(values);
        lerp(lerp(a, b, self.fraction.x), lerp(c, d, self.fraction.x), self.fraction.y)
    }

    #[inline]
    pub fn in_slice<T: Copy>(&self, values: &[T]) -> [T; 4] {
        let [x, y, _] = self.strides;
        [0, x, y, x + y].map(|step| values[self.first + step])
    }
}

#[inline]
pub fn lerp(from: f32, to: f32, fraction: f32) -> f32 {
    from + (to - from) * fraction
}

pub fn resample(source: &Volume<f32>, target: Grid, outside: f32) -> Volume<f32> {
    let to_source = target.to_indices_of(source.grid());
    let mut volume = Volume::filled(target, outside);
    let columns = target.size.x as usize;
    volume.values.par_chunks_mut(columns).enumerate().for_each(|(row, values)| {
        let start = to_source.transform_point3(target.voxel(row * columns).as_dvec3());
        for (column, value) in values.iter_mut().enumerate() {
            if let Some(corners) =
                Corners::around(source.grid(), start + to_source.matrix3.x_axis * column as f64)
            {
                *value = corners.interpolate(source.values());
            }
        }
    });
    volume
}
