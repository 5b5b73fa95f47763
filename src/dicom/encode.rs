//! A data set to little-endian bytes (PS3.5 7).

use super::parse::{ITEM, SEQUENCE_END};
use super::{DataSet, Element, Syntax, Tag, VR, Value};

const UNDEFINED_LENGTH: u32 = u32::MAX;

/// Writes Implicit VR for [`Syntax::Implicit`], and Explicit VR Little Endian for any other.
pub fn encode(dataset: &DataSet, syntax: Syntax, out: &mut Vec<u8>) {
    // Group lengths are retired outside the command and meta groups, and would now be wrong.
    for element in dataset.elements().iter().filter(|element| element.tag.1 != 0 || element.tag.0 <= 2) {
        encode_element(element, syntax, out);
    }
}

fn encode_element(element: &Element, syntax: Syntax, out: &mut Vec<u8>) {
    let explicit = |vr| (syntax != Syntax::Implicit).then_some(vr);
    match &element.value {
        Value::Bytes(bytes) => {
            let length = bytes.len().next_multiple_of(2);
            // A value too long for its VR's 16-bit length travels as UN (PS3.5 6.2.2).
            let fits = length <= u16::MAX.into() || has_long_length(element.vr);
            header(element.tag, explicit(if fits { element.vr } else { VR::UN }), length as u32, out);
            out.extend_from_slice(bytes);
            if length > bytes.len() {
                out.push(if matches!(element.vr, VR::UI | VR::OB | VR::UN) { 0 } else { b' ' });
            }
        }
        Value::Items(items) => measured(element.tag, explicit(VR::SQ), out, |out| {
            for item in items {
                measured(ITEM, None, out, |out| encode(item, syntax, out));
            }
        }),
        Value::Fragments(fragments) => {
            header(element.tag, explicit(VR::OB), UNDEFINED_LENGTH, out);
            for fragment in fragments {
                measured(ITEM, None, out, |out| out.extend_from_slice(fragment));
            }
            header(SEQUENCE_END, None, 0, out);
        }
    }
}

/// Writes a header and its content, then fills in the content's length.
fn measured(tag: Tag, vr: Option<VR>, out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>)) {
    header(tag, vr, 0, out);
    let start = out.len();
    content(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

fn header(tag: Tag, vr: Option<VR>, length: u32, out: &mut Vec<u8>) {
    out.extend(tag.0.to_le_bytes());
    out.extend(tag.1.to_le_bytes());
    if let Some(vr) = vr {
        out.extend(vr.to_bytes());
        if !has_long_length(vr) {
            return out.extend((length as u16).to_le_bytes());
        }
        out.extend([0, 0]);
    }
    out.extend(length.to_le_bytes());
}

fn has_long_length(vr: VR) -> bool {
    use VR::*;
    matches!(vr, OB | OD | OF | OL | OV | OW | SQ | SV | UC | UN | UR | UT | UV)
}
