//! Every reason why a PET has no right SUV.

use crate::failure::reported_as_failure;

#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum SuvError {
    #[error("the PET has no valid Patient's Weight (0010,1030); supply it with --weight-kg")]
    WeightMissing,
    #[error("a weight of {0} kg is impossible; supply the right one with --weight-kg")]
    WeightImpossible(f64),
    #[error("the PET has no valid Patient's Size (0010,1020); supply the height with --height-cm")]
    HeightMissing,
    #[error("a height of {0} cm is impossible; supply the right one with --height-cm")]
    HeightImpossible(f64),
    #[error(
        "Patient's Sex (0010,0040) is not M, F or O, and lean or ideal mass needs it; correct it at the scanner"
    )]
    SexMissing,
    #[error(
        "this weight and height give a lean or ideal mass of {0:.1} kg; check both, or use body-weight SUV"
    )]
    BodyMassImpossible(f64),
    #[error("the PET has no valid Radionuclide Total Dose (0018,1074); supply it with --dose-mbq")]
    DoseMissing,
    #[error("a dose of {0} MBq is impossible; supply the right one with --dose-mbq")]
    DoseImpossible(f64),
    #[error(
        "the scan holds {0:.1} times the decayed dose, so the dose's unit or the injection time is wrong; \
         supply --dose-mbq or --injection-time"
    )]
    DoseExceeded(f64),
    #[error("the PET has no valid Radionuclide Half Life (0018,1075); set the nuclide at the scanner")]
    HalfLifeMissing,
    #[error("the PET lists {0} radiopharmaceuticals, so its dose is ambiguous; export it with one")]
    SeveralRadiopharmaceuticals(usize),
    #[error(
        "the PET has no valid Radiopharmaceutical Start Time (0018,1072 or 0018,1078); supply it with --injection-time"
    )]
    InjectionTimeMissing,
    #[error(
        "the injection's date is absent or does not fit the scan, and this nuclide lives for days; \
         supply the date and time with --injection-time"
    )]
    InjectionDateUnknown,
    #[error(
        "the injection is {0:.0} minutes after the scan began; supply the right time with --injection-time"
    )]
    InjectionAfterScan(f64),
    #[error(
        "the injection would be {0:.1} hours before the scan, so a clock is wrong; supply --injection-time"
    )]
    UptakeImpossible(f64),
    #[error("Decay Correction is {0:?}, not START, ADMIN or NONE; export the original series")]
    DecayCorrectionUnknown(String),
    #[error("the PET has no valid acquisition or decay correction time; export the original series")]
    AcquisitionTimeMissing,
    #[error(
        "the PET has no valid Actual Frame Duration (0018,1242), which its timing needs; export the original series"
    )]
    FrameDurationMissing,
    #[error(
        "the PET has no valid Frame Reference Time (0054,1300), which its timing needs; export the original series"
    )]
    FrameReferenceTimeMissing,
    #[error("the PET's unit is {0:?}, which cannot be turned into SUV; export it in Bq/mL")]
    UnitUnknown(String),
    #[error("the PET's SUV Type is {0:?}, which does not go with its unit; export it in Bq/mL")]
    SuvTypeUnknown(String),
    #[error("the PET is in counts, with no calibration or Philips scale factor; export it in Bq/mL")]
    CountsUncalibrated,
    #[error(
        "the PET is in counts and has no Slice Thickness (0018,0050) for its voxel volume; export it in Bq/mL"
    )]
    SliceThicknessMissing,
    #[error(
        "the PET has no valid Rescale Slope and Intercept (0028,1053 and 1052); export the original series"
    )]
    RescaleMissing,
    #[error("the PET's slices disagree on the {0}: {1} and {2}; supply the right value, or export it again")]
    SlicesDisagree(&'static str, String, String),
    #[error(
        "the scanner has already applied its own {0} and does not state it, so it cannot be corrected; \
         export the PET in Bq/mL"
    )]
    CorrectionImpossible(&'static str),
    #[error("the SUV is not a finite number; check the PET's rescale values and times")]
    NotFinite,
}
reported_as_failure!(SuvError);
