//! DICOM files (PS3.10): the meta header, and the data set's bytes as they were written.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytes::{Buf, Bytes};

use super::parse::take_meta;
use super::{Attributes, DataSet, MAX_OBJECT_BYTES, ParseError, Syntax, VR, encode, parse, tags, uids};

const PREAMBLE_BYTES: usize = 128;
const MAGIC: &[u8] = b"DICM";
const PREFIX_BYTES: usize = PREAMBLE_BYTES + MAGIC.len();

#[derive(Clone, Debug, PartialEq)]
pub struct FileMeta {
    pub sop_class: String,
    pub sop_uid: String,
    pub transfer_syntax: String,
}

impl FileMeta {
    /// Everything that precedes the data set in a file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let meta = DataSet::new()
            .with_bytes(tags::FILE_META_INFORMATION_VERSION, VR::OB, vec![0, 1])
            .with(tags::MEDIA_STORAGE_SOP_CLASS_UID, &self.sop_class)
            .with(tags::MEDIA_STORAGE_SOP_INSTANCE_UID, &self.sop_uid)
            .with(tags::TRANSFER_SYNTAX_UID, &self.transfer_syntax)
            .with(tags::IMPLEMENTATION_CLASS_UID, super::IMPLEMENTATION_CLASS_UID)
            .with(tags::IMPLEMENTATION_VERSION_NAME, super::IMPLEMENTATION_VERSION);
        let mut group = Vec::new();
        encode(&meta, Syntax::Explicit, &mut group);
        let mut bytes = [&[0; PREAMBLE_BYTES], MAGIC].concat();
        let length = DataSet::new().with_count(tags::FILE_META_INFORMATION_GROUP_LENGTH, group.len());
        encode(&length, Syntax::Explicit, &mut bytes);
        bytes.extend(group);
        bytes
    }
}

#[derive(Clone, Debug)]
pub struct DicomFile {
    pub meta: FileMeta,
    /// The encoded data set.
    pub body: Bytes,
}

impl DicomFile {
    /// Encodes `dataset` in Implicit or Explicit VR Little Endian.
    pub fn new(dataset: &DataSet, syntax: Syntax) -> Self {
        let mut body = Vec::new();
        encode(dataset, syntax, &mut body);
        Self { meta: meta_of(dataset, syntax), body: body.into() }
    }

    /// The whole file, with its preamble and meta header.
    pub fn bytes_of(dataset: &DataSet, syntax: Syntax) -> Vec<u8> {
        let mut bytes = meta_of(dataset, syntax).to_bytes();
        encode(dataset, syntax, &mut bytes);
        bytes
    }

    /// The outer error is the disk's, the inner one the content's.
    pub fn read(path: &Path) -> io::Result<Result<Self, ParseError>> {
        let mut file = File::open(path)?;
        let size = file.metadata()?.len() as usize;
        let mut bytes = Vec::with_capacity(PREFIX_BYTES);
        file.by_ref().take(PREFIX_BYTES as u64).read_to_end(&mut bytes)?;
        if !has_preamble(&bytes) && bare_syntax(&bytes).is_none() {
            return Ok(Err(ParseError::NotDicom));
        }
        if size > MAX_OBJECT_BYTES {
            return Ok(Err(ParseError::TooLarge));
        }
        bytes.reserve_exact(size);
        file.read_to_end(&mut bytes)?;
        Ok(Self::from_bytes(bytes.into()))
    }

    pub fn from_bytes(mut bytes: Bytes) -> Result<Self, ParseError> {
        if !has_preamble(&bytes) {
            let syntax = bare_syntax(&bytes).ok_or(ParseError::NotDicom)?;
            let dataset = parse(bytes.clone(), syntax).map_err(|_| ParseError::NotDicom)?;
            return Ok(Self { meta: meta_of(&dataset, syntax), body: bytes });
        }
        bytes.advance(PREFIX_BYTES);
        let meta = take_meta(&mut bytes)?;
        let text = |tag| meta.text(tag).unwrap_or_default().to_owned();
        let mut meta = FileMeta {
            sop_class: text(tags::MEDIA_STORAGE_SOP_CLASS_UID),
            sop_uid: text(tags::MEDIA_STORAGE_SOP_INSTANCE_UID),
            transfer_syntax: text(tags::TRANSFER_SYNTAX_UID),
        };
        // Some anonymisers rewrite the data set in the other VR form, and keep the old header.
        if let (Some(Syntax::Implicit | Syntax::Explicit), Some(actual)) =
            (Syntax::from_uid(&meta.transfer_syntax), bare_syntax(&bytes))
        {
            meta.transfer_syntax = plain_syntax_uid(actual).to_owned();
        }
        Ok(Self { meta, body: bytes })
    }

    pub fn syntax(&self) -> Result<Syntax, ParseError> {
        let uid = &self.meta.transfer_syntax;
        Syntax::from_uid(uid).ok_or_else(|| ParseError::UnknownSyntax(uid.clone()))
    }

    pub fn dataset(&self) -> Result<DataSet, ParseError> {
        parse(self.body.clone(), self.syntax()?)
    }

    /// Takes the SOP class and UID from the data set, since anonymisers leave stale ones in the header.
    pub fn reconciled(self) -> Self {
        match self.dataset().map(|dataset| meta_of(&dataset, Syntax::Explicit)) {
            Ok(own) if !own.sop_class.is_empty() && !own.sop_uid.is_empty() => {
                Self { meta: FileMeta { transfer_syntax: self.meta.transfer_syntax, ..own }, body: self.body }
            }
            _ => self,
        }
    }
}

fn meta_of(dataset: &DataSet, syntax: Syntax) -> FileMeta {
    let text = |tag| dataset.text(tag).unwrap_or_default().to_owned();
    FileMeta {
        sop_class: text(tags::SOP_CLASS_UID),
        sop_uid: text(tags::SOP_INSTANCE_UID),
        transfer_syntax: plain_syntax_uid(syntax).to_owned(),
    }
}

fn plain_syntax_uid(syntax: Syntax) -> &'static str {
    match syntax {
        Syntax::Implicit => uids::IMPLICIT_VR_LITTLE_ENDIAN,
        _ => uids::EXPLICIT_VR_LITTLE_ENDIAN,
    }
}

fn has_preamble(bytes: &[u8]) -> bool {
    bytes.get(PREAMBLE_BYTES..PREFIX_BYTES) == Some(MAGIC)
}

/// Older workstations export the data set alone, which begins in group 0008.
fn bare_syntax(bytes: &[u8]) -> Option<Syntax> {
    match *bytes {
        [8, 0, _, 0, b'A'..=b'Z', b'A'..=b'Z', ..] => Some(Syntax::Explicit),
        [8, 0, _, 0, _, 0, 0, 0, ..] => Some(Syntax::Implicit),
        _ => None,
    }
}
