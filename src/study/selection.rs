//! Chooses the PET series to process, the CT and recipes for each, and says why not the rest.

use serde::{Deserialize, Serialize};

use super::{GeometryError, Modality, Series, SeriesName, Stack, Study, Tracer, Wholeness, pairing};
use crate::config::{Rule, RuleSubject};
use crate::failure::{Failure, reported_as_failure};

#[derive(Clone, Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Unsuitable {
    #[error("it is neither PET nor CT images")]
    NotPetOrCt,
    #[error("it is a scout")]
    Scout,
    #[error("it is a projection, not a volume")]
    Projection,
    #[error("it is not corrected for attenuation; send the corrected reconstruction")]
    NotAttenuationCorrected,
    #[error("its Units are {0}, which have no SUV; send the corrected reconstruction in Bq/mL")]
    NotQuantitative(String),
    #[error("it is a dynamic series; send a static or summed reconstruction")]
    DynamicSeries,
    #[error("it is a gated series; send the ungated reconstruction")]
    GatedSeries,
    #[error("it is not in the PET's frame of reference")]
    OtherFrameOfReference,
    #[error("it is reformatted across the PET's slices")]
    Reformatted,
    #[error("it does not overlap the PET")]
    OtherRange,
    #[error("{0} fits the PET better")]
    BetterCt(SeriesName),
    #[error("it is another PET reconstruction, processed on its own")]
    OtherPet,
    #[error("the study holds no PET images; send the attenuation-corrected PET")]
    NoPet,
}
reported_as_failure!(Unsuitable);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PassedOver {
    pub series: SeriesName,
    pub reason: Failure,
}

/// One PET series and all that was decided about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub pet: SeriesName,
    pub ct: Option<SeriesName>,
    pub tracer: Option<Tracer>,
    pub rule: String,
    /// Empty if the rule skips this series.
    pub recipes: Vec<String>,
    pub passed_over: Vec<PassedOver>,
    pub wholeness: Wholeness,
}

/// A choice for each usable PET series; there is at least one.
pub type Selection = Vec<Choice>;

/// `rules` are tried in order; a supplied `tracer` overrides the header and the rules.
/// With no usable PET, the error is why the likeliest one is not.
pub fn select(
    study: &Study,
    rules: &[Rule],
    sender: Option<&str>,
    tracer: Option<&Tracer>,
) -> Result<Selection, Failure> {
    let examined: Vec<_> = study.series.iter().map(|series| (series, examine(series))).collect();
    let pets = examined.iter().filter(|(series, _)| series.facts().modality == Modality::Pet);
    let choices: Vec<_> = (pets.clone())
        .filter_map(|(pet, stack)| {
            Some(choose((pet, stack.as_ref().ok()?), &examined, rules, sender, tracer))
        })
        .collect();
    if !choices.is_empty() {
        return Ok(choices);
    }
    let likeliest =
        pets.max_by_key(|(series, _)| (series.facts().attenuation_corrected, series.images().len()));
    Err(match likeliest {
        Some((series, Err(reason))) => Failure {
            code: reason.code.clone(),
            message: format!("PET {} cannot be used: {}", series.name(), reason.message),
        },
        _ => Unsuitable::NoPet.into(),
    })
}

/// Why the series cannot be used, if it cannot.
pub fn objection_to(series: &Series) -> Option<Failure> {
    examine(series).err()
}

/// The series as a volume, if it can serve as one.
fn examine(series: &Series) -> Result<Stack<'_>, Failure> {
    let facts = series.facts();
    let has = |word| facts.kind.iter().any(|term| term.split([' ', '_']).any(|part| part == word));
    let unsuitable = match facts.modality {
        Modality::Other => Some(Unsuitable::NotPetOrCt),
        _ if facts.is("LOCALIZER") => Some(Unsuitable::Scout),
        _ if ["REPROJECTION", "PROJECTION", "MIP", "MAXIMUM"].into_iter().any(has) => {
            Some(Unsuitable::Projection)
        }
        Modality::Ct => None,
        Modality::Pet if !facts.attenuation_corrected => Some(Unsuitable::NotAttenuationCorrected),
        Modality::Pet => (facts.units.clone())
            .filter(|units| ["PROPCNTS", "PROPCPS", "1CM"].contains(&units.as_str()))
            .map(Unsuitable::NotQuantitative),
    };
    if let Some(reason) = unsuitable {
        return Err(reason.into());
    }
    // One time frame, or the frames summed, is a static scan whatever its label.
    let stack = Stack::of(series);
    let repeats = facts.time_frames.is_some_and(|frames| frames > 1)
        || matches!(stack, Err(GeometryError::RepeatedPosition(_)));
    match facts.modality {
        Modality::Pet if repeats && has("GATED") => Err(Unsuitable::GatedSeries.into()),
        Modality::Pet if repeats && has("DYNAMIC") => Err(Unsuitable::DynamicSeries.into()),
        _ => Ok(stack?),
    }
}

fn choose(
    pet: (&Series, &Stack),
    examined: &[(&Series, Result<Stack, Failure>)],
    rules: &[Rule],
    sender: Option<&str>,
    supplied: Option<&Tracer>,
) -> Choice {
    let facts = pet.0.facts();
    let subject = RuleSubject {
        sender,
        descriptions: [&facts.description, &facts.protocol, &facts.body_part],
        is_tracer: &|name| supplied.or(facts.tracer.as_ref()).is_some_and(|tracer| tracer.is(name)),
        length_mm: pet.1.length_mm(),
    };
    let rule = rules.iter().find(|rule| rule.matches(&subject));
    let by_rule = rule.and_then(|rule| rule.set_tracer.as_deref()).map(Tracer::supplied);
    let preferred = rule.and_then(|rule| rule.ct_description.as_ref());

    let others = examined.iter().filter(|(series, _)| series.uid() != pet.0.uid());
    let ranked: Vec<_> = others
        .map(|(series, stack)| {
            let ranked =
                stack.as_ref().map_err(Failure::clone).and_then(|stack| match series.facts().modality {
                    Modality::Ct => Ok((pairing::rank(pet, series, stack, preferred)?, stack)),
                    _ => Err(Unsuitable::OtherPet.into()),
                });
            (*series, ranked)
        })
        .collect();
    let candidates = ranked.iter().filter_map(|(series, ranked)| Some((*series, ranked.as_ref().ok()?)));
    let ct = candidates
        .max_by(|(_, (a, _)), (_, (b, _))| a.cmp(b))
        .map(|(series, (_, stack))| (series.name(), *stack));
    let passed_over = ranked.iter().filter_map(|(series, ranked)| {
        let reason = match (ranked, &ct) {
            (Err(reason), _) => reason.clone(),
            (Ok(_), Some((best, _))) if best.uid != series.uid() => Unsuitable::BetterCt(best.clone()).into(),
            _ => return None,
        };
        Some(PassedOver { series: series.name(), reason })
    });
    Choice {
        pet: pet.0.name(),
        tracer: supplied.cloned().or(by_rule).or(facts.tracer.clone()),
        rule: rule.map(|rule| rule.name.clone()).unwrap_or_default(),
        recipes: rule.map(|rule| rule.recipes.clone()).unwrap_or_default(),
        passed_over: passed_over.collect(),
        wholeness: Wholeness::of(pet, ct.as_ref().map(|(_, stack)| *stack)),
        ct: ct.map(|(name, _)| name),
    }
}
