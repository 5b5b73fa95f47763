//! Models that say whether a maximum intensity projection shows disease.

use super::input::Subject;
use super::windows::Windows;
use super::{Engine, InferenceError, scores};
use crate::models::{Manifest, Model, View};
use crate::scan::Scan;
use crate::volume::{Grid, Region, Volume, Voxel, components};

/// The largest part above this SUV is taken to be the brain.
const BRAIN_SUV: f32 = 4.0;

/// Each model's probability of disease: the highest over the windows that cover its projection.
pub fn classify_projections(
    engine: &mut Engine,
    models: &[Model],
    scan: &Scan,
) -> Result<Vec<f32>, InferenceError> {
    let (mut projected, mut brainless) = (Vec::<(&Manifest, Vec<Volume<f32>>)>::new(), None);
    let (mut probabilities, mut tile) = (Vec::new(), Vec::new());
    for model in models {
        let manifest = &model.manifest;
        let known = projected.iter().position(|(other, _)| other.sees_as(manifest));
        if known.is_none() {
            let mut subject = Subject::of(scan);
            if manifest.view == View::MaximumWithoutBrain {
                subject.suv = brainless.get_or_insert_with(|| without_brain(subject.suv));
            }
            projected.push((
                manifest,
                subject.prepare(manifest, engine.tiling())?.channels.iter().map(maximum).collect(),
            ));
        }
        let (_, channels) = &projected[known.unwrap_or(projected.len() - 1)];
        let (windows, mut highest) = (Windows::new(manifest, *channels[0].grid()), f32::MIN);
        for &origin in &windows.origins {
            tile.clear();
            windows.cut(channels, origin, glam::BVec3::FALSE, &mut tile);
            highest = highest.max(engine.numbers(model, &tile)?[0]);
        }
        probabilities.push(scores::sigmoid(highest));
    }
    Ok(probabilities)
}

fn without_brain(suv: &Volume<f32>) -> Volume<f32> {
    let mut rest = suv.clone();
    let brain = Region::of(suv, |suv| suv > BRAIN_SUV).and_then(|hot| components(&hot).into_iter().next());
    brain.iter().flat_map(Region::voxels).for_each(|voxel| rest.set(*voxel, 0.0));
    rest
}

fn maximum(volume: &Volume<f32>) -> Volume<f32> {
    let grid: Grid = volume.grid().window(Voxel::ZERO, volume.grid().size.with_z(1));
    let mut projection = Volume::filled(grid, f32::MIN);
    for slice in volume.values().chunks(grid.len()) {
        projection.values_mut().iter_mut().zip(slice).for_each(|(most, value)| *most = most.max(*value));
    }
    projection
}
