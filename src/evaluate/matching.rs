//! Decides which of a prediction's structures are compared with which of the reference's.

use std::convert::Infallible;
use std::str::FromStr;

use itertools::Itertools;

use super::EvaluationError;
use super::masks::{MaskFile, Structure};
use crate::failure::Failure;
use crate::models::Vocabulary;

/// `NAME`, or `PREDICTED=REFERENCE`. Each side lists names or numbers, parted by commas.
#[derive(Clone)]
pub struct Choice {
    text: String,
    sides: [Vec<String>; 2],
}

impl FromStr for Choice {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let sides: [&str; 2] = text.split_once('=').unwrap_or((text, text)).into();
        Ok(Self {
            text: text.to_owned(),
            sides: sides.map(|side| side.split(',').map(|name| name.trim().to_owned()).collect()),
        })
    }
}

/// Positions in each file's structures.
pub struct Match {
    pub label: String,
    pub predicted: Vec<usize>,
    pub reference: Vec<usize>,
}

/// `Lesion_01`, `Lesion_Rest` and `Lesion_All` are parts of `Lesion`.
fn group(structure: &Structure) -> String {
    let Some(name) = &structure.name else {
        return structure.number.to_string();
    };
    let is_part = |ending: &str| {
        ["Rest", "All"].contains(&ending) || (ending.len() == 2 && ending.parse::<u8>().is_ok())
    };
    name.rsplit_once('_')
        .filter(|(_, ending)| is_part(ending))
        .map_or(name.as_str(), |(stem, _)| stem)
        .to_owned()
}

/// Each structure's label: its usual name, unless two groups would then share one.
fn labels(file: &MaskFile, vocabulary: &Vocabulary) -> Vec<String> {
    let usual = |group: &String| vocabulary.known(1, group).map(|label| label.name);
    let groups = file.structures.iter().map(group).collect_vec();
    let shared = groups.iter().unique().filter_map(usual).duplicates().collect_vec();
    groups
        .iter()
        .map(|group| usual(group).filter(|name| !shared.contains(name)).unwrap_or(group.clone()))
        .collect()
}

pub fn matches(
    predicted: &MaskFile,
    reference: &MaskFile,
    choices: &[Choice],
) -> Result<Vec<Match>, Failure> {
    let (files, vocabulary) = ([predicted, reference], Vocabulary::built_in()?);
    let mut labels = files.map(|file| labels(file, &vocabulary));
    if !choices.is_empty() {
        let chosen = |side: usize, choice: &Choice| {
            let answers = files[side].structures.iter().zip(&labels[side]).positions(|(structure, label)| {
                let unsided =
                    label.strip_suffix("_L").or(label.strip_suffix("_R")).unwrap_or(label).to_owned();
                let names = [
                    structure.number.to_string(),
                    structure.name.clone().unwrap_or_default(),
                    group(structure),
                    label.clone(),
                    unsided,
                ];
                choice.sides[side]
                    .iter()
                    .cartesian_product(&names)
                    .any(|(wanted, name)| wanted == "*" || wanted.eq_ignore_ascii_case(name))
            });
            answers.collect()
        };
        let matched = |choice: &Choice| Match {
            label: choice.text.clone(),
            predicted: chosen(0, choice),
            reference: chosen(1, choice),
        };
        return Ok(choices.iter().map(matched).collect());
    }
    if files.iter().any(|file| file.is_nameless) {
        for (file, labels) in files.iter().zip(&mut labels) {
            if file.extent.is_some() {
                *labels = file.structures.iter().map(|structure| structure.number.to_string()).collect();
            } else if labels.iter().all_equal() {
                labels.fill("1".into());
            } else {
                return Err(Seen::mismatch(&[Seen::of(predicted, reference, Vec::new())]).into());
            }
        }
    }
    let having = |side: usize, label: &String| {
        labels[side].iter().positions(|own| own.eq_ignore_ascii_case(label)).collect()
    };
    let distinct = labels.iter().rev().flatten().unique_by(|label| label.to_ascii_lowercase());
    Ok(distinct
        .map(|label| Match { label: label.clone(), predicted: having(0, label), reference: having(1, label) })
        .collect())
}

/// What one case had, kept to tell a mismatch of names from a poor prediction.
pub struct Seen {
    groups: [Vec<String>; 2],
    matches: Vec<Match>,
}

impl Seen {
    pub fn of(predicted: &MaskFile, reference: &MaskFile, matches: Vec<Match>) -> Self {
        Self {
            groups: [predicted, reference].map(|file| file.structures.iter().map(group).unique().collect()),
            matches,
        }
    }

    fn mismatch(cases: &[Self]) -> EvaluationError {
        let [predicted, reference] = [0, 1].map(|side| {
            format!("[{}]", cases.iter().flat_map(|case| &case.groups[side]).unique().join(", "))
        });
        EvaluationError::LabelsDoNotMatch(predicted, reference)
    }
}

/// A Dice of zero must mean a miss, and never a name that was spelt another way.
pub fn check(cases: &[Seen], choices: &[Choice]) -> Result<(), EvaluationError> {
    let matches = || cases.iter().flat_map(|case| &case.matches);
    let marks = |side: usize| cases.iter().any(|case| !case.groups[side].is_empty());
    let is_met = |label: &String| {
        let has = |side: fn(&Match) -> &Vec<usize>| {
            matches().any(|matched| matched.label == *label && !side(matched).is_empty())
        };
        [has(|matched| &matched.predicted), has(|matched| &matched.reference)]
    };
    let fits = match choices {
        [] => {
            !(marks(0) && marks(1))
                || matches().map(|matched| &matched.label).unique().any(|label| is_met(label) == [true; 2])
        }
        _ => choices.iter().all(|choice| match is_met(&choice.text) {
            // Where the two sides are spelt differently, each may be mistyped.
            [predicted, reference] if choice.sides[0] != choice.sides[1] => {
                (predicted || !marks(0)) && (reference || !marks(1))
            }
            [predicted, reference] => reference || (predicted && !marks(1)) || !(marks(0) || marks(1)),
        }),
    };
    if fits { Ok(()) } else { Err(Seen::mismatch(cases)) }
}
