//! Values that a person supplies where the header lacks them or has them wrong.

use std::fmt;
use std::str::FromStr;

use chrono::{NaiveDateTime, NaiveTime};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Corrections {
    pub weight_kg: Option<f64>,
    pub height_cm: Option<f64>,
    pub dose_mbq: Option<f64>,
    pub injection: Option<Injection>,
}

impl Corrections {
    /// A weight, height or dose as a person typed it.
    pub fn amount(text: &str) -> Result<f64, &'static str> {
        text.trim()
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite() && *number > 0.0)
            .ok_or("give a number above zero, with a point for decimals")
    }

    /// These corrections, and the `earlier` ones that they do not replace.
    pub fn over(self, earlier: Self) -> Self {
        Self {
            weight_kg: self.weight_kg.or(earlier.weight_kg),
            height_cm: self.height_cm.or(earlier.height_cm),
            dose_mbq: self.dose_mbq.or(earlier.dose_mbq),
            injection: self.injection.or(earlier.injection),
        }
    }

    pub fn names(&self) -> Vec<String> {
        let supplied = [
            self.weight_kg.map(|_| "weight"),
            self.height_cm.map(|_| "height"),
            self.dose_mbq.map(|_| "dose"),
            self.injection.map(|_| "injection time"),
        ];
        supplied.into_iter().flatten().map(str::to_owned).collect()
    }
}

/// When the tracer was given, on the scanner's clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Injection {
    At(NaiveDateTime),
    TimeOfDay(NaiveTime),
}

impl Injection {
    pub fn time_of_day(self) -> NaiveTime {
        match self {
            Self::At(moment) => moment.time(),
            Self::TimeOfDay(time) => time,
        }
    }
}

impl fmt::Display for Injection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::At(moment) => moment.fmt(f),
            Self::TimeOfDay(time) => time.fmt(f),
        }
    }
}

impl FromStr for Injection {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().replace('T', " ");
        let at = |format| NaiveDateTime::parse_from_str(&text, format).ok().map(Self::At);
        let time = |format| NaiveTime::parse_from_str(&text, format).ok().map(Self::TimeOfDay);
        (["%F %T%.f", "%F %R", "%Y%m%d%H%M%S%.f"].into_iter().find_map(at))
            .or_else(|| ["%T%.f", "%R", "%H%M%S%.f"].into_iter().find_map(time))
            .ok_or("give HH:MM[:SS] or YYYY-MM-DD HH:MM[:SS], on the scanner's 24-hour clock")
    }
}
