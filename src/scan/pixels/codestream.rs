//! JPEG-LS through CharLS and JPEG 2000 through OpenJPEG. Each stream's header is checked first,
//! since both libraries allocate whatever it asks for and decode lossy streams without a word.

use super::markers::{JPEG_2000_START, START_OF_SCAN, segments};
use super::{Format, PixelError, corrupt};

const IMAGE_SIZE: u8 = 0x51;
const CODING_STYLE: u8 = 0x52;
const REVERSIBLE_WAVELET: u8 = 1;

pub fn decode_jpeg_ls(stream: &[u8], format: Format) -> Result<Vec<f32>, PixelError> {
    let failed = |error: charls::Error| corrupt(error.to_string());
    let frame = charls::CharLS::default().get_frame_info(stream).map_err(failed)?;
    format.check_size(frame.width as usize, frame.height as usize)?;
    // ITU-T T.87 C.2.3: one component, its selector and table, then the error allowed.
    match segments(stream).find(|segment| segment.marker == START_OF_SCAN).map(|scan| scan.content) {
        Some([1, _, _, 0, ..]) if frame.component_count == 1 => {}
        Some([1, ..]) => return Err(PixelError::InexactCompression),
        _ => return Err(corrupt("the JPEG-LS stream has no single scan")),
    }
    let bytes = charls::CharLS::default().decode(stream).map_err(failed)?;
    let precision = frame.bits_per_sample.unsigned_abs();
    Ok(format.coded_in(precision).values_of_bytes(&bytes, precision.div_ceil(8) as usize))
}

pub fn decode_jpeg_2000(stream: &[u8], format: Format) -> Result<Vec<f32>, PixelError> {
    // Some writers wrap the code stream in a JP2 file, against PS3.5 8.2.4.
    let start = stream.windows(JPEG_2000_START.len()).position(|window| window == JPEG_2000_START);
    let stream = &stream[start.ok_or_else(|| corrupt("there is no JPEG 2000 code stream"))?..];
    let segment =
        |marker| segments(stream).find(|segment| segment.marker == marker).map(|segment| segment.content);

    // ITU-T T.800 A.5.1 and A.6.1
    let size = segment(IMAGE_SIZE)
        .filter(|size| size.len() == 39)
        .ok_or_else(|| corrupt("the stream is not one grey image"))?;
    let field = |at: usize| u32::from_be_bytes([size[at], size[at + 1], size[at + 2], size[at + 3]]) as usize;
    format.check_size(field(2).wrapping_sub(field(10)), field(6).wrapping_sub(field(14)))?;
    if segment(CODING_STYLE).and_then(|style| style.get(9)) != Some(&REVERSIBLE_WAVELET) {
        return Err(PixelError::InexactCompression);
    }

    let refusing_truncation = jpeg2k::DecodeParameters::new().strict(true);
    let image = jpeg2k::Image::from_bytes_with(stream, refusing_truncation)
        .map_err(|error| corrupt(error.to_string()))?;
    let samples = image.components().first().ok_or_else(|| corrupt("the stream holds no image"))?;
    Ok(format.coded_in(samples.precision()).values(samples.data().iter().map(|sample| *sample as u32)))
}
