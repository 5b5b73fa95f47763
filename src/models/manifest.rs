//! A model's manifest. docs/recipes.md describes each key.

use glam::{DVec3, IVec3};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::dicom::Code;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub name: String,
    pub sha256: String,
    pub licence: String,
    /// Empty if the tracer does not matter, as for a model of CT alone.
    pub tracers: Vec<String>,
    pub validated_on: Validation,
    /// The directions in which the tensor's last, middle and first spatial axes run. `spacing_mm`
    /// and `patch` list the axes in that same order.
    pub orientation: String,
    pub spacing_mm: DVec3,
    pub patch: IVec3,
    /// The least share of a patch that the next one covers too.
    pub overlap: f64,
    pub inputs: Vec<Channel>,
    pub labels: Vec<Label>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Validation {
    Nothing,
    Simulations,
    Patients,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Channel {
    pub image: Image,
    pub normalisation: Normalisation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Image {
    Suv,
    Ct,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Normalisation {
    None,
    Log1p,
    Standardise { clip: [f32; 2], mean: f32, sd: f32 },
}

impl Normalisation {
    pub fn apply(self, value: f32) -> f32 {
        match self {
            Self::None => value,
            Self::Log1p => value.max(0.0).ln_1p(),
            Self::Standardise { clip: [low, high], mean, sd } => (value.max(low).min(high) - mean) / sd,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Label {
    /// The output channel; channel 0 is the background.
    pub channel: u8,
    pub name: String,
    pub kind: LabelKind,
    pub code: Code,
    pub side: Option<Side>,
    pub colour: [u8; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LabelKind {
    Organ,
    Lesion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Left,
    Right,
}

impl Label {
    pub fn is_sct(&self, value: &str) -> bool {
        self.code.scheme == "SCT" && self.code.value == value
    }
}

/// Whether `name` is safe in a file name and in any DICOM character set.
pub fn is_plain_name(name: &str) -> bool {
    (1..=40).contains(&name.len())
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || " _-.".contains(c))
}

impl Manifest {
    /// From one voxel to the next along each axis, in patient space.
    pub fn steps(&self) -> [DVec3; 3] {
        let mut directions = self.orientation.chars().map(direction);
        self.spacing_mm.to_array().map(|mm| directions.next().unwrap_or_default() * mm)
    }

    pub fn needs_ct(&self) -> bool {
        self.inputs.iter().any(|input| input.image == Image::Ct)
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        let axes: DVec3 = self.orientation.chars().map(|letter| direction(letter).abs()).sum();
        let scales = |input: &Channel| match input.normalisation {
            Normalisation::Standardise { clip: [low, high], mean, sd } => {
                low < high && mean.is_finite() && sd > 0.0
            }
            _ => true,
        };
        let coded = |label: &Label| {
            [&label.code.scheme, &label.code.value, &label.code.meaning]
                .iter()
                .all(|text| !text.is_empty() && text.is_ascii())
        };
        let labels = || self.labels.iter();
        let requirements = [
            (
                is_plain_name(&self.name) && labels().all(|label| is_plain_name(&label.name)),
                "a name must be 1 to 40 ASCII letters, digits, spaces, dots, - or _",
            ),
            (
                self.orientation.len() == 3 && axes == DVec3::ONE,
                "orientation must be three capitals, one from each of L/R, P/A and S/I",
            ),
            (
                self.spacing_mm.to_array().iter().all(|mm| (0.3..=20.0).contains(mm)),
                "each spacing_mm must be 0.3 to 20",
            ),
            (
                self.patch.min_element() >= 1 && self.patch.max_element() <= 512,
                "each patch size must be 1 to 512",
            ),
            ((0.0..=0.9).contains(&self.overlap), "overlap must be 0 to 0.9"),
            (
                !self.inputs.is_empty() && !self.labels.is_empty(),
                "list at least one of [[inputs]] and of [[labels]]",
            ),
            (
                self.inputs.iter().all(scales),
                "a normalisation needs a rising clip range and an sd above zero",
            ),
            (
                labels().all(|label| label.channel > 0) && labels().map(|label| label.channel).all_unique(),
                "each label needs its own channel, from 1",
            ),
            (labels().map(|label| &label.name).all_unique(), "each label needs its own name"),
            (labels().all(coded), "each label's code needs a scheme, value and meaning in ASCII"),
        ];
        requirements.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, problem)| Err(problem))
    }
}

fn direction(letter: char) -> DVec3 {
    match letter {
        'L' => DVec3::X,
        'R' => DVec3::NEG_X,
        'P' => DVec3::Y,
        'A' => DVec3::NEG_Y,
        'S' => DVec3::Z,
        'I' => DVec3::NEG_Z,
        _ => DVec3::ZERO,
    }
}
