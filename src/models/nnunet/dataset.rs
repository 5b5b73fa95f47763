//! nnU-Net's `dataset.json`: what the channels and the classes are.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::plans::{Configuration, Intensities, Plans};
use super::{damaged, unsupported};
use crate::failure::Failure;
use crate::models::labels::Vocabulary;
use crate::models::{Channel, Image, ImportError, Label, Normalisation, Output};

#[derive(Deserialize)]
pub struct Dataset {
    #[serde(alias = "modality")]
    channel_names: BTreeMap<u8, String>,
    /// In the file's order, which is the order of a region model's outputs.
    labels: Map<String, Value>,
    regions_class_order: Option<Vec<u8>>,
}

impl Dataset {
    /// The kind and number of the network's outputs, and the labels in the order of their values.
    pub fn labels(&self) -> Result<(Output, usize, Vec<Label>), Failure> {
        let value = |value: &Value| {
            value.as_u64().or_else(|| value.as_str()?.parse().ok()).and_then(|value| u8::try_from(value).ok())
        };
        let values = |values: &Value| {
            values
                .as_array()
                .map_or_else(|| Some(vec![value(values)?]), |values| values.iter().map(value).collect())
        };
        let named = self
            .labels
            .iter()
            .filter(|(name, _)| *name != "ignore")
            .map(|(name, written)| Some((name.clone(), values(written)?)));
        let named: Vec<(String, Vec<u8>)> = named
            .collect::<Option<_>>()
            .ok_or_else(|| unsupported("its labels are not numbers from 0 to 255"))?;
        let has_regions = named.iter().any(|(_, values)| values.len() > 1);
        let foreground =
            named.into_iter().filter(|(_, values)| values.iter().any(|value| *value > 0)).collect_vec();
        let (output, heads, classes) = if has_regions {
            let order = self.regions_class_order.as_ref().filter(|order| order.len() == foreground.len());
            let painted =
                order.ok_or_else(|| damaged("it has regions and no regions_class_order for them"))?;
            let regions = (1..=u8::MAX).zip(foreground).zip(painted).sorted_by_key(|(_, value)| **value);
            (Output::Regions, painted.len(), regions.map(|((head, (name, _)), _)| (head, name)).collect_vec())
        } else {
            let classes =
                foreground.into_iter().map(|(name, values)| (values[0], name)).sorted().collect_vec();
            (Output::Classes, classes.len() + 1, classes)
        };
        Ok((output, heads, Vocabulary::built_in()?.labels(&classes)))
    }

    /// `given` are the images that a person says the channels are; it may be empty.
    pub fn channels(
        &self,
        plans: &Plans,
        configuration: &Configuration,
        given: &[Image],
    ) -> Result<Vec<Channel>, ImportError> {
        let count = self.channel_names.len();
        let ask = |why: String| {
            ImportError::ImportAmbiguous(format!(
                "{why}; say what its {count} channel(s) are, as in --channels ct,suv"
            ))
        };
        if !given.is_empty() && given.len() != count {
            return Err(ask(format!("{} channel(s) were given", given.len())));
        }
        let channels = self.channel_names.values().enumerate().map(|(index, name)| {
            let intensities =
                plans.foreground_intensity_properties_per_channel.get(&index.to_string()).copied();
            let image = given.get(index).copied().or_else(|| guess_image(name, intensities));
            let image =
                image.ok_or_else(|| ask(format!("channel {index}, {name:?}, is not evidently CT or SUV")))?;
            let masked = configuration.use_mask_for_norm.get(index) == Some(&true);
            let normalisation = match (
                configuration.normalization_schemes.get(index).map_or("nothing", String::as_str),
                intensities,
            ) {
                ("CTNormalization", Some(of)) => Normalisation::Standardise {
                    clip: [of.percentile_00_5, of.percentile_99_5],
                    mean: of.mean,
                    sd: of.std.max(1e-8),
                },
                ("ZScoreNormalization", _) => Normalisation::ZScore { masked },
                ("NoNormalization", _) => Normalisation::None,
                ("RescaleTo01Normalization", _) => Normalisation::UnitRange,
                ("RGBTo01Normalization", _) => {
                    Normalisation::Standardise { clip: [f32::MIN, f32::MAX], mean: 0.0, sd: 255.0 }
                }
                (other, _) => return Err(unsupported(format!("it normalises channel {index} by {other}"))),
            };
            Ok(Channel { image, normalisation })
        });
        let channels: Vec<Channel> = channels.try_collect()?;
        if given.is_empty() && !channels.iter().map(|channel| channel.image.to_string()).all_unique() {
            return Err(ask("two of its channels look alike".into()));
        }
        Ok(channels)
    }
}

/// A channel's name also picks its normalisation, so PET is often named "CT". Its values tell:
/// Hounsfield units go below zero, SUVs do not, and Bq/mL run into the thousands.
fn guess_image(name: &str, intensities: Option<Intensities>) -> Option<Image> {
    let is_negative = intensities.is_some_and(|of| of.min.unwrap_or(of.percentile_00_5) < -20.0);
    let is_like_suv =
        intensities.is_some_and(|of| of.min.unwrap_or(of.percentile_00_5) > -1.0 && of.mean < 25.0);
    let name = name.to_ascii_lowercase();
    match name.as_str() {
        _ if ["pet", "suv"].iter().any(|word| name.contains(word)) || name == "pt" => {
            intensities.is_none_or(|of| of.mean < 300.0).then_some(Image::Suv)
        }
        "ct" | "nonorm" | "zscore" | "rescale_to_0_1" if is_like_suv => Some(Image::Suv),
        "nonorm" | "zscore" | "rescale_to_0_1" => is_negative.then_some(Image::Ct),
        _ => name.starts_with("ct").then_some(Image::Ct),
    }
}
