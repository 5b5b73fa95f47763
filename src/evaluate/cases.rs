//! Pairs each reference with its prediction.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{EvaluationError, Method};
use crate::failure::{AtPath, Failure};
use crate::results::{REPORT_FILE, Report};

const ENDINGS: [&str; 4] = [".nii.gz", ".nii", ".seg.dcm", ".dcm"];

/// A side is `None` where a recipe ran and marked nothing, which leaves no SEG.
pub struct Pair {
    pub name: String,
    pub prediction: Option<PathBuf>,
    pub reference: Option<PathBuf>,
}

pub fn pair(method: Method, reference: &Path) -> Result<Vec<Pair>, Failure> {
    let unpaired = |why: String| Failure::from(EvaluationError::CasesDoNotPair(why));
    let pair = |name: &str, prediction: &Path, reference: &Path| {
        Ok(Pair {
            name: name.to_owned(),
            prediction: mask_in(prediction, method.recipe)?,
            reference: mask_in(reference, method.recipe)?,
        })
    };
    let is_one_case = |path: &Path| !path.is_dir() || path.join(REPORT_FILE).exists();
    if is_one_case(method.path) || is_one_case(reference) {
        return Ok(vec![pair(&case_name(reference).unwrap_or("case".into()), method.path, reference)?]);
    }
    let (predictions, references) = (entries(method.path)?, entries(reference)?);
    if references.is_empty() {
        return Err(unpaired(format!("{} holds no case", reference.display())));
    }
    let pairs = references.iter().map(|(name, reference)| match predictions.get(name) {
        Some(prediction) => pair(name, prediction, reference),
        None => Err(unpaired(format!("{} has no prediction for {name}", method.path.display()))),
    });
    pairs.collect()
}

fn case_name(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    let ending = ENDINGS.iter().find(|ending| name.to_ascii_lowercase().ends_with(*ending));
    let length = ending.map(|ending| name.len() - ending.len()).or(path.is_dir().then_some(name.len()))?;
    (!name.starts_with('.')).then(|| name[..length].to_owned())
}

fn entries(folder: &Path) -> Result<BTreeMap<String, PathBuf>, Failure> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).reading(folder)? {
        let path = entry.reading(folder)?.path();
        if let Some(twin) = case_name(&path).and_then(|name| found.insert(name, path.clone())) {
            return Err(EvaluationError::CasesDoNotPair(format!(
                "{} and {} name one case",
                twin.display(),
                path.display()
            ))
            .into());
        }
    }
    Ok(found)
}

/// The file itself, a folder's only mask, or `recipe`'s mask in a folder that `segment` wrote.
fn mask_in(path: &Path, recipe: &str) -> Result<Option<PathBuf>, Failure> {
    let lacks = |why: String| Failure::from(EvaluationError::NotAMask(path.to_owned(), why));
    let report = path.join(REPORT_FILE);
    if !path.is_dir() {
        return Ok(Some(path.to_owned()));
    }
    if !report.exists() {
        let only = entries(path)?.into_values().filter(|entry| entry.is_file()).exactly_one();
        return only.map(Some).map_err(|masks| lacks(format!("it holds {} masks, not one", masks.count())));
    }
    let report: Report = serde_json::from_slice(&fs::read(&report).reading(&report)?).reading(&report)?;
    if !report.recipes.iter().any(|ran| ran.name == recipe && ran.skipped.is_none()) {
        let ran = report.recipes.iter().map(|ran| &ran.name).join(", ");
        return Err(lacks(format!("recipe {recipe} did not run there, so choose --recipe from {ran}")));
    }
    let names = [".nii.gz", ".seg.dcm", "+lesions.seg.dcm"].map(|ending| format!("{recipe}{ending}"));
    Ok(names.iter().find(|name| report.files.contains(name)).map(|name| path.join(name)))
}
