//! Whether all of a PET and its CT are evidently there.

use serde::{Deserialize, Serialize};

use super::pairing::coverage;
use super::{Series, Stack};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Wholeness {
    #[strum(to_string = "the PET and its CT are whole")]
    Whole,
    #[strum(to_string = "in the {modality}, {what}")]
    Gap { modality: String, what: String },
    /// Number of Slices is a maximum, so this may be all that there is.
    #[strum(to_string = "the PET has {slices} of the {expected} slices that it announces")]
    ShortPet { slices: usize, expected: usize },
    #[strum(to_string = "no CT goes with the PET")]
    NoCt { pet_is_counted: bool },
    /// The CT may have been scanned shorter.
    #[strum(to_string = "the CT covers {percent}% of the PET")]
    ShortCt { percent: u32 },
    #[strum(to_string = "the PET does not state its number of slices")]
    Uncounted,
}

impl Wholeness {
    pub(super) fn of(pet: (&Series, &Stack), ct: Option<&Stack>) -> Self {
        let (expected, slices) = (pet.0.facts().expected_slices, pet.1.slices().len());
        let gap = |modality: &str, stack: &Stack| {
            stack
                .check_no_gap()
                .err()
                .map(|gap| Self::Gap { modality: modality.into(), what: gap.to_string() })
        };
        if let Some(gap) = gap("PET", pet.1).or_else(|| gap("CT", ct?)) {
            return gap;
        }
        match (expected, ct.map(|ct| coverage(pet.1, ct))) {
            (Some(expected), _) if expected > slices => Self::ShortPet { slices, expected },
            (_, None) => Self::NoCt { pet_is_counted: expected.is_some() },
            (_, Some(share)) if share < 1.0 => Self::ShortCt { percent: (share * 100.0) as u32 },
            (None, _) => Self::Uncounted,
            _ => Self::Whole,
        }
    }
}
