//! Recipes: named steps over models, read from TOML and checked whole before any scan is seen.

mod run;
mod steps;
mod wiring;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

pub use run::{Finding, Runner, Segmentation};

use crate::config::parse_toml;
use crate::failure::{AtPath, Failure, reported_as_failure};
use crate::models::{Label, Model, Validation};
use crate::scan::CtNeeds;
use crate::study::Tracer;
use wiring::{RecipeFile, Step};

const BUNDLED: [(&str, &str); 2] = [
    ("organs", include_str!("../../config/recipes/organs.toml")),
    ("lesions", include_str!("../../config/recipes/lesions.toml")),
];

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum RecipeError {
    #[error(
        "there is no recipe {0:?}; give organs, lesions, one from `suvnode models list`, or the path of a .toml file"
    )]
    UnknownRecipe(String),
    #[error("{0}: {1}")]
    InvalidRecipe(PathBuf, String),
    #[error("two different recipes are named {0:?}, so their results would collide; rename one")]
    RecipeNameClash(String),
    #[error("{0}; if the tracer is wrong, give it with --tracer or a rule's set_tracer")]
    TracerNotSupported(String),
    #[error("rule {0:?} gives this series no recipe; name one with --recipe, or add a rule of your own")]
    SkippedByRule(String),
}
reported_as_failure!(RecipeError);

pub struct Recipe {
    pub name: String,
    steps: Vec<Step>,
    /// What the last step can mark.
    pub labels: Vec<Label>,
}

impl Recipe {
    /// A bundled recipe by name, or a file.
    pub fn load(reference: &str) -> Result<Self, Failure> {
        let path = Path::new(reference);
        let text = match BUNDLED.iter().find(|(name, _)| *name == reference) {
            Some((_, text)) => (*text).to_owned(),
            None if reference.ends_with(".toml") || path.is_file() => {
                fs::read_to_string(path).reading(path)?
            }
            None => return Err(RecipeError::UnknownRecipe(reference.to_owned()).into()),
        };
        parse_toml::<RecipeFile>(&text, path)?.wire(path)
    }

    /// Loads recipes that will run together, each once.
    pub fn load_all<'a>(references: impl IntoIterator<Item = &'a String>) -> Result<Vec<Self>, Failure> {
        references.into_iter().unique().map(|reference| Self::load(reference)).collect()
    }

    pub fn check_distinct(recipes: &[&Recipe]) -> Result<(), RecipeError> {
        let clash = recipes.iter().map(|recipe| &recipe.name).duplicates().next();
        clash.map_or(Ok(()), |name| Err(RecipeError::RecipeNameClash(name.clone())))
    }

    /// The recipe that runs `model` and keeps all that it marks.
    pub fn of_model(model: Model) -> Self {
        let labels = model.manifest.labels.clone();
        let name = model.manifest.name.clone();
        let steps = vec![Step::Classify { models: vec![(Arc::new(model), 1.0)], labels: labels.clone() }];
        Self { name, steps, labels }
    }

    pub fn models(&self) -> impl Iterator<Item = &Model> {
        let ensembles = self.steps.iter().filter_map(|step| match step {
            Step::Classify { models, .. } => Some(models),
            _ => None,
        });
        ensembles.flatten().map(|(model, _)| &**model).unique_by(|model| &model.manifest.sha256)
    }

    pub fn ct_needs(recipes: &[&Recipe]) -> CtNeeds {
        let needs = recipes.iter().flat_map(|recipe| recipe.models()).map(|model| model.manifest.ct_needs());
        needs.fold(CtNeeds::default(), |a, b| CtNeeds {
            on_pet: a.on_pet || b.on_pet,
            native: a.native || b.native,
        })
    }

    pub fn is_validated_on_patients(&self) -> bool {
        self.models().all(|model| model.manifest.validated_on == Validation::Patients)
    }

    /// Why this recipe does not suit `tracer`, if it does not.
    pub fn objection_to(&self, tracer: Option<&Tracer>) -> Option<String> {
        let suits = |names: &[String]| {
            names.is_empty() || names.iter().any(|name| tracer.is_some_and(|tracer| tracer.is(name)))
        };
        let unsuited = self.models().map(|model| &model.manifest.tracers).find(|names| !suits(names))?;
        let actual = tracer.map_or("an unnamed tracer", |tracer| &tracer.name);
        Some(format!(
            "recipe {} was made for {}, and this scan is of {actual}",
            self.name,
            unsuited.join(" or ")
        ))
    }
}
