//! Which CT goes with a PET.

use std::cmp::Reverse;

use regex::Regex;

use super::{Series, Stack, Unsuitable};

/// The share of the PET's length that the CT covers, with a slice of grace at each end.
pub fn coverage(pet: &Stack, ct: &Stack) -> f64 {
    let (pet_low, pet_high) = pet.range_along(pet.normal());
    let (ct_low, ct_high) = ct.range_along(pet.normal());
    let grace = 0.75 * ct.spacing_mm().max(pet.spacing_mm());
    let (low, high) = (pet_low.max(ct_low - grace), pet_high.min(ct_high + grace));
    ((high - low) / (pet_high - pet_low)).max(0.0)
}

/// Orders the CTs that can go with `pet`; the greatest is the best.
pub fn rank(
    pet: (&Series, &Stack),
    ct: &Series,
    stack: &Stack,
    preferred: Option<&Regex>,
) -> Result<impl Ord + use<>, Unsuitable> {
    let (facts, frame) = (ct.facts(), &pet.0.facts().frame_of_reference);
    if frame.is_empty() || facts.frame_of_reference != *frame {
        return Err(Unsuitable::OtherFrameOfReference);
    }
    if stack.normal().dot(pet.1.normal()).abs() < std::f64::consts::FRAC_1_SQRT_2 {
        return Err(Unsuitable::Reformatted);
    }
    let coverage = coverage(pet.1, stack);
    if coverage <= 0.0 {
        return Err(Unsuitable::OtherRange);
    }
    let plane = stack.slices()[0].plane;
    let width_cm = (plane.column_step.length() * f64::from(plane.columns) / 10.0).round() as u32;
    Ok((
        preferred.is_some_and(|pattern| pattern.is_match(&facts.description)),
        (coverage * 20.0).round() as u32,
        stack.check_no_gap().is_ok(),
        facts.is("ORIGINAL"),
        // A chest or spine reconstruction is narrower; beyond the usual 50 cm, wider is no better.
        width_cm.min(50),
        Reverse(facts.number),
    ))
}
