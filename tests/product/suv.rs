//! Each rule and refusal of docs/suv.md, on edits of one simulated study.

use std::sync::LazyLock;

use chrono::{NaiveDate, TimeDelta};
use proptest::prelude::*;
use suvnode::dicom::{Code, DataSet, Frame, Tag, VR, tags};
use suvnode::scan::suv::{Corrections, Inputs, SliceFactor, SuvError};

use crate::fixtures::*;

const HALF_LIFE_S: f64 = 6586.2;
static PET: LazyLock<Vec<DataSet>> = LazyLock::new(|| chest().pet);

/// 76 kg and 300 MBq.
fn factor_after(seconds: f64) -> f64 {
    76_000.0 / (300e6 * 0.5f64.powf(seconds / HALF_LIFE_S))
}

/// Sets attributes, in the image or its radiopharmaceutical item; an empty value removes one.
fn set(image: DataSet, changes: &[(Tag, &str)]) -> DataSet {
    changes.iter().fold(image, |image, (tag, value)| {
        let change = |dataset: DataSet| {
            if value.is_empty() { dataset.without(*tag) } else { dataset.with(*tag, value) }
        };
        match tag {
            Tag(0x0018, 0x1070..=0x1079) => with_drug(image, change),
            _ => change(image),
        }
    })
}

fn factor_of(image: &DataSet, corrections: Corrections) -> Result<f64, SuvError> {
    Ok(SliceFactor::new(&Inputs::read(&Frame::new(image, 0))?, &corrections)?.factor)
}

#[track_caller]
fn assert_factor(changes: &[(Tag, &str)], expected: f64) {
    assert_close(factor_of(&set(PET[0].clone(), changes), Corrections::default()).unwrap(), expected, 2e-6);
}

fn series(changes: &[(Tag, &str)]) -> Vec<DataSet> {
    edited(&PET, |image| set(image, changes))
}

use tags::{
    ACQUISITION_TIME as ACQUIRED, DECAY_CORRECTION as DECAY, PATIENT_SIZE as HEIGHT,
    PATIENT_WEIGHT as WEIGHT, RADIONUCLIDE_HALF_LIFE as HALF_LIFE, RADIONUCLIDE_TOTAL_DOSE as DOSE,
    RADIOPHARMACEUTICAL_START_DATE_TIME as INJECTED_ON, RADIOPHARMACEUTICAL_START_TIME as INJECTED,
    SERIES_TIME, SUV_TYPE, UNITS,
};

#[test]
fn the_simulated_suv_comes_back_through_each_slices_own_slope() {
    let study = chest();
    let scan = load(&study.pet).unwrap();
    let errors =
        scan.suv.volume().values().iter().zip(study.suv.values()).map(|(read, made)| (read - made).abs());
    assert!(errors.fold(0.0, f32::max) < 1e-3);
}

#[test]
fn grams_and_megabecquerels_are_recognised() {
    assert_factor(&[(WEIGHT, "76000"), (DOSE, "300")], factor_after(3600.0));
}

#[test]
fn admin_gets_no_second_decay_and_needs_no_times() {
    assert_factor(&[(DECAY, "ADMIN"), (INJECTED, ""), (HALF_LIFE, ""), (ACQUIRED, "")], factor_after(0.0));
}

#[test]
fn without_decay_correction_each_frame_is_taken_at_its_mean_instant() {
    assert_factor(&[(DECAY, "NONE"), (ACQUIRED, "101000")], factor_after(4200.0 + 59.937));
}

#[test]
fn the_pixels_time_is_found_when_it_is_not_the_acquisition_time() {
    let later_bed = [(SERIES_TIME, "113000"), (ACQUIRED, "101000"), (tags::FRAME_REFERENCE_TIME, "600000")];
    let by = |maker| [&later_bed[..], &[(tags::MANUFACTURER, maker)]].concat();
    assert_factor(&by("GE MEDICAL SYSTEMS"), factor_after(3600.0));
    assert_factor(&by("GEMS"), factor_after(3600.0));
    assert_factor(&by("SIEMENS"), factor_after(3659.937));
    assert_factor(&by("United Image"), factor_after(3659.937));
}

#[test]
fn a_private_scan_time_wins_in_any_block_and_whatever_its_date_was_shifted_to() {
    for (creator, tag, time) in [
        ("GEMS_PETD_01", Tag(0x0009, 0x110D), "19991231094500.00"),
        ("SIEMENS MED PT", Tag(0x0071, 0x1022), "20250314094500.000000"),
    ] {
        let image =
            PET[0].clone().with_bytes(Tag(tag.0, tag.1 >> 8), VR::LO, creator).with_bytes(tag, VR::UN, time);
        assert_close(factor_of(&image, Corrections::default()).unwrap(), factor_after(2700.0), 1e-9);
    }
}

#[test]
fn another_makers_private_block_is_not_read_as_a_scan_time() {
    let image = set(PET[0].clone(), &[(tags::MANUFACTURER, "GE")]);
    let image = image.with_bytes(Tag(9, 0x10), VR::LO, "GEMS_IDEN_01").with_bytes(
        Tag(9, 0x100D),
        VR::DT,
        "20250314094500",
    );
    assert_close(factor_of(&image, Corrections::default()).unwrap(), factor_after(3600.0), 1e-9);
}

#[test]
fn an_injection_before_midnight_gives_the_right_suv() {
    assert_factor(
        &[(INJECTED, "233000"), (SERIES_TIME, "003000"), (ACQUIRED, "003000")],
        factor_after(3600.0),
    );
}

#[test]
fn an_injection_stated_in_another_zone_is_put_on_the_scanners_clock() {
    assert_factor(
        &[(INJECTED_ON, "20250314070000+0000"), (tags::TIMEZONE_OFFSET_FROM_UTC, "+0200")],
        factor_after(3600.0),
    );
}

#[test]
fn a_long_lived_nuclide_keeps_its_days_of_uptake() {
    assert_factor(
        &[(HALF_LIFE, "282276"), (INJECTED_ON, "20250311100000")],
        76_000.0 / 300e6 * 2f64.powf(259_200.0 / 282_276.0),
    );
}

#[test]
fn each_kind_of_suv_is_turned_back_into_body_weight() {
    let james = |constant: f64| 1.10 * 76.0 - constant * (76.0f64 / 178.0).powi(2);
    let woman = 1.07 * 76.0 - 148.0 * (76.0f64 / 178.0).powi(2);
    assert_factor(&[(UNITS, "GML"), (WEIGHT, ""), (DOSE, ""), (INJECTED, "")], 1.0);
    assert_factor(&[(UNITS, "GML"), (SUV_TYPE, "LBM")], 76.0 / james(120.0));
    assert_factor(&[(UNITS, "GML"), (SUV_TYPE, "LBM"), (HEIGHT, "178")], 76.0 / james(120.0));
    assert_factor(
        &[(UNITS, "GML"), (SUV_TYPE, "LBMJAMES128"), (tags::PATIENT_SEX, "O")],
        152.0 / (james(128.0) + woman),
    );
    assert_factor(&[(UNITS, "GML"), (SUV_TYPE, "LBMJANMA")], (6680.0 + 216.0 * 76.0 / 1.78 / 1.78) / 9270.0);
    assert_factor(
        &[(UNITS, "GML"), (SUV_TYPE, "IBW"), (tags::PATIENT_SEX, "F")],
        76.0 / (45.5 + 0.91 * 26.0),
    );
    assert_factor(
        &[(UNITS, "CM2ML"), (SUV_TYPE, "BSA")],
        7.6 / (0.007184 * 178f64.powf(0.725) * 76f64.powf(0.425)),
    );
}

#[test]
fn calibrated_counts_are_divided_by_voxel_volume_and_duration() {
    let calibrated = (tags::CORRECTED_IMAGE, "ATTN\\DCAL");
    assert_factor(&[(UNITS, "CPS"), calibrated], factor_after(3600.0) / 0.384);
    assert_factor(&[(UNITS, "CNTS"), calibrated], factor_after(3600.0) / 0.384 / 120.0);
}

#[test]
fn philips_factors_apply_to_counts_and_never_to_becquerels() {
    let factor = |units, activity: &'static str| {
        let image = set(PET[0].clone(), &[(tags::MANUFACTURER, "Philips"), (UNITS, units)]);
        let image = image.with_bytes(Tag(0x7053, 0x1000), VR::UN, "0.0005").with_bytes(
            Tag(0x7053, 0x1009),
            VR::DS,
            activity,
        );
        factor_of(&image, Corrections::default()).unwrap()
    };
    assert_close(factor("CNTS", "2.0"), 2.0 * factor_after(3600.0), 1e-9);
    assert_close(factor("CNTS", "0"), 0.0005, 1e-9);
    assert_close(factor("BQML", "2.0"), factor_after(3600.0), 1e-9);
}

#[test]
fn enhanced_pet_prefers_its_suv_mapping_and_needs_its_stated_instant() {
    let mapping = |unit: &str, slope: f64| {
        let units =
            DataSet::new().with_code(tags::MEASUREMENT_UNITS_CODE_SEQUENCE, &Code::new("UCUM", unit, unit));
        units.with_number(tags::REAL_WORLD_VALUE_SLOPE, slope)
    };
    let line = |mappings: Vec<DataSet>, changes: &[(Tag, &str)]| {
        let image = set(set(PET[0].clone(), &[(UNITS, ""), (DECAY, "")]), changes);
        let groups = DataSet::new().with_items(tags::REAL_WORLD_VALUE_MAPPING_SEQUENCE, mappings);
        let image = image.with_item(tags::SHARED_FUNCTIONAL_GROUPS_SEQUENCE, groups);
        let slice = SliceFactor::new(&Inputs::read(&Frame::new(&image, 0))?, &Corrections::default())?;
        Ok(f64::from(slice.line().0))
    };
    let becquerels = || vec![mapping("Bq/ml", 2.0)];
    let corrected = [(tags::DECAY_CORRECTED, "YES"), (tags::DECAY_CORRECTION_DATE_TIME, "20250314093000")];
    assert_close(line(becquerels(), &corrected).unwrap(), 2.0 * factor_after(1800.0), 1e-6);
    let uncorrected = [(tags::DECAY_CORRECTED, "NO"), (tags::FRAME_REFERENCE_DATE_TIME, "20250314102000")];
    assert_close(line(becquerels(), &uncorrected).unwrap(), 2.0 * factor_after(4800.0), 1e-6);
    assert_eq!(line(vec![mapping("Bq/ml", 2.0), mapping("g/ml{SUVbw}", 0.25)], &[]), Ok(0.25));
    assert_eq!(line(becquerels(), &corrected[..1]), Err(SuvError::AcquisitionTimeMissing));
    assert_eq!(line(vec![mapping("kBq/ml", 2.0)], &corrected), Err(SuvError::UnitUnknown(String::new())));
}

#[test]
fn each_header_with_no_right_suv_is_refused_with_its_own_code() {
    let ideal = |change| vec![(UNITS, "GML"), (SUV_TYPE, "IBW"), change];
    let later_bed = |change| vec![(SERIES_TIME, "113000"), change];
    let cases = [
        ("weight-missing", vec![(WEIGHT, "")]),
        ("weight-missing", vec![(WEIGHT, "0")]),
        ("weight-missing", vec![(WEIGHT, "76,5")]),
        ("weight-impossible", vec![(WEIGHT, "760")]),
        ("height-missing", ideal((HEIGHT, ""))),
        ("height-impossible", ideal((HEIGHT, "17.8"))),
        ("sex-missing", ideal((tags::PATIENT_SEX, ""))),
        ("sex-missing", ideal((tags::PATIENT_SEX, "X"))),
        ("body-mass-impossible", ideal((HEIGHT, "0.9"))),
        ("dose-missing", vec![(DOSE, "")]),
        ("dose-missing", vec![(DOSE, "-300000000")]),
        ("dose-impossible", vec![(DOSE, "3e11")]),
        ("half-life-missing", vec![(HALF_LIFE, "")]),
        ("injection-time-missing", vec![(INJECTED, "")]),
        ("injection-date-unknown", vec![(HALF_LIFE, "282276")]),
        ("injection-date-unknown", vec![(HALF_LIFE, "282276"), (INJECTED_ON, "19000101090000")]),
        ("injection-after-scan", vec![(INJECTED, "100000")]),
        ("injection-after-scan", vec![(INJECTED, "102000")]),
        ("uptake-impossible", vec![(INJECTED, "210000")]),
        ("decay-correction-unknown", vec![(DECAY, "")]),
        ("decay-correction-unknown", vec![(DECAY, "END")]),
        ("acquisition-time-missing", vec![(ACQUIRED, "")]),
        ("frame-duration-missing", later_bed((tags::ACTUAL_FRAME_DURATION, ""))),
        ("frame-duration-missing", vec![(DECAY, "NONE"), (tags::ACTUAL_FRAME_DURATION, "0")]),
        ("frame-reference-time-missing", later_bed((tags::FRAME_REFERENCE_TIME, ""))),
        ("frame-reference-time-missing", later_bed((tags::FRAME_REFERENCE_TIME, "-5"))),
        ("unit-unknown", vec![(UNITS, ""), (tags::RESCALE_TYPE, "BQML")]),
        ("unit-unknown", vec![(UNITS, "MGMINML")]),
        ("not-quantitative", vec![(UNITS, "PROPCNTS")]),
        ("not-quantitative", vec![(UNITS, "1CM")]),
        ("not-attenuation-corrected", vec![(tags::CORRECTED_IMAGE, "DECY")]),
        ("suv-type-unknown", vec![(UNITS, "GML"), (SUV_TYPE, "BSA")]),
        ("counts-uncalibrated", vec![(UNITS, "CNTS"), (tags::MANUFACTURER, "Philips")]),
        ("counts-uncalibrated", vec![(UNITS, "CPS")]),
        (
            "slice-thickness-missing",
            vec![(UNITS, "CPS"), (tags::CORRECTED_IMAGE, "ATTN\\DCAL"), (tags::SLICE_THICKNESS, "")],
        ),
        ("rescale-missing", vec![(tags::RESCALE_SLOPE, "")]),
        ("rescale-missing", vec![(tags::RESCALE_INTERCEPT, "nan")]),
        ("not-finite", vec![(UNITS, "GML"), (tags::RESCALE_SLOPE, "1e38")]),
        // mCi typed where MBq belong.
        ("dose-exceeded", vec![(DOSE, "5")]),
    ];
    for (code, changes) in cases {
        assert_eq!(refusal(&series(&changes)), code, "{changes:?}");
    }
    let twice = edited(&PET, |image| image.with_items(DRUG, [DataSet::new(), DataSet::new()]));
    assert_eq!(refusal(&twice), "several-radiopharmaceuticals");
}

#[test]
fn slices_that_disagree_are_refused_until_the_value_is_supplied() {
    let supplied = Corrections {
        weight_kg: Some(76.0),
        dose_mbq: Some(300.0),
        injection: "09:00".parse().ok(),
        height_cm: None,
    };
    for change in [(WEIGHT, "80"), (DOSE, "310"), (INJECTED, "090100")] {
        let mut images = PET.clone();
        images[4] = set(images[4].clone(), &[change]);
        assert_eq!(refusal(&images), "slices-disagree");
        assert_close(
            load_corrected(&images, supplied).unwrap().suv.provenance().factor,
            factor_after(3600.0),
            1e-9,
        );
    }
}

#[test]
fn a_correction_is_used_and_stated() {
    let corrections = Corrections {
        weight_kg: Some(38.0),
        injection: "2025-03-14 09:30".parse().ok(),
        ..Default::default()
    };
    let scan = load_corrected(&series(&[(WEIGHT, ""), (INJECTED, "")]), corrections).unwrap();
    assert_close(scan.suv.provenance().factor, factor_after(1800.0) / 2.0, 1e-9);
    assert_eq!(scan.suv.provenance().supplied, ["weight", "injection time"]);
    assert!(scan.warnings.iter().any(|warning| warning.contains("Supplied") && warning.contains("weight")));
}

#[test]
fn a_correction_rescales_what_the_scanner_has_already_computed() {
    let corrections = Corrections {
        weight_kg: Some(38.0),
        dose_mbq: Some(100.0),
        injection: "08:30".parse().ok(),
        height_cm: None,
    };
    let in_suv = set(PET[0].clone(), &[(UNITS, "GML")]);
    assert_close(factor_of(&in_suv, corrections).unwrap(), 0.5 * 3.0 * 2f64.powf(1800.0 / HALF_LIFE_S), 1e-9);
    assert_eq!(
        factor_of(&set(in_suv, &[(DOSE, "")]), corrections),
        Err(SuvError::CorrectionImpossible("dose"))
    );
}

#[test]
fn unusual_values_are_stated_and_usual_ones_are_not() {
    let warnings =
        |changes: &[(Tag, &str)]| load(&series(changes)).unwrap().suv.provenance().warnings.join(" ");
    assert_eq!(warnings(&[]), "");
    assert!(warnings(&[(WEIGHT, "230")]).contains("230 kg"));
    assert!(warnings(&[(INJECTED, "095000")]).contains("10 minutes"));
    assert!(warnings(&[(SERIES_TIME, "094000")]).contains("after the series time"));
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn uptake_is_right_at_any_time_of_day_and_under_any_shift_of_dates(
        day in 0..20_000i64,
        second in 0..86_400i64,
        uptake_s in 60..25_000i64,
        injection_shift_days in prop::option::of(-400..400i64),
    ) {
        let scanned = NaiveDate::from_ymd_opt(1980, 1, 1).unwrap().and_hms_opt(0, 0, 0).unwrap() + TimeDelta::days(day) + TimeDelta::seconds(second);
        let injected = scanned - TimeDelta::seconds(uptake_s);
        let stamp = injection_shift_days.map(|days| (injected + TimeDelta::days(days)).format("%Y%m%d%H%M%S").to_string());
        let (date, time) = (scanned.format("%Y%m%d").to_string(), scanned.format("%H%M%S").to_string());
        assert_factor(
            &[
                (tags::SERIES_DATE, &date),
                (tags::ACQUISITION_DATE, &date),
                (SERIES_TIME, &time),
                (ACQUIRED, &time),
                (INJECTED, &injected.format("%H%M%S").to_string()),
                (INJECTED_ON, &stamp.unwrap_or_default()),
            ],
            factor_after(uptake_s as f64),
        );
    }
}
