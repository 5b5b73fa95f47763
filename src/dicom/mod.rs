//! DICOM data sets and files; knows nothing of PET.
//!
//! dicom-rs supplies the dictionary and the element header decoders. The tree is ours because
//! values must stay the sender's own bytes, and nesting and lengths must be bounded while parsing.

mod attributes;
mod charset;
mod dataset;
mod encode;
mod file;
mod frames;
mod parse;
mod syntax;
mod time;

pub use attributes::Attributes;
pub use charset::Charset;
pub use dataset::{Code, DataSet, Element, Value, decimal_string};
pub use dicom_core::{Tag, VR};
pub use dicom_dictionary_std::{tags, uids};
pub use encode::encode;
pub use file::{DicomFile, FileMeta};
pub use frames::Frame;
pub use parse::{HEAD_BYTES, MAX_OBJECT_BYTES, ParseError, parse, parse_head};
pub use syntax::{Codec, Syntax};
pub use time::{Moment, parse_time};

pub const IMPLEMENTATION_CLASS_UID: &str = "2.25.186524413098275361902468771530925417331";
pub const IMPLEMENTATION_VERSION: &str = concat!("SUVNODE_", env!("CARGO_PKG_VERSION"));

/// A new UID, derived from a UUID (PS3.5 B.2).
pub fn new_uid() -> String {
    format!("2.25.{}", uuid::Uuid::new_v4().as_u128())
}

/// A UID that is the same whenever `name` is.
pub fn uid_for(name: &str) -> String {
    format!("2.25.{}", uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, name.as_bytes()).as_u128())
}
