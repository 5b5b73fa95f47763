//! Which images a model is given, and which part of them.

use glam::IVec3;

use super::prepare::{Inputs, Source};
use super::{InferenceError, tiling};
use crate::config::Tiling;
use crate::models::{Image, Manifest, View};
use crate::scan::Scan;
use crate::volume::{Grid, MAX_VOXELS, Volume, Voxel};

/// Below resting fat and muscle, so that limbs are inside the box.
const BODY_SUV: f32 = 0.15;
const BODY_MARGIN_MM: f64 = 8.0;

/// A scan, with what earlier steps have made for one model.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub scan: &'a Scan,
    /// The scan's own SUV, or a copy with something removed.
    pub suv: &'a Volume<f32>,
    /// 1 where an earlier step marked, on the PET's grid.
    pub mask: Option<&'a Volume<f32>>,
    /// The model sees only what lies in this box.
    pub within: Option<Grid>,
}

/// A model's channels at its spacing, over the part of the scan that its windows must cover.
pub(super) struct Prepared {
    pub channels: Vec<Volume<f32>>,
    /// The axis, if any, along which the nearest logit is taken on the way back.
    pub coarse_axis: Option<usize>,
}

impl<'a> Subject<'a> {
    pub fn of(scan: &'a Scan) -> Self {
        Self { scan, suv: scan.suv.volume(), mask: None, within: None }
    }

    pub(super) fn prepare(&self, manifest: &Manifest, tiling: Tiling) -> Result<Prepared, InferenceError> {
        let body = self.body()?;
        let within = self.within.or(Some(body).filter(|_| manifest.view == View::Whole));
        let inputs = Inputs::new(manifest, self.sources(manifest)?, within);
        let (first, last) = match tiling == Tiling::Body && !manifest.whole_field {
            true => inputs.resampled.bounds_of(&body),
            false => (Voxel::ZERO, inputs.resampled.size - 1),
        };
        let (first, size) =
            tiling::window(first, last, manifest.patch, manifest.align, inputs.resampled.size);
        match size.as_dvec3().element_product() as usize {
            voxels if voxels > MAX_VOXELS => Err(InferenceError::ScanTooLarge(manifest.name.clone(), voxels)),
            _ => {
                Ok(Prepared { channels: inputs.channels(first, size), coarse_axis: inputs.coarse_axes()[1] })
            }
        }
    }

    pub fn check_ct(&self, manifest: &Manifest) -> Result<(), InferenceError> {
        match manifest.takes(Image::Ct) && self.scan.ct.is_none() && self.scan.native_ct.is_none() {
            true => Err(InferenceError::CtRequired(manifest.name.clone())),
            false => Ok(()),
        }
    }

    /// A box whose corner voxels lie a margin outside the body.
    fn body(&self) -> Result<Grid, InferenceError> {
        let suv = self.scan.suv.volume();
        let (low, high) =
            tiling::bounds(suv, |suv| suv > BODY_SUV).ok_or(InferenceError::EmptyScan(BODY_SUV))?;
        let (grid, spacing) = (suv.grid(), suv.grid().spacing_mm());
        let margin = (BODY_MARGIN_MM + spacing.max_element() / 2.0) / spacing;
        let (origin, span) = (low.as_dvec3() - margin, (high - low).as_dvec3() + 2.0 * margin);
        let steps = [0, 1, 2].map(|axis| grid.step(axis) * span[axis]);
        Ok(Grid::new(IVec3::splat(2), grid.to_patient.transform_point3(origin), steps))
    }

    /// A model of CT alone gets the CT at its own resolution; any other gets it on the PET's grid.
    fn sources(&self, manifest: &Manifest) -> Result<Vec<Source<'a>>, InferenceError> {
        let no_ct = || InferenceError::CtRequired(manifest.name.clone());
        let no_mask = || {
            InferenceError::ModelMismatch(
                manifest.name.clone(),
                "it takes a mask, which only a recipe gives".into(),
            )
        };
        let source = |image| match image {
            Image::Suv => Ok(Source::Real(self.suv)),
            Image::Mask => self.mask.map(Source::Real).ok_or_else(no_mask),
            Image::Ct if manifest.ct_needs().native => {
                self.scan.native_ct.as_ref().map(Source::Whole).ok_or_else(no_ct)
            }
            Image::Ct => self.scan.ct.as_ref().map(Source::Real).ok_or_else(no_ct),
        };
        manifest.inputs.iter().map(|input| source(input.image)).collect()
    }
}
