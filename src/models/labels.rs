//! From the names that people give their classes to coded labels.

use std::path::Path;

use serde::Deserialize;

use super::{Label, LabelKind, Side};
use crate::config::{ConfigError, parse_toml};
use crate::dicom::Code;

/// SNOMED CT codes of the organs that measurements are compared with.
pub const LIVER: &str = "10200004";
pub const SPLEEN: &str = "78961009";
pub const AORTA: &str = "15825003";

#[derive(Deserialize)]
pub struct Vocabulary {
    terms: Vec<Term>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Term {
    name: String,
    #[serde(with = "serde_regex")]
    written: regex::Regex,
    sct: String,
    meaning: Option<String>,
    kind: Option<LabelKind>,
    colour: [u8; 3],
}

impl Vocabulary {
    pub fn built_in() -> Result<Self, ConfigError> {
        parse_toml(include_str!("../../config/labels.toml"), Path::new("labels.toml"))
    }

    /// `None` if no term is written like `name`.
    pub fn known(&self, channel: u8, name: &str) -> Option<Label> {
        let lower = name.to_lowercase();
        let words: Vec<_> =
            lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let term = |words: &[&str]| self.terms.iter().find(|term| term.written.is_match(&words.join(" ")));
        let side = |word: &str| match word {
            "left" | "l" => Some(Side::Left),
            "right" | "r" => Some(Side::Right),
            _ => None,
        };
        // The left ventricle is a term of its own, and not the left one of a pair.
        let (term, side) = term(&words).map(|term| (term, None)).or_else(|| {
            let unsided: Vec<_> = words.iter().copied().filter(|word| side(word).is_none()).collect();
            Some((term(&unsided)?, words.iter().find_map(|word| side(word))))
        })?;
        let label = Label {
            channel,
            name: term.name.clone(),
            kind: term.kind.unwrap_or(LabelKind::Organ),
            code: Code::new("SCT", &term.sct, term.meaning.as_ref().unwrap_or(&term.name)),
            side: None,
            gross: false,
            colour: term.colour,
        };
        Some(side.map_or(label.clone(), |side| label.on_side(side)))
    }

    /// Labels with distinct names. A name that is not known is kept, as an organ of unspecified tissue.
    pub fn labels(&self, classes: &[(u8, String)]) -> Vec<Label> {
        let plain = |name: &str| {
            let text: String =
                name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(34).collect();
            Some(text.trim_start_matches('_').to_owned())
                .filter(|text| !text.is_empty())
                .unwrap_or("Class".into())
        };
        let mut labels: Vec<Label> = classes
            .iter()
            .map(|(channel, name)| {
                self.known(*channel, name).unwrap_or_else(|| Label {
                    channel: *channel,
                    name: plain(name),
                    kind: LabelKind::Organ,
                    code: Code::new("SCT", "85756007", "Tissue"),
                    side: None,
                    gross: false,
                    colour: [67, 137, 211].map(|step: u8| 60 + channel.wrapping_mul(step) % 180),
                })
            })
            .collect();
        let shared: Vec<_> = labels
            .iter()
            .map(|label| labels.iter().filter(|other| other.name == label.name).count() > 1)
            .collect();
        for ((label, (_, written)), _) in
            labels.iter_mut().zip(classes).zip(shared).filter(|(_, shared)| *shared)
        {
            label.name = format!("{}_{}", plain(written), label.channel);
        }
        labels
    }
}
