//! The factor that turns one slice's rescaled pixels into body-weight SUV.

use chrono::NaiveDateTime;

use super::decay::{Rule, nearest, seconds_between};
use super::inputs::Quantity;
use super::{Body, Corrections, Injection, Inputs, Normalisation, SuvError};

#[derive(Clone, Debug)]
pub struct SliceFactor {
    pub factor: f64,
    /// The header's values with the corrections in their place.
    pub(super) used: Inputs,
    /// `None` where the scanner computed the SUV.
    pub(super) rule: Option<Rule>,
    pub(super) reference: Option<NaiveDateTime>,
}

impl SliceFactor {
    pub fn new(header: &Inputs, corrections: &Corrections) -> Result<Self, SuvError> {
        let used = Inputs {
            body: Body {
                weight_kg: corrections.weight_kg.or(header.body.weight_kg),
                height_cm: corrections.height_cm.or(header.body.height_cm),
                ..header.body
            },
            dose_mbq: corrections.dose_mbq.or(header.dose_mbq),
            injection: corrections.injection.or(header.injection),
            ..header.clone()
        };
        if corrections.height_cm.is_some() {
            used.body.height()?;
        }
        let mut slice = Self { factor: header.scale.multiplier, used, rule: None, reference: None };
        match header.scale.quantity {
            Quantity::BqPerMl => slice.divide_by_dose(header, corrections)?,
            Quantity::Suv(kind) => slice.restate(kind, header, corrections)?,
        }
        if slice.factor.is_normal() { Ok(slice) } else { Err(SuvError::NotFinite) }
    }

    /// The slope and intercept that take a stored value to SUV.
    pub fn line(&self) -> (f32, f32) {
        ((self.used.scale.slope * self.factor) as f32, (self.used.scale.intercept * self.factor) as f32)
    }

    fn divide_by_dose(&mut self, header: &Inputs, corrections: &Corrections) -> Result<(), SuvError> {
        let (weight_kg, dose_mbq) = (self.used.body.weight()?, dose(self.used.dose_mbq)?);
        let timing = &header.timing;
        let elapsed_s = if timing.decay_correction == "ADMIN" {
            self.rule = Some(Rule::Administration);
            earlier_by_s(header, corrections)?
        } else {
            let (reference, rule) = timing.reference()?;
            let injection = self.used.injection.ok_or(SuvError::InjectionTimeMissing)?;
            let injected = timing.injected(injection, reference, corrections.injection.is_some())?;
            (self.rule, self.reference, self.used.injection) =
                (Some(rule), Some(reference), Some(Injection::At(injected)));
            seconds_between(injected, reference)
        };
        self.factor *= 1000.0 * weight_kg / (1e6 * dose_mbq * timing.remaining(elapsed_s)?);
        Ok(())
    }

    /// The scanner has computed an SUV from the header's values, so its normalisation is undone
    /// with those, and each correction enters as its ratio to them.
    fn restate(
        &mut self,
        kind: Normalisation,
        header: &Inputs,
        corrections: &Corrections,
    ) -> Result<(), SuvError> {
        let scanners_body = Body {
            weight_kg: header.body.weight_kg.or(corrections.weight_kg),
            height_cm: header.body.height_cm.or(corrections.height_cm),
            ..header.body
        };
        self.factor /= scanners_body.ratio(kind)?;
        if let (Some(_), Some(scanners)) = (corrections.weight_kg, scanners_body.weight_kg) {
            self.factor *= self.used.body.weight()? / scanners;
        }
        if corrections.dose_mbq.is_some() {
            self.factor *=
                header.dose_mbq.ok_or(SuvError::CorrectionImpossible("dose"))? / dose(corrections.dose_mbq)?;
        }
        self.factor /= header.timing.remaining(earlier_by_s(header, corrections)?)?;
        Ok(())
    }
}

fn dose(mbq: Option<f64>) -> Result<f64, SuvError> {
    let mbq = mbq.ok_or(SuvError::DoseMissing)?;
    (0.01..=10_000.0).contains(&mbq).then_some(mbq).ok_or(SuvError::DoseImpossible(mbq))
}

/// How long before the header's injection time the supplied one is.
fn earlier_by_s(header: &Inputs, corrections: &Corrections) -> Result<f64, SuvError> {
    let Some(supplied) = corrections.injection else {
        return Ok(0.0);
    };
    match (supplied, header.injection.ok_or(SuvError::CorrectionImpossible("injection time"))?) {
        (Injection::At(supplied), Injection::At(stated)) => Ok(seconds_between(supplied, stated)),
        (_, stated) => {
            let stated = NaiveDateTime::default().date().and_time(stated.time_of_day());
            Ok(seconds_between(nearest(supplied.time_of_day(), stated)?, stated))
        }
    }
}
