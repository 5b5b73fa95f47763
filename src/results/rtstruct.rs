//! RT Structure Set (PS3.3 A.19), on the CT's slices where there is a CT.

use glam::{DVec2, DVec3};
use itertools::Itertools;
use rayon::prelude::*;

use super::contour::outlines;
use super::findings::{Findings, NUMBERED_LESIONS, Segment, SegmentSet};
use super::object::{self, Origin, PRODUCT, series_number};
use super::probability;
use super::report::Report;
use super::reslice::{Slab, reslice};
use crate::dicom::{DataSet, tags, uids};
use crate::models::{Label, LabelKind};
use crate::scan::{Source, SourceSeries, SourceSlice};
use crate::study::Plane;
use crate::volume::{Grid, Voxel};

/// The longest name that every planning system takes (AAPM TG-263).
const MAX_NAME: usize = 16;
/// Several times what a hundred organs need on a thin-slice CT. Only noise has more.
const MAX_CONTOURS: usize = 500_000;
const MAX_POINTS: usize = 10_000_000;
const PARALLEL_DEGREES: f64 = 0.1;
/// What Referenced Study Sequence has always named as a study's class.
const DETACHED_STUDY_MANAGEMENT: &str = "1.2.840.10008.3.1.2.3.1";

/// The images that contours are drawn on, in the order of the PET's slices.
pub struct Placement<'a> {
    series: &'a SourceSeries,
    slices: Vec<&'a SourceSlice>,
    slabs: Vec<Slab>,
    grid: &'a Grid,
    ct_is_tilted: bool,
}

/// A slice, and the points of one contour on it, in the PET's columns and rows.
type Outline<'a> = (&'a SourceSlice, Vec<DVec2>);

pub struct Traced<'a> {
    name: String,
    description: String,
    set: &'a SegmentSet<'a>,
    label: &'a Label,
    /// False for a probability contour, which no planning system should take for a target.
    is_segment: bool,
    outlines: Vec<Outline<'a>>,
}

impl<'a> Placement<'a> {
    pub fn new(source: &'a Source, grid: &'a Grid) -> Self {
        let normal = source.pet.slices[0].plane.normal();
        let is_parallel = |ct: &&SourceSeries| {
            ct.slices[0].plane.normal().cross(normal).length() < PARALLEL_DEGREES.to_radians()
        };
        let ct = source.ct.as_ref().filter(is_parallel);
        let series = ct.unwrap_or(&source.pet);
        let middle = grid.to_patient.transform_point3((grid.size.as_dvec3() / 2.0).with_z(0.0));
        let height = |slice: &SourceSlice| slices_to(&slice.plane, middle, grid);
        let slices = series.slices.iter().sorted_by(|a, b| height(a).total_cmp(&height(b))).collect_vec();
        let heights = match ct {
            Some(_) => slices.iter().map(|slice| height(slice)).collect_vec(),
            None => (0..grid.size.z).map(f64::from).collect(),
        };
        Self {
            series,
            slabs: Slab::around(&heights),
            slices,
            grid,
            ct_is_tilted: source.ct.is_some() && ct.is_none(),
        }
    }

    /// What the structure set does not show as the SEG does.
    pub fn warnings(&self, findings: &Findings) -> Vec<String> {
        if self.ct_is_tilted {
            return vec![
                "The CT's slices are tilted against the PET's, so the RTSTRUCT is on the PET.".into(),
            ];
        }
        let plane = &self.slices[0].plane;
        let whole = Slab { high: self.slabs[self.slabs.len() - 1].high, ..self.slabs[0] };
        let in_view = |voxel: &Voxel| {
            let from_origin = self.grid.position(*voxel) - plane.origin;
            let within = |step: DVec3, count: u16| {
                (-0.5..=f64::from(count) - 0.5).contains(&(from_origin.dot(step) / step.length_squared()))
            };
            within(plane.column_step, plane.columns) && within(plane.row_step, plane.rows)
        };
        let outside = |is_inside: &dyn Fn(&Voxel) -> bool| {
            let segments = findings.sets.iter().flat_map(|set| &set.segments);
            let shares = segments.filter_map(|Segment { name, region, .. }| {
                let count = region.voxels().iter().filter(|voxel| !is_inside(voxel)).count();
                (count > 0).then(|| format!("{name} ({}%)", (100 * count).div_ceil(region.voxels().len())))
            });
            Some({ shares }.join(", ")).filter(|list| !list.is_empty())
        };
        let warnings = [
            outside(&|voxel| whole.holds(voxel.z)).map(|list| {
                format!("Outside the CT's range, so in the SEG and not in the RTSTRUCT: {list}.")
            }),
            outside(&in_view).map(|list| {
                format!(
                    "Outside the CT's field of view, where a planning system may clip the contour: {list}."
                )
            }),
            (findings.sets.iter().flat_map(|set| &set.segmentation.surfaces))
                .any(|surface| !probability::is_spanned(surface, &self.slabs))
                .then(|| {
                    "A lesion that reaches beyond the CT's range has no probability contours.".to_owned()
                }),
        ];
        warnings.into_iter().flatten().collect()
    }

    /// Each segment that has a contour. The error is a warning for the report.
    pub fn trace<'s>(&'s self, findings: &'s Findings) -> Result<Vec<Traced<'s>>, String> {
        let segments =
            findings.sets.iter().flat_map(|set| set.segments.iter().map(move |segment| (set, segment)));
        let traced = segments.collect_vec().into_par_iter().map(|(set, segment)| {
            let planes = self.slices.iter().zip(reslice(&segment.region, &self.slabs));
            let on_planes = planes.flat_map(|(slice, pixels)| {
                let centred = |corners: Vec<glam::IVec2>| {
                    corners.iter().map(|corner| corner.as_dvec2() - 0.5).collect()
                };
                outlines(&pixels).into_iter().map(move |corners| (*slice, centred(corners)))
            });
            let (name, description) = (segment.name.clone(), segment.name.clone());
            Traced {
                name,
                description,
                set,
                label: segment.label,
                is_segment: true,
                outlines: on_planes.collect(),
            }
        });
        let traced = traced.chain(findings.sets.par_iter().flat_map_iter(|set| self.trace_densities(set)));
        let traced: Vec<_> = traced.filter(|traced| !traced.outlines.is_empty()).collect();
        let sizes = || traced.iter().flat_map(|traced| &traced.outlines).map(|(_, corners)| corners.len());
        match (sizes().count(), sizes().sum::<usize>()) {
            (contours, points) if contours > MAX_CONTOURS || points > MAX_POINTS => Err(format!(
                "There is no RTSTRUCT: the masks are so scattered that it would need {contours} contours of {points} points in all. The SEG has them; check the model."
            )),
            _ => Ok(traced),
        }
    }

    /// The smooth surface and probability contours of each numbered lesion that has a density.
    fn trace_densities<'s>(&'s self, set: &'s SegmentSet) -> Vec<Traced<'s>> {
        let lesions = &set.lesions[..set.lesions.len().min(NUMBERED_LESIONS)];
        let of_surfaces = set.segmentation.surfaces.par_iter().filter_map(|surface| {
            let (index, lesion) =
                lesions.iter().find_position(|lesion| lesion.region.overlap(&surface.region) > 0)?;
            let traced = probability::contours(surface, &self.slabs, self.grid.size.z)?.into_iter().map(
                move |level| {
                    let lesion_name = format!("{}_{:02}", lesion.label.name, index + 1);
                    Traced {
                        name: format!("{lesion_name}_{}", level.suffix),
                        description: format!("{lesion_name}: {}", level.meaning),
                        set,
                        label: lesion.label,
                        is_segment: false,
                        outlines: level
                            .lines
                            .into_iter()
                            .map(|(plane, points)| (self.slices[plane], points))
                            .collect(),
                    }
                },
            );
            Some(traced.collect_vec())
        });
        of_surfaces.flatten().collect()
    }

    fn contours(&self, outlines: Vec<Outline>) -> Vec<DataSet> {
        let contour = |(slice, corners): Outline| {
            let points = corners.iter().flat_map(|corner| {
                let below = self.grid.to_patient.transform_point3(corner.extend(0.0));
                let point = below + self.grid.step(2) * slices_to(&slice.plane, below, self.grid);
                point.to_array().map(|mm| (mm * 1e4).round() / 1e4 + 0.0)
            });
            DataSet::new()
                .with_item(tags::CONTOUR_IMAGE_SEQUENCE, object::slice_reference(slice))
                .with(tags::CONTOUR_GEOMETRIC_TYPE, "CLOSED_PLANAR")
                .with_count(tags::NUMBER_OF_CONTOUR_POINTS, corners.len())
                .with_numbers(tags::CONTOUR_DATA, points)
        };
        outlines.into_iter().map(contour).collect()
    }
}

/// How many of the grid's slices lie between `point` and `plane`.
fn slices_to(plane: &Plane, point: DVec3, grid: &Grid) -> f64 {
    let normal = plane.normal();
    (plane.origin - point).dot(normal) / grid.step(2).dot(normal)
}

/// `None` if there is no contour to hold.
pub fn encode(
    origin: &Origin,
    placement: &Placement,
    traced: Vec<Traced>,
    report: &Report,
) -> Option<DataSet> {
    let drawn = traced
        .into_par_iter()
        .map(|mut traced| (placement.contours(std::mem::take(&mut traced.outlines)), traced));
    let drawn: Vec<_> = drawn.collect();
    let (mut names, mut regions, mut shapes, mut observations) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (number, (contours, traced)) in (1..).zip(drawn) {
        names.push(planning_name(&traced.name, &names));
        regions.push(
            DataSet::new()
                .with_count(tags::ROI_NUMBER, number)
                .with(tags::REFERENCED_FRAME_OF_REFERENCE_UID, origin.frame_of_reference())
                .with(tags::ROI_NAME, &names[number - 1])
                .with(tags::ROI_DESCRIPTION, format!("{}, not reviewed", traced.description))
                .with(tags::ROI_GENERATION_ALGORITHM, "AUTOMATIC")
                .with(tags::ROI_GENERATION_DESCRIPTION, format!("{PRODUCT} {}", traced.set.recipe.name)),
        );
        let of_region = DataSet::new().with_count(tags::REFERENCED_ROI_NUMBER, number);
        observations.push(observation(of_region.clone(), number, &traced));
        shapes.push(
            of_region
                .with_numbers(tags::ROI_DISPLAY_COLOR, traced.label.colour.map(f64::from))
                .with_items(tags::CONTOUR_SEQUENCE, contours),
        );
    }
    if regions.is_empty() {
        return None;
    }
    let predecessor = origin.replaced(uids::RT_STRUCTURE_SET_STORAGE).map(object::ObjectId::reference);
    let structures =
        (origin.object(uids::RT_STRUCTURE_SET_STORAGE, "RTSTRUCT", series_number::STRUCTURES, "contours"))
            .with(tags::OPERATORS_NAME, "")
            .with(tags::STRUCTURE_SET_LABEL, if report.research { "RESEARCH PET" } else { "PET AUTO" })
            .with(tags::STRUCTURE_SET_NAME, origin.description("contours"))
            .with(
                tags::STRUCTURE_SET_DESCRIPTION,
                format!("{}. {} {}", report.headline, report.method(), report.warnings.join(" ")).trim_end(),
            )
            .with_item(tags::REFERENCED_FRAME_OF_REFERENCE_SEQUENCE, referenced_frame(origin, placement))
            .with_some(predecessor, |structures, item| {
                structures.with_item(tags::PREDECESSOR_STRUCTURE_SET_SEQUENCE, item)
            })
            .with_items(tags::STRUCTURE_SET_ROI_SEQUENCE, regions)
            .with_items(tags::ROI_CONTOUR_SEQUENCE, shapes)
            .with_items(tags::RTROI_OBSERVATIONS_SEQUENCE, observations)
            .with(tags::APPROVAL_STATUS, "UNAPPROVED");
    Some(origin.stamped(
        origin.with_frame_of_reference(structures),
        tags::STRUCTURE_SET_DATE,
        tags::STRUCTURE_SET_TIME,
    ))
}

fn observation(of_region: DataSet, number: usize, traced: &Traced) -> DataSet {
    let interpreted = match traced.set.kind {
        LabelKind::Organ => "ORGAN",
        LabelKind::Lesion if traced.is_segment && traced.set.recipe.is_validated_on_patients() => "GTV",
        LabelKind::Lesion => "",
    };
    of_region
        .with_count(tags::OBSERVATION_NUMBER, number)
        .with_code(tags::RTROI_IDENTIFICATION_CODE_SEQUENCE, &traced.label.code)
        .with(tags::RTROI_INTERPRETED_TYPE, interpreted)
        .with(tags::ROI_INTERPRETER, "")
}

fn referenced_frame(origin: &Origin, placement: &Placement) -> DataSet {
    let series = DataSet::new().with(tags::SERIES_INSTANCE_UID, &placement.series.name.uid).with_items(
        tags::CONTOUR_IMAGE_SEQUENCE,
        placement.slices.iter().map(|slice| object::slice_reference(slice)),
    );
    let study = object::sop_reference(DETACHED_STUDY_MANAGEMENT, origin.study_uid())
        .with_item(tags::RT_REFERENCED_SERIES_SEQUENCE, series);
    DataSet::new()
        .with(tags::FRAME_OF_REFERENCE_UID, origin.frame_of_reference())
        .with_item(tags::RT_REFERENCED_STUDY_SEQUENCE, study)
}

/// `name` without spaces, short enough, and unlike any `taken` name in any case. A cut name keeps
/// its ending, which holds the side or the number.
fn planning_name(name: &str, taken: &[String]) -> String {
    let name = name.replace([' ', '.'], "_");
    let (stem, ending) =
        name.split_at(name.rfind('_').filter(|at| name.len() - at <= 5).unwrap_or(name.len()));
    let candidates = (1..).map(|copy| {
        let ending = if copy == 1 { ending.to_owned() } else { format!("{ending}^{copy}") };
        format!("{stem:.room$}{ending}", room = MAX_NAME.saturating_sub(ending.len()))
    });
    { candidates }
        .find(|candidate| !taken.iter().any(|other| other.eq_ignore_ascii_case(candidate)))
        .unwrap_or_default()
}
