//! A series' slices in spatial order, from position and orientation alone.

use std::collections::BTreeMap;

use glam::{DVec3, IVec3};
use itertools::Itertools;

use super::{Image, Modality, Plane, Series};
use crate::failure::reported_as_failure;
use crate::volume::{Grid, MAX_VOXELS};

const SAME_POSITION_MM: f64 = 0.02;
/// A step this many times the usual one has lost a slice.
const GAP_RATIO: f64 = 1.5;
/// How far, in voxels, rounding may move a slice from where its grid puts it.
const ROUNDING_VOXELS: f64 = 0.1;
/// Finer than any PET scanner resolves.
const FINEST_MM: f64 = 0.25;

#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum GeometryError {
    #[error("an image has no valid position, orientation or pixel spacing; export the original series again")]
    GeometryMissing,
    #[error("it has fewer than two slices; send the whole series")]
    TooFewSlices,
    #[error(
        "its images differ in orientation, size, spacing or frame of reference, so they are not one \
         volume; send each reconstruction as its own series"
    )]
    MixedGeometry,
    #[error("two images lie at {0:.1} mm; send one static reconstruction in each series")]
    RepeatedPosition(f64),
    #[error(
        "{missing} slice(s) are missing, the first between {from_mm:.1} and {to_mm:.1} mm; send the whole series again"
    )]
    MissingSlices { missing: usize, from_mm: f64, to_mm: f64 },
    #[error("its slices are unevenly spaced, by up to {0:.2} mm; reconstruct it at one spacing")]
    UnevenSpacing(f64),
    #[error("its slices are sheared by {0:.1} degrees of gantry tilt; reconstruct it without tilt")]
    GantryTilt(f64),
    #[error("it has {0} voxels, over the limit of 2^30; reconstruct it on a coarser matrix")]
    VolumeTooLarge(usize),
    #[error(
        "its voxels are {0:.3} mm, under the limit of {FINEST_MM} mm; check the pixel spacing and positions"
    )]
    VoxelsTooFine(f64),
}
reported_as_failure!(GeometryError);

#[derive(Clone, Copy, Debug)]
pub struct Slice<'a> {
    pub image: &'a Image,
    pub frame: usize,
    pub plane: &'a Plane,
    /// The distance along the stack's normal.
    pub height_mm: f64,
}

/// Two or more parallel slices of one size at distinct heights, the lowest first.
#[derive(Clone, Debug)]
pub struct Stack<'a> {
    slices: Vec<Slice<'a>>,
    /// Slices left out because another acquisition covers their position.
    pub overlapped: usize,
}

impl<'a> Stack<'a> {
    pub fn of(series: &'a Series) -> Result<Self, GeometryError> {
        let mut slices = parallel_slices(series)?;
        slices.sort_by(|a, b| a.height_mm.total_cmp(&b.height_mm));
        let count = slices.len();
        if series.facts().modality == Modality::Ct {
            slices = settle_acquisitions(slices);
        }
        if let Some((slice, _)) =
            slices.iter().tuple_windows().find(|(a, b)| b.height_mm - a.height_mm < SAME_POSITION_MM)
        {
            return Err(GeometryError::RepeatedPosition(slice.height_mm));
        }
        if slices.len() < 2 {
            return Err(GeometryError::TooFewSlices);
        }
        Ok(Self { overlapped: count - slices.len(), slices })
    }

    pub fn slices(&self) -> &[Slice<'a>] {
        &self.slices
    }

    pub fn normal(&self) -> DVec3 {
        self.slices[0].plane.normal()
    }

    fn ends(&self) -> [&Slice<'a>; 2] {
        [&self.slices[0], &self.slices[self.slices.len() - 1]]
    }

    /// The lower median, which a few lost slices do not move.
    pub fn spacing_mm(&self) -> f64 {
        usual_step(&self.slices).unwrap_or_default()
    }

    pub fn length_mm(&self) -> f64 {
        let [first, last] = self.ends();
        last.height_mm - first.height_mm + self.spacing_mm()
    }

    /// The least and greatest distance along `direction` of the slices' centres.
    pub fn range_along(&self, direction: DVec3) -> (f64, f64) {
        let [a, b] = self.ends().map(|Slice { plane, .. }| {
            let diagonal =
                plane.column_step * f64::from(plane.columns - 1) + plane.row_step * f64::from(plane.rows - 1);
            (plane.origin + diagonal / 2.0).dot(direction)
        });
        (a.min(b), a.max(b))
    }

    pub fn check_no_gap(&self) -> Result<(), GeometryError> {
        let first = &self.slices[0];
        let mut spacing = self.spacing_mm();
        // With every other slice lost the spacing is even; only the count and thickness tell.
        if first.image.header.series.expected_slices.is_some_and(|count| count > self.slices.len()) {
            spacing = spacing.min(first.plane.thickness_mm.unwrap_or(spacing));
        }
        let steps = self.slices.iter().map(|slice| slice.height_mm).tuple_windows();
        let gaps = steps.filter(|(from, to)| to - from > GAP_RATIO * spacing).collect_vec();
        let lost = gaps.iter().map(|(from, to)| ((to - from) / spacing).round() - 1.0);
        match gaps.first() {
            None => Ok(()),
            Some(&(from_mm, to_mm)) => {
                Err(GeometryError::MissingSlices { missing: lost.sum::<f64>() as usize, from_mm, to_mm })
            }
        }
    }

    /// The regular grid that the slices lie on, if there is one.
    pub fn grid(&self) -> Result<Grid, GeometryError> {
        self.check_no_gap()?;
        let [first, last] = self.ends();
        let (plane, count) = (first.plane, self.slices.len());
        if plane.pixels() * count > MAX_VOXELS {
            return Err(GeometryError::VolumeTooLarge(plane.pixels() * count));
        }
        // Rounded cosines tip the normal, which adds up to more than rounding over a whole body.
        // The line through the positions is the better witness unless it is really sheared.
        let travel = last.plane.origin - plane.origin;
        let tilt_degrees = travel.angle_between(self.normal()).to_degrees();
        let drift_mm = travel.reject_from(self.normal()).length();
        if tilt_degrees > 0.05 && drift_mm > ROUNDING_VOXELS * plane.column_step.length() {
            return Err(GeometryError::GantryTilt(tilt_degrees));
        }
        let travel = if tilt_degrees > 0.05 { travel.project_onto(self.normal()) } else { travel };
        let size = IVec3::new(plane.columns.into(), plane.rows.into(), count as i32);
        let grid =
            Grid::new(size, plane.origin, [plane.column_step, plane.row_step, travel / (count - 1) as f64]);
        if grid.spacing_mm().min_element() < FINEST_MM {
            return Err(GeometryError::VoxelsTooFine(grid.spacing_mm().min_element()));
        }
        let errors = (0..)
            .zip(&self.slices)
            .map(|(z, slice)| grid.position(IVec3::Z * z).distance(slice.plane.origin));
        match errors.fold(0.0, f64::max) {
            worst if worst > ROUNDING_VOXELS * grid.spacing_mm().max_element() => {
                Err(GeometryError::UnevenSpacing(worst))
            }
            _ => Ok(grid),
        }
    }
}

fn parallel_slices(series: &Series) -> Result<Vec<Slice<'_>>, GeometryError> {
    let mut slices: Vec<Slice> = Vec::new();
    for image in series.slice_images() {
        if image.header.planes.is_empty() {
            return Err(GeometryError::GeometryMissing);
        }
        for (frame, plane) in image.header.planes.iter().enumerate() {
            let first = slices.first().map_or(plane, |slice| slice.plane);
            let agrees = |a: DVec3, b: DVec3| a.distance(b) < 1e-3 * a.length();
            if (plane.columns, plane.rows) != (first.columns, first.rows)
                || !agrees(plane.column_step, first.column_step)
                || !agrees(plane.row_step, first.row_step)
                || image.header.series.frame_of_reference != series.facts().frame_of_reference
            {
                return Err(GeometryError::MixedGeometry);
            }
            slices.push(Slice { image, frame, plane, height_mm: plane.origin.dot(first.normal()) });
        }
    }
    Ok(slices)
}

fn usual_step(slices: &[Slice]) -> Option<f64> {
    let steps = slices.iter().tuple_windows().map(|(a, b)| b.height_mm - a.height_mm);
    steps.sorted_by(f64::total_cmp).nth(slices.len().checked_sub(2)? / 2)
}

/// Where CT acquisitions share a position, the one with more slices has it, and then the earlier.
/// The others keep only their slices beyond its range.
fn settle_acquisitions(slices: Vec<Slice>) -> Vec<Slice> {
    let shared = |(a, b): (&Slice, &Slice)| b.height_mm - a.height_mm < SAME_POSITION_MM;
    if !slices.iter().tuple_windows().any(shared) {
        return slices;
    }
    let mut acquisitions = BTreeMap::<_, Vec<Slice>>::new();
    for slice in slices {
        acquisitions.entry(slice.plane.acquisition).or_default().push(slice);
    }
    let (mut kept, mut covered) = (Vec::new(), Vec::new());
    for own in acquisitions.into_values().sorted_by_key(|own| std::cmp::Reverse(own.len())) {
        let range = own[0].height_mm - SAME_POSITION_MM..own[own.len() - 1].height_mm + SAME_POSITION_MM;
        let free = |slice: &Slice| {
            !covered.iter().any(|range: &std::ops::Range<f64>| range.contains(&slice.height_mm))
        };
        kept.extend(own.into_iter().filter(free));
        covered.push(range);
    }
    kept.sort_by(|a, b| a.height_mm.total_cmp(&b.height_mm));
    kept
}
