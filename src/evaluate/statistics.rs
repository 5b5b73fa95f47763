//! Intervals and paired tests, by the same rules as SciPy's defaults.

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

const RESAMPLES: usize = 10_000;

pub fn mean(values: impl ExactSizeIterator<Item = f64>) -> Option<f64> {
    let count = values.len();
    (count > 0).then(|| values.sum::<f64>() / count as f64)
}

/// Linear between the two nearest ranks. `values` must not be empty.
pub fn percentile(values: &mut [f64], share: f64) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    let rank = share * (values.len() - 1) as f64;
    let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}

/// The 95% percentile bootstrap interval of `statistic`, from a fixed seed. It needs two cases.
pub fn interval<T: Copy>(cases: &[T], statistic: impl Fn(&[T]) -> Option<f64>) -> Option<[f64; 2]> {
    let mut random = StdRng::seed_from_u64(0);
    let mut resample = || cases.iter().map(|_| cases[random.random_range(..cases.len())]).collect_vec();
    let mut estimates =
        (0..RESAMPLES).take_while(|_| cases.len() > 1).filter_map(|_| statistic(&resample())).collect_vec();
    (!estimates.is_empty()).then(|| [0.025, 0.975].map(|share| percentile(&mut estimates, share)))
}

/// The two-sided p value. `None` if the differences do not vary.
pub fn paired_t(differences: &[f64]) -> Option<f64> {
    let (mean, count) = (mean(differences.iter().copied())?, differences.len() as f64);
    let variance =
        differences.iter().map(|difference| (difference - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let distribution = StudentsT::new(0.0, 1.0, count - 1.0).ok().filter(|_| variance > 0.0)?;
    Some(2.0 * distribution.sf(mean.abs() / (variance / count).sqrt()))
}

/// The signed-rank test's two-sided p value. Zeros are dropped, so it is `None` if all are.
pub fn wilcoxon(differences: &[f64]) -> Option<f64> {
    let by_size = differences
        .iter()
        .filter(|value| **value != 0.0)
        .sorted_by(|a, b| a.abs().total_cmp(&b.abs()))
        .collect_vec();
    // Doubled, so that the mean rank of a tie is a whole number.
    let mut ranks = Vec::new();
    for tie in by_size.chunk_by(|a, b| a.abs() == b.abs()) {
        ranks.extend(std::iter::repeat_n(2 * ranks.len() + tie.len() + 1, tie.len()));
    }
    let total = ranks.iter().copied().sum1::<usize>()?;
    let positive: usize =
        ranks.iter().zip(&by_size).filter(|(_, value)| ***value > 0.0).map(|(rank, _)| rank).sum();
    let lesser = positive.min(total - positive);
    let is_untied = ranks.iter().dedup().count() == differences.len();
    let tail = if differences.len() <= if is_untied { 50 } else { 13 } {
        let mut chances = vec![0.0; total + 1];
        chances[0] = 1.0;
        for rank in ranks {
            for sum in (0..=total).rev() {
                chances[sum] = (chances[sum] + sum.checked_sub(rank).map_or(0.0, |rest| chances[rest])) / 2.0;
            }
        }
        chances[..=lesser].iter().sum()
    } else {
        let deviation = ranks.iter().map(|rank| (*rank as f64).powi(2)).sum::<f64>().sqrt() / 2.0;
        Normal::standard().cdf((lesser as f64 - total as f64 / 2.0) / deviation)
    };
    Some(f64::min(2.0 * tail, 1.0))
}
