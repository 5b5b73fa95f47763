//! The steps that choose, join, divide and trim masks.

use crate::models::{Label, Side};
use crate::recipe::Finding;
use crate::recipe::segmentation::Classes;
use crate::recipe::written::Fusion;
use crate::volume::{Region, Volume, components};

/// Every tissue but lung and fat is above this.
const TISSUE_SUV: f32 = 0.4;

/// The masks of `labels` in a volume of classes and their probabilities.
pub fn select(classes: &Classes, labels: &[Label]) -> Vec<Finding> {
    let grid = *classes.grid();
    let mut voxels = vec![None; 256];
    labels.iter().for_each(|label| voxels[usize::from(label.channel)] = Some(Vec::new()));
    for (offset, [class, _]) in classes.values().iter().enumerate().filter(|(_, [class, _])| *class != 0) {
        if let Some(voxels) = &mut voxels[usize::from(*class)] {
            voxels.push(grid.voxel(offset));
        }
    }
    let findings = labels.iter().filter_map(|label| {
        let region = Region::new(grid, voxels[usize::from(label.channel)].take()?)?;
        Some(Finding { label: label.clone(), region, classes: Some(classes.clone()) })
    });
    findings.collect()
}

/// Where two inputs mark one voxel, the later has it.
pub fn merge<'a>(inputs: impl Iterator<Item = &'a [Finding]>) -> Vec<Finding> {
    inputs.fold(Vec::new(), |merged, later| {
        let taken = Region::union(later.iter().map(|finding| &finding.region));
        let trimmed = merged.into_iter().filter_map(|finding: Finding| {
            let region =
                finding.region.filter(|voxel| !taken.as_ref().is_some_and(|taken| taken.contains(voxel)))?;
            Some(Finding { region, ..finding })
        });
        trimmed.chain(later.iter().cloned()).collect()
    })
}

pub fn keep_components(finding: &Finding, largest: usize, min_ml: f64) -> Option<Finding> {
    let parts = components(&finding.region);
    let region = Region::union(parts.iter().take(largest).filter(|part| part.volume_ml() >= min_ml))?;
    Some(finding.with_region(region))
}

/// What is left of `finding` where one of `others` has the same label.
pub fn intersect(finding: &Finding, others: &[Finding], by: Fusion) -> Option<Finding> {
    let other = &others.iter().find(|other| other.label.name == finding.label.name)?.region;
    let region = match by {
        Fusion::Voxel => finding.region.filter(|voxel| other.contains(voxel)),
        Fusion::Component => {
            Region::union(components(&finding.region).iter().filter(|part| part.overlap(other) > 0))
        }
    };
    Some(finding.with_region(region?))
}

pub fn clear_ends(finding: &Finding, slices: i32) -> Option<Finding> {
    let kept = slices..finding.region.grid().size.z - slices;
    Some(finding.with_region(finding.region.filter(|voxel| kept.contains(&voxel.z))?))
}

/// Divides a paired organ at the body's midline, so that a single one keeps its true side.
pub fn split_sides(finding: &Finding, suv: &Volume<f32>) -> Vec<Finding> {
    let grid = suv.grid();
    let (mut sum, mut count) = (0.0, 0.0);
    let heights = finding.region.voxels().iter().map(|voxel| grid.position(*voxel).z);
    let (low, high) = heights.fold((f64::MAX, f64::MIN), |(low, high), z| (low.min(z), high.max(z)));
    for (offset, _) in suv.values().iter().enumerate().filter(|(_, suv)| **suv > TISSUE_SUV) {
        let position = grid.position(grid.voxel(offset));
        if (low - 1.0..=high + 1.0).contains(&position.z) {
            (sum, count) = (sum + position.x, count + 1.0);
        }
    }
    let midline = if count > 0.0 { sum / count } else { finding.region.centroid().x };
    let half = |side| {
        let region =
            finding.region.filter(|voxel| (grid.position(voxel).x > midline) == (side == Side::Left))?;
        Some(Finding { label: finding.label.on_side(side), region, classes: finding.classes.clone() })
    };
    [Side::Left, Side::Right].into_iter().filter_map(half).collect()
}
