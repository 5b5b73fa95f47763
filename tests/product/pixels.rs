use bytes::Bytes;
use proptest::prelude::*;
use suvnode::dicom::*;
use suvnode::scan::pixels::{PixelError, Pixels};

use crate::fixtures::seeded;

fn decode(image: &DataSet, syntax: Syntax) -> Result<Vec<f32>, PixelError> {
    Pixels::new(image, syntax)?.frame(0)
}

fn compressed(size: [i32; 2], stream: &[u8]) -> DataSet {
    let value = Value::Fragments(vec![Bytes::new(), stream.to_vec().into()]);
    let image = DataSet::new().with_grey_pixels(size, 16, false, Vec::new());
    image.with_element(Element { tag: tags::PIXEL_DATA, vr: VR::OB, value })
}

/// Lossless JPEG with the left-hand predictor, five bits for each category's code, and a restart
/// marker every `restart_rows`. Outside encoders cannot be made to write those markers.
fn jpeg(pixels: &[u16], columns: usize, restart_rows: usize) -> Vec<u8> {
    let segment = |marker: u8, content: &[u8]| {
        [&[0xFF, marker], &(content.len() as u16 + 2).to_be_bytes()[..], content].concat()
    };
    let [rows, width, interval] =
        [pixels.len() / columns, columns, columns * restart_rows].map(|n| (n as u16).to_be_bytes());
    let mut table = vec![0, 0, 0, 0, 0, 17, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    table.extend(0..=16);
    let frame = [&[16][..], &rows, &width, &[1, 1, 0x11, 0]].concat();
    let mut stream = [
        vec![0xFF, 0xD8],
        segment(0xC3, &frame),
        segment(0xC4, &table),
        segment(0xDD, &interval),
        segment(0xDA, &[1, 1, 0, 1, 0, 0]),
    ]
    .concat();
    for (index, part) in pixels.chunks(columns * restart_rows).enumerate() {
        if index > 0 {
            stream.extend([0xFF, 0xD0 + (index as u8 - 1) % 8]);
        }
        let mut bits = String::new();
        for (at, pixel) in part.iter().enumerate() {
            let predicted = match (at, at % columns) {
                (0, _) => 1 << 15,
                (_, 0) => part[at - columns],
                _ => part[at - 1],
            };
            let difference = i32::from(pixel.wrapping_sub(predicted) as i16);
            let category = (32 - difference.unsigned_abs().leading_zeros()) as usize;
            bits += &format!("{category:05b}");
            if category < 16 {
                bits += &format!("{:032b}", if difference < 0 { difference - 1 } else { difference })
                    [32 - category..];
            }
        }
        for byte in bits.as_bytes().chunks(8) {
            let byte = u8::from_str_radix(&format!("{:1<8}", str::from_utf8(byte).unwrap()), 2).unwrap();
            stream.extend(if byte == 0xFF { vec![0xFF, 0] } else { vec![byte] });
        }
    }
    [stream, vec![0xFF, 0xD9]].concat()
}

const JPEG: Syntax = Syntax::Encapsulated(Codec::JpegLossless);

#[test]
fn signed_pixels_of_twelve_bits_keep_their_sign_whatever_the_spare_bits_hold() {
    let words = [0x0FFFu16, 0xF800, 0xA7FF, 0x5001].map(u16::to_le_bytes).concat();
    let image = DataSet::new().with_grey_pixels([2, 2], 16, true, words);
    let image = image.with_count(tags::BITS_STORED, 12).with_count(tags::HIGH_BIT, 11);
    assert_eq!(decode(&image, Syntax::Explicit).unwrap(), [-1.0, -2048.0, 2047.0, 1.0]);
}

#[test]
fn pixels_that_are_fewer_or_more_than_the_header_says_are_refused() {
    for length in [30, 48, 64] {
        let image = DataSet::new().with_grey_pixels([4, 4], 16, true, vec![0; length]);
        assert!(matches!(decode(&image, Syntax::Explicit), Err(PixelError::CorruptPixels(_))), "{length}");
    }
}

#[test]
fn a_frame_past_the_limit_is_refused_before_it_is_decoded() {
    let outcome = decode(&compressed([60_000, 60_000], &[0xFF, 0xD8]), JPEG);
    assert!(matches!(outcome, Err(PixelError::UnsupportedPixels(_))));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn lossless_jpeg_with_restart_markers_is_exact(pixels in prop::collection::vec(any::<u16>(), 6 * 20), restart_rows in 1..=20usize) {
        let decoded = decode(&compressed([6, 20], &jpeg(&pixels, 6, restart_rows)), JPEG).unwrap();
        prop_assert_eq!(decoded, pixels.into_iter().map(f32::from).collect::<Vec<_>>());
    }

    #[test]
    fn a_truncated_jpeg_is_refused_even_if_it_ends_in_a_marker(pixels in prop::collection::vec(any::<u16>(), 36), lost in 4..60usize) {
        let whole = jpeg(&pixels, 6, 6);
        let cut = [&whole[..whole.len() - lost], &[0xFF, 0xD9]].concat();
        prop_assert!(decode(&compressed([6, 6], &cut), JPEG).is_err());
    }

    #[test]
    fn rubbish_is_refused_by_every_codec(stream in prop::collection::vec(any::<u8>(), 0..200)) {
        for codec in [Codec::Rle, Codec::JpegLossless, Codec::JpegLs, Codec::Jpeg2000, Codec::Unsupported] {
            prop_assert!(decode(&compressed([8, 8], &stream), Syntax::Encapsulated(codec)).is_err());
        }
    }
}
