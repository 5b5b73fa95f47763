//! A data set in memory, and the means to build one. Values are little-endian bytes.

use bytes::Bytes;
use dicom_core::dictionary::{DataDictionary, DataDictionaryEntry};
use dicom_dictionary_std::StandardDataDictionary;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Attributes, Tag, VR, tags};

const MAX_DECIMAL_STRING_BYTES: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bytes(Bytes),
    Items(Vec<DataSet>),
    /// Encapsulated pixel data. The first fragment is the basic offset table (PS3.5 A.4).
    Fragments(Vec<Bytes>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Element {
    pub tag: Tag,
    pub vr: VR,
    pub value: Value,
}

/// Elements in the order of their tags.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DataSet(Vec<Element>);

impl Attributes for DataSet {
    fn element(&self, tag: Tag) -> Option<&Element> {
        self.position(tag).ok().map(|index| &self.0[index])
    }
}

impl FromIterator<Element> for DataSet {
    fn from_iter<I: IntoIterator<Item = Element>>(elements: I) -> Self {
        let mut elements: Vec<_> = elements.into_iter().collect();
        elements.sort_by_key(|element| element.tag);
        elements.dedup_by_key(|element| element.tag);
        Self(elements)
    }
}

impl DataSet {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn elements(&self) -> &[Element] {
        &self.0
    }

    fn position(&self, tag: Tag) -> Result<usize, usize> {
        self.0.binary_search_by_key(&tag, |element| element.tag)
    }

    pub fn with_element(mut self, element: Element) -> Self {
        match self.position(element.tag) {
            Ok(index) => self.0[index] = element,
            Err(index) => self.0.insert(index, element),
        }
        self
    }

    pub fn without(mut self, tag: Tag) -> Self {
        self.0.retain(|element| element.tag != tag);
        self
    }

    pub fn with_bytes(self, tag: Tag, vr: VR, bytes: impl Into<Bytes>) -> Self {
        self.with_element(Element { tag, vr, value: Value::Bytes(bytes.into()) })
    }

    /// Sets text in the default repertoire, which reads the same under every character set.
    /// Text that people wrote is cut to what its VR holds.
    pub fn with(self, tag: Tag, text: impl ToString) -> Self {
        let vr = dictionary_vr(tag);
        let limit = match vr {
            VR::SH => 16,
            VR::LO => 64,
            VR::ST => 1024,
            VR::LT => 10_240,
            _ => usize::MAX,
        };
        let allowed = |c: char| matches!(c, ' '..='~') && !(c == '\\' && limit <= 64);
        let text = text.to_string();
        let bytes = text.chars().take(limit).map(|c| if allowed(c) { c as u8 } else { b'?' });
        self.with_bytes(tag, vr, bytes.collect_vec())
    }

    /// Sets numbers in whichever form the tag's VR takes.
    pub fn with_numbers(self, tag: Tag, numbers: impl IntoIterator<Item = f64>) -> Self {
        let vr = dictionary_vr(tag);
        let mut numbers = numbers.into_iter();
        let bytes: Vec<u8> = match vr {
            VR::US => numbers.flat_map(|n| (n as u16).to_le_bytes()).collect(),
            VR::UL => numbers.flat_map(|n| (n as u32).to_le_bytes()).collect(),
            VR::FL => numbers.flat_map(|n| (n as f32).to_le_bytes()).collect(),
            VR::FD => numbers.flat_map(f64::to_le_bytes).collect(),
            VR::IS => numbers.join("\\").into_bytes(),
            _ => numbers.map(decimal_string).join("\\").into_bytes(),
        };
        self.with_bytes(tag, vr, bytes.into_boxed_slice())
    }

    pub fn with_number(self, tag: Tag, number: impl Into<f64>) -> Self {
        self.with_numbers(tag, [number.into()])
    }

    pub fn with_count(self, tag: Tag, count: usize) -> Self {
        self.with_number(tag, count as f64)
    }

    pub fn with_pointer(self, tag: Tag, target: Tag) -> Self {
        self.with_bytes(tag, VR::AT, [target.0.to_le_bytes(), target.1.to_le_bytes()].concat())
    }

    pub fn with_items(self, tag: Tag, items: impl IntoIterator<Item = DataSet>) -> Self {
        let value = Value::Items(items.into_iter().collect());
        self.with_element(Element { tag, vr: VR::SQ, value })
    }

    pub fn with_item(self, tag: Tag, item: DataSet) -> Self {
        self.with_items(tag, [item])
    }

    /// The item of a code sequence.
    pub fn code(code: &Code) -> Self {
        Self::new()
            .with(if code.value.len() > 16 { tags::LONG_CODE_VALUE } else { tags::CODE_VALUE }, &code.value)
            .with(tags::CODING_SCHEME_DESIGNATOR, &code.scheme)
            .with(tags::CODE_MEANING, &code.meaning)
    }

    pub fn with_code(self, tag: Tag, code: &Code) -> Self {
        self.with_item(tag, Self::code(code))
    }

    /// Sets the Image Pixel module (PS3.3 C.7.6.3) of a grey image.
    pub fn with_grey_pixels(
        self,
        [columns, rows]: [i32; 2],
        bits: usize,
        signed: bool,
        pixels: Vec<u8>,
    ) -> Self {
        self.with_count(tags::SAMPLES_PER_PIXEL, 1)
            .with(tags::PHOTOMETRIC_INTERPRETATION, "MONOCHROME2")
            .with_number(tags::ROWS, rows)
            .with_number(tags::COLUMNS, columns)
            .with_count(tags::BITS_ALLOCATED, bits)
            .with_count(tags::BITS_STORED, bits)
            .with_count(tags::HIGH_BIT, bits - 1)
            .with_number(tags::PIXEL_REPRESENTATION, signed)
            .with_bytes(tags::PIXEL_DATA, if bits > 8 { VR::OW } else { VR::OB }, pixels)
    }

    /// Applies `add` if there is a value to add.
    pub fn with_some<T>(self, value: Option<T>, add: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => add(self, value),
            None => self,
        }
    }
}

/// A coded concept (PS3.3 8.8).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Code {
    pub scheme: String,
    pub value: String,
    pub meaning: String,
}

impl Code {
    pub fn new(scheme: &str, value: &str, meaning: &str) -> Self {
        Self { scheme: scheme.into(), value: value.into(), meaning: meaning.into() }
    }
}

pub(super) fn dictionary_vr(tag: Tag) -> VR {
    StandardDataDictionary.by_tag(tag).map_or(VR::UN, |entry| entry.vr().relaxed())
}

/// The number as a DS value, which may not exceed 16 bytes (PS3.5 6.2).
pub fn decimal_string(number: f64) -> String {
    let mut text = number.to_string();
    if text.len() > MAX_DECIMAL_STRING_BYTES {
        if (1e-3..1e12).contains(&number.abs()) {
            text.truncate(MAX_DECIMAL_STRING_BYTES);
        } else {
            text = format!("{number:.8e}");
        }
    }
    text
}
