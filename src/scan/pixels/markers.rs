//! The marker segments that head JPEG, JPEG-LS and JPEG 2000 streams.

pub const JPEG_2000_START: &[u8] = &[0xFF, 0x4F, 0xFF, 0x51];
pub const FRAME_STARTS: [&[u8]; 3] = [&[0xFF, 0xD8, 0xFF], JPEG_2000_START, b"\0\0\0\x0cjP  "];
pub const START_OF_SCAN: u8 = 0xDA;

pub struct Segment<'a> {
    pub marker: u8,
    pub content: &'a [u8],
    pub rest: &'a [u8],
}

/// The segments after the stream's first marker, for as long as they are well formed.
pub fn segments(stream: &[u8]) -> impl Iterator<Item = Segment<'_>> {
    let mut rest = stream.get(2..).unwrap_or_default();
    std::iter::from_fn(move || {
        while rest.starts_with(&[0xFF, 0xFF]) {
            rest = &rest[1..];
        }
        let (&[0xFF, marker, high, low], after) = rest.split_first_chunk()? else {
            return None;
        };
        let content;
        (content, rest) =
            after.split_at_checked(usize::from(u16::from_be_bytes([high, low])).checked_sub(2)?)?;
        Some(Segment { marker, content, rest })
    })
}
