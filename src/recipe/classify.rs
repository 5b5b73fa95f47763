//! Each PET voxel's likeliest class, by one model or the mean of several.

use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;

use crate::inference::{Engine, InferenceError, Subject, Wanted, predict, scores};
use crate::models::Model;
use crate::progress::Progress;
use crate::volume::Volume;

/// The sums of this many voxels are read together, or not at all.
const BLOCK: usize = 64;

pub fn classify(
    engine: &mut Engine,
    members: &[(&Model, f32, Subject)],
    progress: Progress,
) -> Result<Volume<[u8; 2]>, InferenceError> {
    let (output, grid) = (members[0].0.manifest.output, *members[0].2.suv.grid());
    let mut classes = Volume::filled(grid, [0; 2]);
    if let [(model, _, subject)] = *members {
        predict(
            engine,
            model,
            subject,
            Wanted::NearFindings,
            progress,
            classes.values_mut(),
            |_, logits, class| class[0] = scores::classify_logits(output, logits),
        )?;
        return Ok(classes);
    }
    let count =
        members.iter().try_fold(1, |most, (model, ..)| engine.classes(model).map(|count| count.max(most)))?;
    // The system gives memory only to the pages that are written, which are those near findings.
    let mut sums = vec![0.0; grid.len() * count];
    let written: Vec<_> =
        std::iter::repeat_with(AtomicBool::default).take(grid.len().div_ceil(BLOCK)).collect();
    for &(model, weight, subject) in members {
        predict(
            engine,
            model,
            subject,
            Wanted::NearFindings,
            progress,
            &mut sums,
            |offset, logits, sums| {
                written[offset / BLOCK].store(true, Ordering::Relaxed);
                scores::add_probabilities(output, logits, sums, weight)
            },
        )?;
    }
    let blocks =
        classes.values_mut().par_chunks_mut(BLOCK).zip(sums.par_chunks_mut(BLOCK * count)).zip(written);
    blocks.filter(|(_, written)| written.load(Ordering::Relaxed)).for_each(|((classes, sums), _)| {
        for (class, sums) in classes.iter_mut().zip(sums.chunks_mut(count)) {
            *class = scores::classify_probabilities(output, sums);
        }
    });
    Ok(classes)
}
