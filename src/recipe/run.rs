//! Runs recipes on one scan. A model that several recipes use runs once.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::wiring::Step;
use super::{Recipe, steps};
use crate::inference::{Engine, InferenceError, Scores, predict};
use crate::models::{Label, Manifest, Model};
use crate::progress::Progress;
use crate::scan::Scan;
use crate::volume::{Region, Volume, Voxel};

/// All that carries one label, on the PET's grid.
#[derive(Clone, Debug)]
pub struct Finding {
    pub label: Label,
    pub region: Region,
}

/// A recipe's output. A label that marks no voxel has no finding.
#[derive(Clone)]
pub struct Segmentation {
    pub findings: Vec<Finding>,
    pub(super) classes: Arc<Volume<[u8; 2]>>,
}

impl Segmentation {
    /// The probability, in 255ths, of the label that `voxel` was given.
    pub fn confidence(&self, voxel: Voxel) -> u8 {
        self.classes.at(voxel)[1]
    }

    /// Each voxel's label, as its position in `labels` counted from 1.
    pub fn label_map(&self, labels: &[Label]) -> Volume<u8> {
        let mut map = Volume::filled(*self.classes.grid(), 0);
        for (value, label) in (1..=u8::MAX).zip(labels) {
            let regions = self.findings.iter().filter(|finding| finding.label == *label);
            regions.flat_map(|finding| finding.region.voxels()).for_each(|voxel| map.set(*voxel, value));
        }
        map
    }

    fn changed(&self, findings: impl Iterator<Item = Finding>) -> Self {
        Self { findings: findings.collect(), classes: self.classes.clone() }
    }
}

struct Prediction {
    scores: Scores,
    classes: OnceCell<Arc<Volume<[u8; 2]>>>,
}

impl From<Scores> for Prediction {
    fn from(scores: Scores) -> Self {
        Self { scores, classes: OnceCell::new() }
    }
}

pub struct Runner<'a> {
    engine: &'a mut Engine,
    scan: &'a Scan,
    progress: Progress<'a>,
    predictions: Vec<(Manifest, Rc<Prediction>)>,
}

impl<'a> Runner<'a> {
    pub fn new(engine: &'a mut Engine, scan: &'a Scan, progress: Progress<'a>) -> Self {
        Self { engine, scan, progress, predictions: Vec::new() }
    }

    pub fn run(&mut self, recipe: &Recipe) -> Result<Segmentation, InferenceError> {
        // Wiring has checked that each `from` names an earlier step of the right kind.
        let mut scores = HashMap::<usize, Rc<Prediction>>::new();
        let mut masks = HashMap::<usize, Segmentation>::new();
        let suv = self.scan.suv.volume();
        for (position, step) in recipe.steps.iter().enumerate() {
            match step {
                Step::Predict(model) => {
                    scores.insert(position, self.predict(model)?);
                }
                Step::Average { from } => {
                    let inputs: Vec<_> = from.iter().map(|from| &scores[from].scores).collect();
                    let mean = Scores::average(inputs[0], &inputs[1..]);
                    scores.insert(position, Rc::new(mean.into()));
                }
                Step::Classify { from, labels } => {
                    let Prediction { scores, classes } = &*scores[from];
                    let classes = classes.get_or_init(|| scores.classify(*suv.grid()).into());
                    masks.insert(position, steps::select(classes.clone(), labels));
                }
                Step::SplitSides { from, label } => {
                    let findings =
                        masks[from].findings.iter().flat_map(|finding| match finding.label.name == *label {
                            true => steps::split_sides(finding, suv),
                            false => vec![finding.clone()],
                        });
                    masks.insert(position, masks[from].changed(findings));
                }
                Step::KeepComponents { from, largest, min_ml } => {
                    let findings = masks[from].findings.iter();
                    let kept =
                        findings.filter_map(|finding| steps::keep_components(finding, *largest, *min_ml));
                    masks.insert(position, masks[from].changed(kept));
                }
            }
        }
        Ok(masks[&(recipe.steps.len() - 1)].clone())
    }

    fn predict(&mut self, model: &Model) -> Result<Rc<Prediction>, InferenceError> {
        if let Some((_, known)) = self.predictions.iter().find(|(manifest, _)| *manifest == model.manifest) {
            return Ok(known.clone());
        }
        let prediction = Rc::new(Prediction::from(predict(self.engine, model, self.scan, self.progress)?));
        self.predictions.push((model.manifest.clone(), prediction.clone()));
        Ok(prediction)
    }
}
