//! Small simulated studies, and the means to spoil them.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use proptest::test_runner::{Config as ProptestConfig, RngSeed};
use suvnode::config::Config;
use suvnode::dicom::{Attributes, DataSet, DicomFile, Syntax, Tag, new_uid, tags};
use suvnode::failure::Failure;
use suvnode::progress::SILENT;
use suvnode::scan::suv::Corrections;
use suvnode::scan::{CtNeeds, Scan};
use suvnode::simulation::{Phantom, SimulatedStudy};
use suvnode::study::{Folder, select};
use tempfile::TempDir;

pub const SUVNODE: &str = env!("CARGO_BIN_EXE_suvnode");
pub const DRUG: Tag = tags::RADIOPHARMACEUTICAL_INFORMATION_SEQUENCE;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Ten slices through the chest, with one tumour in the right lung.
pub fn chest() -> SimulatedStudy {
    Phantom { pet_pixel_mm: 8.0, ct_pixel_mm: 16.0, slice_mm: 6.0, range_mm: 452.0..512.0 }.study()
}

pub fn both(study: &SimulatedStudy) -> Vec<DataSet> {
    [&study.pet[..], &study.ct].concat()
}

pub fn edited(images: &[DataSet], edit: impl Fn(DataSet) -> DataSet) -> Vec<DataSet> {
    images.iter().cloned().map(edit).collect()
}

/// The images as another series of the same study.
pub fn as_series(images: &[DataSet], number: i32, edit: impl Fn(DataSet) -> DataSet) -> Vec<DataSet> {
    let series = new_uid();
    edited(images, |image| {
        let image = image.with(tags::SERIES_INSTANCE_UID, &series).with(tags::SOP_INSTANCE_UID, new_uid());
        edit(image.with_number(tags::SERIES_NUMBER, number))
    })
}

pub fn with_drug(image: DataSet, edit: impl FnOnce(DataSet) -> DataSet) -> DataSet {
    let drug = edit(image.item(DRUG).unwrap().clone());
    image.with_item(DRUG, drug)
}

pub fn uid(image: &DataSet, tag: Tag) -> String {
    image.text(tag).unwrap().to_owned()
}

pub fn write_study(images: &[DataSet]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (index, image) in images.iter().enumerate() {
        let bytes = DicomFile::bytes_of(image, Syntax::Explicit);
        fs::write(folder.path().join(format!("{index:04}")), bytes).unwrap();
    }
    folder
}

pub fn config(text: &str) -> Result<Config, Failure> {
    Ok(Config::parse(text, Path::new("/site/suvnode.toml"))?)
}

pub fn load_corrected(images: &[DataSet], corrections: Corrections) -> Result<Scan, Failure> {
    let folder = write_study(images);
    let study = Folder::read(folder.path(), SILENT)?.studies.remove(0);
    let choices = select(&study, &config("")?.rules, None, None)?;
    Scan::load(&study, &choices[0], &corrections, CtNeeds::ON_PET, SILENT)
}

pub fn load(images: &[DataSet]) -> Result<Scan, Failure> {
    load_corrected(images, Corrections::default())
}

/// The code that `images` are refused with.
pub fn refusal(images: &[DataSet]) -> String {
    load(images).err().expect("a refusal").code
}

pub fn suvnode(arguments: &[&str]) -> Output {
    Command::new(SUVNODE).args(arguments).env("SUVNODE_CONFIG", "/dev/null").output().unwrap()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

pub fn read_json(path: &Path) -> serde_json::Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[track_caller]
pub fn assert_close(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual / expected - 1.0).abs() <= tolerance, "{actual} is not within {tolerance} of {expected}");
}
