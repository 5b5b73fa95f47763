//! Writes an ONNX graph: the few messages of onnx.proto that a U-Net needs.

use prost::Message;

use super::checkpoint::Tensor;
use super::unsupported;
use crate::models::ImportError;

const IR_VERSION: i64 = 8;
const OPSET: i64 = 17;
const FLOAT: i32 = 1;
pub const INPUT: &str = "image";

#[derive(Clone, PartialEq, Message)]
struct ModelProto {
    #[prost(int64, tag = 1)]
    ir_version: i64,
    #[prost(string, tag = 2)]
    producer_name: String,
    #[prost(message, optional, tag = 7)]
    graph: Option<GraphProto>,
    #[prost(message, repeated, tag = 8)]
    opset_import: Vec<OperatorSet>,
}

#[derive(Clone, PartialEq, Message)]
struct OperatorSet {
    #[prost(int64, tag = 2)]
    version: i64,
}

#[derive(Clone, PartialEq, Message)]
struct GraphProto {
    #[prost(message, repeated, tag = 1)]
    node: Vec<Node>,
    #[prost(string, tag = 2)]
    name: String,
    #[prost(message, repeated, tag = 5)]
    initializer: Vec<TensorProto>,
    #[prost(message, repeated, tag = 11)]
    input: Vec<ValueInfo>,
    #[prost(message, repeated, tag = 12)]
    output: Vec<ValueInfo>,
}

#[derive(Clone, PartialEq, Message)]
struct Node {
    #[prost(string, repeated, tag = 1)]
    input: Vec<String>,
    #[prost(string, tag = 2)]
    output: String,
    #[prost(string, tag = 4)]
    op_type: String,
    #[prost(message, repeated, tag = 5)]
    attribute: Vec<Attribute>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Attribute {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(float, optional, tag = 2)]
    float_value: Option<f32>,
    #[prost(int64, optional, tag = 3)]
    integer_value: Option<i64>,
    #[prost(int64, repeated, tag = 8)]
    integers: Vec<i64>,
    #[prost(int32, tag = 20)]
    kind: i32,
}

#[derive(Clone, PartialEq, Message)]
struct TensorProto {
    #[prost(int64, repeated, tag = 1)]
    dims: Vec<i64>,
    #[prost(int32, tag = 2)]
    data_type: i32,
    #[prost(string, tag = 8)]
    name: String,
    #[prost(bytes = "vec", tag = 9)]
    raw_data: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct ValueInfo {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(message, optional, tag = 2)]
    kind: Option<Type>,
}

#[derive(Clone, PartialEq, Message)]
struct Type {
    #[prost(message, optional, tag = 1)]
    tensor: Option<TensorType>,
}

#[derive(Clone, PartialEq, Message)]
struct TensorType {
    #[prost(int32, tag = 1)]
    element: i32,
    #[prost(message, optional, tag = 2)]
    shape: Option<Shape>,
}

#[derive(Clone, PartialEq, Message)]
struct Shape {
    #[prost(message, repeated, tag = 1)]
    dim: Vec<Dimension>,
}

#[derive(Clone, PartialEq, Message)]
struct Dimension {
    #[prost(int64, tag = 1)]
    value: i64,
}

impl Attribute {
    pub fn float(name: &str, value: f32) -> Self {
        Self { name: name.into(), float_value: Some(value), kind: 1, ..Self::default() }
    }

    pub fn integer(name: &str, value: i64) -> Self {
        Self { name: name.into(), integer_value: Some(value), kind: 2, ..Self::default() }
    }

    pub fn integers(name: &str, values: &[i64]) -> Self {
        Self { name: name.into(), integers: values.to_vec(), kind: 7, ..Self::default() }
    }
}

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
        let dim = [1, channels as i64].iter().chain(&self.patch).map(|&value| Dimension { value }).collect();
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
        self.proto.node.push(Node { input, output: output.clone(), op_type: operator.into(), attribute });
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
            opset_import: vec![OperatorSet { version: OPSET }],
        }
        .encode_to_vec())
    }
}
