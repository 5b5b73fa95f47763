//! Which radiopharmaceutical a PET shows.

use serde::{Deserialize, Serialize};

use crate::dicom::{Attributes, Charset, DataSet, Frame, tags};

const FLUORINE_18_HALF_LIFE_S: f64 = 6586.2;

/// Each tracer's codes (PS3.16 CID 4021, with the retired SNOMED forms) and the words that name it.
/// FDG comes last, since sites type another tracer over an FDG protocol and not the reverse.
const KNOWN: [(&str, &[&str], &[&str]); 3] = [
    (
        "PSMA",
        &["126758", "126759", "C118961", "C116352", "C96234"],
        &[
            "PSMA",
            "DCFPYL",
            "DCFBC",
            "FOLASTAT",
            "PYLARIFY",
            "PYLCLARI",
            "GOZETOTIDE",
            "ILLUCCIX",
            "LOCAMETZ",
            "POSLUMA",
        ],
    ),
    ("DOTATATE", &[], &["DOTATATE"]),
    ("FDG", &["35321007", "C-B1031", "Y-X1743"], &["FDG", "DEOXYGLU", "DESOXYGLU", "DEOXYDGLU", "DESOXIGLU"]),
];
/// What scanners write when nobody named the tracer.
const PLACEHOLDERS: [&str; 12] = [
    "",
    "SOLUTION",
    "OTHER",
    "UNKNOWN",
    "NONE",
    "NA",
    "F",
    "FLUORINE",
    "GA",
    "GALLIUM",
    "ANONYMOUS",
    "ANONYMIZED",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TracerSource {
    Code,
    Text,
    /// An unnamed F-18 tracer, taken as FDG.
    Assumed,
    Supplied,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tracer {
    pub name: String,
    pub source: TracerSource,
}

impl Tracer {
    pub fn supplied(name: &str) -> Self {
        let name = known_by_text(name).unwrap_or(name.trim()).to_owned();
        Self { name, source: TracerSource::Supplied }
    }

    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(&Self::supplied(name).name)
    }

    /// `None` if the tracer is unnamed and is not F-18.
    pub fn read(dataset: &DataSet) -> Option<Self> {
        let described = known_by_text(&Charset::of(dataset).text(dataset, tags::SERIES_DESCRIPTION));
        // A scanner that does not list a tracer is told FDG, and the description has the truth.
        match (Self::of_radiopharmaceutical(dataset), described) {
            (Some(stated), None | Some("FDG")) if stated.source != TracerSource::Assumed => Some(stated),
            (Some(stated), _) if !stated.is("FDG") => Some(stated),
            (_, Some(name)) => Some(Self { name: name.to_owned(), source: TracerSource::Text }),
            (assumed, None) => assumed,
        }
    }

    fn of_radiopharmaceutical(dataset: &DataSet) -> Option<Self> {
        let (frame, charset) = (Frame::new(dataset, 0), Charset::of(dataset));
        let drug = frame.item(tags::RADIOPHARMACEUTICAL_INFORMATION_SEQUENCE)?;
        let code = drug.item(tags::RADIOPHARMACEUTICAL_CODE_SEQUENCE);
        let found = |name: &str, source| Some(Self { name: name.to_owned(), source });

        let value = code.and_then(|code| code.text(tags::CODE_VALUE)).unwrap_or_default();
        let meaning = code.map(|code| charset.text(code, tags::CODE_MEANING)).unwrap_or_default();
        let texts = [meaning, charset.text(drug, tags::RADIOPHARMACEUTICAL)];
        let letters_written = letters(&texts.join(" "));
        for (name, codes, words) in KNOWN {
            if codes.contains(&value) {
                return found(name, TracerSource::Code);
            }
            if words.iter().any(|word| letters_written.contains(word)) {
                return found(name, TracerSource::Text);
            }
        }
        if let Some(name) = texts.iter().find(|text| !PLACEHOLDERS.contains(&letters(text).as_str())) {
            return found(name, TracerSource::Text);
        }
        is_fluorine_18(drug).then(|| found("FDG", TracerSource::Assumed))?
    }
}

fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphabetic()).collect::<String>().to_uppercase()
}

fn known_by_text(text: &str) -> Option<&'static str> {
    let letters = letters(text);
    KNOWN.iter().find(|(.., words)| words.iter().any(|word| letters.contains(word))).map(|(name, ..)| *name)
}

fn is_fluorine_18(drug: &DataSet) -> bool {
    match drug.positive(tags::RADIONUCLIDE_HALF_LIFE) {
        Some(seconds) => (seconds / FLUORINE_18_HALF_LIFE_S - 1.0).abs() < 0.01,
        None => (drug.item(tags::RADIONUCLIDE_CODE_SEQUENCE))
            .and_then(|code| code.text(tags::CODE_VALUE))
            .is_some_and(|value| ["77004003", "C-111A1"].contains(&value)),
    }
}
