//! Decodes people's text for searching and display. Results copy the source's bytes instead.

use std::sync::LazyLock;

use encoding_rs::Encoding;
use regex::bytes::Regex;

use super::{Attributes, Tag, tags};

/// The Korean and Chinese sets are EUC with this escape before it (PS3.5 I.2, K.2).
static DESIGNATION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\x1b\$\)[AC]").expect("a valid pattern"));

#[derive(Clone, Copy)]
pub struct Charset(&'static Encoding);

impl Charset {
    /// The set that Specific Character Set names; of several, the one beyond ASCII comes last.
    pub fn of(dataset: &impl Attributes) -> Self {
        let terms = dataset.terms(tags::SPECIFIC_CHARACTER_SET);
        let registration = terms.last().and_then(|term| term.rsplit([' ', '_']).next());
        // PS3.3 C.12.1.1.2
        Self(match registration.unwrap_or_default() {
            "192" => encoding_rs::UTF_8,
            "101" => encoding_rs::ISO_8859_2,
            "109" => encoding_rs::ISO_8859_3,
            "110" => encoding_rs::ISO_8859_4,
            "144" => encoding_rs::ISO_8859_5,
            "127" => encoding_rs::ISO_8859_6,
            "126" => encoding_rs::ISO_8859_7,
            "138" => encoding_rs::ISO_8859_8,
            "148" => encoding_rs::WINDOWS_1254,
            "203" => encoding_rs::ISO_8859_15,
            "166" => encoding_rs::WINDOWS_874,
            "13" => encoding_rs::SHIFT_JIS,
            "87" | "159" => encoding_rs::ISO_2022_JP,
            "149" => encoding_rs::EUC_KR,
            "58" | "GB18030" | "GBK" => encoding_rs::GB18030,
            _ => encoding_rs::WINDOWS_1252,
        })
    }

    /// The attribute's text without padding or control characters; empty if it is absent.
    pub fn text(self, dataset: &impl Attributes, tag: Tag) -> String {
        let bytes = dataset.bytes(tag).map_or(&[][..], |bytes| &bytes[..]);
        let bytes = DESIGNATION.replace_all(bytes, b"");
        let (text, _) = self.0.decode_without_bom_handling(&bytes);
        text.replace(char::is_control, "").trim().to_owned()
    }
}
