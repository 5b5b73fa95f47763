//! Runs recipes on one scan. Models that several recipes use run once.

use std::collections::HashMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::wiring::Step;
use super::{Recipe, steps};
use crate::inference::{Engine, InferenceError, predict, scores};
use crate::models::{Label, Manifest, Model};
use crate::progress::Progress;
use crate::scan::Scan;
use crate::volume::{Grid, Region, Volume, Voxel};

/// Each voxel's class, and that class's probability in 255ths.
pub(super) type Classes = Arc<Volume<[u8; 2]>>;

/// All that carries one label, on the PET's grid.
#[derive(Clone, Debug)]
pub struct Finding {
    pub label: Label,
    pub region: Region,
    pub(super) classes: Classes,
}

/// A recipe's output. Findings do not overlap, and a label that marks no voxel has none.
#[derive(Clone)]
pub struct Segmentation {
    grid: Grid,
    pub findings: Vec<Finding>,
}

impl Segmentation {
    /// The probability, in 255ths, of `label` at one of the voxels that it marks.
    pub fn confidence(&self, label: &Label) -> impl Fn(Voxel) -> u8 {
        let finding = self.findings.iter().find(|finding| finding.label == *label);
        move |voxel| finding.map_or(0, |finding| finding.classes.at(voxel)[1])
    }

    /// Each voxel's label, as its position in `labels` counted from 1.
    pub fn label_map(&self, labels: &[Label]) -> Volume<u8> {
        let mut map = Volume::filled(self.grid, 0);
        for (value, label) in (1..=u8::MAX).zip(labels) {
            let regions = self.findings.iter().filter(|finding| finding.label == *label);
            regions.flat_map(|finding| finding.region.voxels()).for_each(|voxel| map.set(*voxel, value));
        }
        map
    }
}

pub struct Runner<'a> {
    engine: &'a mut Engine,
    scan: &'a Scan,
    progress: Progress<'a>,
    classified: Vec<(Vec<Manifest>, Classes)>,
}

impl<'a> Runner<'a> {
    pub fn new(engine: &'a mut Engine, scan: &'a Scan, progress: Progress<'a>) -> Self {
        Self { engine, scan, progress, classified: Vec::new() }
    }

    pub fn run(&mut self, recipe: &Recipe) -> Result<Segmentation, InferenceError> {
        // Wiring has checked that each `from` names an earlier step that gives masks.
        let mut masks = HashMap::<usize, Vec<Finding>>::new();
        let suv = self.scan.suv.volume();
        for (position, step) in recipe.steps.iter().enumerate() {
            let findings = match step {
                Step::Scores(_) => continue,
                Step::Classify { models, labels } => steps::select(&self.classify(models)?, labels),
                Step::Merge { from } => steps::merge(from.iter().map(|from| &masks[from][..])),
                Step::SplitSides { from, label } => {
                    let split = |finding: &Finding| match finding.label.name == *label {
                        true => steps::split_sides(finding, suv),
                        false => vec![finding.clone()],
                    };
                    masks[from].iter().flat_map(split).collect()
                }
                Step::KeepComponents { from, largest, min_ml } => masks[from]
                    .par_iter()
                    .filter_map(|finding| steps::keep_components(finding, *largest, *min_ml))
                    .collect(),
            };
            masks.insert(position, findings);
        }
        Ok(Segmentation {
            grid: *suv.grid(),
            findings: masks.remove(&(recipe.steps.len() - 1)).unwrap_or_default(),
        })
    }

    /// One model's logits are classified as they come. Several models' probabilities have to be
    /// held for every class and voxel until the last has run.
    fn classify(&mut self, models: &[(Arc<Model>, f32)]) -> Result<Classes, InferenceError> {
        let manifests: Vec<_> = models.iter().map(|(model, _)| model.manifest.clone()).collect();
        if let Some((_, known)) =
            self.classified.iter().find(|(known, _)| *known == manifests && models.len() == 1)
        {
            return Ok(known.clone());
        }
        let (scan, progress, output) = (self.scan, self.progress, manifests[0].output);
        let mut classes = Volume::filled(*scan.suv.volume().grid(), [0; 2]);
        if let [(model, _)] = models {
            predict(self.engine, model, scan, progress, classes.values_mut(), |logits, class| {
                class[0] = scores::classify_logits(output, logits)
            })?;
        } else {
            let count = models
                .iter()
                .try_fold(1, |most, (model, _)| self.engine.classes(model).map(|count| count.max(most)))?;
            let mut sums = vec![0.0; classes.values().len() * count];
            for (model, weight) in models {
                predict(self.engine, model, scan, progress, &mut sums, |logits, sums| {
                    scores::add_probabilities(output, logits, sums, *weight)
                })?;
            }
            let voxels = classes.values_mut().par_iter_mut().zip(sums.par_chunks(count));
            voxels.for_each(|(class, probabilities)| {
                *class = scores::classify_probabilities(output, probabilities)
            });
        }
        let classes = Arc::new(classes);
        self.classified.push((manifests, classes.clone()));
        Ok(classes)
    }
}
