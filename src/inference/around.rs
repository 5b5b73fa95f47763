//! Models that look around one lesion, and choose the parameters of its kernel density.

use glam::{DVec3, Vec3};

use super::input::Subject;
use super::{Engine, InferenceError};
use crate::models::{Image, Model};
use crate::volume::{Corners, Density, Grid, Region, Volume};

/// The model sees the lesion's box times this, plus the margin.
const CONTEXT: f64 = 1.5;
const MARGIN_MM: f64 = 40.0;

/// The lesion's density, and the smoothed SUV at which its surface lies.
pub fn choose_density(
    engine: &mut Engine,
    model: &Model,
    subject: Subject,
    lesion: &Region,
) -> Result<(Density, f32), InferenceError> {
    let manifest = &model.manifest;
    let mask = lesion.boxed().0.map(f32::from);
    let tight =
        mask.grid().window(glam::IVec3::ONE, mask.grid().size - 2).turned_towards(manifest.directions());
    let extent_mm = tight.size.as_dvec3() * tight.spacing_mm() * CONTEXT + MARGIN_MM;
    let steps = [0, 1, 2]
        .map(|axis| tight.step(axis).normalize() * extent_mm[axis] / f64::from(manifest.patch[axis]));
    let cube = Grid::centred(manifest.patch, tight.centre(), steps);

    let mut tile = Vec::new();
    for input in &manifest.inputs {
        let image = match input.image {
            Image::Suv => subject.suv,
            Image::Mask => &mask,
            Image::Ct => {
                subject.scan.ct.as_ref().ok_or_else(|| InferenceError::CtRequired(manifest.name.clone()))?
            }
        };
        let mut channel = with_edges_repeated(image, &cube);
        input.normalisation.apply(&mut channel);
        tile.extend(channel);
    }
    // The network lists the tensor's first axis first.
    let choices = engine.numbers(model, &tile)?;
    let [bandwidth, low, high] =
        [0, 3, 6].map(|at| Vec3::new(choices[at + 2], choices[at + 1], choices[at]).as_dvec3());
    let level = choices[9];
    let is_share = |values: DVec3| values.min_element() >= 0.0 && values.max_element() <= 1.0;
    if !([bandwidth, low, high, high - low].into_iter().all(is_share) && level > 0.0) {
        let why =
            format!("it chose bandwidths {bandwidth}, a box from {low} to {high} and an SUV of {level}");
        return Err(InferenceError::ModelMismatch(manifest.name.clone(), why));
    }
    let (to_pet, voxels) = (cube.to_indices_of(subject.suv.grid()), cube.size.as_dvec3());
    let [a, b] = [low, high].map(|corner| to_pet.transform_point3(corner * voxels - 0.5));
    Ok((Density::new(subject.suv, a.min(b), a.max(b), to_pet.matrix3.abs() * (bandwidth * voxels)), level))
}

fn with_edges_repeated(image: &Volume<f32>, cube: &Grid) -> Vec<f32> {
    let (to_image, last) = (cube.to_indices_of(image.grid()), (image.grid().size - 1).as_dvec3());
    let indices =
        cube.voxels().map(|voxel| to_image.transform_point3(voxel.as_dvec3()).clamp(DVec3::ZERO, last));
    indices
        .map(|at| {
            Corners::around(image.grid(), at).map_or(0.0, |corners| corners.interpolate(image.values()))
        })
        .collect()
}
