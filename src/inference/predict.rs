//! One model over one scan: resample, normalise, slide windows, blend.

use glam::IVec3;
use itertools::iproduct;
use rayon::prelude::*;

use super::{Engine, InferenceError, Scores, tiling};
use crate::config::Tiling;
use crate::models::{Image, Manifest, Model};
use crate::progress::Progress;
use crate::scan::{AIR_HU, Scan};
use crate::volume::{Grid, Volume, Voxel, resample};

/// Below resting fat and muscle, so that limbs are inside the box.
const BODY_SUV: f32 = 0.15;
const BODY_MARGIN_MM: f64 = 8.0;
const MAX_VOXELS: usize = 1 << 30;

pub fn predict(
    engine: &mut Engine,
    model: &Model,
    scan: &Scan,
    progress: Progress,
) -> Result<Scores, InferenceError> {
    let manifest = &model.manifest;
    let grid = working_grid(manifest, scan.suv.volume(), engine.tiling())?;
    let channels = manifest.inputs.iter().map(|input| {
        let mut channel = match (input.image, &scan.ct) {
            (Image::Suv, _) => resample(scan.suv.volume(), grid, 0.0),
            (Image::Ct, Some(ct)) => resample(ct, grid, AIR_HU),
            (Image::Ct, None) => return Err(InferenceError::CtRequired(manifest.name.clone())),
        };
        channel.values_mut().par_iter_mut().for_each(|value| *value = input.normalisation.apply(*value));
        Ok(channel)
    });
    let channels = channels.collect::<Result<Vec<_>, _>>()?;

    let patch = manifest.patch;
    let blend = Blend::new(grid.size, manifest);
    let origins = tiling::tiles(grid.size, patch, manifest.overlap);
    let (mut sums, mut tile) = (Vec::new(), Vec::new());
    for (done, &origin) in origins.iter().enumerate() {
        progress(&format!("running {}", manifest.name), done, origins.len());
        tile.clear();
        for (channel, z, y) in iproduct!(&channels, 0..patch.z, 0..patch.y) {
            let start = grid.offset(origin + IVec3::new(0, y, z));
            tile.extend_from_slice(&channel.values()[start..][..patch.x as usize]);
        }
        engine.run(model, &tile, |logits| {
            let per_class = logits.par_chunks(patch.element_product() as usize);
            sums.resize_with(per_class.len(), || Volume::filled(grid, 0.0));
            sums.par_iter_mut().zip(per_class).for_each(|(sum, logits)| blend.add(sum, origin, logits));
        })?;
    }
    Ok(Scores::from_logits(sums))
}

/// The model's lattice, over the body or the whole field of view.
fn working_grid(manifest: &Manifest, suv: &Volume<f32>, tiling: Tiling) -> Result<Grid, InferenceError> {
    let whole = suv.grid().covering(manifest.steps());
    let (low, high) = tiling::bounds_above(suv, BODY_SUV).ok_or(InferenceError::EmptyScan(BODY_SUV))?;
    let (mut first, mut last) = (Voxel::ZERO, whole.size - 1);
    if tiling == Tiling::Body {
        let to_index = whole.to_patient.inverse();
        let body = suv.grid().window(low, high - low + 1);
        let corners: Vec<_> = body.corners().map(|corner| to_index.transform_point3(corner)).collect();
        let margin = (BODY_MARGIN_MM + suv.grid().spacing_mm().max_element() / 2.0) / manifest.spacing_mm;
        first = first.max(
            (corners.iter().fold(corners[0], |low, corner| low.min(*corner)) - margin).floor().as_ivec3(),
        );
        last = last.min(
            (corners.iter().fold(corners[0], |high, corner| high.max(*corner)) + margin).ceil().as_ivec3(),
        );
    }
    let (first, size) = tiling::window(first, last, manifest.patch);
    match size.as_dvec3().element_product() as usize {
        voxels if voxels > MAX_VOXELS => Err(InferenceError::ScanTooLarge(manifest.name.clone(), voxels)),
        _ => Ok(whole.window(first, size)),
    }
}

/// Weights and tiles are both products over the axes, so the total weight is too, and each tile's
/// share can be worked out along three lines instead of in a volume.
struct Blend {
    weights: [Vec<f32>; 3],
    totals: [Vec<f32>; 3],
}

impl Blend {
    fn new(size: IVec3, manifest: &Manifest) -> Self {
        let weights = manifest.patch.to_array().map(tiling::weights);
        let totals = [0, 1, 2].map(|axis| {
            let mut total = vec![0.0; size[axis] as usize];
            for start in tiling::starts(size[axis], manifest.patch[axis], manifest.overlap) {
                total[start as usize..]
                    .iter_mut()
                    .zip(&weights[axis])
                    .for_each(|(total, weight)| *total += weight);
            }
            total
        });
        Self { weights, totals }
    }

    fn add(&self, sum: &mut Volume<f32>, origin: Voxel, logits: &[f32]) {
        let [along_x, along_y, along_z] = [0, 1, 2].map(|axis| {
            let totals = &self.totals[axis][origin[axis] as usize..];
            self.weights[axis].iter().zip(totals).map(|(weight, total)| weight / total).collect::<Vec<_>>()
        });
        let rows = iproduct!((0..).zip(&along_z), (0..).zip(&along_y)).zip(logits.chunks(along_x.len()));
        for (((z, share_z), (y, share_y)), logits) in rows {
            let start = sum.grid().offset(origin + IVec3::new(0, y, z));
            for ((sum, logit), share_x) in sum.values_mut()[start..].iter_mut().zip(logits).zip(&along_x) {
                *sum += logit * share_x * (share_y * share_z);
            }
        }
    }
}
