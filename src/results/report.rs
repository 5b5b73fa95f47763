//! `report.json`: every figure and all provenance. The other reports are drawn from it.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::findings::{Figures, Findings, Run};
use super::object::{Revision, SOFTWARE};
use crate::dicom::{Attributes, tags};
use crate::inference::ProviderReport;
use crate::measure::{BloodPool, Burden, Lesion, LiverReference, Uptake};
use crate::models::{LabelKind, Validation};
use crate::progress::StageTime;
use crate::recipe::Gate;
use crate::scan::Scan;
use crate::scan::suv::Provenance;
use crate::study::{Choice, PassedOver, SeriesName, Tracer};

pub const FORMAT: u32 = 1;
pub const NOTHING_MARKED: &str = "The model marked nothing; this does not exclude disease";
const SIDES_SWAPPED: &str = "The liver lies left of the spleen. Unless the patient has situs inversus, left and right are swapped: check the patient position and the model's orientation.";
const USUAL_FDG_LIVER_SUV: std::ops::RangeInclusive<f64> = 1.0..=4.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    LesionsMarked,
    NothingMarked,
    /// No recipe that marks lesions ran.
    LesionsNotAssessed,
    NotProcessed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub outcome: Outcome,
    pub headline: String,
    /// Whether any model lacks validation on real patients.
    pub research: bool,
    pub reviewed: bool,
    pub software: String,
    pub revision: u32,
    pub replaces_revision: Option<u32>,
    pub study_uid: Option<String>,
    pub pet: Option<SeriesName>,
    pub ct: Option<SeriesName>,
    pub passed_over: Vec<PassedOver>,
    /// The lowest and highest position scanned, along the patient's long axis.
    pub scanned_range_mm: [f64; 2],
    pub tracer: Option<Tracer>,
    pub suv: Provenance,
    pub scan_suv_max: f64,
    pub provider: ProviderReport,
    pub recipes: Vec<RecipeReport>,
    pub liver_reference: Option<LiverReference>,
    pub blood_pool: Option<BloodPool>,
    pub warnings: Vec<String>,
    pub files: Vec<String>,
    pub timings: Vec<StageTime>,
    /// The part of the `segment` stage that was spent inside networks.
    #[serde(default)]
    pub network_seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecipeReport {
    pub name: String,
    pub models: Vec<ModelReport>,
    pub skipped: Option<String>,
    /// The names of the values 1, 2, ... in this recipe's label map.
    pub labels: Vec<String>,
    pub organs: Vec<OrganReport>,
    pub lesions: Vec<LesionReport>,
    /// The segments that hold several lesions.
    pub lesion_groups: Vec<GroupReport>,
    /// `None` if this recipe did not look for lesions.
    pub totals: Option<Burden>,
    /// The parts of the scan in which it could mark nothing.
    #[serde(default)]
    pub not_assessed: Vec<String>,
    #[serde(default)]
    pub gates: Vec<Gate>,
    /// Its lesions are anatomical masses, so their volumes are not metabolic volumes.
    #[serde(default)]
    pub gross_volumes: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelReport {
    pub name: String,
    pub sha256: String,
    pub licence: String,
    pub validated_on: Validation,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OrganReport {
    pub name: String,
    pub segment: usize,
    #[serde(flatten)]
    pub uptake: Uptake,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LesionReport {
    pub number: usize,
    pub label: String,
    pub segment: usize,
    #[serde(flatten)]
    pub figures: Lesion,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupReport {
    pub name: String,
    pub segment: usize,
    #[serde(flatten)]
    pub uptake: Uptake,
    pub suv_peak: f64,
    pub glycolysis_g: f64,
}

impl Report {
    pub fn new(
        scan: &Scan,
        choice: Option<&Choice>,
        findings: &Findings,
        provider: ProviderReport,
        revision: &Revision,
    ) -> Self {
        let recipes = findings
            .runs
            .iter()
            .enumerate()
            .map(|(index, run)| RecipeReport::new(index, run, findings))
            .collect_vec();
        let (outcome, headline) = Outcome::of(
            recipes.iter().filter_map(|recipe| recipe.totals).map(|totals| totals.lesion_count).max(),
        );
        let suv = scan.suv.volume();
        let (low, high) = suv
            .grid()
            .corners()
            .fold((f64::MAX, f64::MIN), |(low, high), at| (low.min(at.z), high.max(at.z)));

        let mut warnings = scan.warnings.clone();
        warnings.extend(
            recipes.iter().filter_map(|recipe| Some(format!("Skipped: {}.", recipe.skipped.as_ref()?))),
        );
        if findings.liver_is_left_of_spleen() {
            warnings.insert(0, SIDES_SWAPPED.into());
        }
        warnings.extend(cut_off_warning(findings));
        let is_fdg = scan.tracer.as_ref().is_some_and(|tracer| tracer.is("FDG"));
        if let Some(liver) =
            findings.liver.filter(|liver| is_fdg && !USUAL_FDG_LIVER_SUV.contains(&liver.suv_mean))
        {
            warnings.push(format!(
                "The liver's SUV is {:.1}, outside the usual 1 to 4: check the weight, dose and injection.",
                liver.suv_mean
            ));
        }
        Self {
            format: FORMAT,
            outcome,
            headline,
            research: findings
                .runs
                .iter()
                .any(|(recipe, run)| run.is_ok() && !recipe.is_validated_on_patients()),
            reviewed: false,
            software: SOFTWARE.to_owned(),
            revision: revision.number,
            replaces_revision: revision.replaces,
            study_uid: scan
                .source
                .as_ref()
                .and_then(|source| source.template.text(tags::STUDY_INSTANCE_UID))
                .map(str::to_owned),
            pet: choice.map(|choice| choice.pet.clone()),
            ct: choice.and_then(|choice| choice.ct.clone()),
            passed_over: choice.map(|choice| choice.passed_over.clone()).unwrap_or_default(),
            scanned_range_mm: [low, high].map(|mm| (mm * 10.0).round() / 10.0),
            tracer: scan.tracer.clone(),
            suv: scan.suv.provenance().clone(),
            scan_suv_max: scan.suv.max().into(),
            provider,
            recipes,
            liver_reference: findings.liver,
            blood_pool: findings.blood_pool,
            warnings,
            files: Vec::new(),
            timings: Vec::new(),
            network_seconds: 0.0,
        }
    }

    /// What made the results, in one sentence.
    pub fn method(&self) -> String {
        let ran = || self.recipes.iter().filter(|recipe| recipe.skipped.is_none());
        let models = ran().flat_map(|recipe| &recipe.models).map(|model| {
            let validation = match model.validated_on {
                Validation::Nothing => "not validated",
                Validation::Simulations => "validated on simulated scans only",
                Validation::Patients => "validated on patients",
            };
            format!("{} {:.8} ({validation})", model.name, model.sha256)
        });
        let [low, high] = self.scanned_range_mm;
        format!(
            "Recipes: {}. Models: {}. Provider: {}. Range scanned: {low:.0} to {high:.0} mm. {}.",
            ran().map(|recipe| &recipe.name).join(", "),
            models.unique().join(", "),
            self.provider,
            self.software,
        )
    }

    /// Where the SUV came from, as names and values.
    pub fn suv_facts(&self) -> Vec<(&'static str, String)> {
        let suv = &self.suv;
        let marked = |name: &str, value: String| match suv.supplied.iter().any(|supplied| supplied == name) {
            true => format!("{value} (supplied)"),
            false => value,
        };
        let facts = [
            ("Tracer", self.tracer.as_ref().map(|tracer| tracer.name.clone())),
            ("Weight", suv.body.weight_kg.map(|kg| marked("weight", format!("{kg:.1} kg")))),
            ("Height", suv.body.height_cm.map(|cm| marked("height", format!("{cm:.0} cm")))),
            ("Dose", suv.dose_mbq.map(|mbq| marked("dose", format!("{mbq:.1} MBq")))),
            ("Half-life", suv.half_life_s.map(|seconds| format!("{seconds:.0} s"))),
            (
                "Injected",
                suv.injection_time
                    .map(|at| marked("injection time", at.time_of_day().format("%T").to_string())),
            ),
            ("Reference", suv.reference_time.map(|at| at.format("%T").to_string())),
            ("Uptake", suv.uptake_minutes.map(|minutes| format!("{minutes:.0} min"))),
            ("Factor", Some(format!("{:.5e}", suv.factor))),
            ("Rule", Some(format!("{}, {}", suv.unit, suv.rule))),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

fn cut_off_warning(findings: &Findings) -> Option<String> {
    let segments = findings.sets.iter().flat_map(|set| &set.segments);
    let cut = segments.filter(|segment| {
        [0, segment.region.grid().size.z - 1].iter().any(|end| !segment.region.slice(*end).is_empty())
    });
    let names = cut.map(|segment| &segment.name).join(", ");
    (!names.is_empty()).then(|| format!("Cut by the end of the scan, so measured only in part: {names}."))
}

impl Outcome {
    /// The outcome and its headline, from the lesion count of a recipe that looked for lesions.
    pub(super) fn of(lesion_count: Option<usize>) -> (Self, String) {
        match lesion_count {
            None => (Self::LesionsNotAssessed, "Organs only: lesions were not assessed".into()),
            Some(0) => (Self::NothingMarked, NOTHING_MARKED.into()),
            Some(1) => (Self::LesionsMarked, "The model marked 1 lesion".into()),
            Some(count) => (Self::LesionsMarked, format!("The model marked {count} lesions")),
        }
    }
}

impl RecipeReport {
    /// What a reader must know before relying on its lesions.
    pub fn caveats(&self) -> Vec<String> {
        let closed = self.gates.iter().filter(|gate| !gate.open).map(|gate| {
            format!(
                "The gate of {} stayed closed, so nothing was segmented: its highest probability of disease was {:.2}, and it opens at {}.",
                self.name,
                gate.probabilities.iter().fold(0.0, |most: f32, next| most.max(*next)),
                gate.threshold
            )
        });
        let regions =
            self.not_assessed.iter().map(String::as_str).chain(["anything beyond the range scanned"]);
        let not_assessed =
            self.totals.map(|_| format!("Not assessed by {}: {}.", self.name, { regions }.join(", ")));
        let gross = self.gross_volumes.then(|| {
            format!("The volumes of {} are gross tumour volumes, not metabolic volumes.", self.name)
        });
        closed.chain(not_assessed).chain(gross).collect()
    }

    fn new(index: usize, (recipe, run): &Run, findings: &Findings) -> Self {
        let (mut organs, mut lesion_groups) = (Vec::new(), Vec::new());
        for set in findings.sets.iter().filter(|set| set.recipe_index == index) {
            for (segment, content) in (1..).zip(&set.segments) {
                let name = content.name.clone();
                match content.figures {
                    Figures::Organ(uptake) => organs.push(OrganReport { name, segment, uptake }),
                    Figures::Group(Lesion { uptake, suv_peak, glycolysis_g, .. }) => {
                        lesion_groups.push(GroupReport { name, segment, uptake, suv_peak, glycolysis_g });
                    }
                    Figures::Lesion(_) => {}
                }
            }
        }
        let lesions = findings.set(index, LabelKind::Lesion).map_or(&[][..], |set| &set.lesions);
        let looked = run.is_ok() && recipe.labels.iter().any(|label| label.kind == LabelKind::Lesion);
        let models = recipe.models().map(|model| &model.manifest).map(|manifest| ModelReport {
            name: manifest.name.clone(),
            sha256: manifest.sha256.clone(),
            licence: manifest.licence.clone(),
            validated_on: manifest.validated_on,
        });
        let numbered = (1..).zip(lesions).map(|(number, lesion)| LesionReport {
            number,
            label: lesion.label.name.clone(),
            segment: lesion.segment + 1,
            figures: lesion.figures.clone(),
        });
        Self {
            name: recipe.name.clone(),
            models: models.collect(),
            skipped: run.as_ref().err().cloned(),
            labels: recipe.labels.iter().map(|label| label.name.clone()).collect(),
            organs,
            lesions: numbered.collect(),
            lesion_groups,
            not_assessed: run.iter().flat_map(|run| run.not_assessed.clone()).collect(),
            gates: run.iter().flat_map(|run| run.gates.clone()).collect(),
            gross_volumes: recipe.labels.iter().any(|label| label.gross),
            totals: looked
                .then(|| Burden::of(&lesions.iter().map(|lesion| lesion.figures.clone()).collect_vec())),
        }
    }
}
