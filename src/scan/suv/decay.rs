//! The instant that a frame's pixels show, and how long before it the tracer was injected.

use std::f64::consts::LN_2;

use chrono::{NaiveDateTime, NaiveTime, TimeDelta};

use super::inputs::{Timing, Vendor};
use super::{Injection, SuvError};

const DAY_S: f64 = 86_400.0;
/// A dynamic scan may start this long before the injection.
const EARLIEST_START_S: f64 = -3600.0;
/// From this half-life on, uptake can last days, so a time of day does not fix the injection.
const LONG_LIVED_S: f64 = 41_400.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Rule {
    #[strum(to_string = "corrected to the injection (ADMIN)")]
    Administration,
    #[strum(to_string = "not decay-corrected: each frame's mean instant")]
    Uncorrected,
    #[strum(to_string = "corrected to the stated date and time")]
    Stated,
    #[strum(to_string = "corrected to the vendor's private scan time")]
    VendorPrivate,
    #[strum(to_string = "corrected to the series time")]
    SeriesTime,
    #[strum(to_string = "corrected to acquisition time less frame reference time")]
    FrameStart,
    #[strum(to_string = "corrected to the frame's mean instant less frame reference time")]
    FrameMean,
}

pub fn seconds_between(from: NaiveDateTime, to: NaiveDateTime) -> f64 {
    (to - from).as_seconds_f64()
}

fn shifted(moment: NaiveDateTime, seconds: f64) -> Result<NaiveDateTime, SuvError> {
    let shift = TimeDelta::microseconds((seconds * 1e6).round() as i64);
    moment.checked_add_signed(shift).ok_or(SuvError::NotFinite)
}

/// `time` on whichever day puts it within twelve hours of `moment`.
pub fn nearest(time: NaiveTime, moment: NaiveDateTime) -> Result<NaiveDateTime, SuvError> {
    let ahead = (time - moment.time()).as_seconds_f64();
    shifted(moment, ahead - DAY_S * (ahead / DAY_S).round())
}

impl Timing {
    pub fn half_life(&self) -> Result<f64, SuvError> {
        self.half_life_s.ok_or(SuvError::HalfLifeMissing)
    }

    /// The share of the activity that is left after `seconds`.
    pub fn remaining(&self, seconds: f64) -> Result<f64, SuvError> {
        Ok(if seconds == 0.0 { 1.0 } else { (-LN_2 * seconds / self.half_life()?).exp() })
    }

    /// When, after the frame's start, the activity equals its average over the frame.
    fn mean_instant_s(&self) -> Result<f64, SuvError> {
        let rate = LN_2 / self.half_life()?;
        let decay = rate * self.frame_duration_s.ok_or(SuvError::FrameDurationMissing)?;
        Ok((decay / -(-decay).exp_m1()).ln() / rate)
    }

    /// The instant for Decay Correction START or NONE.
    pub fn reference(&self) -> Result<(NaiveDateTime, Rule), SuvError> {
        let acquisition = self.acquisition.ok_or(SuvError::AcquisitionTimeMissing);
        match (self.decay_correction.as_str(), self.stated) {
            ("START", Some(stated)) => Ok((stated, Rule::Stated)),
            ("START", None) => self.scan_start(acquisition),
            ("NONE", Some(stated)) => Ok((stated, Rule::Uncorrected)),
            ("NONE", None) => Ok((shifted(acquisition?, self.mean_instant_s()?)?, Rule::Uncorrected)),
            (other, _) => Err(SuvError::DecayCorrectionUnknown(other.to_owned())),
        }
    }

    fn scan_start(
        &self,
        acquisition: Result<NaiveDateTime, SuvError>,
    ) -> Result<(NaiveDateTime, Rule), SuvError> {
        if let Some(private) = self.vendor_private {
            // Anonymisers shift private dates by another amount than public ones, or not at all.
            let start = acquisition.map_or(Ok(private), |acquired| nearest(private.time(), acquired))?;
            return Ok((start, Rule::VendorPrivate));
        }
        let acquisition = acquisition?;
        if let Some(series) = self.series.filter(|series| seconds_between(*series, acquisition).abs() <= 2.0)
        {
            return Ok((series, Rule::SeriesTime));
        }
        let offset = self.frame_reference_s.ok_or(SuvError::FrameReferenceTimeMissing)?;
        if self.vendor == Vendor::Ge || offset == 0.0 {
            return Ok((shifted(acquisition, -offset)?, Rule::FrameStart));
        }
        Ok((shifted(acquisition, self.mean_instant_s()? - offset)?, Rule::FrameMean))
    }

    /// The injection's date and time on the clock of `reference`. A date that a person
    /// `supplied` is taken as it is.
    pub fn injected(
        &self,
        injection: Injection,
        reference: NaiveDateTime,
        supplied: bool,
    ) -> Result<NaiveDateTime, SuvError> {
        let half_life = self.half_life()?;
        let fits = |moment| (EARLIEST_START_S..2.0 * half_life).contains(&seconds_between(moment, reference));
        let same_day = reference.date().and_time(injection.time_of_day());
        let (moment, overnight) = match injection {
            Injection::At(moment) if supplied || fits(moment) => (moment, false),
            _ if half_life >= LONG_LIVED_S => return Err(SuvError::InjectionDateUnknown),
            _ if seconds_between(same_day, reference) < EARLIEST_START_S => {
                (shifted(same_day, -DAY_S)?, true)
            }
            _ => (same_day, false),
        };
        let elapsed = seconds_between(moment, reference);
        let earliest = if self.dynamic || supplied { EARLIEST_START_S } else { 0.0 };
        if elapsed <= earliest {
            return Err(SuvError::InjectionAfterScan(elapsed.abs() / 60.0));
        }
        if elapsed > if overnight && !supplied { 4.0 } else { 10.0 } * half_life {
            return Err(SuvError::UptakeImpossible(elapsed / 3600.0));
        }
        Ok(moment)
    }
}
