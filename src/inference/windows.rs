//! The sliding windows over a grid: cutting each tile, and blending its logits.

use glam::{BVec3, IVec3};
use itertools::{Itertools, iproduct};

use super::accumulator::Accumulator;
use super::{scores, tiling};
use crate::models::{Blend, Manifest};
use crate::volume::{Grid, Volume, Voxel};

/// The tiles over a grid. Along an axis that is shorter than the patch, they reach beyond it.
pub struct Windows {
    pub grid: Grid,
    patch: IVec3,
    blend: Blend,
    /// In the order of their planes.
    pub origins: Vec<Voxel>,
    /// Weights and tiles are both products over the axes, so the total weight is too, and a tile's
    /// share can be worked out along three lines instead of in a volume. For a union the total is the
    /// greatest weight, so the window whose centre is nearest has a share of 1.
    weights: [Vec<f32>; 3],
    totals: [Vec<f32>; 3],
}

impl Windows {
    pub fn new(manifest: &Manifest, grid: Grid) -> Self {
        let patch = manifest.patch;
        let starts = [0, 1, 2]
            .map(|axis| tiling::starts(grid.size[axis], patch[axis], manifest.overlap, manifest.align[axis]));
        let weights = patch.to_array().map(|length| match manifest.blend {
            Blend::Gaussian | Blend::Union => tiling::weights(length),
            Blend::Equal => vec![1.0; length as usize],
        });
        let totals = [0, 1, 2].map(|axis| {
            let weight = |index: i32, start: &i32| weights[axis].get(usize::try_from(index - start).ok()?);
            let total = |index| {
                let weights = starts[axis].iter().filter_map(|start| weight(index, start));
                match manifest.blend {
                    Blend::Union => weights.copied().fold(0.0, f32::max),
                    Blend::Gaussian | Blend::Equal => weights.sum(),
                }
            };
            (0..grid.size[axis]).map(total).collect()
        });
        let [x, y, z] = starts;
        Self {
            grid,
            patch,
            blend: manifest.blend,
            origins: iproduct!(z, y, x).map(|(z, y, x)| Voxel::new(x, y, z)).collect(),
            weights,
            totals,
        }
    }

    /// The first voxel of the grid that the tile at `origin` holds, and the one past its last.
    fn overlap(&self, origin: Voxel) -> (Voxel, Voxel) {
        (origin.max(Voxel::ZERO), (origin + self.patch).min(self.grid.size))
    }

    /// Where, in one channel of a tile, the lowest of a row's voxels that lie in the grid is.
    fn row_offset(&self, origin: Voxel, mirror: BVec3, y: i32, z: i32) -> usize {
        let (first, end) = self.overlap(origin);
        let at = Voxel::new(if mirror.x { end.x - 1 } else { first.x }, y, z) - origin;
        Grid { size: self.patch, ..self.grid }.offset(Voxel::select(mirror, self.patch - 1 - at, at))
    }

    /// Appends the tile at `origin` to `tiles`.
    pub fn cut(&self, channels: &[Volume<f32>], origin: Voxel, mirror: BVec3, tiles: &mut Vec<f32>) {
        let ((first, end), tile_len) = (self.overlap(origin), self.patch.element_product() as usize);
        let columns = (end.x - first.x) as usize;
        let start = tiles.len();
        tiles.resize(start + channels.len() * tile_len, 0.0);
        for (channel, tile) in channels.iter().zip(tiles[start..].chunks_mut(tile_len)) {
            for (z, y) in iproduct!(first.z..end.z, first.y..end.y) {
                let row = &mut tile[self.row_offset(origin, mirror, y, z)..][..columns];
                row.copy_from_slice(
                    &channel.values()[self.grid.offset(Voxel::new(first.x, y, z))..][..columns],
                );
                if mirror.x {
                    row.reverse();
                }
            }
        }
    }

    /// Adds this `share` of a tile's logits.
    pub fn blend(
        &self,
        accumulator: &mut Accumulator,
        origin: Voxel,
        mirror: BVec3,
        share: f32,
        logits: &[f32],
    ) -> std::io::Result<()> {
        let ((first, end), tile_len) = (self.overlap(origin), self.patch.element_product() as usize);
        let [along_x, along_y, along_z] = [0, 1, 2].map(|axis| {
            let share = |index: i32| {
                self.weights[axis][(index - origin[axis]) as usize] / self.totals[axis][index as usize]
            };
            (first[axis]..end[axis]).map(share).collect_vec()
        });
        let leads = (self.blend == Blend::Union).then(|| scores::leads(logits, tile_len));
        let logits = leads.as_deref().unwrap_or(logits);
        let part = self.grid.offset(first.with_z(0))..self.grid.offset((end - 1).with_z(0)) + 1;
        accumulator.add(first.z as usize..end.z as usize, part, |z, class, sums| {
            let rows = sums.chunks_mut(self.grid.size.x as usize).zip(first.y..).zip(&along_y);
            for ((sums, y), share_y) in rows {
                let row = &logits[class * tile_len + self.row_offset(origin, mirror, y, z as i32)..]
                    [..along_x.len()];
                let row_share = share * share_y * along_z[z - first.z as usize];
                let add =
                    |((sum, share_x), logit): ((&mut f32, &f32), &f32)| *sum += logit * share_x * row_share;
                // A window that sees only a corner of the body invents organs there.
                let keep_best = |((best, share_x), lead): ((&mut f32, &f32), &f32)| {
                    *best = if share_x * share_y < 1.0 { *best } else { best.max(*lead) };
                };
                let sums = sums.iter_mut().zip(&along_x);
                match mirror.x {
                    true if leads.is_some() => sums.zip(row.iter().rev()).for_each(keep_best),
                    false if leads.is_some() => sums.zip(row).for_each(keep_best),
                    true => sums.zip(row.iter().rev()).for_each(add),
                    false => sums.zip(row).for_each(add),
                }
            }
        })
    }
}
