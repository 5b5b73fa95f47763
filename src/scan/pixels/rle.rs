//! RLE Lossless (PS3.5 G). dicom-rs's decoder panics on short or malformed segments.

use super::{Format, PixelError, corrupt};

const HEADER_BYTES: usize = 64;

/// Little-endian pixels.
pub fn decode(stream: &[u8], format: Format) -> Result<Vec<u8>, PixelError> {
    let malformed = || corrupt("an RLE segment is malformed");
    let header = stream.get(..HEADER_BYTES).ok_or_else(malformed)?.as_chunks().0;
    let field = |index: usize| u32::from_le_bytes(header[index]) as usize;
    if field(0) != format.bytes {
        return Err(malformed());
    }
    let mut pixels = vec![0; format.pixels() * format.bytes];
    for segment in 0..format.bytes {
        let end = if segment + 1 < format.bytes { field(segment + 2) } else { stream.len() };
        let packed = stream.get(field(segment + 1)..end).ok_or_else(malformed)?;
        let plane = unpack(packed, format.pixels()).ok_or_else(malformed)?;
        // The most significant byte's segment comes first.
        for (pixel, byte) in pixels.chunks_exact_mut(format.bytes).zip(plane) {
            pixel[format.bytes - 1 - segment] = byte;
        }
    }
    Ok(pixels)
}

fn unpack(mut packed: &[u8], length: usize) -> Option<Vec<u8>> {
    let mut plane = Vec::with_capacity(length + 128);
    while plane.len() < length {
        let (&count, rest) = packed.split_first()?;
        packed = rest;
        match usize::from(count) {
            literal @ ..128 => plane.extend_from_slice(packed.split_off(..=literal)?),
            128 => {}
            run => plane.resize(plane.len() + 257 - run, *packed.split_off_first()?),
        }
    }
    // An odd plane may be padded by a byte, before or after packing.
    (plane.len() <= length + 1 && packed.len() <= 2).then_some(plane)
}
