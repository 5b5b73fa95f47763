//! What a recipe gives.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::models::Label;
use crate::volume::{Density, Grid, Region, Volume, Voxel};

/// Each voxel's class, and that class's probability in 255ths.
pub(super) type Classes = Arc<Volume<[u8; 2]>>;

/// All that carries one label, on the PET's grid.
#[derive(Clone, Debug)]
pub struct Finding {
    pub label: Label,
    pub region: Region,
    /// `None` unless a network classified these voxels.
    pub(super) classes: Option<Classes>,
}

impl Finding {
    pub(super) fn with_region(&self, region: Region) -> Self {
        Self { label: self.label.clone(), region, classes: self.classes.clone() }
    }
}

/// One lesion's smoothed uptake.
#[derive(Clone)]
pub struct Surface {
    pub density: Density,
    /// The smoothed SUV at which the lesion ends.
    pub level: f32,
    pub region: Region,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub open: bool,
    pub threshold: f32,
    /// Each of its models' probability of disease, in the recipe's order.
    pub probabilities: Vec<f32>,
}

/// Findings do not overlap, and a label that marks no voxel has none.
#[derive(Clone)]
pub struct Segmentation {
    pub(super) grid: Grid,
    pub findings: Vec<Finding>,
    pub surfaces: Vec<Surface>,
    pub gates: Vec<Gate>,
    /// The parts of the scan in which it could mark nothing.
    pub not_assessed: Vec<String>,
}

impl Segmentation {
    /// The probability, in 255ths, of `label` at one of the voxels that it marks.
    pub fn confidence(&self, label: &Label) -> impl Fn(Voxel) -> u8 {
        let classes = self
            .findings
            .iter()
            .find(|finding| finding.label == *label)
            .and_then(|finding| finding.classes.as_ref());
        move |voxel| classes.map_or(u8::MAX, |classes| classes.at(voxel)[1])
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
