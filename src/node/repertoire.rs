//! The recipes that this machine can run, so that its workers leave other jobs to other machines.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{PoisonError, RwLock};

use itertools::Itertools;

use crate::config::Config;
use crate::recipe::{BUNDLED_RECIPES, Recipe};

pub struct Repertoire {
    held: RwLock<BTreeSet<String>>,
    models_dir: PathBuf,
    /// Each rule's recipes, to be checked and warmed up at the start.
    pub of_rules: Vec<Vec<String>>,
    /// With its own database no other worker can come, so a job that lacks a model must fail.
    takes_any: bool,
}

impl Repertoire {
    /// A process with every role must hold all that its rules name. A worker among others need not.
    pub fn new(config: &Config, has_every_role: bool) -> Self {
        let mut repertoire = Self {
            held: RwLock::new(BUNDLED_RECIPES.iter().map(|(name, _)| (*name).to_owned()).collect()),
            models_dir: config.models_dir.clone(),
            of_rules: config.rules.iter().map(|rule| rule.recipes.clone()).collect(),
            takes_any: config.database.url.is_none(),
        };
        if !has_every_role {
            let lacking = repertoire
                .of_rules
                .iter()
                .flatten()
                .unique()
                .filter(|recipe| !repertoire.holds(recipe))
                .cloned()
                .collect_vec();
            repertoire
                .of_rules
                .iter_mut()
                .for_each(|recipes| recipes.retain(|recipe| !lacking.contains(recipe)));
        }
        repertoire.add(repertoire.of_rules.concat());
        repertoire
    }

    /// One that is here and broken counts, so that its jobs fail with the cause.
    fn holds(&self, recipe: &str) -> bool {
        let is_absent = |code: &str| ["unknown-recipe", "cannot-read"].contains(&code);
        !Recipe::find(recipe, &self.models_dir).is_err_and(|failure| is_absent(&failure.code))
    }

    fn add(&self, recipes: Vec<String>) {
        self.held.write().unwrap_or_else(PoisonError::into_inner).extend(recipes);
    }

    /// Takes on those of `wanted`, and of the installed recipes, that have come since the last look.
    pub fn look_for(&self, wanted: Vec<String>) {
        let held = self.held();
        let new =
            wanted.into_iter().chain(Recipe::names(&self.models_dir)).filter(|recipe| !held.contains(recipe));
        self.add(new.filter(|recipe| self.holds(recipe)).collect());
    }

    pub fn held(&self) -> Vec<String> {
        self.held.read().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    /// What a job may need for a worker here to claim it; `None` if anything.
    pub fn claimable(&self) -> Option<Vec<String>> {
        (!self.takes_any).then(|| self.held())
    }
}
