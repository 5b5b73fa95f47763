//! The transfer syntaxes that can be read.

use super::uids;

const EXPLICIT_VR_BIG_ENDIAN: &str = "1.2.840.10008.1.2.2";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Rle,
    JpegLossless,
    JpegLs,
    Jpeg2000,
    /// The data set can be read, and its pixels cannot.
    Unsupported,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Implicit,
    Explicit,
    BigEndian,
    Deflated,
    Encapsulated(Codec),
}

impl Syntax {
    /// Every syntax that is certain to keep pixels exact, the cheapest to read first.
    pub const LOSSLESS: [&str; 9] = [
        uids::EXPLICIT_VR_LITTLE_ENDIAN,
        uids::IMPLICIT_VR_LITTLE_ENDIAN,
        EXPLICIT_VR_BIG_ENDIAN,
        uids::RLE_LOSSLESS,
        uids::JPEG_LOSSLESS_SV1,
        uids::JPEG_LOSSLESS,
        uids::DEFLATED_EXPLICIT_VR_LITTLE_ENDIAN,
        uids::JPEGLS_LOSSLESS,
        uids::JPEG2000_LOSSLESS,
    ];

    /// `None` for a private syntax, whose encoding cannot be known.
    pub fn from_uid(uid: &str) -> Option<Self> {
        Some(match uid {
            uids::IMPLICIT_VR_LITTLE_ENDIAN => Self::Implicit,
            uids::EXPLICIT_VR_LITTLE_ENDIAN => Self::Explicit,
            EXPLICIT_VR_BIG_ENDIAN => Self::BigEndian,
            uids::DEFLATED_EXPLICIT_VR_LITTLE_ENDIAN => Self::Deflated,
            uids::RLE_LOSSLESS => Self::Encapsulated(Codec::Rle),
            uids::JPEG_LOSSLESS | uids::JPEG_LOSSLESS_SV1 => Self::Encapsulated(Codec::JpegLossless),
            uids::JPEGLS_LOSSLESS | uids::JPEGLS_NEAR_LOSSLESS => Self::Encapsulated(Codec::JpegLs),
            uids::JPEG2000_LOSSLESS | uids::JPEG2000 => Self::Encapsulated(Codec::Jpeg2000),
            _ if uid.starts_with("1.2.840.10008.1.2.4.") => Self::Encapsulated(Codec::Unsupported),
            _ => return None,
        })
    }
}
