//! Pixel Data to stored values, exactly or not at all.

mod codestream;
mod jpeg_lossless;
mod markers;
mod rle;

use std::borrow::Cow;

use bytes::Bytes;

use crate::dicom::{Attributes, Codec, DataSet, Frame, Syntax, Value, tags};
use crate::failure::reported_as_failure;

const MAX_FRAME_PIXELS: usize = 4096 * 4096;

#[derive(Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum PixelError {
    #[error("its pixels are corrupt: {0}; send the image again")]
    CorruptPixels(Cow<'static, str>),
    #[error("its pixels cannot be read: {0}; send the original reconstruction")]
    UnsupportedPixels(&'static str),
    #[error("its compression is lossy or unsupported; send it uncompressed or losslessly compressed")]
    InexactCompression,
}
reported_as_failure!(PixelError);

fn corrupt(why: impl Into<Cow<'static, str>>) -> PixelError {
    PixelError::CorruptPixels(why.into())
}

/// The Image Pixel module (PS3.3 C.7.6.3).
#[derive(Clone, Copy, Debug)]
struct Format {
    columns: usize,
    rows: usize,
    bytes: usize,
    bits_stored: u32,
    high_bit: u32,
    signed: bool,
}

impl Format {
    fn read(dataset: &DataSet) -> Result<Self, PixelError> {
        let unsupported = PixelError::UnsupportedPixels;
        let count = |tag| dataset.count(tag).ok_or(unsupported("their size or depth is not stated"));
        let (columns, rows, allocated) =
            (count(tags::COLUMNS)?, count(tags::ROWS)?, count(tags::BITS_ALLOCATED)?);
        let stored = count(tags::BITS_STORED)?;
        let high_bit = dataset.count(tags::HIGH_BIT).unwrap_or(stored - 1);
        if dataset.count(tags::SAMPLES_PER_PIXEL).is_some_and(|samples| samples > 1) {
            return Err(unsupported("they are in colour"));
        }
        if ![8, 16, 32].contains(&allocated) || high_bit >= allocated || stored > high_bit + 1 {
            return Err(unsupported("their bit depths contradict each other"));
        }
        if columns.saturating_mul(rows) > MAX_FRAME_PIXELS {
            return Err(unsupported("a frame has more than 4096 x 4096"));
        }
        let signed =
            dataset.number(tags::PIXEL_REPRESENTATION).ok_or(unsupported("their sign is not stated"))? != 0.0;
        Ok(Self {
            columns,
            rows,
            bytes: allocated / 8,
            bits_stored: stored as u32,
            high_bit: high_bit as u32,
            signed,
        })
    }

    fn pixels(&self) -> usize {
        self.columns * self.rows
    }

    /// A codec's samples fill the low bits, and its own precision says where the sign is.
    fn coded_in(self, precision: u32) -> Self {
        let bits_stored = self.bits_stored.min(precision).max(1);
        Self { bits_stored, high_bit: bits_stored - 1, ..self }
    }

    fn check_size(&self, columns: usize, rows: usize) -> Result<(), PixelError> {
        let same = (columns, rows) == (self.columns, self.rows);
        same.then_some(()).ok_or_else(|| corrupt("the stream's size is not the header's"))
    }

    /// Drops the bits outside Bits Stored, and extends the sign.
    fn values(&self, samples: impl Iterator<Item = u32>) -> Vec<f32> {
        let (up, down) = (31 - self.high_bit, 32 - self.bits_stored);
        if self.signed {
            samples.map(|sample| (((sample << up) as i32) >> down) as f32).collect()
        } else {
            samples.map(|sample| ((sample << up) >> down) as f32).collect()
        }
    }

    fn values_of_bytes(&self, bytes: &[u8], width: usize) -> Vec<f32> {
        match width {
            1 => self.values(bytes.iter().map(|byte| u32::from(*byte))),
            2 => self.values(bytes.as_chunks().0.iter().map(|word| u16::from_le_bytes(*word).into())),
            _ => self.values(bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))),
        }
    }
}

/// An image's frames, ready to be decoded in any order.
pub struct Pixels {
    format: Format,
    codec: Option<Codec>,
    frames: Vec<Bytes>,
}

impl Pixels {
    pub fn new(dataset: &DataSet, syntax: Syntax) -> Result<Self, PixelError> {
        let (format, count) = (Format::read(dataset)?, Frame::count(dataset));
        let (codec, frames) = match (dataset.element(tags::PIXEL_DATA).map(|element| &element.value), syntax)
        {
            (Some(Value::Fragments(fragments)), Syntax::Encapsulated(codec)) => {
                (Some(codec), join_fragments(fragments.get(1..).unwrap_or_default(), count))
            }
            (Some(Value::Bytes(bytes)), _) => {
                let length = format.pixels() * format.bytes;
                // More data than the header explains means that the header is wrong.
                if bytes.len() / length != count || bytes.len() % length >= format.columns.max(2) {
                    return Err(corrupt("their length does not match the rows, columns and frames"));
                }
                (None, bytes.chunks_exact(length).map(|frame| bytes.slice_ref(frame)).collect())
            }
            _ => return Err(corrupt("they are absent, or not in the stated transfer syntax")),
        };
        if frames.len() != count {
            return Err(corrupt("the number of frames is not the header's"));
        }
        Ok(Self { format, codec, frames })
    }

    /// The frame's stored values, row by row.
    pub fn frame(&self, index: usize) -> Result<Vec<f32>, PixelError> {
        let stream = self.frames.get(index).ok_or_else(|| corrupt("a frame is absent"))?;
        let format = self.format;
        let values = match self.codec {
            None => format.values_of_bytes(stream, format.bytes),
            Some(Codec::Rle) => format.values_of_bytes(&rle::decode(stream, format)?, format.bytes),
            Some(Codec::JpegLossless) => jpeg_lossless::decode(stream, format)?,
            Some(Codec::JpegLs) => codestream::decode_jpeg_ls(stream, format)?,
            Some(Codec::Jpeg2000) => codestream::decode_jpeg_2000(stream, format)?,
            Some(Codec::Unsupported) => return Err(PixelError::InexactCompression),
        };
        (values.len() == format.pixels()).then_some(values).ok_or_else(|| corrupt("a frame is incomplete"))
    }
}

/// A frame may span fragments, and the offset table is optional, so frames are found by the
/// markers that begin them.
fn join_fragments(fragments: &[Bytes], frames: usize) -> Vec<Bytes> {
    if fragments.len() == frames {
        return fragments.to_vec();
    }
    let begins_frame =
        |fragment: &Bytes| markers::FRAME_STARTS.iter().any(|start| fragment.starts_with(start));
    fragments
        .chunk_by(|_, next| frames == 1 || !begins_frame(next))
        .map(|parts| parts.concat().into())
        .collect()
}
