//! Writes a U-Net as an ONNX graph.

use prost::Message;

use super::checkpoint::Tensor;
use super::unsupported;
use crate::models::ImportError;
use crate::models::onnx::{
    Attribute, Dimension, FLOAT, GraphProto, ModelProto, Node, OperatorSet, Shape, TensorProto, TensorType,
    Type, ValueInfo,
};

const IR_VERSION: i64 = 8;
const OPSET: i64 = 17;
pub const INPUT: &str = "image";

/// Folds side by side on one input, whose logits are averaged. In one graph they share one set of
/// working memory.
pub struct Graph {
    proto: GraphProto,
    patch: Vec<i64>,
    /// The sum of the folds so far, their number, and their number of classes.
    sum: Option<(String, usize, usize)>,
}

impl Graph {
    pub fn new(channels: usize, patch: &[u16]) -> Self {
        let mut graph = Self {
            proto: GraphProto::default(),
            patch: patch.iter().map(|size| (*size).into()).collect(),
            sum: None,
        };
        graph.proto.input.push(graph.patch_of(INPUT, channels));
        graph
    }

    pub fn patch(&self) -> &[i64] {
        &self.patch
    }

    fn patch_of(&self, name: &str, channels: usize) -> ValueInfo {
        let dim = [1, channels as i64]
            .iter()
            .chain(&self.patch)
            .map(|&value| Dimension { value: Some(value), name: None })
            .collect();
        ValueInfo {
            name: name.into(),
            kind: Some(Type { tensor: Some(TensorType { element: FLOAT, shape: Some(Shape { dim }) }) }),
        }
    }

    /// Each of these returns the name of the value that it adds.
    pub fn constant(&mut self, tensor: Tensor) -> String {
        let name = format!("weight{}", self.proto.initializer.len());
        let dims = tensor.shape.into_iter().map(|size| size as i64).collect();
        self.proto.initializer.push(TensorProto {
            dims,
            data_type: FLOAT,
            name: name.clone(),
            raw_data: tensor.bytes,
        });
        name
    }

    pub fn scalar(&mut self, value: f32) -> String {
        self.constant(Tensor { shape: Vec::new(), bytes: value.to_le_bytes().into() })
    }

    pub fn node(&mut self, operator: &str, input: Vec<String>, attribute: Vec<Attribute>) -> String {
        let output = format!("value{}", self.proto.node.len());
        self.proto.node.push(Node::new(operator, input, output.clone(), attribute));
        output
    }

    pub fn end_fold(&mut self, logits: String, classes: usize) -> Result<(), ImportError> {
        self.sum = Some(match self.sum.take() {
            None => (logits, 1, classes),
            Some((sum, folds, _)) => (self.node("Add", vec![sum, logits], Vec::new()), folds + 1, classes),
        });
        match self.proto.encoded_len() {
            size if size > i32::MAX as usize - (1 << 20) => Err(unsupported(
                "its folds together exceed the 2 GiB of an ONNX file (choose fewer with --folds)",
            )),
            _ => Ok(()),
        }
    }

    pub fn into_onnx(mut self) -> Result<Vec<u8>, ImportError> {
        let (mut logits, folds, classes) = self.sum.take().ok_or_else(|| unsupported("it has no fold"))?;
        if folds > 1 {
            let share = self.scalar(1.0 / folds as f32);
            logits = self.node("Mul", vec![logits, share], Vec::new());
        }
        self.proto.output.push(self.patch_of(&logits, classes));
        let graph = Some(GraphProto { name: "nnunet".into(), ..self.proto });
        Ok(ModelProto {
            ir_version: IR_VERSION,
            producer_name: "suvnode".into(),
            graph,
            opset_import: vec![OperatorSet { domain: String::new(), version: OPSET }],
        }
        .encode_to_vec())
    }
}
