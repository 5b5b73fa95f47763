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
    pub fn offsets(&self) -> [usize; 8] {
        let [x, y, z] = self.strides;
        [0, x, y, x + y, z, x + z, y + z, x + y + z].map(|step| self.first + step)
    }

    #[inline]
    pub fn interpolate(&self, values: &[f32]) -> f32 {
        let mix = |a: f32, b: f32, fraction: f32| a + (b - a) * fraction;
        let [a, b, c, d, e, f, g, h] = self.offsets().map(|offset| values[offset]);
        let Vec3 { x, y, z } = self.fraction;
        mix(mix(mix(a, b, x), mix(c, d, x), y), mix(mix(e, f, x), mix(g, h, x), y), z)
    }
}

impl<T: Copy + Send + Sync> Volume<T> {
    /// A volume on `target` whose values are read from the `source` grid, or are `outside` it.
    pub fn sampled(target: Grid, source: &Grid, outside: T, read: impl Fn(&Corners) -> T + Sync) -> Self {
        let to_source = target.to_indices_of(source);
        let mut volume = Self::filled(target, outside);
        let columns = target.size.x as usize;
        volume.values.par_chunks_mut(columns).enumerate().for_each(|(row, values)| {
            let start = to_source.transform_point3(target.voxel(row * columns).as_dvec3());
            for (column, value) in values.iter_mut().enumerate() {
                let index = start + to_source.matrix3.x_axis * column as f64;
                if let Some(corners) = Corners::around(source, index) {
                    *value = read(&corners);
                }
            }
        });
        volume
    }
}

pub fn resample(source: &Volume<f32>, target: Grid, outside: f32) -> Volume<f32> {
    Volume::sampled(target, source.grid(), outside, |corners| corners.interpolate(source.values()))
}
