use std::fs;
use std::path::Path;
use std::process::Output;

use glam::DVec3;
use serde_json::Value;
use suvnode::dicom::{DataSet, tags};
use suvnode::simulation::LESIONS;
use tempfile::TempDir;

use crate::fixtures::*;

fn run(command: &str, study: &Path, out: &Path, options: &[&str]) -> Output {
    suvnode(&[&[command, study.to_str().unwrap(), "--out", out.to_str().unwrap()], options].concat())
}

fn segment(images: &[DataSet], options: &[&str]) -> (Output, TempDir) {
    let out = TempDir::new().unwrap();
    (run("segment", write_study(images).path(), out.path(), options), out)
}

fn report((output, out): (Output, TempDir)) -> Value {
    assert!(output.status.success(), "{}", stderr(&output));
    read_json(&out.path().join("report.json"))
}

#[track_caller]
fn assert_refused((output, out): (Output, TempDir), expected: &str) {
    assert_eq!(output.status.code(), Some(1));
    assert!(stderr(&output).contains(expected), "{}", stderr(&output));
    assert_eq!(fs::read_dir(out.path()).unwrap().count(), 0);
}

#[test]
fn the_demo_finds_its_organs_and_each_of_its_lesions() {
    let dir = TempDir::new().unwrap();
    let output = suvnode(&["demo", "--exit", "--dir", dir.path().to_str().unwrap()]);
    assert!(output.status.success(), "{}", stderr(&output));
    let study = fs::read_dir(dir.path().join("results")).unwrap().next().unwrap().unwrap().path();
    let report = read_json(&study.join("job-1/report.json"));
    assert_eq!(report["recipes"][0]["organs"].as_array().unwrap().len(), 6);
    let found = report["recipes"][1]["lesions"].as_array().unwrap();
    assert_eq!(found.len(), LESIONS.len());
    for (centre, ..) in LESIONS {
        let centroid =
            |lesion: &Value| serde_json::from_value::<DVec3>(lesion["centroid_mm"].clone()).unwrap();
        assert!(found.iter().any(|lesion| centroid(lesion).distance(centre.into()) < 3.0), "{centre:?}");
    }
}

#[test]
fn auto_takes_openvino_and_the_plain_cpu_agrees_with_it() {
    let study = both(&chest());
    let [tuned, plain] =
        [&["--precision", "f32"], &["--provider", "cpu"]].map(|options| report(segment(&study, options)));
    assert_eq!((&tuned["provider"]["name"], &plain["provider"]["name"]), (&"openvino".into(), &"cpu".into()));
    assert_eq!(tuned["outcome"], "lesions_marked");
    assert_eq!(tuned["recipes"][1]["totals"], plain["recipes"][1]["totals"]);
}

#[test]
fn a_named_provider_that_is_not_there_fails_by_name() {
    let config = tempfile::NamedTempFile::new().unwrap();
    fs::write(&config, "[inference]\nruntime_dir = 'no-runtimes'").unwrap();
    assert_refused(
        segment(&chest().pet, &["--provider", "cuda", "--config", config.path().to_str().unwrap()]),
        "the cuda provider",
    );
}

#[test]
fn a_wheel_that_is_not_the_pinned_one_is_refused_and_nothing_is_installed() {
    let dir = TempDir::new().unwrap();
    let output = suvnode(&[
        "runtime",
        "install",
        "cpu",
        "--from",
        "Cargo.toml",
        "--dir",
        dir.path().to_str().unwrap(),
    ]);
    assert_refused((output, dir), "runtime-digest-mismatch");
}

#[test]
fn a_missing_weight_is_named_and_can_be_supplied() {
    let study = edited(&chest().pet, |image| image.without(tags::PATIENT_WEIGHT));
    assert_refused(segment(&study, &[]), "Patient's Weight");
    assert_eq!(report(segment(&study, &["--weight-kg", "76"]))["suv"]["supplied"][0], "weight");
    assert_eq!(segment(&study, &["--weight-kg", "76,5"]).0.status.code(), Some(2));
}

#[test]
fn a_file_that_is_not_dicom_is_named_and_a_damaged_image_stops_the_work() {
    let (study, out) = (write_study(&chest().pet), TempDir::new().unwrap());
    let notes = study.path().join("notes.txt");
    fs::write(&notes, "not an image").unwrap();
    let output = run("convert", study.path(), out.path(), &[]);
    assert!(
        output.status.success() && stderr(&output).contains("notes.txt was left out: it is not a DICOM file")
    );
    assert!(stderr(&run("convert", &notes, out.path(), &[])).contains("not-dicom"));

    let last = study.path().join("0009");
    fs::write(&last, &fs::read(&last).unwrap()[..3000]).unwrap();
    assert!(stderr(&run("convert", study.path(), out.path(), &[])).contains("0009 is damaged"));
}

#[test]
fn a_tracer_that_no_recipe_was_made_for_is_refused_unless_it_is_overridden() {
    let study = edited(&chest().pet, |image| {
        with_drug(image, |drug| drug.with(tags::RADIOPHARMACEUTICAL, "PSMA-1007"))
    });
    assert_refused(segment(&study, &["--recipe", "lesions"]), "was made for FDG, and this scan is of PSMA");
    assert_eq!(report(segment(&study, &[]))["outcome"], "lesions_not_assessed");
    assert_eq!(report(segment(&study, &["--tracer", "FDG"]))["tracer"]["source"], "supplied");
}

#[test]
fn a_blank_pet_is_a_failure_and_not_an_empty_result() {
    assert_refused(
        segment(&edited(&chest().pet, |image| image.with(tags::RESCALE_SLOPE, "1e-9")), &[]),
        "empty-scan",
    );
}

#[test]
fn a_converted_folder_gives_the_same_findings_whatever_it_was_normalised_to() {
    let (images, converted) = (both(&chest()), TempDir::new().unwrap());
    assert!(
        run("convert", write_study(&images).path(), converted.path(), &["--suv", "lbm"]).status.success()
    );
    let out = TempDir::new().unwrap();
    let from_nifti = report((run("segment", converted.path(), out.path(), &["--precision", "f32"]), out));
    assert_eq!(from_nifti["files"], serde_json::json!(["organs.nii.gz", "lesions.nii.gz"]));
    let glycolysis = |report: &Value| report["recipes"][1]["totals"]["total_glycolysis_g"].as_f64().unwrap();
    assert_close(
        glycolysis(&from_nifti),
        glycolysis(&report(segment(&images, &["--precision", "f32"]))),
        1e-5,
    );
}

#[test]
fn each_pet_series_gets_a_folder_and_one_that_fails_does_not_stop_the_rest() {
    let pet = chest().pet;
    let study = [as_series(&pet, 1, |image| image.without(tags::PATIENT_WEIGHT)), pet].concat();
    let (output, out) = segment(&study, &[]);
    assert_eq!(output.status.code(), Some(1));
    assert!(out.path().join("series-3/lesions.seg.dcm").exists() && !out.path().join("series-1").exists());
    assert_eq!(report(segment(&study, &["--series", "3"]))["pet"]["number"], 3);
}

#[test]
fn a_run_that_marks_nothing_says_so_and_leaves_no_earlier_lesions() {
    let (_, out) = segment(&chest().pet, &[]);
    assert!(out.path().join("lesions.seg.dcm").exists());
    let thighs = suvnode::simulation::Phantom {
        pet_pixel_mm: 8.0,
        ct_pixel_mm: 64.0,
        slice_mm: 6.0,
        range_mm: -200.0..-100.0,
    }
    .study();
    assert!(run("segment", write_study(&thighs.pet).path(), out.path(), &[]).status.success());
    assert!(!out.path().join("lesions.seg.dcm").exists() && out.path().join("summary.dcm").exists());
    assert_eq!(
        read_json(&out.path().join("report.json"))["headline"],
        "The model marked nothing; this does not exclude disease"
    );
}

#[test]
fn a_study_converted_into_its_own_folder_is_still_segmented_as_dicom() {
    let (study, out) = (write_study(&chest().pet), TempDir::new().unwrap());
    assert!(run("convert", study.path(), study.path(), &[]).status.success());
    assert!(run("segment", study.path(), out.path(), &[]).status.success());
    assert!(out.path().join("lesions.seg.dcm").exists());
}

#[test]
fn an_unusual_liver_and_an_organ_cut_by_the_scans_end_are_stated() {
    let abdomen = suvnode::simulation::Phantom {
        pet_pixel_mm: 4.0,
        ct_pixel_mm: 64.0,
        slice_mm: 4.0,
        range_mm: 220.0..600.0,
    };
    let pet = abdomen.study().pet;
    let warnings = |kg| report(segment(&pet, &["--weight-kg", kg]))["warnings"].to_string();
    assert!(warnings("140").contains("The liver's SUV is 4."));
    let usual = warnings("76");
    assert!(!usual.contains("liver's SUV") && usual.contains("Kidney_L, Kidney_R"), "{usual}");
}
