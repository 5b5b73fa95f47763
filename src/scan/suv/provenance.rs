//! The account of a series' SUV: checks that need all its slices, and what a reader should know.

use chrono::NaiveDateTime;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::decay::{Rule, seconds_between};
use super::inputs::{Inputs, Vendor};
use super::{Body, Corrections, Injection, SliceFactor, SuvError};

/// No scan can hold more than was injected; the margin is for calibration and scatter.
const MAX_DOSE_SHARE: f64 = 1.5;
/// Instants closer than this change an F-18 SUV by under 0.7%.
const SAME_INSTANT_S: f64 = 60.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    pub unit: String,
    pub rule: String,
    /// From the first slice's rescaled value to body-weight SUV.
    pub factor: f64,
    /// The least and greatest factor over the slices.
    pub factor_range: [f64; 2],
    #[serde(flatten)]
    pub body: Body,
    pub dose_mbq: Option<f64>,
    pub half_life_s: Option<f64>,
    pub injection_time: Option<Injection>,
    pub reference_time: Option<NaiveDateTime>,
    pub uptake_minutes: Option<f64>,
    /// The share of the decayed dose that lies in the scan.
    pub dose_share: Option<f64>,
    /// The values that came from a person and not from the header.
    pub supplied: Vec<String>,
    pub warnings: Vec<String>,
}

impl Provenance {
    /// `total_suv_ml` is the SUV integrated over the scan.
    pub fn of(
        first: &SliceFactor,
        all: &[SliceFactor],
        corrections: &Corrections,
        total_suv_ml: f64,
    ) -> Result<Self, SuvError> {
        check_agreement(first, all)?;
        let Inputs { scale, body, dose_mbq, injection, timing } = &first.used;
        let factors = || all.iter().map(|slice| slice.factor);
        let mut provenance = Self {
            unit: scale.unit.clone(),
            rule: match all
                .iter()
                .filter_map(|slice| slice.rule)
                .map(|rule| rule.to_string())
                .unique()
                .join("; ")
            {
                rules if rules.is_empty() => "SUV as the scanner computed it".into(),
                rules => rules,
            },
            factor: first.factor,
            factor_range: [factors().fold(f64::MAX, f64::min), factors().fold(0.0, f64::max)],
            body: *body,
            dose_mbq: *dose_mbq,
            half_life_s: timing.half_life_s,
            injection_time: *injection,
            reference_time: first.reference,
            uptake_minutes: uptake_minutes(all),
            dose_share: first.rule.and(body.weight_kg).map(|kg| total_suv_ml / (1000.0 * kg)),
            supplied: corrections.names(),
            warnings: timing_warnings(all),
        };
        if let Some(share) = provenance.dose_share.filter(|share| *share > MAX_DOSE_SHARE) {
            if corrections.dose_mbq.is_none() && corrections.injection.is_none() {
                return Err(SuvError::DoseExceeded(share));
            }
            provenance.warnings.push(format!(
                "The scan holds {share:.1} times the decayed dose: check the supplied values."
            ));
        }
        provenance.note_unusual_values();
        Ok(provenance)
    }

    fn note_unusual_values(&mut self) {
        if !self.supplied.is_empty() {
            self.warnings
                .push(format!("Supplied by hand, not read from the images: {}.", self.supplied.join(", ")));
        }
        if let Some(kg) = self.body.weight_kg.filter(|kg| !(30.0..=200.0).contains(kg)) {
            self.warnings
                .push(format!("The weight, {kg} kg, is unusual for an adult; SUV is proportional to it."));
        }
        let short_lived = self.half_life_s.is_some_and(|seconds| (3000.0..8000.0).contains(&seconds));
        if let Some(minutes) =
            self.uptake_minutes.filter(|minutes| short_lived && !(45.0..=120.0).contains(minutes))
        {
            self.warnings.push(format!(
                "Uptake time is {minutes:.0} minutes, outside the usual 45 to 120; compare SUVs with care."
            ));
        }
    }
}

fn check_agreement(first: &SliceFactor, all: &[SliceFactor]) -> Result<(), SuvError> {
    fn same<T: ToString>(
        name: &'static str,
        a: Option<T>,
        b: Option<T>,
        close: fn(&T, &T) -> bool,
    ) -> Result<(), SuvError> {
        let show = |value: Option<T>| value.map_or("none".into(), |value| value.to_string());
        match (&a, &b) {
            (None, None) => Ok(()),
            (Some(a), Some(b)) if close(a, b) => Ok(()),
            _ => Err(SuvError::SlicesDisagree(name, show(a), show(b))),
        }
    }
    let close = |a: &f64, b: &f64| (a / b - 1.0).abs() < 1e-4;
    let first = &first.used;
    all.iter().map(|slice| &slice.used).try_for_each(|other| {
        same("weight in kg", first.body.weight_kg, other.body.weight_kg, close)?;
        same("dose in MBq", first.dose_mbq, other.dose_mbq, close)?;
        same("half-life in s", first.timing.half_life_s, other.timing.half_life_s, close)?;
        same("injection time", first.injection, other.injection, PartialEq::eq)
    })
}

/// From the injection to the first bed's start.
fn uptake_minutes(all: &[SliceFactor]) -> Option<f64> {
    let used = &all.first()?.used;
    let start = all.iter().filter_map(|slice| slice.used.timing.acquisition.or(slice.reference)).min()?;
    let dated = all[0].reference.is_some();
    let injected = used.timing.injected(used.injection?, start, dated).ok()?;
    Some(seconds_between(injected, start) / 60.0)
}

fn timing_warnings(all: &[SliceFactor]) -> Vec<String> {
    let mut warnings = Vec::new();
    let corrected = || all.iter().filter(|slice| slice.rule != Some(Rule::Uncorrected));
    if let Some((earliest, latest)) = corrected().filter_map(|slice| slice.reference).minmax().into_option() {
        let spread = seconds_between(earliest, latest);
        if spread > SAME_INSTANT_S {
            warnings.push(format!(
                "The slices' decay correction times differ by {spread:.0} s; each slice's own was used."
            ));
        }
    }
    let derived =
        || corrected().filter(|slice| matches!(slice.rule, Some(Rule::FrameStart | Rule::FrameMean)));
    let after_series =
        derived().filter_map(|slice| Some(seconds_between(slice.used.timing.series?, slice.reference?)));
    if let Some(seconds) = after_series.reduce(f64::max).filter(|seconds| *seconds > SAME_INSTANT_S) {
        warnings.push(format!(
            "The decay correction time derived from the frames is {seconds:.0} s after the series time."
        ));
    }
    let unknown_vendor =
        |slice: &SliceFactor| !matches!(slice.used.timing.vendor, Vendor::Siemens | Vendor::Philips);
    if derived().any(|slice| slice.rule == Some(Rule::FrameMean) && unknown_vendor(slice)) {
        warnings.push(
            "The decay correction time was derived by a convention that is not confirmed for this scanner."
                .into(),
        );
    }
    warnings
}
