use proptest::prelude::*;
use suvnode::dicom::*;

use crate::fixtures::{chest, seeded};

fn implicit(tag: Tag, length: u32) -> Vec<u8> {
    [&tag.0.to_le_bytes()[..], &tag.1.to_le_bytes(), &length.to_le_bytes()].concat()
}

#[test]
fn deep_nesting_is_refused_and_does_not_overflow_the_stack() {
    let level =
        [implicit(tags::CONTENT_SEQUENCE, u32::MAX), implicit(Tag(0xFFFE, 0xE000), u32::MAX)].concat();
    assert_eq!(parse(level.repeat(100_000).into(), Syntax::Implicit), Err(ParseError::TooDeep));
}

#[test]
fn a_declared_length_is_not_believed() {
    let bytes = implicit(tags::PIXEL_DATA, u32::MAX - 1);
    assert_eq!(parse(bytes.into(), Syntax::Implicit), Err(ParseError::Truncated));
}

#[test]
fn millions_of_empty_elements_are_refused() {
    let bytes = implicit(tags::PATIENT_ID, 0).repeat(2_000_001);
    assert_eq!(parse(bytes.into(), Syntax::Implicit), Err(ParseError::TooManyElements));
}

#[test]
fn a_sequence_relayed_as_un_is_still_read() {
    let mut item = Vec::new();
    encode(&DataSet::new().with(tags::RADIONUCLIDE_HALF_LIFE, "6586.2"), Syntax::Implicit, &mut item);
    let value = [implicit(Tag(0xFFFE, 0xE000), item.len() as u32), item].concat();
    let relayed = DataSet::new().with_bytes(crate::fixtures::DRUG, VR::UN, value);
    let read = DicomFile::new(&relayed, Syntax::Explicit).dataset().unwrap();
    assert_eq!(read.item(crate::fixtures::DRUG).unwrap().number(tags::RADIONUCLIDE_HALF_LIFE), Some(6586.2));
}

#[test]
fn a_value_too_long_for_explicit_vr_survives() {
    let long = DataSet::new().with_numbers(tags::CONTOUR_DATA, (0..30_000).map(f64::from));
    let read = DicomFile::new(&long, Syntax::Explicit).dataset().unwrap();
    assert_eq!(read.text(tags::CONTOUR_DATA), long.text(tags::CONTOUR_DATA));
}

#[test]
fn a_file_with_no_preamble_or_with_rubbish_after_its_pixels_is_read() {
    let file = DicomFile::new(&chest().pet[0], Syntax::Implicit);
    let bare = DicomFile::from_bytes(file.body.clone()).unwrap();
    let trailing =
        DicomFile::from_bytes([&file.meta.to_bytes()[..], &file.body, &[0xFF; 7]].concat().into()).unwrap();
    assert_eq!(bare.meta, file.meta);
    assert_eq!(trailing.dataset(), file.dataset());
}

#[test]
fn a_header_that_an_anonymiser_left_stale_gives_way_to_the_data_set() {
    let file = DicomFile::new(&chest().pet[0], Syntax::Implicit);
    let stale = FileMeta {
        sop_uid: "1.2".into(),
        transfer_syntax: uids::EXPLICIT_VR_LITTLE_ENDIAN.into(),
        ..file.meta.clone()
    };
    let read = DicomFile::from_bytes([&stale.to_bytes()[..], &file.body].concat().into()).unwrap();
    assert_eq!(read.reconciled().meta, file.meta);
}

#[test]
fn times_are_read_as_scanners_write_them() {
    for text in ["093000", "0930", "093000.000000 ", "09:30:00", "093000."] {
        assert_eq!(parse_time(text).unwrap().to_string(), "09:30:00", "{text}");
    }
    for text in ["", "09", "9300", "250000", "noon"] {
        assert_eq!(parse_time(text), None, "{text}");
    }
    assert_eq!(Moment::parse("20250314"), None);
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn every_number_fits_a_decimal_string(number in prop::num::f64::NORMAL | prop::num::f64::ZERO) {
        let text = decimal_string(number);
        prop_assert!(text.len() <= 16, "{text}");
        prop_assert!((text.parse::<f64>().unwrap() - number).abs() <= number.abs() * 1e-8);
    }

    #[test]
    fn a_cut_data_set_is_an_error_or_a_prefix(cut in 0..2000usize, is_explicit: bool) {
        static IMAGE: std::sync::LazyLock<DataSet> = std::sync::LazyLock::new(|| chest().pet.remove(0));
        let syntax = if is_explicit { Syntax::Explicit } else { Syntax::Implicit };
        let file = DicomFile::new(&IMAGE, syntax);
        match parse(file.body.slice(..cut), syntax) {
            Ok(part) => prop_assert!(file.dataset().unwrap().elements().starts_with(part.elements())),
            Err(error) => prop_assert_eq!(error, ParseError::Truncated),
        }
    }
}
