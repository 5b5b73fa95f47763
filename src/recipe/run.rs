//! Runs recipes on one scan. Models that several recipes use in the same way run once.

use std::collections::HashMap;
use std::sync::Arc;

use glam::{DVec3, IVec3};
use itertools::Itertools;
use rayon::prelude::*;

use super::classify::classify;
use super::segmentation::Classes;
use super::steps::masks;
use super::steps::threshold::{self, Level};
use super::wiring::{Member, Step, Wired};
use super::{Finding, Gate, Recipe, RecipeError, Segmentation, Surface};
use crate::failure::Failure;
use crate::inference::{Engine, InferenceError, Subject, choose_density, classify_projections};
use crate::measure::LiverReference;
use crate::models::{LIVER, Manifest, Model};
use crate::progress::Progress;
use crate::scan::Scan;
use crate::volume::{Grid, Region, Volume, components};

/// What each step that has run marked, by its position. Wiring has checked that every `from` is here.
type Marked = HashMap<usize, Vec<Finding>>;

pub struct Runner<'a> {
    engine: &'a mut Engine,
    scan: &'a Scan,
    progress: Progress<'a>,
    classified: Vec<(Vec<(Manifest, f32)>, Classes)>,
}

impl<'a> Runner<'a> {
    pub fn new(engine: &'a mut Engine, scan: &'a Scan, progress: Progress<'a>) -> Self {
        Self { engine, scan, progress, classified: Vec::new() }
    }

    pub fn run(&mut self, recipe: &Recipe) -> Result<Segmentation, Failure> {
        let (mut marked, mut gates, mut surfaces) =
            (Marked::new(), HashMap::<usize, Gate>::new(), Vec::new());
        let (suv, mut not_assessed) = (self.scan.suv.volume(), recipe.not_assessed.clone());
        for (position, Wired { step, labels, .. }) in recipe.steps.iter().enumerate() {
            let each = |from: &usize, change: &(dyn Fn(&Finding) -> Option<Finding> + Sync)| {
                marked[from].par_iter().filter_map(change).collect()
            };
            let drawn = |region: Option<Region>| {
                region
                    .map(|region| Finding { label: labels[0].clone(), region, classes: None })
                    .into_iter()
                    .collect()
            };
            let findings = match step {
                Step::Scores(_) => continue,
                Step::Crop(size) => {
                    not_assessed.push(format!(
                        "all but the top {:.0} mm and the middle {:.0} x {:.0} mm",
                        size.z, size.x, size.y
                    ));
                    continue;
                }
                Step::Gate { models, threshold } => {
                    let probabilities = classify_projections(self.engine, models, self.scan)?;
                    let open = probabilities.iter().any(|probability| probability >= threshold);
                    gates.insert(position, Gate { open, threshold: *threshold, probabilities });
                    continue;
                }
                Step::Classify { members, gate: Some(gate) } if !gates[gate].open => {
                    // A scan that the models could not have run on must not pass for a clear one.
                    members
                        .iter()
                        .try_for_each(|member| Subject::of(self.scan).check_ct(&member.model.manifest))?;
                    Vec::new()
                }
                Step::Classify { members, .. } => masks::select(&self.classify(members, &marked)?, labels),
                Step::Threshold { level, share_of_max, except } => {
                    let level = match level {
                        Level::Suv(level) => Some(*level),
                        Level::Percist(liver) => self.percist_level(&marked[liver]),
                    };
                    let level = level.ok_or_else(|| RecipeError::NoLiverReference(recipe.name.clone()))?;
                    let normal = except.and_then(|except| union(&marked[&except]));
                    drawn(threshold::mark(suv, level, *share_of_max, normal.as_ref()))
                }
                Step::Merge { from } => masks::merge(from.iter().map(|from| &marked[from][..])),
                Step::Intersect { from: [first, second], by } => {
                    each(first, &|finding| masks::intersect(finding, &marked[second], *by))
                }
                Step::SplitSides { from, label } => {
                    let split = |finding: &Finding| match finding.label.name == *label {
                        true => masks::split_sides(finding, suv),
                        false => vec![finding.clone()],
                    };
                    marked[from].iter().flat_map(split).collect()
                }
                Step::KeepComponents { from, largest, min_ml } => {
                    each(from, &|finding| masks::keep_components(finding, *largest, *min_ml))
                }
                Step::ClearEnds { from, slices } => {
                    not_assessed.push(format!("the first and last {slices} slices"));
                    each(from, &|finding| masks::clear_ends(finding, *slices))
                }
                Step::DropIfSmall { from, voxels } => {
                    let total: usize = marked[from].iter().map(|finding| finding.region.voxels().len()).sum();
                    if total > *voxels { marked[from].clone() } else { Vec::new() }
                }
                Step::KernelDensity { from, model } => {
                    drawn(self.smooth(model, &marked[from], &mut surfaces)?)
                }
            };
            marked.insert(position, findings);
        }
        Ok(Segmentation {
            grid: *suv.grid(),
            findings: marked.remove(&(recipe.steps.len() - 1)).unwrap_or_default(),
            surfaces,
            gates: gates.into_iter().sorted_by_key(|(position, _)| *position).map(|(_, gate)| gate).collect(),
            not_assessed,
        })
    }

    fn classify(&mut self, members: &[Member], marked: &Marked) -> Result<Classes, InferenceError> {
        let sees_only_the_scan =
            members.iter().all(|member| member.mask.is_none() && member.crop_mm.is_none());
        let key = members.iter().map(|member| (member.model.manifest.clone(), member.weight)).collect_vec();
        if let Some((_, known)) =
            self.classified.iter().find(|(known, _)| sees_only_the_scan && *known == key)
        {
            return Ok(known.clone());
        }
        let grid = *self.scan.suv.volume().grid();
        let masks = members.iter().map(|member| Some(as_image(&marked[&member.mask?], grid))).collect_vec();
        let subjects = members.iter().zip(&masks).map(|(member, mask)| {
            let within = member.crop_mm.map(|size_mm| top_and_middle(&grid, size_mm));
            (&*member.model, member.weight, Subject { mask: mask.as_ref(), within, ..Subject::of(self.scan) })
        });
        let classes = Arc::new(classify(self.engine, &subjects.collect_vec(), self.progress)?);
        self.classified.extend(sees_only_the_scan.then(|| (key, classes.clone())));
        Ok(classes)
    }

    fn percist_level(&self, organs: &[Finding]) -> Option<f32> {
        let (liver, suv) = (organs.iter().find(|organ| organ.label.is_sct(LIVER))?, &self.scan.suv);
        Some(LiverReference::of(&liver.region, suv.volume(), &suv.provenance().body)?.percist_threshold_suv()
            as f32)
    }

    /// Redraws each lesion as the surface of its kernel density. One whose surface would miss it
    /// stays as it was detected.
    fn smooth(
        &mut self,
        model: &Model,
        detected: &[Finding],
        surfaces: &mut Vec<Surface>,
    ) -> Result<Option<Region>, InferenceError> {
        let mut regions = Vec::new();
        for lesion in union(detected).iter().flat_map(components) {
            let (density, level) = choose_density(self.engine, model, Subject::of(self.scan), &lesion)?;
            let parts = density.above(level).as_ref().map(components).unwrap_or_default();
            match Region::union(parts.iter().filter(|part| part.overlap(&lesion) > 0)) {
                Some(region) => {
                    regions.push(region.clone());
                    surfaces.push(Surface { density, level, region });
                }
                None => regions.push(lesion),
            }
        }
        Ok(Region::union(&regions))
    }
}

fn union(findings: &[Finding]) -> Option<Region> {
    Region::union(findings.iter().map(|finding| &finding.region))
}

fn as_image(findings: &[Finding], grid: Grid) -> Volume<f32> {
    let mut image = Volume::filled(grid, 0.0);
    findings.iter().flat_map(|finding| finding.region.voxels()).for_each(|voxel| image.set(*voxel, 1.0));
    image
}

/// A box that hangs from the head end of the scan, in the middle of its field.
fn top_and_middle(grid: &Grid, size_mm: DVec3) -> Grid {
    let top = grid.corners().map(|corner| corner.z).fold(f64::MIN, f64::max);
    Grid::centred(
        IVec3::splat(2),
        grid.centre().with_z(top - size_mm.z / 2.0),
        DVec3::AXES.map(|axis| axis * size_mm),
    )
}
