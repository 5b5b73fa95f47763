//! One label's figures over all cases, and its comparison between two methods.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::statistics::{interval, mean, paired_t, wilcoxon};
use super::{METRICS, Scores};

#[derive(Clone, Copy, Serialize)]
pub struct Estimate {
    pub value: Option<f64>,
    pub interval_95: Option<[f64; 2]>,
    /// Those in which the figure is defined.
    pub cases: usize,
}

impl Estimate {
    fn of<T: Copy>(cases: &[T], statistic: impl Fn(&[T]) -> Option<f64>) -> Self {
        Self { value: statistic(cases), interval_95: interval(cases, statistic), cases: cases.len() }
    }

    fn mean(values: &[f64]) -> Self {
        Self::of(values, |values| mean(values.iter().copied()))
    }
}

#[derive(Serialize)]
pub struct LabelSummary {
    pub label: String,
    /// As if all cases were one image.
    pub aggregated_dice: Estimate,
    /// By the names in [`METRICS`].
    #[serde(flatten)]
    pub means: BTreeMap<&'static str, Estimate>,
}

impl LabelSummary {
    pub(super) fn of(label: &str, cases: &[Scores]) -> Self {
        let volumes =
            cases.iter().map(|case| (case.overlap_ml, case.predicted_ml + case.reference_ml)).collect_vec();
        let aggregated_dice = Estimate::of(&volumes, |volumes| {
            let (overlap, both) =
                volumes.iter().fold((0.0, 0.0), |sums, case| (sums.0 + case.0, sums.1 + case.1));
            (both > 0.0).then(|| 2.0 * overlap / both)
        });
        let means = METRICS
            .map(|(name, figure)| (name, Estimate::mean(&cases.iter().filter_map(figure).collect_vec())));
        Self { label: label.to_owned(), aggregated_dice, means: means.into() }
    }
}

#[derive(Serialize)]
pub struct Comparison {
    pub label: String,
    pub metric: &'static str,
    /// This method's figure minus the other's, over the cases in which both are defined.
    pub difference: Estimate,
    pub t_test_p: Option<f64>,
    pub wilcoxon_p: Option<f64>,
}

impl Comparison {
    pub(super) fn all(label: &str, own: &[Scores], others: &[Scores]) -> [Self; METRICS.len()] {
        METRICS.map(|(metric, figure)| {
            let differences = own
                .iter()
                .zip(others)
                .filter_map(|(own, other)| Some(figure(own)? - figure(other)?))
                // Differences that are equal but for rounding must tie in rank.
                .map(|difference| (difference * 1e9).round() / 1e9)
                .collect_vec();
            Self {
                label: label.to_owned(),
                metric,
                difference: Estimate::mean(&differences),
                t_test_p: paired_t(&differences),
                wilcoxon_p: wilcoxon(&differences),
            }
        })
    }
}
