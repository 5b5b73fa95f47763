//! A recipe file, and the checks that make its steps fit together.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;

use super::{Recipe, RecipeError};
use crate::failure::Failure;
use crate::models::{Label, Model, Side, is_plain_name};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecipeFile {
    name: String,
    steps: Vec<Written>,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case", deny_unknown_fields)]
enum Written {
    Predict {
        name: String,
        model: String,
    },
    Average {
        name: String,
        from: Vec<String>,
    },
    Classify {
        name: String,
        from: String,
        labels: Option<Vec<String>>,
    },
    Merge {
        name: String,
        from: Vec<String>,
    },
    SplitSides {
        name: String,
        from: String,
        label: String,
    },
    KeepComponents {
        name: String,
        from: String,
        largest: Option<std::num::NonZeroUsize>,
        #[serde(default)]
        min_ml: f64,
    },
}

/// Models, each with its weight in a mean of probabilities.
pub type Ensemble = Vec<(Arc<Model>, f32)>;

/// `from` is the position of an earlier step that gives masks. Scores are not worked out until they
/// are classified, so that one model's need never be held for a whole volume.
pub enum Step {
    Scores(Ensemble),
    Classify { models: Ensemble, labels: Vec<Label> },
    Merge { from: Vec<usize> },
    SplitSides { from: usize, label: String },
    KeepComponents { from: usize, largest: usize, min_ml: f64 },
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Gives {
    Scores,
    Masks,
}

struct Wired {
    name: String,
    gives: Gives,
    labels: Vec<Label>,
    step: Step,
}

impl RecipeFile {
    pub fn wire(self, path: &Path) -> Result<Recipe, Failure> {
        let invalid = |problem: String| invalid(path, problem);
        if !is_plain_name(&self.name) {
            return Err(invalid(
                "the name must be 1 to 40 ASCII letters, digits, spaces, dots, - or _".into(),
            ));
        }
        let mut wired: Vec<Wired> = Vec::new();
        for written in self.steps {
            let next = connect(written, &wired, path)?;
            if wired.iter().any(|earlier| earlier.name == next.name) {
                return Err(invalid(format!("two steps are named {:?}; give each its own name", next.name)));
            }
            wired.push(next);
        }
        match wired.last() {
            Some(last) if last.gives == Gives::Masks => {
                let labels = last.labels.clone();
                Ok(Recipe {
                    name: self.name,
                    labels,
                    steps: wired.into_iter().map(|wired| wired.step).collect(),
                })
            }
            _ => Err(invalid("the last step must give masks; add a classify step".into())),
        }
    }
}

fn invalid(path: &Path, problem: String) -> Failure {
    RecipeError::InvalidRecipe(path.to_owned(), problem).into()
}

fn connect(written: Written, earlier: &[Wired], path: &Path) -> Result<Wired, Failure> {
    let invalid = |problem: String| invalid(path, problem);
    let input =
        |name: &str, needs: Gives| match earlier.iter().enumerate().find(|(_, step)| step.name == name) {
            Some((position, step)) if step.gives == needs => Ok((position, step.labels.clone())),
            Some((_, step)) => {
                Err(invalid(format!("step {name:?} gives {}, where {needs} are needed", step.gives)))
            }
            None => Err(invalid(format!("no earlier step is named {name:?}"))),
        };
    let label = |labels: &[Label], name: &str| {
        let known = || labels.iter().map(|label| label.name.as_str()).collect::<Vec<_>>().join(", ");
        labels
            .iter()
            .position(|label| label.name == name)
            .ok_or_else(|| invalid(format!("there is no label {name:?}; choose from {}", known())))
    };
    let ensemble = |position: usize| match &earlier[position].step {
        Step::Scores(models) => models.clone(),
        _ => Vec::new(),
    };
    let (name, gives, labels, step) = match written {
        Written::Predict { name, model } => {
            let model = Model::find(&model, path.parent().unwrap_or(path))?;
            (name, Gives::Scores, model.manifest.labels.clone(), Step::Scores(vec![(model.into(), 1.0)]))
        }
        Written::Average { name, from } => {
            let inputs = from.iter().map(|name| input(name, Gives::Scores)).collect::<Result<Vec<_>, _>>()?;
            let (from, labels): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
            let share = 1.0 / from.len() as f32;
            let models: Ensemble =
                from.into_iter().flat_map(ensemble).map(|(model, weight)| (model, weight * share)).collect();
            if labels.is_empty()
                || !labels.iter().all_equal()
                || !models.iter().map(|(model, _)| model.manifest.output).all_equal()
            {
                return Err(invalid(format!("step {name:?} needs one or more inputs with the same labels")));
            }
            (name, Gives::Scores, labels[0].clone(), Step::Scores(models))
        }
        Written::Merge { name, from } => {
            let inputs = from.iter().map(|name| input(name, Gives::Masks)).collect::<Result<Vec<_>, _>>()?;
            let (from, labels): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
            let labels = labels.concat();
            if labels.is_empty()
                || labels.len() > u8::MAX.into()
                || !labels.iter().map(|label| &label.name).all_unique()
            {
                return Err(invalid(format!("step {name:?} needs 1 to 255 labels, each with its own name")));
            }
            (name, Gives::Masks, labels, Step::Merge { from })
        }
        Written::Classify { name, from, labels: wanted } => {
            let (from, mut labels) = input(&from, Gives::Scores)?;
            if let Some(wanted) = wanted {
                wanted.iter().try_for_each(|name| label(&labels, name).map(drop))?;
                labels.retain(|label| wanted.contains(&label.name));
            }
            if labels.is_empty() {
                return Err(invalid(format!("step {name:?} keeps no label")));
            }
            (name, Gives::Masks, labels.clone(), Step::Classify { models: ensemble(from), labels })
        }
        Written::SplitSides { name, from, label: paired } => {
            let (from, mut labels) = input(&from, Gives::Masks)?;
            let position = label(&labels, &paired)?;
            let sided = [Side::Left, Side::Right].map(|side| labels[position].on_side(side));
            labels.splice(position..=position, sided);
            (name, Gives::Masks, labels, Step::SplitSides { from, label: paired })
        }
        Written::KeepComponents { name, from, largest, min_ml } => {
            if !(0.0..1e5).contains(&min_ml) {
                return Err(invalid(format!("step {name:?} needs a min_ml from 0 to 100000")));
            }
            let (from, labels) = input(&from, Gives::Masks)?;
            (
                name,
                Gives::Masks,
                labels,
                Step::KeepComponents { from, largest: largest.map_or(usize::MAX, Into::into), min_ml },
            )
        }
    };
    Ok(Wired { name, gives, labels, step })
}
