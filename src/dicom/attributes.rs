//! Typed reading of attributes. An empty value reads as an absent one.

use bytes::Bytes;

use super::{DataSet, Element, Tag, VR, Value};

const PADDING: [char; 2] = [' ', '\0'];

pub trait Attributes {
    fn element(&self, tag: Tag) -> Option<&Element>;

    fn bytes(&self, tag: Tag) -> Option<&Bytes> {
        match &self.element(tag)?.value {
            Value::Bytes(bytes) if !bytes.is_empty() => Some(bytes),
            _ => None,
        }
    }

    /// Text in the default repertoire: codes, UIDs, dates. Names need a [`super::Charset`].
    fn text(&self, tag: Tag) -> Option<&str> {
        let text = std::str::from_utf8(self.bytes(tag)?).ok()?.trim_matches(PADDING);
        (!text.is_empty() && !text.contains('\0')).then_some(text)
    }

    /// The values of a code string, in the capitals that the standard asks for.
    fn terms(&self, tag: Tag) -> Vec<String> {
        let values = self.text(tag).into_iter().flat_map(|text| text.split('\\'));
        values.map(|value| value.trim().to_ascii_uppercase()).collect()
    }

    fn term(&self, tag: Tag) -> Option<String> {
        self.terms(tag).into_iter().next()
    }

    /// Exactly `N` finite numbers, whether stored as text or binary.
    fn numbers<const N: usize>(&self, tag: Tag) -> Option<[f64; N]> {
        fn binary<const W: usize>(bytes: &[u8], read: fn([u8; W]) -> f64) -> Vec<f64> {
            bytes.as_chunks().0.iter().map(|chunk| read(*chunk)).collect()
        }
        let bytes = self.bytes(tag)?;
        let numbers = match self.element(tag)?.vr {
            VR::US => binary(bytes, |b| u16::from_le_bytes(b).into()),
            VR::SS => binary(bytes, |b| i16::from_le_bytes(b).into()),
            VR::UL => binary(bytes, |b| u32::from_le_bytes(b).into()),
            VR::SL => binary(bytes, |b| i32::from_le_bytes(b).into()),
            VR::FL => binary(bytes, |b| f32::from_le_bytes(b).into()),
            VR::FD => binary(bytes, f64::from_le_bytes),
            _ => self.text(tag)?.split('\\').map(|n| n.trim().parse().ok()).collect::<Option<_>>()?,
        };
        <[f64; N]>::try_from(numbers).ok().filter(|all| all.iter().all(|n| n.is_finite()))
    }

    fn number(&self, tag: Tag) -> Option<f64> {
        self.numbers::<1>(tag).map(|[number]| number)
    }

    /// A number above zero. Scanners write zero for "unknown".
    fn positive(&self, tag: Tag) -> Option<f64> {
        self.number(tag).filter(|number| *number > 0.0)
    }

    fn count(&self, tag: Tag) -> Option<usize> {
        self.positive(tag).map(|number| number as usize).filter(|count| *count > 0)
    }

    fn items(&self, tag: Tag) -> &[DataSet] {
        match self.element(tag).map(|element| &element.value) {
            Some(Value::Items(items)) => items,
            _ => &[],
        }
    }

    fn item(&self, tag: Tag) -> Option<&DataSet> {
        self.items(tag).first()
    }
}
