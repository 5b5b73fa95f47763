//! One model over one scan: prepare its inputs, slide windows, blend, and go back to the PET's grid.

use glam::{BVec3, IVec3};
use itertools::{Itertools, iproduct};

use super::accumulator::Accumulator;
use super::prepare::{Inputs, Source};
use super::restore::Restorer;
use super::{Engine, InferenceError, tiling};
use crate::config::Tiling;
use crate::models::{Image, Manifest, Model};
use crate::progress::Progress;
use crate::scan::Scan;
use crate::volume::{Grid, MAX_VOXELS, Volume, Voxel};

/// Below resting fat and muscle, so that limbs are inside the box.
const BODY_SUV: f32 = 0.15;
const BODY_MARGIN_MM: f64 = 8.0;
/// Finished planes go back to the PET's grid in batches of about this size.
const BATCH_BYTES: usize = 64 << 20;

/// Calls `write` with the logits of each PET voxel that the model sees, and that voxel's equal
/// share of `outputs`.
pub fn predict<T: Send>(
    engine: &mut Engine,
    model: &Model,
    scan: &Scan,
    progress: Progress,
    outputs: &mut [T],
    write: impl Fn(&[f32], &mut [T]) + Sync,
) -> Result<(), InferenceError> {
    let (manifest, suv) = (&model.manifest, scan.suv.volume());
    let inputs = Inputs::new(manifest, sources(manifest, scan)?);
    let (first, size) = extent(manifest, &inputs.resampled, suv, engine.tiling())?;
    let windows = Windows::new(manifest, inputs.resampled.window(first, size));
    let channels = inputs.channels(first, size);

    let mut accumulator = Accumulator::new(engine.classes(model)?, windows.grid.slice_len());
    let mut restorer = Restorer::new(windows.grid, *suv.grid(), inputs.coarse_axes()[1]);
    let (width, mirrors) = (outputs.len() / suv.grid().len(), mirrors(manifest));
    let spill_failed = |error: std::io::Error| InferenceError::SpillFailed(manifest.name.clone(), error);
    let mut tile = Vec::new();
    for (index, &origin) in windows.origins.iter().enumerate() {
        for (pass, &mirror) in mirrors.iter().enumerate() {
            progress(
                &format!("running {}", manifest.name),
                index * mirrors.len() + pass,
                windows.origins.len() * mirrors.len(),
            );
            windows.cut(&channels, origin, mirror, &mut tile);
            let share = 1.0 / mirrors.len() as f32;
            engine
                .run(model, &tile, |logits| windows.blend(&mut accumulator, origin, mirror, share, logits))?
                .map_err(spill_failed)?;
        }
        let next_plane = windows.origins.get(index + 1).map_or(usize::MAX, |next| next.z.max(0) as usize);
        while let Some(plane) = accumulator.close_before(next_plane).map_err(spill_failed)? {
            if restorer.push(plane) * accumulator.plane_bytes() > BATCH_BYTES {
                restorer.flush(outputs, width, &write);
            }
        }
    }
    restorer.flush(outputs, width, &write);
    Ok(())
}

/// A model of CT alone gets the CT at its own resolution; any other gets it on the PET's grid.
fn sources<'a>(manifest: &Manifest, scan: &'a Scan) -> Result<Vec<Source<'a>>, InferenceError> {
    let source = |image| match image {
        Image::Suv => Some(Source::Real(scan.suv.volume())),
        Image::Ct if manifest.ct_needs().native => scan.native_ct.as_ref().map(Source::Whole),
        Image::Ct => scan.ct.as_ref().map(Source::Real),
    };
    let sources = manifest.inputs.iter().map(|input| source(input.image));
    sources.collect::<Option<_>>().ok_or_else(|| InferenceError::CtRequired(manifest.name.clone()))
}

/// The first voxel and the size of the part of `whole` that the windows cover.
fn extent(
    manifest: &Manifest,
    whole: &Grid,
    suv: &Volume<f32>,
    tiling: Tiling,
) -> Result<(Voxel, IVec3), InferenceError> {
    let (low, high) = tiling::bounds(suv, |suv| suv > BODY_SUV).ok_or(InferenceError::EmptyScan(BODY_SUV))?;
    let (mut first, mut last) = (Voxel::ZERO, whole.size - 1);
    if tiling == Tiling::Body && !manifest.whole_field {
        let (body, to_index) = (suv.grid().window(low, high - low + 1), whole.to_patient.inverse());
        let corners = body.corners().map(|corner| to_index.transform_point3(corner)).collect_vec();
        let margin = (BODY_MARGIN_MM + suv.grid().spacing_mm().max_element() / 2.0) / whole.spacing_mm();
        let low = corners.iter().fold(corners[0], |low, corner| low.min(*corner)) - margin;
        let high = corners.iter().fold(corners[0], |high, corner| high.max(*corner)) + margin;
        (first, last) =
            (low.floor().as_ivec3().clamp(first, last), high.ceil().as_ivec3().clamp(first, last));
    }
    let (first, size) = tiling::window(first, last, manifest.patch, whole.size);
    match size.as_dvec3().element_product() as usize {
        voxels if voxels > MAX_VOXELS => Err(InferenceError::ScanTooLarge(manifest.name.clone(), voxels)),
        _ => Ok((first, size)),
    }
}

/// Every combination of the model's mirrored axes, the unmirrored one first.
fn mirrors(manifest: &Manifest) -> Vec<BVec3> {
    let [x, y, z] =
        manifest.mirror.map(|is_mirrored| [false, true].into_iter().take(1 + usize::from(is_mirrored)));
    iproduct!(x, y, z).map(|(x, y, z)| BVec3::new(x, y, z)).collect()
}

/// The tiles over a grid. Along an axis that is shorter than the patch, they reach beyond it.
struct Windows {
    grid: Grid,
    patch: IVec3,
    /// In the order of their planes.
    origins: Vec<Voxel>,
    /// Weights and tiles are both products over the axes, so the total weight is too, and a tile's
    /// share can be worked out along three lines instead of in a volume.
    weights: [Vec<f32>; 3],
    totals: [Vec<f32>; 3],
}

impl Windows {
    fn new(manifest: &Manifest, grid: Grid) -> Self {
        let patch = manifest.patch;
        let starts = [0, 1, 2].map(|axis| tiling::starts(grid.size[axis], patch[axis], manifest.overlap));
        let weights = patch.to_array().map(tiling::weights);
        let totals = [0, 1, 2].map(|axis| {
            let weight = |index: i32, start: &i32| weights[axis].get(usize::try_from(index - start).ok()?);
            (0..grid.size[axis])
                .map(|index| starts[axis].iter().filter_map(|start| weight(index, start)).sum())
                .collect()
        });
        let [x, y, z] = starts;
        Self {
            grid,
            patch,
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

    fn cut(&self, channels: &[Volume<f32>], origin: Voxel, mirror: BVec3, tile: &mut Vec<f32>) {
        let ((first, end), tile_len) = (self.overlap(origin), self.patch.element_product() as usize);
        let columns = (end.x - first.x) as usize;
        tile.clear();
        tile.resize(channels.len() * tile_len, 0.0);
        for (channel, tile) in channels.iter().zip(tile.chunks_mut(tile_len)) {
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

    fn blend(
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
        let part = self.grid.offset(first.with_z(0))..self.grid.offset((end - 1).with_z(0)) + 1;
        accumulator.add(first.z as usize..end.z as usize, part, |z, class, sums| {
            let rows = sums.chunks_mut(self.grid.size.x as usize).zip(first.y..).zip(&along_y);
            for ((sums, y), share_y) in rows {
                let row = &logits[class * tile_len + self.row_offset(origin, mirror, y, z as i32)..]
                    [..along_x.len()];
                let row_share = share * share_y * along_z[z - first.z as usize];
                let add =
                    |((sum, share_x), logit): ((&mut f32, &f32), &f32)| *sum += logit * share_x * row_share;
                match mirror.x {
                    true => sums.iter_mut().zip(&along_x).zip(row.iter().rev()).for_each(add),
                    false => sums.iter_mut().zip(&along_x).zip(row).for_each(add),
                }
            }
        })
    }
}
