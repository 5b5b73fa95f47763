//! DIMSE statuses, and what the standard says that each means (PS3.7 C, PS3.4 B.2.3).

use std::fmt;

use super::DimseError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub code: u16,
    pub comment: String,
}

impl Status {
    pub const SUCCESS: Self = Self { code: 0, comment: String::new() };
    pub const PROCESSING_FAILURE: u16 = 0x0110;
    pub const DUPLICATE: u16 = 0x0111;
    pub const CLASS_NOT_SUPPORTED: u16 = 0x0122;
    pub const UNRECOGNISED_OPERATION: u16 = 0x0211;
    pub const OUT_OF_RESOURCES: u16 = 0xA700;
    pub const DOES_NOT_MATCH_CLASS: u16 = 0xA900;
    pub const CANNOT_UNDERSTAND: u16 = 0xC000;

    pub fn new(code: u16, comment: impl ToString) -> Self {
        Self { code, comment: comment.to_string() }
    }

    pub fn is_success(&self) -> bool {
        self.code == 0
    }

    /// The operation was carried out, with something to say about it.
    pub fn is_warning(&self) -> bool {
        matches!(self.code, 0x0001 | 0x0107 | 0x0116 | 0xB000..=0xBFFF)
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.code, 0xFF00 | 0xFF01)
    }

    /// A failure of the peer's state and not of the object, so that a later try may succeed.
    pub fn is_transient(&self) -> bool {
        matches!(self.code, Self::PROCESSING_FAILURE | 0x0213 | 0xA700..=0xA7FF)
    }

    pub fn into_result(self) -> Result<(), DimseError> {
        if self.is_success() || self.is_warning() { Ok(()) } else { Err(DimseError::PeerRefused(self)) }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let meaning = match self.code {
            0 => "success",
            Self::PROCESSING_FAILURE => "processing failure",
            Self::DUPLICATE => "duplicate SOP instance",
            0x0112 => "no such object",
            Self::CLASS_NOT_SUPPORTED => "SOP class not supported",
            0x0124 => "not authorised",
            0x0213 | 0xA700..=0xA7FF => "out of resources",
            0xA801 => "move destination unknown",
            0xA900..=0xA9FF => "data set does not match SOP class",
            0xC000..=0xCFFF => "cannot understand or process",
            _ if self.is_warning() => "warning",
            _ => "failure",
        };
        write!(f, "0x{:04X} ({meaning})", self.code)?;
        if self.comment.is_empty() { Ok(()) } else { write!(f, ": {}", self.comment) }
    }
}
