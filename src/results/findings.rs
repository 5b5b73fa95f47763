//! What the recipes marked, measured and divided into the segments that every object shares.

use itertools::Itertools;
use rayon::prelude::*;

use crate::config::LesionSegments;
use crate::dicom::new_uid;
use crate::measure::{BloodPool, Lesion, LesionMeter, LiverReference, Uptake};
use crate::models::{AORTA, LIVER, Label, LabelKind, SPLEEN};
use crate::recipe::{Recipe, Segmentation};
use crate::scan::Scan;
use crate::volume::{Region, components};

pub const NUMBERED_LESIONS: usize = 30;

/// A recipe with its output, or with the reason why it was skipped.
pub type Run<'a> = (&'a Recipe, Result<Segmentation, String>);

pub struct Segment<'a> {
    pub name: String,
    pub label: &'a Label,
    pub region: Region,
    pub tracking_uid: String,
    pub figures: Figures,
}

pub enum Figures {
    Organ(Uptake),
    Lesion(Lesion),
    /// Several lesions measured as one.
    Group(Lesion),
}

/// One recipe's organs or its lesions: the content of one SEG. Never empty.
pub struct SegmentSet<'a> {
    pub recipe: &'a Recipe,
    pub recipe_index: usize,
    pub segmentation: &'a Segmentation,
    pub kind: LabelKind,
    /// Names its file and its series.
    pub stem: String,
    pub segments: Vec<Segment<'a>>,
    /// The largest first; a lesion's number is its place here, from 1.
    pub lesions: Vec<NumberedLesion<'a>>,
}

pub struct NumberedLesion<'a> {
    pub label: &'a Label,
    pub region: Region,
    pub figures: Lesion,
    /// Its position in `segments`.
    pub segment: usize,
}

pub struct Findings<'a> {
    pub runs: &'a [Run<'a>],
    pub sets: Vec<SegmentSet<'a>>,
    pub liver: Option<LiverReference>,
    pub blood_pool: Option<BloodPool>,
}

impl<'a> Findings<'a> {
    pub fn measure(scan: &Scan, runs: &'a [Run<'a>], grouping: LesionSegments) -> Self {
        let suv = scan.suv.volume();
        let marked = || runs.iter().flat_map(|(_, run)| run).flat_map(|segmentation| &segmentation.findings);
        let of_kind = |kind| marked().filter(move |finding| finding.label.kind == kind);
        let organs =
            of_kind(LabelKind::Organ).map(|organ| (organ.label.name.as_str(), &organ.region)).collect_vec();
        let healthy = |code| {
            let organ = of_kind(LabelKind::Organ).find(|organ| organ.label.is_sct(code))?;
            let lesions = of_kind(LabelKind::Lesion).collect_vec();
            organ.region.filter(|voxel| !lesions.iter().any(|lesion| lesion.region.contains(voxel)))
        };
        let references = || {
            let liver =
                healthy(LIVER).and_then(|liver| LiverReference::of(&liver, suv, &scan.suv.provenance().body));
            (liver, healthy(AORTA).and_then(|aorta| BloodPool::of(&aorta, suv)))
        };
        let sets = || {
            let meter = LesionMeter::new(suv, &organs);
            let wanted = runs.iter().enumerate().cartesian_product([LabelKind::Organ, LabelKind::Lesion]);
            let sets = wanted.filter_map(|((index, (recipe, run)), kind)| {
                let mut set = SegmentSet::empty(recipe, index, run.as_ref().ok()?, kind);
                match kind {
                    LabelKind::Organ => set.add_organs(scan),
                    LabelKind::Lesion => set.add_lesions(&meter, grouping),
                }
                (!set.segments.is_empty()).then_some(set)
            });
            sets.collect()
        };
        let ((liver, blood_pool), sets) = rayon::join(references, sets);
        Self { runs, sets, liver, blood_pool }
    }

    /// Either the patient has situs inversus, or left and right have been swapped on the way.
    pub fn liver_is_left_of_spleen(&self) -> bool {
        self.runs.iter().flat_map(|(_, run)| run).any(|segmentation| {
            let leftness = |code| {
                segmentation
                    .findings
                    .iter()
                    .find(|organ| organ.label.is_sct(code))
                    .map(|organ| organ.region.centroid().x)
            };
            leftness(LIVER).zip(leftness(SPLEEN)).is_some_and(|(liver, spleen)| liver > spleen)
        })
    }

    pub fn set(&self, recipe_index: usize, kind: LabelKind) -> Option<&SegmentSet<'a>> {
        self.sets.iter().find(|set| set.recipe_index == recipe_index && set.kind == kind)
    }
}

impl<'a> SegmentSet<'a> {
    fn empty(
        recipe: &'a Recipe,
        recipe_index: usize,
        segmentation: &'a Segmentation,
        kind: LabelKind,
    ) -> Self {
        let stem = match kind {
            _ if recipe.labels.iter().all(|label| label.kind == kind) => recipe.name.clone(),
            LabelKind::Organ => format!("{}+organs", recipe.name),
            LabelKind::Lesion => format!("{}+lesions", recipe.name),
        };
        Self { recipe, recipe_index, segmentation, kind, stem, segments: Vec::new(), lesions: Vec::new() }
    }

    fn marked(&self) -> Vec<(&'a Label, &'a Region)> {
        let findings = self.segmentation.findings.iter().filter(|finding| finding.label.kind == self.kind);
        findings.map(|finding| (&finding.label, &finding.region)).collect()
    }

    fn add(&mut self, name: String, label: &'a Label, region: Region, figures: Figures) -> usize {
        self.segments.push(Segment { name, label, region, tracking_uid: new_uid(), figures });
        self.segments.len() - 1
    }

    fn add_organs(&mut self, scan: &Scan) {
        for (label, region) in self.marked() {
            self.add(
                label.name.clone(),
                label,
                region.clone(),
                Figures::Organ(Uptake::of(region, scan.suv.volume())),
            );
        }
    }

    fn add_lesions(&mut self, meter: &LesionMeter, grouping: LesionSegments) {
        let marked = self.marked();
        let parts = marked
            .iter()
            .flat_map(|(label, region)| components(region).into_iter().map(|part| (*label, part)));
        let mut lesions: Vec<_> = (parts.collect_vec().into_par_iter())
            .map(|(label, region)| NumberedLesion {
                label,
                figures: meter.measure(&region),
                region,
                segment: 0,
            })
            .collect();
        let size = |lesion: &NumberedLesion| (lesion.region.voxels().len(), lesion.figures.glycolysis_g);
        lesions.sort_by(|a, b| size(b).partial_cmp(&size(a)).unwrap_or(std::cmp::Ordering::Equal));

        let (numbered, suffix) = match grouping {
            LesionSegments::Numbered => (NUMBERED_LESIONS.min(lesions.len()), "Rest"),
            LesionSegments::Single => (0, "All"),
        };
        let (own, shared) = lesions.split_at_mut(numbered);
        for (index, lesion) in own.iter_mut().enumerate() {
            let name = format!("{}_{:02}", lesion.label.name, index + 1);
            lesion.segment =
                self.add(name, lesion.label, lesion.region.clone(), Figures::Lesion(lesion.figures.clone()));
        }
        for (label, _) in marked {
            let members = shared.iter_mut().filter(|lesion| lesion.label == label).collect_vec();
            if let Some(region) = Region::union(members.iter().map(|lesion| &lesion.region)) {
                let figures = Figures::Group(meter.measure(&region));
                let segment = self.add(format!("{}_{suffix}", label.name), label, region, figures);
                members.into_iter().for_each(|lesion| lesion.segment = segment);
            }
        }
        self.lesions = lesions;
    }
}
