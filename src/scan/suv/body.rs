//! The measures of body size that an SUV can be normalised to.

use serde::{Deserialize, Serialize};

use super::SuvError;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Normalisation {
    /// Body weight
    #[default]
    Bw,
    /// Lean body mass, by James with DICOM's male constant of 120
    Lbm,
    /// Lean body mass, by James with the male constant 128
    LbmJames128,
    /// Lean body mass, by Janmahasatian
    LbmJanma,
    /// Ideal body weight
    Ibw,
    /// Body surface area, by Du Bois, in cm²/mL
    Bsa,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sex {
    Male,
    Female,
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Body {
    pub weight_kg: Option<f64>,
    pub height_cm: Option<f64>,
    pub sex: Option<Sex>,
}

impl Body {
    pub fn weight(&self) -> Result<f64, SuvError> {
        let kg = self.weight_kg.ok_or(SuvError::WeightMissing)?;
        (kg > 1.0 && kg <= 500.0).then_some(kg).ok_or(SuvError::WeightImpossible(kg))
    }

    pub fn height(&self) -> Result<f64, SuvError> {
        let cm = self.height_cm.ok_or(SuvError::HeightMissing)?;
        (30.0..=260.0).contains(&cm).then_some(cm).ok_or(SuvError::HeightImpossible(cm))
    }

    /// What body-weight SUV is multiplied by to give this kind.
    pub fn ratio(&self, kind: Normalisation) -> Result<f64, SuvError> {
        if kind == Normalisation::Bw {
            return Ok(1.0);
        }
        let (kg, cm) = (self.weight()?, self.height()?);
        let james = |male_constant: f64| {
            (1.10 * kg - male_constant * (kg / cm).powi(2), 1.07 * kg - 148.0 * (kg / cm).powi(2))
        };
        let (male, female) = match kind {
            Normalisation::Bw => (kg, kg),
            Normalisation::Bsa => return Ok(10.0 * 0.007184 * cm.powf(0.725) * kg.powf(0.425) / kg),
            Normalisation::Lbm => james(120.0),
            Normalisation::LbmJames128 => james(128.0),
            Normalisation::LbmJanma => {
                let mass_index = kg / (cm / 100.0).powi(2);
                (9270.0 * kg / (6680.0 + 216.0 * mass_index), 9270.0 * kg / (8780.0 + 244.0 * mass_index))
            }
            Normalisation::Ibw => (48.0 + 1.06 * (cm - 152.0), 45.5 + 0.91 * (cm - 152.0)),
        };
        let mass = match self.sex.ok_or(SuvError::SexMissing)? {
            Sex::Male => male,
            Sex::Female => female,
            Sex::Other => f64::midpoint(male, female),
        };
        (mass > 0.0).then_some(mass / kg).ok_or(SuvError::BodyMassImpossible(mass))
    }
}
