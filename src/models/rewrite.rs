//! Makes a stored network take several tiles at once and compute in 16 bits, as a GPU likes.

use half::f16;
use prost::Message;

use super::onnx::{Attribute, Dimension, FLOAT, FLOAT16, GraphProto, ModelProto, Node};

/// These treat each tile alone, take either kind of float, and have only attributes that we read.
const PLAIN_OPERATORS: [&str; 15] = [
    "Add",
    "AveragePool",
    "BatchNormalization",
    "Cast",
    "Concat",
    "Conv",
    "ConvTranspose",
    "Elu",
    "Identity",
    "InstanceNormalization",
    "LeakyRelu",
    "MaxPool",
    "Mul",
    "Relu",
    "Sigmoid",
];

/// The network with its first axis free; it still takes and gives 32-bit floats. `None` unless it
/// is made of plain operators alone: any other runs as it is stored.
pub fn batched(stored: &[u8], in_16_bits: bool) -> Option<Vec<u8>> {
    let mut model = ModelProto::decode(stored).ok()?;
    let graph = model.graph.as_mut().filter(|graph| is_plain(graph))?;
    for end in graph.input.iter_mut().chain(&mut graph.output) {
        let tiles = end.kind.as_mut()?.tensor.as_mut()?.shape.as_mut()?.dim.first_mut()?;
        *tiles = Dimension { value: None, name: Some("tiles".into()) };
    }
    if in_16_bits {
        halve(graph)?;
    }
    Some(model.encode_to_vec())
}

fn is_plain(graph: &GraphProto) -> bool {
    let is_plain = |node: &Node| {
        let has = |name: &str, allowed: &dyn Fn(i64) -> bool| {
            node.attribute
                .iter()
                .any(|attribute| attribute.name == name && attribute.integer_value.is_some_and(allowed))
        };
        match node.op_type.as_str() {
            _ if !node.domain.is_empty() || node.output.len() != 1 => false,
            "Cast" => has("to", &|kind| kind == i64::from(FLOAT)),
            "Concat" => has("axis", &|axis| axis == 1),
            operator => PLAIN_OPERATORS.contains(&operator),
        }
    };
    let are_inline_floats = graph
        .initializer
        .iter()
        .all(|weight| [FLOAT, FLOAT16].contains(&weight.data_type) && !weight.raw_data.is_empty());
    graph.input.len() == 1 && graph.output.len() == 1 && are_inline_floats && graph.node.iter().all(is_plain)
}

/// `None` if a weight is too large for 16 bits.
fn halve(graph: &mut GraphProto) -> Option<()> {
    for weight in graph.initializer.iter_mut().filter(|weight| weight.data_type == FLOAT) {
        let halves =
            weight.raw_data.as_chunks().0.iter().map(|bytes| f16::from_f32(f32::from_le_bytes(*bytes)));
        let halves: Vec<_> =
            halves.map(|half| half.is_finite().then(|| half.to_le_bytes())).collect::<Option<_>>()?;
        (weight.raw_data, weight.data_type) = (halves.into_flattened(), FLOAT16);
    }
    let to = |kind: i32| vec![Attribute::integer("to", kind.into())];
    graph.node.iter_mut().filter(|node| node.op_type == "Cast").for_each(|cast| cast.attribute = to(FLOAT16));
    let [input, output] = [&mut graph.input[0], &mut graph.output[0]].map(|end| {
        let outer = format!("{}.float", end.name);
        (std::mem::replace(&mut end.name, outer.clone()), outer)
    });
    graph.node.insert(0, Node::new("Cast", vec![input.1], input.0, to(FLOAT16)));
    graph.node.push(Node::new("Cast", vec![output.0], output.1, to(FLOAT)));
    Some(())
}
