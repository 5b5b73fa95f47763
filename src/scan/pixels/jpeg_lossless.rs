//! Lossless JPEG (ITU-T T.81 annex H). The decoder that dicom-rs uses gives wrong pixels after
//! restart markers and pads a truncated stream with zeros, both without an error.

use super::markers::{START_OF_SCAN, segments};
use super::{Format, PixelError, corrupt};

const LOSSLESS_FRAME: u8 = 0xC3;
const HUFFMAN_TABLES: u8 = 0xC4;
const RESTART_INTERVAL: u8 = 0xDD;
const FIRST_RESTART: u8 = 0xD0;
/// Codes up to this long are found in a table small enough for the fastest cache.
const SHORT_CODE_BITS: u32 = 10;

pub fn decode(stream: &[u8], format: Format) -> Result<Vec<f32>, PixelError> {
    let (mut precision, mut interval_pixels) = (None, format.pixels());
    let mut tables: [Option<Huffman>; 4] = Default::default();
    for segment in segments(stream) {
        match (segment.marker, segment.content) {
            (LOSSLESS_FRAME, &[bits @ 2..=16, y1, y0, x1, x0, 1, ..]) => {
                format
                    .check_size(u16::from_be_bytes([x1, x0]).into(), u16::from_be_bytes([y1, y0]).into())?;
                precision = Some(u32::from(bits));
            }
            (0xC0..=0xC2, _) => return Err(PixelError::InexactCompression),
            (HUFFMAN_TABLES, content) => {
                read_tables(content, &mut tables).ok_or_else(|| corrupt("a Huffman table is malformed"))?;
            }
            (RESTART_INTERVAL, &[high, low]) if [high, low] != [0, 0] => {
                interval_pixels = u16::from_be_bytes([high, low]).into();
            }
            (START_OF_SCAN, &[1, _, table, predictor @ 1..=7, _, point_transform]) => {
                if point_transform != 0 {
                    return Err(PixelError::InexactCompression);
                }
                let (Some(precision), Some(Some(table))) = (precision, tables.get(usize::from(table >> 4)))
                else {
                    break;
                };
                let scan = Scan { table, predictor, precision, columns: format.columns };
                let samples = scan.decode(segment.rest, format.pixels(), interval_pixels);
                let samples = samples.ok_or_else(|| corrupt("the JPEG scan is truncated or damaged"))?;
                return Ok(format.coded_in(precision).values(samples.into_iter().map(u32::from)));
            }
            _ => {}
        }
    }
    Err(corrupt("the stream has no lossless JPEG scan of one component"))
}

struct Huffman {
    /// Code length and difference category by the next bits; length 0 for a longer code.
    short: [(u8, u8); 1 << SHORT_CODE_BITS],
    /// For each longer code, the 16-bit value below which it applies, its length and category.
    long: Vec<(u32, u8, u8)>,
}

fn read_tables(mut content: &[u8], tables: &mut [Option<Huffman>; 4]) -> Option<()> {
    while let Some(&identifier) = content.split_off_first() {
        let mut table = Huffman { short: [(0, 0); _], long: Vec::new() };
        let mut start = 0;
        for (length, &count) in (1..).zip(content.split_off(..16)?) {
            for &category in content.split_off(..count.into())? {
                let end = start + (1u32 << (16 - length));
                if end > 1 << 16 {
                    return None;
                }
                if u32::from(length) <= SHORT_CODE_BITS {
                    let index = |value: u32| (value >> (16 - SHORT_CODE_BITS)) as usize;
                    table.short[index(start)..index(end)].fill((length, category));
                } else {
                    table.long.push((end, length, category));
                }
                start = end;
            }
        }
        if let Some(slot) = tables.get_mut(usize::from(identifier)) {
            *slot = Some(table);
        }
    }
    Some(())
}

struct Scan<'a> {
    table: &'a Huffman,
    predictor: u8,
    precision: u32,
    columns: usize,
}

impl Scan<'_> {
    fn decode(&self, mut coded: &[u8], pixels: usize, interval_pixels: usize) -> Option<Vec<u16>> {
        if !interval_pixels.is_multiple_of(self.columns) {
            return None;
        }
        let mut samples = vec![0; pixels];
        for (index, interval) in samples.chunks_mut(interval_pixels).enumerate() {
            if index > 0 && *coded.split_off_first()? != FIRST_RESTART + ((index - 1) % 8) as u8 {
                return None;
            }
            self.read_differences(&unstuff(&mut coded), interval)?;
            self.add_predictions(interval);
        }
        Some(samples)
    }

    /// `bytes` ends in [`PADDING`], so eight can always be loaded at once.
    fn read_differences(&self, bytes: &[u8], differences: &mut [u16]) -> Option<()> {
        let (mut position, mut window, mut fresh) = (0, 0, 0);
        for difference in differences {
            if fresh < 32 {
                window = u64::from_be_bytes(*bytes.get(position / 8..)?.first_chunk()?) << (position % 8);
                fresh = 64 - position % 8;
            }
            let (length, category) = match self.table.short[(window >> (64 - SHORT_CODE_BITS)) as usize] {
                (0, _) => {
                    let code = self.table.long.iter().find(|(end, ..)| window >> 48 < u64::from(*end))?;
                    (code.1, code.2)
                }
                code => code,
            };
            window <<= length;
            let mut used = usize::from(length);
            *difference = match category {
                ..16 => {
                    let bits = (window >> 1 >> (63 - category)) as u16;
                    // A leading zero marks a negative difference (T.81 F.1.2.1.1).
                    let bias = ((1u16 << category) - 1) & !((window as i64 >> 63) as u16);
                    window <<= category;
                    used += usize::from(category);
                    bits.wrapping_sub(bias)
                }
                16 => 1 << 15,
                _ => return None,
            };
            position += used;
            fresh -= used;
        }
        // Damage shows as a stream that ends early or late.
        let spare_bytes = (bytes.len() - PADDING.len()).checked_sub(position.div_ceil(8))?;
        (spare_bytes <= 2).then_some(())
    }

    /// T.81 H.1.2.1. Each restart interval begins as the image does.
    fn add_predictions(&self, samples: &mut [u16]) {
        let mut above: Option<&[u16]> = None;
        for row in samples.chunks_mut(self.columns) {
            let mut left = above.map_or(1 << (self.precision - 1), |above| above[0]);
            match above {
                Some(above) if self.predictor != 1 => {
                    row[0] = row[0].wrapping_add(left);
                    for x in 1..row.len() {
                        let [a, b, c] = [row[x - 1], above[x], above[x - 1]].map(i32::from);
                        row[x] = row[x].wrapping_add(predict(self.predictor, a, b, c) as u16);
                    }
                }
                _ => row.iter_mut().for_each(|sample| {
                    left = left.wrapping_add(*sample);
                    *sample = left;
                }),
            }
            above = Some(row);
        }
    }
}

fn predict(predictor: u8, left: i32, above: i32, above_left: i32) -> i32 {
    match predictor {
        2 => above,
        3 => above_left,
        4 => left + above - above_left,
        5 => left + ((above - above_left) >> 1),
        6 => above + ((left - above_left) >> 1),
        _ => (left + above) >> 1,
    }
}

const PADDING: [u8; 8] = [0; 8];

/// Takes the coded bytes up to the next marker, leaving that marker's own byte in `coded`.
fn unstuff(coded: &mut &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some(at) = memchr::memchr(0xFF, coded) {
        bytes.extend_from_slice(&coded[..at]);
        *coded = &coded[at + 1..];
        match coded.first() {
            Some(0) => bytes.push(0xFF),
            Some(0xFF) => continue,
            _ => break,
        }
        *coded = &coded[1..];
    }
    bytes.extend(PADDING);
    bytes
}
