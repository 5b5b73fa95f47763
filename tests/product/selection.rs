//! Choosing from a whole study.

use suvnode::dicom::{Code, DataSet, Tag, VR, new_uid, tags, uids};
use suvnode::study::{Choice, Header, Study, StudyFile, Tracer, TracerSource, Wholeness, select};

use crate::fixtures::*;

fn choose_by(rules: &str, sender: Option<&str>, parts: &[&[DataSet]]) -> Vec<Choice> {
    let files = parts
        .concat()
        .into_iter()
        .map(|image| StudyFile { path: Default::default(), header: Header::read(&image).unwrap() });
    select(&Study::new(files), &config(rules).unwrap().rules, sender, None).unwrap()
}

fn choose(parts: &[&[DataSet]]) -> Vec<Choice> {
    choose_by("", None, parts)
}

fn reasons(choice: &Choice) -> Vec<(i64, &str)> {
    choice
        .passed_over
        .iter()
        .map(|passed| (passed.series.number.unwrap(), passed.reason.code.as_str()))
        .collect()
}

fn labelled(images: &[DataSet], number: i32, tag: Tag, value: &str) -> Vec<DataSet> {
    as_series(images, number, |image| image.with(tag, value))
}

fn moved_up(images: &[DataSet], number: i32, mm: f64) -> Vec<DataSet> {
    as_series(images, number, |image| {
        let [x, y, z] = suvnode::dicom::Attributes::numbers(&image, tags::IMAGE_POSITION_PATIENT).unwrap();
        image.with_numbers(tags::IMAGE_POSITION_PATIENT, [x, y, z + mm])
    })
}

#[test]
fn of_all_that_a_scanner_sends_the_corrected_pet_and_its_ct_are_chosen() {
    let study = chest();
    let (pet, ct) = (&study.pet, &study.ct);
    let twice = |kind| {
        as_series(&[pet.clone(), pet.clone()].concat(), if kind == "DYNAMIC" { 16 } else { 17 }, |image| {
            image.with(tags::SERIES_TYPE, format!("{kind}\\IMAGE"))
        })
    };
    let choices = choose(&[
        pet,
        ct,
        &labelled(pet, 10, tags::CORRECTED_IMAGE, "DECY"),
        &labelled(pet, 11, tags::UNITS, "PROPCNTS"),
        &labelled(pet, 12, tags::SERIES_TYPE, "WHOLE BODY\\REPROJECTION"),
        &labelled(&pet[..1], 13, tags::SOP_CLASS_UID, uids::SECONDARY_CAPTURE_IMAGE_STORAGE),
        &labelled(&ct[..1], 14, tags::SOP_CLASS_UID, uids::X_RAY_RADIATION_DOSE_SR_STORAGE),
        &labelled(&ct[..2], 15, tags::IMAGE_TYPE, "ORIGINAL\\PRIMARY\\LOCALIZER"),
        &twice("DYNAMIC"),
        &twice("GATED"),
        &labelled(ct, 1, tags::FRAME_OF_REFERENCE_UID, &new_uid()),
        &as_series(&ct[..5], 18, |image| image),
        &labelled(ct, 19, tags::IMAGE_TYPE, "DERIVED\\SECONDARY\\AXIAL"),
        &labelled(ct, 20, tags::PIXEL_SPACING, "8\\8"),
    ]);
    let [choice] = &choices[..] else { panic!("{choices:?}") };
    assert_eq!((choice.pet.number, choice.ct.as_ref().unwrap().number), (Some(3), Some(2)));
    assert_eq!(choice.wholeness, Wholeness::Whole);
    let expected = [
        (1, "other-frame-of-reference"),
        (10, "not-attenuation-corrected"),
        (11, "not-quantitative"),
        (12, "projection"),
        (13, "not-pet-or-ct"),
        (14, "not-pet-or-ct"),
        (15, "scout"),
        (16, "dynamic-series"),
        (17, "gated-series"),
        (18, "better-ct"),
        (19, "better-ct"),
        (20, "better-ct"),
    ];
    assert_eq!(reasons(choice), expected);
}

#[test]
fn a_ct_in_another_frame_of_reference_is_never_paired() {
    let study = chest();
    assert_eq!(
        choose(&[&study.pet, &labelled(&study.ct, 2, tags::FRAME_OF_REFERENCE_UID, &new_uid())])[0].ct,
        None
    );
}

#[test]
fn each_reconstruction_and_bed_range_gets_its_own_choice_and_ct() {
    let study = chest();
    let (legs, legs_ct) = (moved_up(&study.pet, 5, -900.0), moved_up(&study.ct, 6, -900.0));
    let choices = choose(&[&study.pet, &study.ct, &as_series(&study.pet, 4, |image| image), &legs, &legs_ct]);
    let pairs: Vec<_> = choices
        .iter()
        .map(|choice| (choice.pet.number.unwrap(), choice.ct.as_ref().unwrap().number.unwrap()))
        .collect();
    assert_eq!(pairs, [(3, 2), (4, 2), (5, 6)]);
}

#[test]
fn where_two_ct_acquisitions_share_a_position_the_longer_one_has_it() {
    let study = chest();
    let second = edited(&study.ct[6..], |image| {
        let image = image.with(tags::SOP_INSTANCE_UID, new_uid()).with(tags::ACQUISITION_NUMBER, "0");
        image.with_bytes(tags::PIXEL_DATA, VR::OW, 777i16.to_le_bytes().repeat(32 * 32))
    });
    let scan = load(&[&study.pet[..], &second, &study.ct[..8]].concat()).unwrap();
    let ct = scan.ct.unwrap();
    let from_second: Vec<_> =
        (0..10).map(|z| (ct.at(glam::IVec3::new(5, 5, z)) - 777.0).abs() < 0.1).collect();
    assert_eq!(from_second, [[false; 8].as_slice(), &[true; 2]].concat());
    assert!(scan.warnings.iter().any(|warning| warning.contains("2 CT slice(s)")));
}

#[test]
fn a_planning_view_inside_the_ct_series_is_not_a_slice() {
    let study = chest();
    let view = (study.ct[0].clone().with(tags::SOP_INSTANCE_UID, "1.1"))
        .with(tags::IMAGE_TYPE, "DERIVED\\SECONDARY\\LOCALIZER")
        .with(tags::IMAGE_ORIENTATION_PATIENT, "1\\0\\0\\0\\0\\-1");
    assert_eq!(choose(&[&study.pet, &study.ct, &[view]])[0].wholeness, Wholeness::Whole);
}

#[test]
fn short_brain_and_cardiac_scans_are_skipped_and_a_whole_body_is_not() {
    let study = chest();
    let rule = |tag, text| choose(&[&labelled(&study.pet, 3, tag, text)]).remove(0).rule;
    assert_eq!(rule(tags::SERIES_DESCRIPTION, "PET Brain AC"), "brain-only");
    assert_eq!(rule(tags::BODY_PART_EXAMINED, "HEART"), "cardiac");
    assert_eq!(rule(tags::SERIES_DESCRIPTION, "Head and neck"), "default");
    let long = suvnode::simulation::Phantom {
        pet_pixel_mm: 32.0,
        ct_pixel_mm: 64.0,
        slice_mm: 32.0,
        range_mm: 0.0..864.0,
    }
    .study();
    assert_eq!(
        choose(&[&labelled(&long.pet, 3, tags::SERIES_DESCRIPTION, "Brain to thigh")])[0].recipes,
        ["organs", "lesions"]
    );
}

#[test]
fn a_sites_rule_picks_recipes_tracer_and_ct() {
    let study = chest();
    let parts: [&[DataSet]; 3] =
        [&study.pet, &study.ct, &labelled(&study.ct, 9, tags::SERIES_DESCRIPTION, "venous")];
    let rules = "[[rules]]\nname = 'own'\nsender = 'PET2'\ndescription = 'AC'\ntracer = 'fdg'\nrecipes = ['organs']\nset_tracer = 'psma-1007'\nct_description = 'ven'";
    let own = choose_by(rules, Some("PET2"), &parts).remove(0);
    assert_eq!(
        (own.recipes, own.tracer.unwrap().name, own.ct.unwrap().number),
        (vec!["organs".into()], "PSMA".into(), Some(9))
    );
    assert_eq!(choose_by(rules, Some("PET1"), &parts)[0].rule, "default");
}

#[test]
fn the_tracer_is_read_from_codes_and_text_and_only_unnamed_fluorine_is_assumed() {
    let image = chest().pet.remove(0);
    let read = |code: Option<(&str, &str)>, text: &str, half_life: f64| {
        let drug = DataSet::new()
            .with(tags::RADIOPHARMACEUTICAL, text)
            .with_number(tags::RADIONUCLIDE_HALF_LIFE, half_life);
        let drug = drug.with_some(code, |drug, (value, meaning)| {
            drug.with_code(tags::RADIOPHARMACEUTICAL_CODE_SEQUENCE, &Code::new("X", value, meaning))
        });
        Tracer::read(&image.clone().with_item(DRUG, drug)).map(|tracer| (tracer.name, tracer.source))
    };
    let is = |name: &str, source| Some((name.to_owned(), source));
    assert_eq!(read(Some(("C-B1031", "?")), "", 6586.0), is("FDG", TracerSource::Code));
    assert_eq!(read(Some(("126758", "?")), "", 6586.0), is("PSMA", TracerSource::Code));
    assert_eq!(read(None, "2-Fluoro-2-deoxy-D-glucose", 6586.0), is("FDG", TracerSource::Text));
    assert_eq!(read(None, "18F-DCFPyL", 6586.0), is("PSMA", TracerSource::Text));
    // Scanners keep the protocol's FDG code under a tracer that was typed in.
    assert_eq!(
        read(Some(("C-B1031", "Fluorodeoxyglucose F^18^")), "PSMA-1007", 6586.0),
        is("PSMA", TracerSource::Text)
    );
    assert_eq!(read(None, "Fluciclovine", 6586.0), is("Fluciclovine", TracerSource::Text));
    assert_eq!(read(None, "Solution", 6586.0), is("FDG", TracerSource::Assumed));
    assert_eq!(read(None, "", 4057.0), None);
    let described = Tracer::read(&image.clone().with(tags::SERIES_DESCRIPTION, "WB 18F-PSMA")).unwrap();
    assert_eq!(described.name, "PSMA");
}

#[test]
fn images_that_disagree_on_the_patient_are_refused_and_mere_spelling_is_not() {
    let study = chest();
    let with_ct =
        |tag, value| [study.pet.clone(), edited(&study.ct, |image| image.with(tag, value))].concat();
    assert_eq!(refusal(&with_ct(tags::PATIENT_ID, "OTHER")), "patient-mismatch");
    assert_eq!(refusal(&with_ct(tags::PATIENT_NAME, "Other^Person")), "patient-mismatch");
    assert!(load(&with_ct(tags::PATIENT_NAME, "PHANTOM^SIMULATED^^^")).is_ok());
}

#[test]
fn a_repeated_file_is_harmless_and_a_differing_one_shows_both_values() {
    let study = chest();
    let with_copy =
        |edit: fn(DataSet) -> DataSet| [study.pet.clone(), vec![edit(study.pet[3].clone())]].concat();
    assert!(load(&with_copy(|image| image.with(tags::STATION_NAME, "relay"))).is_ok());
    let failure = load(&with_copy(|image| image.with(tags::PATIENT_WEIGHT, "80"))).err().unwrap();
    assert!(failure.message.contains("first 76, then 80"), "{failure}");
    assert_eq!(
        refusal(&with_copy(|image| image.with_bytes(tags::PIXEL_DATA, VR::OW, vec![0; 64 * 64 * 2]))),
        "conflicting-copies"
    );
}
