//! The checks that make a recipe's steps fit together.

use std::path::Path;
use std::sync::Arc;

use glam::DVec3;
use itertools::Itertools;

use super::steps::threshold::Level;
use super::written::{Fusion, RecipeFile, Written};
use super::{Recipe, RecipeError};
use crate::failure::Failure;
use crate::models::{Image, LIVER, Label, Model, Side, View, Vocabulary, is_plain_name};

/// One model of an ensemble, with its weight in the mean of their probabilities.
#[derive(Clone)]
pub struct Member {
    pub model: Arc<Model>,
    pub weight: f32,
    pub mask: Option<usize>,
    pub crop_mm: Option<DVec3>,
}

/// Each `usize` is the position of an earlier step. Scores are not worked out until they are
/// classified, so that one model's need never be held for a whole volume.
pub enum Step {
    Crop(DVec3),
    Scores(Vec<Member>),
    Gate { models: Vec<Model>, threshold: f32 },
    Classify { members: Vec<Member>, gate: Option<usize> },
    Threshold { level: Level<usize>, share_of_max: Option<f32>, except: Option<usize> },
    Merge { from: Vec<usize> },
    Intersect { from: [usize; 2], by: Fusion },
    SplitSides { from: usize, label: String },
    KeepComponents { from: usize, largest: usize, min_ml: f64 },
    ClearEnds { from: usize, slices: i32 },
    DropIfSmall { from: usize, voxels: usize },
    KernelDensity { from: usize, model: Box<Model> },
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Gives {
    Boxes,
    Scores,
    Gates,
    Masks,
}

impl Step {
    fn gives(&self) -> Gives {
        match self {
            Self::Crop(_) => Gives::Boxes,
            Self::Scores(_) => Gives::Scores,
            Self::Gate { .. } => Gives::Gates,
            _ => Gives::Masks,
        }
    }

    pub fn models(&self) -> Vec<&Model> {
        match self {
            Self::Gate { models, .. } => models.iter().collect(),
            Self::Classify { members, .. } => members.iter().map(|member| &*member.model).collect(),
            Self::KernelDensity { model, .. } => vec![model],
            _ => Vec::new(),
        }
    }
}

pub struct Wired {
    pub name: String,
    pub step: Step,
    /// What the step can mark.
    pub labels: Vec<Label>,
}

struct Wiring<'a> {
    path: &'a Path,
    /// Where models' folders are; a bundled recipe has none.
    base: Option<&'a Path>,
    earlier: Vec<Wired>,
}

impl RecipeFile {
    pub fn wire(self, path: &Path, base: Option<&Path>) -> Result<Recipe, Failure> {
        let mut wiring = Wiring { path, base, earlier: Vec::new() };
        wiring.require(
            is_plain_name(&self.name),
            "the name must be 1 to 40 ASCII letters, digits, spaces, dots, - or _",
        )?;
        for named in self.steps {
            let name = named.name;
            let is_new = wiring.earlier.iter().all(|earlier| earlier.name != name);
            wiring.require(is_new, format!("two steps are named {name:?}; give each its own name"))?;
            let (step, labels) = wiring.connect(&name, named.step)?;
            wiring.earlier.push(Wired { name, step, labels });
        }
        match wiring.earlier.last().filter(|last| last.step.gives() == Gives::Masks) {
            Some(last) => Ok(Recipe {
                name: self.name,
                tracers: self.tracers,
                not_assessed: self.not_assessed,
                labels: last.labels.clone(),
                steps: wiring.earlier,
            }),
            None => Err(wiring.invalid("the last step must give masks; add a classify step")),
        }
    }
}

impl Wiring<'_> {
    fn invalid(&self, problem: impl Into<String>) -> Failure {
        RecipeError::InvalidRecipe(self.path.to_owned(), problem.into()).into()
    }

    fn require(&self, holds: bool, problem: impl Into<String>) -> Result<(), Failure> {
        if holds { Ok(()) } else { Err(self.invalid(problem)) }
    }

    fn input(&self, name: &str, needs: Gives) -> Result<usize, Failure> {
        let position = self.earlier.iter().position(|earlier| earlier.name == name);
        let position = position.ok_or_else(|| self.invalid(format!("no earlier step is named {name:?}")))?;
        let gives = self.earlier[position].step.gives();
        self.require(gives == needs, format!("step {name:?} gives {gives}, where {needs} are needed"))?;
        Ok(position)
    }

    fn optional(&self, name: Option<String>, needs: Gives) -> Result<Option<usize>, Failure> {
        name.map(|name| self.input(&name, needs)).transpose()
    }

    fn labels(&self, position: usize) -> Vec<Label> {
        self.earlier[position].labels.clone()
    }

    fn label(&self, labels: &[Label], name: &str) -> Result<usize, Failure> {
        let known = labels.iter().map(|label| &label.name).join(", ");
        (labels.iter().position(|label| label.name == name))
            .ok_or_else(|| self.invalid(format!("there is no label {name:?}; choose from {known}")))
    }

    fn members(&self, position: usize) -> Vec<Member> {
        match &self.earlier[position].step {
            Step::Scores(members) => members.clone(),
            _ => Vec::new(),
        }
    }

    fn model(&self, name: &str, suits: fn(View) -> bool) -> Result<Model, Failure> {
        let model = Model::find(name, self.base)?;
        self.require(
            suits(model.manifest.view),
            format!("the view of model {name:?} does not suit its step"),
        )?;
        Ok(model)
    }

    /// A step that changes masks and keeps their labels.
    fn changing(&self, from: &str, step: impl FnOnce(usize) -> Step) -> Result<(Step, Vec<Label>), Failure> {
        let from = self.input(from, Gives::Masks)?;
        Ok((step(from), self.labels(from)))
    }

    fn connect(&self, name: &str, written: Written) -> Result<(Step, Vec<Label>), Failure> {
        let needs = |holds: bool, what: &str| self.require(holds, format!("step {name:?} needs {what}"));
        let all = |names: &[String], gives| names.iter().map(|name| self.input(name, gives)).try_collect();
        match written {
            Written::Crop { size_mm } => {
                needs(
                    size_mm.to_array().iter().all(|mm| (10.0..=3000.0).contains(mm)),
                    "each size_mm from 10 to 3000",
                )?;
                Ok((Step::Crop(size_mm), Vec::new()))
            }
            Written::Predict { model, mask, within } => {
                let model = self.model(&model, |view| view.numbers().is_none())?;
                needs(
                    model.manifest.takes(Image::Mask) == mask.is_some(),
                    "a mask if, and only if, its model takes one",
                )?;
                let crop_mm =
                    self.optional(within, Gives::Boxes)?.and_then(|crop| match self.earlier[crop].step {
                        Step::Crop(size_mm) => Some(size_mm),
                        _ => None,
                    });
                let (labels, mask) = (model.manifest.labels.clone(), self.optional(mask, Gives::Masks)?);
                Ok((Step::Scores(vec![Member { model: model.into(), weight: 1.0, mask, crop_mm }]), labels))
            }
            Written::Average { from } => {
                let from: Vec<_> = all(&from, Gives::Scores)?;
                let members = from.iter().flat_map(|from| self.members(*from));
                let members = members
                    .map(|member| Member { weight: member.weight / from.len() as f32, ..member })
                    .collect_vec();
                let kinds = members
                    .iter()
                    .map(|member| (&member.model.manifest.labels, member.model.manifest.output));
                needs(!from.is_empty() && { kinds }.all_equal(), "one or more inputs with the same labels")?;
                Ok((Step::Scores(members), self.labels(from[0])))
            }
            Written::Gate { models, threshold } => {
                needs(
                    !models.is_empty() && (0.0..=1.0).contains(&threshold),
                    "a model, and a threshold from 0 to 1",
                )?;
                let models =
                    models.iter().map(|model| self.model(model, View::is_projection)).try_collect()?;
                Ok((Step::Gate { models, threshold }, Vec::new()))
            }
            Written::Classify { from, labels: wanted, gate } => {
                let from = self.input(&from, Gives::Scores)?;
                let mut labels = self.labels(from);
                if let Some(wanted) = wanted {
                    wanted.iter().try_for_each(|name| self.label(&labels, name).map(drop))?;
                    labels.retain(|label| wanted.contains(&label.name));
                }
                needs(!labels.is_empty(), "a label to keep")?;
                Ok((
                    Step::Classify { members: self.members(from), gate: self.optional(gate, Gives::Gates)? },
                    labels,
                ))
            }
            Written::Threshold { suv, liver, share_of_max, except } => {
                let level = match (suv, self.optional(liver, Gives::Masks)?) {
                    (Some(suv), None) if (0.5..1000.0).contains(&suv) => Level::Suv(suv),
                    (None, Some(liver)) if self.labels(liver).iter().any(|label| label.is_sct(LIVER)) => {
                        Level::Percist(liver)
                    }
                    _ => {
                        return Err(self.invalid(format!(
                            "step {name:?} needs either an suv from 0.5, or a step that marks the liver"
                        )));
                    }
                };
                needs(
                    share_of_max.is_none_or(|share| (0.05..1.0).contains(&share)),
                    "a share_of_max from 0.05 to under 1",
                )?;
                let labels = Vocabulary::built_in()?.labels(&[(1, "lesion".into())]);
                Ok((
                    Step::Threshold { level, share_of_max, except: self.optional(except, Gives::Masks)? },
                    labels,
                ))
            }
            Written::Merge { from } => {
                let from: Vec<_> = all(&from, Gives::Masks)?;
                let labels = from.iter().flat_map(|from| self.labels(*from)).collect_vec();
                let are_distinct = labels.iter().map(|label| &label.name).all_unique();
                needs(
                    (1..=255).contains(&labels.len()) && are_distinct,
                    "1 to 255 labels, each with its own name",
                )?;
                Ok((Step::Merge { from }, labels))
            }
            Written::Intersect { from: [first, second], by } => {
                let from = [self.input(&first, Gives::Masks)?, self.input(&second, Gives::Masks)?];
                let (labels, others) = (self.labels(from[0]), self.labels(from[1]));
                labels.iter().try_for_each(|label| self.label(&others, &label.name).map(drop))?;
                Ok((Step::Intersect { from, by }, labels))
            }
            Written::SplitSides { from, label } => {
                let from = self.input(&from, Gives::Masks)?;
                let mut labels = self.labels(from);
                let position = self.label(&labels, &label)?;
                let sided = [Side::Left, Side::Right].map(|side| labels[position].on_side(side));
                labels.splice(position..=position, sided);
                Ok((Step::SplitSides { from, label }, labels))
            }
            Written::KeepComponents { from, largest, min_ml } => {
                needs((0.0..1e5).contains(&min_ml), "a min_ml from 0 to 100000")?;
                self.changing(&from, |from| Step::KeepComponents {
                    from,
                    largest: largest.map_or(usize::MAX, Into::into),
                    min_ml,
                })
            }
            Written::ClearEnds { from, slices } => {
                self.changing(&from, |from| Step::ClearEnds { from, slices: slices.into() })
            }
            Written::DropIfSmall { from, voxels } => {
                self.changing(&from, |from| Step::DropIfSmall { from, voxels })
            }
            Written::KernelDensity { from, model } => {
                let (from, model) = (
                    self.input(&from, Gives::Masks)?,
                    self.model(&model, |view| view == View::AroundLesion)?,
                );
                let labels = model.manifest.labels[..1].to_vec();
                Ok((Step::KernelDensity { from, model: model.into() }, labels))
            }
        }
    }
}
