//! nnU-Net's `plans.json`, in its 2023 form and its later one.

use std::collections::HashMap;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{damaged, unsupported};
use crate::models::ImportError;
use crate::volume::Interpolation;

const BODY_WIDTH_MM: f64 = 300.0;
const STOCK_RESAMPLER: &str = "resample_data_or_seg_to_shape";

#[derive(Deserialize)]
pub struct Plans {
    image_reader_writer: String,
    transpose_forward: [usize; 3],
    label_manager: Option<String>,
    #[serde(default)]
    original_median_shape_after_transp: Vec<f64>,
    #[serde(default)]
    original_median_spacing_after_transp: Vec<f64>,
    configurations: HashMap<String, Map<String, Value>>,
    #[serde(default)]
    pub foreground_intensity_properties_per_channel: HashMap<String, Intensities>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Intensities {
    pub mean: f32,
    pub std: f32,
    pub percentile_00_5: f32,
    pub percentile_99_5: f32,
    pub min: Option<f32>,
}

#[derive(Deserialize)]
pub struct Configuration {
    pub patch_size: Vec<u16>,
    pub spacing: Vec<f64>,
    pub normalization_schemes: Vec<String>,
    pub use_mask_for_norm: Vec<bool>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

pub struct Architecture {
    pub is_residual: bool,
    /// For each stage, along each axis.
    pub strides: Vec<Vec<i64>>,
    /// Convolutions or residual blocks, for each stage.
    pub encoder_depths: Vec<usize>,
    pub decoder_depths: Vec<usize>,
    pub epsilon: f32,
    pub negative_slope: f32,
}

impl Plans {
    /// Whether the training images were whole cross-sections. A network that has seen only crops
    /// answers by where its window lies, so only nnU-Net's own windows reproduce it.
    pub fn spans_a_body(&self) -> bool {
        let axes =
            self.original_median_shape_after_transp.iter().zip(&self.original_median_spacing_after_transp);
        axes.filter(|(size, mm)| *size * *mm >= BODY_WIDTH_MM).count() >= 2
    }

    /// A configuration with all that it inherits.
    pub fn configuration(&self, name: &str) -> Result<Configuration, ImportError> {
        let (mut keys, mut next) = (Map::new(), Some(name));
        for _ in 0..self.configurations.len() {
            let Some(name) = next else { break };
            let own = self
                .configurations
                .get(name)
                .ok_or_else(|| damaged(format!("the plans have no configuration {name:?}")))?;
            own.iter().for_each(|(key, value)| _ = keys.entry(key).or_insert(value.clone()));
            next = own.get("inherits_from").and_then(Value::as_str);
        }
        if next.is_some() {
            return Err(damaged("its configuration is absent, or inherits from itself"));
        }
        if keys.get("previous_stage").is_some_and(|stage| !stage.is_null()) {
            return Err(unsupported("it is the second stage of a cascade"));
        }
        let preprocessor = keys.get("preprocessor_name").and_then(Value::as_str);
        for (name, stock) in
            [(preprocessor, "DefaultPreprocessor"), (self.label_manager.as_deref(), "LabelManager")]
        {
            if let Some(name) = name.filter(|name| *name != stock) {
                return Err(unsupported(format!("it uses {name} in place of {stock}")));
            }
        }
        let configuration: Configuration = serde_json::from_value(keys.into()).map_err(damaged)?;
        match configuration.patch_size.len() {
            dimensions @ (2 | 3) if dimensions == configuration.spacing.len() => Ok(configuration),
            _ => Err(unsupported("it is neither 2D nor 3D")),
        }
    }

    /// The directions of the tensor's last, middle and first axes. `of_files` is that of the
    /// training files, which only a reorienting reader records.
    pub fn orientation(
        &self,
        of_files: Option<&str>,
        notes: &mut Vec<String>,
    ) -> Result<String, ImportError> {
        let of_images = match self.image_reader_writer.as_str() {
            "NibabelIOWithReorient" | "SimpleITKIOWithReorient" => "RAS",
            "NibabelIO" | "SimpleITKIO" => of_files.unwrap_or_else(|| {
                notes.push("The plans do not say how the training files were oriented. LPS was assumed, as `suvnode convert` writes a head-first scan; if that is wrong, left and right may swap: use --orientation".into());
                "LPS"
            }),
            other => return Err(unsupported(format!("it reads its images with {other}"))),
        };
        // An image's array is indexed z, y, x before it is transposed.
        let letters = self.transpose_forward.iter().rev().map(|axis| of_images.chars().rev().nth(*axis));
        letters
            .collect::<Option<_>>()
            .ok_or_else(|| damaged("its transpose, or the orientation, does not have three axes"))
    }
}

impl Configuration {
    /// The interpolation, and whether a coarse axis takes the nearest voxel.
    pub fn resampling(&self) -> Result<(Interpolation, bool), ImportError> {
        let read = |kind: &str| {
            let (function, options) = (
                self.rest.get(&format!("resampling_fn_{kind}")),
                self.rest.get(&format!("resampling_fn_{kind}_kwargs")),
            );
            let (function, options) =
                (function.cloned().unwrap_or_default(), options.cloned().unwrap_or_default());
            let is_stock = function == STOCK_RESAMPLER
                && options["order_z"].as_u64().unwrap_or(0) == 0
                && options["force_separate_z"] != true
                && options["separate_z_anisotropy_threshold"].as_f64().unwrap_or(3.0) == 3.0;
            let settings = (
                options["order"].as_u64().unwrap_or(3),
                options.get("force_separate_z") == Some(&Value::Null),
            );
            is_stock
                .then_some(settings)
                .ok_or_else(|| unsupported(format!("it resamples its {kind} with {function} and {options}")))
        };
        match (read("data")?, read("probabilities")?) {
            ((order, coarse), (1, back)) if coarse == back && [0, 1, 3].contains(&order) => Ok((
                [Interpolation::Nearest, Interpolation::Linear, Interpolation::Cubic][order.min(2) as usize],
                coarse,
            )),
            ((order, _), (back, _)) => Err(unsupported(format!(
                "it resamples with splines of order {order}, and back with order {back}"
            ))),
        }
    }

    pub fn architecture(&self) -> Result<Architecture, ImportError> {
        let old = |key: &str| self.rest.get(key).cloned().unwrap_or_default();
        let (class, arguments) = match self.rest.get("architecture") {
            Some(new) => (new["network_class_name"].clone(), new["arch_kwargs"].clone()),
            None => {
                let arguments = json!({
                    "strides": old("pool_op_kernel_sizes"),
                    "n_conv_per_stage": old("n_conv_per_stage_encoder"),
                    "n_conv_per_stage_decoder": old("n_conv_per_stage_decoder"),
                    "norm_op": "InstanceNorm",
                    "nonlin": "LeakyReLU",
                });
                (old("UNet_class_name"), arguments)
            }
        };
        let last_name = |value: &Value| {
            value.as_str().unwrap_or("none").rsplit('.').next().unwrap_or_default().to_owned()
        };
        let is_residual = match last_name(&class).as_str() {
            "PlainConvUNet" => false,
            "ResidualEncoderUNet" => true,
            other => return Err(unsupported(format!("its network is a {other}"))),
        };
        check_arguments(&arguments)?;
        let norm = last_name(&arguments["norm_op"]);
        if !norm.starts_with("InstanceNorm") && !norm.starts_with("BatchNorm") {
            return Err(unsupported(format!("its normalisation layer is {norm}")));
        }
        let negative_slope = match last_name(&arguments["nonlin"]).as_str() {
            "LeakyReLU" => arguments["nonlin_kwargs"]["negative_slope"].as_f64().unwrap_or(0.01),
            "ReLU" => 0.0,
            other => return Err(unsupported(format!("its activation is {other}"))),
        };
        let stages = arguments["strides"].as_array().filter(|strides| (2..=16).contains(&strides.len()));
        let stages = stages.ok_or_else(|| damaged("its strides are not a list of 2 to 16 stages"))?;
        let encoder = arguments.get("n_blocks_per_stage").unwrap_or(&arguments["n_conv_per_stage"]);
        let as_counts = |numbers: Vec<i64>| numbers.into_iter().map(|number| number as usize).collect();
        Ok(Architecture {
            is_residual,
            strides: stages.iter().map(|stride| repeated(stride, self.patch_size.len())).try_collect()?,
            encoder_depths: as_counts(repeated(encoder, stages.len())?),
            decoder_depths: as_counts(repeated(&arguments["n_conv_per_stage_decoder"], stages.len() - 1)?),
            epsilon: arguments["norm_op_kwargs"]["eps"].as_f64().unwrap_or(1e-5) as f32,
            negative_slope: negative_slope as f32,
        })
    }
}

/// An argument that is not known here could change the network in a way that its weights do not show.
fn check_arguments(arguments: &Value) -> Result<(), ImportError> {
    const KNOWN: &str = "n_stages features_per_stage conv_op kernel_sizes strides n_conv_per_stage n_blocks_per_stage \
        n_conv_per_stage_decoder conv_bias norm_op norm_op_kwargs dropout_op dropout_op_kwargs nonlin nonlin_kwargs \
        stem_channels deep_supervision";
    let arguments = arguments.as_object().ok_or_else(|| damaged("it has no architecture"))?;
    let is_harmless = |(key, value): &(&String, &Value)| {
        KNOWN.split(' ').any(|known| known == *key) || value.is_null() || **value == false
    };
    arguments
        .iter()
        .find(|argument| !is_harmless(argument))
        .map_or(Ok(()), |(key, value)| Err(unsupported(format!("its network has {key} = {value}"))))
}

/// `count` small positive numbers, from a list of that many or from one.
fn repeated(value: &Value, count: usize) -> Result<Vec<i64>, ImportError> {
    let values = value.as_array().cloned().unwrap_or_else(|| vec![value.clone(); count]);
    let numbers: Option<Vec<_>> =
        values.iter().map(|value| value.as_i64().filter(|number| (1..=64).contains(number))).collect();
    numbers
        .filter(|numbers| numbers.len() == count)
        .ok_or_else(|| damaged(format!("{value} is not {count} small numbers")))
}
