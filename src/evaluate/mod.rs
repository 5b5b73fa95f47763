//! Scores masks against a reference. docs/evaluation.md defines each figure.

mod cases;
mod contours;
mod masks;
mod matching;
mod metrics;
mod seg;
pub mod statistics;
mod summary;

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;

pub use matching::Choice;
pub use metrics::{METRICS, Scores};
pub use summary::{Comparison, Estimate, LabelSummary};

use crate::failure::{Failure, reported_as_failure};
use masks::MaskFile;

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum EvaluationError {
    #[error("{0} cannot be scored: {1}; give a NIfTI label map, a SEG or an RTSTRUCT")]
    NotAMask(PathBuf, String),
    #[error(
        "the cases do not pair up: {0}; give two files, or two folders whose entries have the same names"
    )]
    CasesDoNotPair(String),
    #[error("{0} and {1} are not of the same scan: {2}; check that the cases are paired rightly")]
    DifferentScans(PathBuf, PathBuf, &'static str),
    #[error(
        "the prediction has {0} and the reference has {1}; say which to compare, as in --label PREDICTED=REFERENCE"
    )]
    LabelsDoNotMatch(String, String),
}
reported_as_failure!(EvaluationError);

#[derive(Serialize)]
pub struct Case {
    pub name: String,
    pub labels: Vec<LabelScores>,
}

#[derive(Serialize)]
pub struct LabelScores {
    pub label: String,
    #[serde(flatten)]
    pub scores: Scores,
}

#[derive(Serialize)]
pub struct Evaluation {
    pub labels: Vec<LabelSummary>,
    /// Against the other method, if one was given.
    pub comparisons: Vec<Comparison>,
    pub cases: Vec<Case>,
}

/// One method's results: a file or a folder, and the recipe to take from folders that `segment` wrote.
#[derive(Clone, Copy)]
pub struct Method<'a> {
    pub path: &'a Path,
    pub recipe: &'a str,
}

pub fn evaluate(
    method: Method,
    reference: &Path,
    other: Option<Method>,
    choices: &[Choice],
) -> Result<Evaluation, Failure> {
    let mut cases = score(method, reference, choices)?;
    let mut others = other.map(|other| score(other, reference, choices)).transpose()?;
    // A label that a case lacks on both sides still counts there, as no false volume.
    let labels = (cases.iter().chain(others.iter().flatten()))
        .flat_map(|case| &case.labels)
        .map(|scored| scored.label.clone())
        .unique()
        .collect_vec();
    for case in cases.iter_mut().chain(others.iter_mut().flatten()) {
        let of = |label: &String| {
            case.labels.iter().find(|scored| scored.label == *label).map(|scored| scored.scores)
        };
        case.labels = (labels.iter())
            .map(|label| LabelScores {
                label: label.clone(),
                scores: of(label).unwrap_or(Scores::of(None, None)),
            })
            .collect();
    }
    let column =
        |cases: &[Case], index: usize| cases.iter().map(|case| case.labels[index].scores).collect_vec();
    let summaries =
        labels.par_iter().enumerate().map(|(index, label)| LabelSummary::of(label, &column(&cases, index)));
    let comparisons =
        others.iter().cartesian_product(labels.iter().enumerate()).flat_map(|(others, (index, label))| {
            Comparison::all(label, &column(&cases, index), &column(others, index))
        });
    Ok(Evaluation { labels: summaries.collect(), comparisons: comparisons.collect(), cases })
}

fn score(method: Method, reference: &Path, choices: &[Choice]) -> Result<Vec<Case>, Failure> {
    let scored = cases::pair(method, reference)?.into_par_iter().map(|pair| {
        let [predicted, reference] =
            [&pair.prediction, &pair.reference].map(|path| MaskFile::read(path.as_deref()));
        let (predicted, reference) = (predicted?, reference?);
        let grid = masks::common_grid(&predicted, &reference)?;
        let matches = matching::matches(&predicted, &reference, choices)?;
        let labels = matches.iter().map(|matched| {
            let sides = [(&predicted, &matched.predicted), (&reference, &matched.reference)];
            let [predicted, reference] = sides.map(|(file, structures)| file.region(structures, &grid?));
            LabelScores {
                label: matched.label.clone(),
                scores: Scores::of(predicted.as_ref(), reference.as_ref()),
            }
        });
        Ok((
            Case { name: pair.name, labels: labels.collect() },
            matching::Seen::of(&predicted, &reference, matches),
        ))
    });
    let (cases, seen): (Vec<_>, Vec<_>) = scored.collect::<Result<Vec<_>, Failure>>()?.into_iter().unzip();
    matching::check(&seen, choices)?;
    Ok(cases)
}
