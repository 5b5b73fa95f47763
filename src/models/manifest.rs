//! A model's manifest. docs/recipes.md describes each key.

use glam::{DVec3, IVec3};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::dicom::Code;
use crate::scan::CtNeeds;
use crate::volume::Interpolation;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// Zero keeps the image's own spacing along that axis.
    pub spacing_mm: DVec3,
    pub patch: IVec3,
    #[serde(default)]
    pub view: View,
    #[serde(default)]
    pub blend: Blend,
    /// The least share of a patch that the next one covers too.
    pub overlap: f64,
    /// Windows start at multiples of this. A strided network's answer shifts with the phase of its
    /// window, so without it the body's windows and the whole field's would disagree.
    #[serde(default = "anywhere")]
    pub align: IVec3,
    #[serde(default = "linear")]
    pub interpolation: Interpolation,
    /// nnU-Net's rule for very anisotropic voxels.
    #[serde(default)]
    pub nearest_on_coarse_axis: bool,
    #[serde(default)]
    pub crop_to_nonzero: bool,
    /// The windows cover the whole field of view, whatever the tiling setting.
    #[serde(default)]
    pub whole_field: bool,
    /// Each mirrored axis doubles the time.
    #[serde(default)]
    pub mirror: [bool; 3],
    #[serde(default)]
    pub output: Output,
    pub inputs: Vec<Channel>,
    pub labels: Vec<Label>,
}

/// What a model looks at, which also decides what it gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum View {
    /// Sliding windows, with logits for each voxel.
    #[default]
    Windows,
    /// The body's box resized to one patch, with logits for each voxel.
    Whole,
    /// The projection along the third axis, with one logit for all of it.
    Maximum,
    MaximumWithoutBrain,
    /// A box around one lesion, with the ten parameters of its kernel density.
    AroundLesion,
}

impl View {
    /// How many numbers the model gives, unless it gives them for each voxel.
    pub fn numbers(self) -> Option<i64> {
        match self {
            Self::Windows | Self::Whole => None,
            Self::Maximum | Self::MaximumWithoutBrain => Some(1),
            Self::AroundLesion => Some(10),
        }
    }

    pub fn is_projection(self) -> bool {
        matches!(self, Self::Maximum | Self::MaximumWithoutBrain)
    }
}

/// How windows that overlap are combined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Blend {
    #[default]
    Gaussian,
    Equal,
    /// A voxel has a class if any slab along the third axis gives it that class. Within a slab, the
    /// window whose centre is nearest decides.
    Union,
}

fn anywhere() -> IVec3 {
    IVec3::ONE
}

pub(super) fn linear() -> Interpolation {
    Interpolation::Linear
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Output {
    /// Logits of a softmax, with the background first.
    #[default]
    Classes,
    /// A sigmoid's logit for each region. A later region is painted over an earlier one.
    Regions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Validation {
    Nothing,
    Simulations,
    Patients,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Channel {
    pub image: Image,
    pub normalisation: Normalisation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Image {
    Suv,
    Ct,
    /// What an earlier step of the recipe marked.
    #[value(skip)]
    Mask,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Normalisation {
    None,
    Log1p,
    Standardise {
        clip: [f32; 2],
        mean: f32,
        sd: f32,
    },
    /// By the image's own mean and deviation; if `masked`, those of the part that is not zero.
    ZScore {
        masked: bool,
    },
    /// From the image's own least and greatest value to 0 and 1.
    UnitRange,
}

impl Normalisation {
    /// The kinds that need an image's statistics must first be turned into `Standardise`.
    pub fn apply(self, values: &mut [f32]) {
        match self {
            Self::Log1p => values
                .iter_mut()
                .filter(|value| **value != 0.0)
                .for_each(|value| *value = value.max(0.0).ln_1p()),
            Self::Standardise { clip: [low, high], mean, sd } => {
                values.iter_mut().for_each(|value| *value = (value.max(low).min(high) - mean) / sd);
            }
            Self::None | Self::ZScore { .. } | Self::UnitRange => {}
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Label {
    /// The class: an output channel, where channel 0 is the background; or a region, from 1.
    pub channel: u8,
    pub name: String,
    pub kind: LabelKind,
    pub code: Code,
    pub side: Option<Side>,
    pub colour: [u8; 3],
    /// It outlines the anatomical mass, so its volume is not a metabolic volume.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gross: bool,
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
    pub fn on_side(&self, side: Side) -> Self {
        let suffix = if side == Side::Left { "L" } else { "R" };
        Self { name: format!("{}_{suffix}", self.name), side: Some(side), ..self.clone() }
    }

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
    /// Where each axis runs in patient space.
    pub fn directions(&self) -> [DVec3; 3] {
        let mut directions = self.orientation.chars().map(direction);
        [(); 3].map(|()| directions.next().unwrap_or_default())
    }

    pub fn takes(&self, image: Image) -> bool {
        self.inputs.iter().any(|input| input.image == image)
    }

    pub fn ct_needs(&self) -> CtNeeds {
        CtNeeds { on_pet: self.takes(Image::Ct) && self.takes(Image::Suv), native: !self.takes(Image::Suv) }
    }

    /// Whether the two models' inputs are the same.
    pub fn sees_as(&self, other: &Self) -> bool {
        let Self { name, sha256, licence, tracers, validated_on, labels, .. } = self.clone();
        *self == Self { name, sha256, licence, tracers, validated_on, labels, ..other.clone() }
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
        let needs_statistics = |input: &Channel| {
            matches!(input.normalisation, Normalisation::ZScore { .. } | Normalisation::UnitRange)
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
                self.spacing_mm.to_array().iter().all(|mm| *mm == 0.0 || (0.2..=20.0).contains(mm)),
                "each spacing_mm must be 0.2 to 20, or 0 to keep the image's own",
            ),
            (
                self.patch.min_element() >= 1 && self.patch.as_dvec3().element_product() <= 512f64.powi(3),
                "the patch must have 1 to 512³ voxels",
            ),
            ((0.0..=0.9).contains(&self.overlap), "overlap must be 0 to 0.9"),
            (
                self.align.min_element() >= 1 && self.patch % self.align == IVec3::ZERO,
                "each align must divide the patch",
            ),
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
            (
                self.takes(Image::Suv) || (!self.takes(Image::Mask) && self.view.numbers().is_none()),
                "a mask input, a projection and a view around a lesion each need an suv input too",
            ),
            (!self.view.is_projection() || self.patch.z == 1, "a projection's patch must end in 1"),
            (
                self.view != View::AroundLesion || !self.inputs.iter().any(needs_statistics),
                "a view around a lesion cannot be normalised by z_score or unit_range",
            ),
            (
                self.blend != Blend::Union || self.output == Output::Classes,
                "a union needs output = \"classes\"",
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
