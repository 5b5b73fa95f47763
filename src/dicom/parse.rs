//! Bytes to a data set (PS3.5 7), without copying values and within stated limits.

use std::io::Read;

use bytes::{Buf, Bytes};
use dicom_core::header::DataElementHeader;
use dicom_encoding::Decode;
use dicom_encoding::decode::{
    explicit_be::ExplicitVRBigEndianDecoder, explicit_le::ExplicitVRLittleEndianDecoder,
    implicit_le::StandardImplicitVRLittleEndianDecoder,
};

use super::dataset::dictionary_vr;
use super::{DataSet, Element, Syntax, Tag, VR, Value, tags};

pub const MAX_OBJECT_BYTES: usize = 2 << 30;
/// Holds the attributes of a multi-frame image with over 10,000 frames.
pub const HEAD_BYTES: usize = 32 << 20;
const MAX_DEPTH: usize = 32;
const MAX_ELEMENTS: usize = 2_000_000;

pub(super) const ITEM: Tag = Tag(0xFFFE, 0xE000);
const ITEM_END: Tag = Tag(0xFFFE, 0xE00D);
pub(super) const SEQUENCE_END: Tag = Tag(0xFFFE, 0xE0DD);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseError {
    #[error("it is not a DICOM file")]
    NotDicom,
    #[error("it ends in the middle of an element")]
    Truncated,
    #[error("element {0} stands where it cannot")]
    Misplaced(Tag),
    #[error("its sequences are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("it has more than {MAX_ELEMENTS} elements")]
    TooManyElements,
    #[error("it is larger than {} GiB", MAX_OBJECT_BYTES >> 30)]
    TooLarge,
    #[error("its deflated stream is corrupt")]
    BadDeflate,
    #[error("its transfer syntax {0:?} is not a standard one")]
    UnknownSyntax(String),
}

pub fn parse(bytes: Bytes, syntax: Syntax) -> Result<DataSet, ParseError> {
    let (mut bytes, is_whole) = inflated(bytes, syntax, MAX_OBJECT_BYTES, true)?;
    if !is_whole {
        return Err(ParseError::TooLarge);
    }
    let mut elements = Vec::new();
    Parser::default().top_level(&mut bytes, syntax, &mut elements)?;
    Ok(elements.into_iter().collect())
}

/// Parses no more than [`HEAD_BYTES`] of an object, of which `head` is the start or `is_whole`.
/// Elements beyond that are left out.
pub fn parse_head(head: Bytes, syntax: Syntax, is_whole: bool) -> Result<DataSet, ParseError> {
    let (mut bytes, is_whole) = inflated(head, syntax, HEAD_BYTES, is_whole)?;
    let mut elements = Vec::new();
    match Parser::default().top_level(&mut bytes, syntax, &mut elements) {
        Err(ParseError::Truncated) if !is_whole => {}
        outcome => outcome?,
    }
    Ok(elements.into_iter().collect())
}

/// Takes the file meta group (PS3.10 7.1) off the front of `bytes`. Its stated length is often
/// wrong or absent, so the group ends where its elements do.
pub(super) fn take_meta(bytes: &mut Bytes) -> Result<DataSet, ParseError> {
    let (mut parser, mut elements) = (Parser::default(), Vec::new());
    while bytes.starts_with(&[2, 0]) {
        let header = parser.header(bytes, Syntax::Explicit)?;
        elements.push(parser.element(header, bytes, Syntax::Explicit, 0)?);
    }
    Ok(elements.into_iter().collect())
}

/// At most `limit` bytes of the data set, and whether that is all of it.
fn inflated(bytes: Bytes, syntax: Syntax, limit: usize, is_whole: bool) -> Result<(Bytes, bool), ParseError> {
    if syntax != Syntax::Deflated {
        return Ok((bytes, is_whole));
    }
    let mut inflated = Vec::new();
    let outcome =
        flate2::bufread::DeflateDecoder::new(&bytes[..]).take(limit as u64).read_to_end(&mut inflated);
    if outcome.is_err() && is_whole {
        return Err(ParseError::BadDeflate);
    }
    let is_whole = is_whole && inflated.len() < limit;
    Ok((inflated.into(), is_whole))
}

#[derive(Default)]
struct Parser {
    elements: usize,
}

impl Parser {
    fn header(&mut self, bytes: &mut Bytes, syntax: Syntax) -> Result<DataElementHeader, ParseError> {
        self.elements += 1;
        if self.elements > MAX_ELEMENTS {
            return Err(ParseError::TooManyElements);
        }
        let source = &mut &bytes[..];
        let (header, length) = match syntax {
            Syntax::Implicit => StandardImplicitVRLittleEndianDecoder::default().decode_header(source),
            Syntax::BigEndian => ExplicitVRBigEndianDecoder::default().decode_header(source),
            _ => ExplicitVRLittleEndianDecoder::default().decode_header(source),
        }
        .map_err(|_| ParseError::Truncated)?;
        bytes.advance(length);
        Ok(header)
    }

    /// What follows the pixels is padding or private, and often malformed, so it is not read.
    fn top_level(
        &mut self,
        bytes: &mut Bytes,
        syntax: Syntax,
        elements: &mut Vec<Element>,
    ) -> Result<(), ParseError> {
        while !bytes.is_empty() && elements.last().is_none_or(|last| last.tag != tags::PIXEL_DATA) {
            let header = self.header(bytes, syntax)?;
            elements.push(self.element(header, bytes, syntax, 0)?);
        }
        Ok(())
    }

    fn item(
        &mut self,
        bytes: &mut Bytes,
        syntax: Syntax,
        depth: usize,
        delimited: bool,
    ) -> Result<DataSet, ParseError> {
        let mut elements = Vec::new();
        while delimited || !bytes.is_empty() {
            match self.header(bytes, syntax)? {
                header if header.tag == ITEM_END => break,
                header => elements.push(self.element(header, bytes, syntax, depth)?),
            }
        }
        Ok(elements.into_iter().collect())
    }

    fn element(
        &mut self,
        header: DataElementHeader,
        bytes: &mut Bytes,
        syntax: Syntax,
        depth: usize,
    ) -> Result<Element, ParseError> {
        let tag = header.tag;
        if tag.0 == ITEM.0 {
            return Err(ParseError::Misplaced(tag));
        }
        // A value relayed as UN keeps its Implicit VR Little Endian form (PS3.5 6.2.2).
        let (vr, syntax) = match header.vr {
            VR::UN => (dictionary_vr(tag), Syntax::Implicit),
            vr => (vr, syntax),
        };
        let (vr, value) = match header.len.get() {
            None if tag == tags::PIXEL_DATA => (VR::OB, self.fragments(bytes, syntax)?),
            None => (VR::SQ, self.items(bytes, syntax, depth, true)?),
            Some(length) if vr == VR::SQ => {
                (vr, self.items(&mut take(bytes, length)?, syntax, depth, false)?)
            }
            Some(length) if syntax == Syntax::BigEndian => {
                (vr, Value::Bytes(to_little_endian(take(bytes, length)?, vr)))
            }
            Some(length) => (vr, Value::Bytes(take(bytes, length)?)),
        };
        Ok(Element { tag, vr, value })
    }

    fn items(
        &mut self,
        bytes: &mut Bytes,
        syntax: Syntax,
        depth: usize,
        delimited: bool,
    ) -> Result<Value, ParseError> {
        if depth >= MAX_DEPTH {
            return Err(ParseError::TooDeep);
        }
        let mut items = Vec::new();
        while delimited || !bytes.is_empty() {
            let header = self.header(bytes, syntax)?;
            items.push(match (header.tag, header.len.get()) {
                (SEQUENCE_END, _) => break,
                (ITEM, None) => self.item(bytes, syntax, depth + 1, true)?,
                (ITEM, Some(length)) => self.item(&mut take(bytes, length)?, syntax, depth + 1, false)?,
                (tag, _) => return Err(ParseError::Misplaced(tag)),
            });
        }
        Ok(Value::Items(items))
    }

    fn fragments(&mut self, bytes: &mut Bytes, syntax: Syntax) -> Result<Value, ParseError> {
        let mut fragments = Vec::new();
        loop {
            let header = self.header(bytes, syntax)?;
            match (header.tag, header.len.get()) {
                (SEQUENCE_END, _) => return Ok(Value::Fragments(fragments)),
                (ITEM, Some(length)) => fragments.push(take(bytes, length)?),
                (tag, _) => return Err(ParseError::Misplaced(tag)),
            }
        }
    }
}

fn take(bytes: &mut Bytes, length: u32) -> Result<Bytes, ParseError> {
    if length as usize > bytes.len() {
        return Err(ParseError::Truncated);
    }
    Ok(bytes.split_to(length as usize))
}

fn to_little_endian(value: Bytes, vr: VR) -> Bytes {
    fn swapped<const WIDTH: usize>(value: Bytes) -> Bytes {
        let mut bytes = Vec::from(value);
        bytes.as_chunks_mut::<WIDTH>().0.iter_mut().for_each(|word| word.reverse());
        bytes.into()
    }
    match vr {
        VR::US | VR::SS | VR::OW | VR::AT => swapped::<2>(value),
        VR::UL | VR::SL | VR::FL | VR::OF | VR::OL => swapped::<4>(value),
        VR::FD | VR::OD | VR::UV | VR::SV | VR::OV => swapped::<8>(value),
        _ => value,
    }
}
