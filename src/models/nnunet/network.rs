//! PlainConvUNet and ResidualEncoderUNet, layer by layer, under the names of their PyTorch modules.

use itertools::Itertools;

use super::checkpoint::{Checkpoint, Tensor};
use super::graph::{Graph, INPUT};
use super::plans::Architecture;
use super::unsupported;
use crate::models::ImportError;
use crate::models::onnx::Attribute;

/// OpenVINO adds up a channel in one 32-bit sum, which over 192³ voxels is a part in a thousand off.
const MAX_SUMMED_VOXELS: f64 = (1 << 22) as f64;

type Value = Result<String, ImportError>;

/// Adds one fold's network, and gives the names of the extra heads that it left out.
pub fn add_fold(
    graph: &mut Graph,
    architecture: &Architecture,
    checkpoint: Checkpoint,
    classes: usize,
) -> Result<Vec<String>, ImportError> {
    let mut fold = Fold {
        size: graph.patch().to_vec(),
        graph,
        architecture,
        checkpoint,
        unit: vec![1; architecture.strides[0].len()],
    };
    let skips = fold.encoder()?;
    let logits = fold.decoder(skips, classes)?;
    fold.graph.end_fold(logits, classes)?;

    // PyTorch lists a module's weights again under each other name that it has.
    let is_spare = |name: &&str| {
        name.contains(".all_modules.")
            || name.starts_with("decoder.encoder.")
            || name.starts_with("decoder.seg_layers.")
            || name.ends_with("num_batches_tracked")
    };
    let left = fold.checkpoint.untaken().filter(|name| !is_spare(name)).collect_vec();
    let is_on_the_path = |name: &&&str| {
        ["encoder.", "decoder.stages.", "decoder.transpconvs."].iter().any(|start| name.starts_with(start))
    };
    if let Some(name) = left.iter().find(is_on_the_path) {
        return Err(unsupported(format!(
            "its weights have {name:?}, a layer that its plans do not describe"
        )));
    }
    let head = |name: &str| {
        name.split('.')
            .take(1 + usize::from(name.starts_with("decoder.")))
            .join(".")
            .escape_debug()
            .to_string()
    };
    Ok(left.into_iter().map(head).unique().collect())
}

struct Fold<'a> {
    graph: &'a mut Graph,
    architecture: &'a Architecture,
    checkpoint: Checkpoint,
    /// A stride of one along each axis.
    unit: Vec<i64>,
    /// Of the stage that is being added.
    size: Vec<i64>,
}

impl Fold<'_> {
    /// Each stage's output.
    fn encoder(&mut self) -> Result<Vec<String>, ImportError> {
        let (architecture, unit) = (self.architecture, self.unit.clone());
        let (mut value, mut skips) = (INPUT.to_owned(), Vec::new());
        if architecture.is_residual {
            value = self.block("encoder.stem.convs.0", value, &unit)?;
        }
        for (stage, (stride, depth)) in
            architecture.strides.iter().zip(&architecture.encoder_depths).enumerate()
        {
            self.size.iter_mut().zip(stride).for_each(|(size, stride)| *size /= stride);
            for index in 0..*depth {
                let stride = if index == 0 { stride } else { &unit };
                value = match architecture.is_residual {
                    true => {
                        self.residual_block(&format!("encoder.stages.{stage}.blocks.{index}"), value, stride)?
                    }
                    false => self.block(&format!("encoder.stages.{stage}.0.convs.{index}"), value, stride)?,
                };
            }
            skips.push(value.clone());
        }
        Ok(skips)
    }

    fn decoder(&mut self, mut skips: Vec<String>, classes: usize) -> Value {
        let (architecture, unit) = (self.architecture, self.unit.clone());
        let mut value = skips.pop().unwrap_or_default();
        let stages =
            skips.into_iter().rev().zip(architecture.strides.iter().rev()).zip(&architecture.decoder_depths);
        for (stage, ((skip, stride), depth)) in stages.enumerate() {
            self.size.iter_mut().zip(stride).for_each(|(size, stride)| *size *= stride);
            let (inputs, _) = self.weighted(&format!("decoder.transpconvs.{stage}"), value)?;
            let widened =
                self.graph.node("ConvTranspose", inputs, vec![Attribute::integers("strides", stride)]);
            value = self.graph.node("Concat", vec![widened, skip], vec![Attribute::integer("axis", 1)]);
            for index in 0..*depth {
                value = self.block(&format!("decoder.stages.{stage}.convs.{index}"), value, &unit)?;
            }
        }
        let (logits, found) = self.convolution(
            &format!("decoder.seg_layers.{}", architecture.decoder_depths.len() - 1),
            value,
            &unit,
        )?;
        (found == classes).then_some(logits).ok_or_else(|| {
            unsupported(format!("its network has {found} outputs, and its labels need {classes}"))
        })
    }

    /// A layer's inputs: `value`, its weight, and its bias if it has one; and the weight's shape.
    fn weighted(&mut self, layer: &str, value: String) -> Result<(Vec<String>, Vec<usize>), ImportError> {
        let weight = self.checkpoint.take(&format!("{layer}.weight"))?;
        let shape = weight.shape.clone();
        if shape.len() != self.unit.len() + 2 {
            return Err(unsupported(format!("{layer} has weights of shape {shape:?}")));
        }
        let mut inputs = vec![value, self.graph.constant(weight)];
        inputs.extend(self.optional(&format!("{layer}.bias"))?);
        Ok((inputs, shape))
    }

    fn optional(&mut self, name: &str) -> Result<Option<String>, ImportError> {
        self.checkpoint.has(name).then(|| Ok(self.graph.constant(self.checkpoint.take(name)?))).transpose()
    }

    /// With its number of output channels.
    fn convolution(
        &mut self,
        layer: &str,
        value: String,
        stride: &[i64],
    ) -> Result<(String, usize), ImportError> {
        let (inputs, shape) = self.weighted(layer, value)?;
        let pads = shape[2..].iter().map(|size| (*size as i64 - 1) / 2).collect_vec().repeat(2);
        Ok((
            self.graph.node(
                "Conv",
                inputs,
                vec![Attribute::integers("strides", stride), Attribute::integers("pads", &pads)],
            ),
            shape[0],
        ))
    }

    /// A trainer may swap in batch normalisation without changing the plans, so the weights decide.
    fn normalised(&mut self, block: &str, value: String, stride: &[i64]) -> Value {
        let (value, channels) = self.convolution(&format!("{block}.conv"), value, stride)?;
        let mut learnt = |name: &str, neutral: f32| match format!("{block}.norm.{name}") {
            name if self.checkpoint.has(&name) => self.checkpoint.take(&name),
            _ => Ok(Tensor { shape: vec![channels], bytes: neutral.to_le_bytes().repeat(channels) }),
        };
        let affine = [learnt("weight", 1.0)?, learnt("bias", 0.0)?];
        let running = [
            self.optional(&format!("{block}.norm.running_mean"))?,
            self.optional(&format!("{block}.norm.running_var"))?,
        ];
        let is_batch = running[0].is_some();
        if !is_batch && self.size.iter().map(|size| *size as f64).product::<f64>() > MAX_SUMMED_VOXELS {
            return Ok(self.instance_norm_by_slices(value, affine));
        }
        let affine = affine.map(|tensor| self.graph.constant(tensor));
        let inputs = [value].into_iter().chain(affine).chain(running.into_iter().flatten()).collect();
        let operator = if is_batch { "BatchNormalization" } else { "InstanceNormalization" };
        Ok(self.graph.node(operator, inputs, vec![Attribute::float("epsilon", self.architecture.epsilon)]))
    }

    /// Averages each slice first, so that no sum is long.
    fn instance_norm_by_slices(&mut self, value: String, affine: [Tensor; 2]) -> String {
        let slice = [&[1], &self.size[1..]].concat();
        let [scale, shift] = affine.map(|mut tensor| {
            tensor.shape.resize(1 + slice.len(), 1);
            self.graph.constant(tensor)
        });
        let epsilon = self.graph.scalar(self.architecture.epsilon);
        let mut node = |operator, inputs: &[&String]| {
            let kernel = (operator == "AveragePool").then(|| Attribute::integers("kernel_shape", &slice));
            self.graph.node(operator, inputs.iter().copied().cloned().collect(), kernel.into_iter().collect())
        };
        let slice_means = node("AveragePool", &[&value]);
        let mean = node("GlobalAveragePool", &[&slice_means]);
        let centred = node("Sub", &[&value, &mean]);
        let squares = node("Mul", &[&centred, &centred]);
        let slice_variances = node("AveragePool", &[&squares]);
        let variance = node("GlobalAveragePool", &[&slice_variances]);
        let variance = node("Add", &[&variance, &epsilon]);
        let deviation = node("Sqrt", &[&variance]);
        let factor = node("Div", &[&scale, &deviation]);
        let scaled = node("Mul", &[&centred, &factor]);
        node("Add", &[&scaled, &shift])
    }

    fn activated(&mut self, value: String) -> String {
        self.graph.node(
            "LeakyRelu",
            vec![value],
            vec![Attribute::float("alpha", self.architecture.negative_slope)],
        )
    }

    fn block(&mut self, block: &str, value: String, stride: &[i64]) -> Value {
        let value = self.normalised(block, value, stride)?;
        Ok(self.activated(value))
    }

    /// The skip path pools where the block strides, and projects where it changes the channels.
    fn residual_block(&mut self, block: &str, value: String, stride: &[i64]) -> Value {
        let unit = self.unit.clone();
        let main = self.block(&format!("{block}.conv1"), value.clone(), stride)?;
        let main = self.normalised(&format!("{block}.conv2"), main, &unit)?;
        let (mut skip, pools) = (value, stride != unit);
        if pools {
            skip = self.graph.node(
                "AveragePool",
                vec![skip],
                vec![Attribute::integers("kernel_shape", stride), Attribute::integers("strides", stride)],
            );
        }
        let projection = format!("{block}.skip.{}", u8::from(pools));
        if self.checkpoint.has(&format!("{projection}.conv.weight")) {
            skip = self.normalised(&projection, skip, &unit)?;
        }
        let sum = self.graph.node("Add", vec![main, skip], Vec::new());
        Ok(self.activated(sum))
    }
}
