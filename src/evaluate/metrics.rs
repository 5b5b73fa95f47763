//! One label's figures in one case.

use itertools::Itertools;
use rayon::prelude::*;
use rstar::RTree;
use serde::Serialize;

use super::statistics::percentile;
use crate::volume::{Region, components};

/// A figure is `None` where it is not defined, such as Dice against an empty reference.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Scores {
    pub dice: Option<f64>,
    pub iou: Option<f64>,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub hd95_mm: Option<f64>,
    /// Of the predicted parts that do not meet the reference.
    pub false_positive_ml: f64,
    /// Of the reference's parts that the prediction does not meet.
    pub false_negative_ml: f64,
    pub predicted_ml: f64,
    pub reference_ml: f64,
    pub overlap_ml: f64,
}

pub type Metric = (&'static str, fn(&Scores) -> Option<f64>);

/// The figures that are averaged over cases.
pub const METRICS: [Metric; 7] = [
    ("dice", |scores| scores.dice),
    ("iou", |scores| scores.iou),
    ("precision", |scores| scores.precision),
    ("recall", |scores| scores.recall),
    ("hd95_mm", |scores| scores.hd95_mm),
    ("false_positive_ml", |scores| Some(scores.false_positive_ml)),
    ("false_negative_ml", |scores| Some(scores.false_negative_ml)),
];

impl Scores {
    pub fn of(predicted: Option<&Region>, reference: Option<&Region>) -> Self {
        let [predicted_ml, reference_ml] =
            [predicted, reference].map(|region| region.map_or(0.0, Region::volume_ml));
        let both = predicted.zip(reference);
        let overlap_ml = both.map_or(0.0, |(a, b)| a.overlap(b) as f64 * a.grid().voxel_ml());
        Self {
            dice: reference.map(|_| 2.0 * overlap_ml / (predicted_ml + reference_ml)),
            iou: reference.map(|_| overlap_ml / (predicted_ml + reference_ml - overlap_ml)),
            precision: predicted.map(|_| overlap_ml / predicted_ml),
            recall: reference.map(|_| overlap_ml / reference_ml),
            hd95_mm: both.map(|(a, b)| hausdorff_95(a, b)),
            false_positive_ml: unmet_ml(predicted, reference),
            false_negative_ml: unmet_ml(reference, predicted),
            predicted_ml,
            reference_ml,
            overlap_ml,
        }
    }
}

fn unmet_ml(region: Option<&Region>, other: Option<&Region>) -> f64 {
    let parts = region.into_iter().flat_map(components);
    parts
        .filter(|part| other.is_none_or(|other| other.overlap(part) == 0))
        .fold(0.0, |sum, part| sum + part.volume_ml())
}

/// The greater of the two directions' 95th percentiles, between the centres of surface voxels.
fn hausdorff_95(a: &Region, b: &Region) -> f64 {
    let [a, b] = [a, b]
        .map(|region| region.surface().into_iter().map(|voxel| region.grid().position(voxel)).collect_vec());
    let directed = |from: &[glam::DVec3], to: &[glam::DVec3]| {
        let tree = RTree::bulk_load(to.iter().map(|point| point.to_array()).collect());
        let distances = from
            .par_iter()
            .filter_map(|point| Some(point.distance((*tree.nearest_neighbor(point.to_array())?).into())));
        percentile(&mut distances.collect::<Vec<_>>(), 0.95)
    };
    directed(&a, &b).max(directed(&b, &a))
}
