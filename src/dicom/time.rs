//! DICOM dates and times (PS3.5 6.2), with the separators that older scanners still write.

use chrono::{FixedOffset, NaiveDate, NaiveDateTime, NaiveTime};

/// A DT value: a wall-clock time, and its zone if it states one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    pub local: NaiveDateTime,
    pub zone: Option<FixedOffset>,
}

impl Moment {
    /// `None` unless the value goes at least to the minute.
    pub fn parse(text: &str) -> Option<Self> {
        let (date, rest) = text.split_at_checked(8)?;
        let (time, zone) = rest.split_at(rest.find(['+', '-']).unwrap_or(rest.len()));
        Some(Self { zone: zone.parse().ok(), ..Self::from_parts(date, time)? })
    }

    pub fn from_parts(date: &str, time: &str) -> Option<Self> {
        let date = NaiveDate::parse_from_str(&date.replace(['.', '-'], ""), "%Y%m%d").ok()?;
        Some(Self { local: date.and_time(parse_time(time)?), zone: None })
    }

    /// What a clock in `zone` showed. Without both zones the time is taken as written.
    pub fn on_clock(self, zone: Option<FixedOffset>) -> NaiveDateTime {
        match (self.zone, zone) {
            (Some(own), Some(wanted)) => self.local - own + wanted,
            _ => self.local,
        }
    }
}

pub fn parse_time(text: &str) -> Option<NaiveTime> {
    let digits = text.trim().trim_end_matches('.').replace(':', "");
    let format = match digits.find('.').unwrap_or(digits.len()) {
        4 => "%H%M",
        6 => "%H%M%S%.f",
        _ => return None,
    };
    NaiveTime::parse_from_str(&digits, format).ok()
}
