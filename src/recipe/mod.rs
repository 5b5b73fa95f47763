//! Recipes: named steps over models, read from TOML and checked whole before any scan is seen.

mod classify;
mod run;
mod segmentation;
mod steps;
mod wiring;
mod written;

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

pub use run::Runner;
pub use segmentation::{Finding, Gate, Segmentation, Surface};

use crate::config::{RECIPE_FILE, parse_toml};
use crate::failure::{AtPath, Failure, reported_as_failure};
use crate::models::{Image, Label, Model, Validation};
use crate::scan::CtNeeds;
use crate::study::Tracer;
use wiring::{Member, Step, Wired};
use written::RecipeFile;

macro_rules! bundled {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../../config/recipes/", $name, ".toml")))),+] };
}
pub const BUNDLED_RECIPES: [(&str, &str); 9] = bundled![
    "organs",
    "lesions",
    "organs-and-spleen",
    "suv4",
    "max41",
    "percist",
    "autopet",
    "two-step",
    "kspc"
];

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum RecipeError {
    #[error("there is no recipe {0:?}; give one from `suvnode models list`, or the path of a .toml file")]
    UnknownRecipe(String),
    #[error("no recipe {0:?} is installed or named by a rule; choose from {1}")]
    RecipeNotInstalled(String, String),
    #[error("{0}: {1}")]
    InvalidRecipe(PathBuf, String),
    #[error("two different recipes are named {0:?}, so their results would collide; rename one")]
    RecipeNameClash(String),
    #[error("{0}; if the tracer is wrong, give it with --tracer or a rule's set_tracer")]
    TracerNotSupported(String),
    #[error("rule {0:?} gives this series no recipe; name one with --recipe, or add a rule of your own")]
    SkippedByRule(String),
    #[error(
        "recipe {0} needs a 3 cm sphere of healthy liver, and the scan shows none; use a recipe with a fixed threshold"
    )]
    NoLiverReference(String),
}
reported_as_failure!(RecipeError);

pub struct Recipe {
    pub name: String,
    /// Empty if its models alone decide.
    tracers: Vec<String>,
    not_assessed: Vec<String>,
    steps: Vec<Wired>,
    /// What the last step can mark.
    pub labels: Vec<Label>,
}

impl Recipe {
    /// A bundled recipe by name, or a file.
    pub fn load(reference: &str) -> Result<Self, Failure> {
        let path = Path::new(reference);
        match BUNDLED_RECIPES.iter().find(|(name, _)| *name == reference) {
            Some((_, text)) => parse_toml::<RecipeFile>(text, path)?.wire(path, None),
            None if reference.ends_with(".toml") || path.is_file() => {
                parse_toml::<RecipeFile>(&fs::read_to_string(path).reading(path)?, path)?
                    .wire(path, path.parent())
            }
            None => Err(RecipeError::UnknownRecipe(reference.to_owned()).into()),
        }
    }

    /// The same, but a recipe that `models pull` left in `models_dir` under this name comes first.
    pub fn find(reference: &str, models_dir: &Path) -> Result<Self, Failure> {
        let installed = models_dir.join(reference).join(RECIPE_FILE);
        Self::load(installed.to_str().filter(|_| installed.is_file()).unwrap_or(reference))
    }

    /// The names of the bundled recipes, and of those in `models_dir`.
    pub fn names(models_dir: &Path) -> Vec<String> {
        let folders = fs::read_dir(models_dir).into_iter().flatten().flatten();
        let installed = folders.filter(|folder| folder.path().join(RECIPE_FILE).is_file());
        let installed = installed
            .filter_map(|folder| folder.file_name().into_string().ok())
            .filter(|name| !name.starts_with('.'));
        BUNDLED_RECIPES
            .iter()
            .map(|(name, _)| (*name).to_owned())
            .chain(installed.sorted())
            .unique()
            .collect()
    }

    /// Loads recipes that will run together, each once.
    pub fn load_all<'a>(
        references: impl IntoIterator<Item = &'a String>,
        models_dir: &Path,
    ) -> Result<Vec<Self>, Failure> {
        references.into_iter().unique().map(|reference| Self::find(reference, models_dir)).collect()
    }

    pub fn check_distinct(recipes: &[&Recipe]) -> Result<(), RecipeError> {
        let clash = recipes.iter().map(|recipe| &recipe.name).duplicates().next();
        clash.map_or(Ok(()), |name| Err(RecipeError::RecipeNameClash(name.clone())))
    }

    /// The recipe that runs `model` and keeps all that it marks.
    pub fn of_model(model: Model) -> Result<Self, RecipeError> {
        let (name, labels) = (model.manifest.name.clone(), model.manifest.labels.clone());
        if model.manifest.view.numbers().is_some() || model.manifest.takes(Image::Mask) {
            return Err(RecipeError::InvalidRecipe(
                name.into(),
                "this model works only in a recipe; give --recipe".into(),
            ));
        }
        let members = vec![Member { model: model.into(), weight: 1.0, mask: None, crop_mm: None }];
        let step = Wired {
            name: name.clone(),
            step: Step::Classify { members, gate: None },
            labels: labels.clone(),
        };
        Ok(Self { name, tracers: Vec::new(), not_assessed: Vec::new(), steps: vec![step], labels })
    }

    pub fn models(&self) -> impl Iterator<Item = &Model> {
        self.steps.iter().flat_map(|wired| wired.step.models()).unique_by(|model| &model.manifest.sha256)
    }

    pub fn ct_needs(recipes: &[&Recipe]) -> CtNeeds {
        let needs = recipes.iter().flat_map(|recipe| recipe.models()).map(|model| model.manifest.ct_needs());
        needs.fold(CtNeeds::default(), |a, b| CtNeeds {
            on_pet: a.on_pet || b.on_pet,
            native: a.native || b.native,
        })
    }

    pub fn is_validated_on_patients(&self) -> bool {
        let is_a_rule = self.steps.iter().any(|wired| matches!(wired.step, Step::Threshold { .. }));
        !is_a_rule && self.models().all(|model| model.manifest.validated_on == Validation::Patients)
    }

    /// Why this recipe does not suit `tracer`, if it does not.
    pub fn objection_to(&self, tracer: Option<&Tracer>) -> Option<String> {
        let suits = |names: &[String]| {
            names.is_empty() || names.iter().any(|name| tracer.is_some_and(|tracer| tracer.is(name)))
        };
        let unsuited = self
            .models()
            .map(|model| &model.manifest.tracers)
            .chain([&self.tracers])
            .find(|names| !suits(names))?;
        let actual = tracer.map_or("an unnamed tracer", |tracer| &tracer.name);
        Some(format!(
            "recipe {} was made for {}, and this scan is of {actual}",
            self.name,
            unsuited.join(" or ")
        ))
    }
}
