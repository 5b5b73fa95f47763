//! One model over one scan: prepare its inputs, slide windows, blend, and go back to the PET's grid.

use glam::BVec3;
use itertools::iproduct;

use super::accumulator::Accumulator;
use super::input::{Prepared, Subject};
use super::restore::Restorer;
use super::windows::Windows;
use super::{Engine, InferenceError};
use crate::models::{Manifest, Model};
use crate::progress::Progress;

/// Finished planes go back to the PET's grid in batches of about this size.
const BATCH_BYTES: usize = 64 << 20;

/// The voxels whose logits a caller needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Everywhere,
    /// Not those that are background beyond doubt, which are most.
    NearFindings,
}

/// Calls `write` with the offset and the logits of each `wanted` PET voxel that the model sees, and
/// that voxel's equal share of `outputs`.
pub fn predict<T: Send>(
    engine: &mut Engine,
    model: &Model,
    subject: Subject,
    wanted: Wanted,
    progress: Progress,
    outputs: &mut [T],
    write: impl Fn(usize, &[f32], &mut [T]) + Sync,
) -> Result<(), InferenceError> {
    let (manifest, pet) = (&model.manifest, *subject.suv.grid());
    let Prepared { channels, coarse_axis } = subject.prepare(manifest, engine.tiling())?;
    let windows = Windows::new(manifest, *channels[0].grid());

    let mut accumulator = Accumulator::new(engine.classes(model)?, windows.grid.slice_len());
    let skipping = Some(manifest.output).filter(|_| wanted == Wanted::NearFindings);
    let mut restorer = Restorer::new(windows.grid, pet, coarse_axis, skipping);
    let (width, mirrors) = (outputs.len() / pet.len(), mirrors(manifest));
    let spill_failed = |error: std::io::Error| InferenceError::SpillFailed(manifest.name.clone(), error);
    let passes: Vec<_> = iproduct!(windows.origins.iter().copied(), mirrors.iter().copied()).collect();
    let (share, mut tiles, mut done) = (1.0 / mirrors.len() as f32, Vec::new(), 0);
    for batch in passes.chunks(engine.batch(model)?) {
        progress(&format!("running {}", manifest.name), done, passes.len());
        tiles.clear();
        batch.iter().for_each(|(origin, mirror)| windows.cut(&channels, *origin, *mirror, &mut tiles));
        let mut blended = Vec::new();
        engine.run(model, &tiles, |at, logits| {
            blended.push(windows.blend(&mut accumulator, batch[at].0, batch[at].1, share, logits))
        })?;
        blended.into_iter().try_for_each(|outcome| outcome.map_err(spill_failed))?;
        done += batch.len();
        let next_plane = passes.get(done).map_or(usize::MAX, |(next, _)| next.z.max(0) as usize);
        while let Some(plane) = accumulator.close_before(next_plane).map_err(spill_failed)? {
            if restorer.push(plane) * accumulator.plane_bytes() > BATCH_BYTES {
                restorer.flush(outputs, width, &write);
            }
        }
    }
    restorer.flush(outputs, width, &write);
    Ok(())
}

/// Every combination of the model's mirrored axes, the unmirrored one first.
fn mirrors(manifest: &Manifest) -> Vec<BVec3> {
    let [x, y, z] =
        manifest.mirror.map(|is_mirrored| [false, true].into_iter().take(1 + usize::from(is_mirrored)));
    iproduct!(x, y, z).map(|(x, y, z)| BVec3::new(x, y, z)).collect()
}
