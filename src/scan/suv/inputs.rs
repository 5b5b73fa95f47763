//! What one frame's header says about its SUV, in one set of units and on one clock.

use chrono::{FixedOffset, NaiveDateTime};

use super::{Body, Injection, Normalisation, Sex, SuvError};
use crate::dicom::{Attributes, DataSet, Frame, Moment, parse_time, tags};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Ge,
    Siemens,
    Philips,
    Other,
}

/// What a rescaled pixel is, once multiplied by [`Scale::multiplier`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    BqPerMl,
    Suv(Normalisation),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    pub slope: f64,
    pub intercept: f64,
    pub multiplier: f64,
    pub quantity: Quantity,
    /// The unit as the header names it, with the route by which it became a quantity.
    pub unit: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Timing {
    /// START, ADMIN or NONE, to which Enhanced PET's YES and NO are mapped.
    pub decay_correction: String,
    pub half_life_s: Option<f64>,
    /// The instant that the header itself says the pixels show.
    pub stated: Option<NaiveDateTime>,
    pub vendor_private: Option<NaiveDateTime>,
    pub series: Option<NaiveDateTime>,
    pub acquisition: Option<NaiveDateTime>,
    pub frame_duration_s: Option<f64>,
    pub frame_reference_s: Option<f64>,
    pub dynamic: bool,
    pub vendor: Vendor,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Inputs {
    pub scale: Scale,
    pub body: Body,
    pub dose_mbq: Option<f64>,
    pub injection: Option<Injection>,
    pub timing: Timing,
}

impl Inputs {
    pub fn read(frame: &Frame) -> Result<Self, SuvError> {
        let no_drug = DataSet::new();
        let drug = match frame.items(tags::RADIOPHARMACEUTICAL_INFORMATION_SEQUENCE) {
            [] => &no_drug,
            [drug] => drug,
            several => return Err(SuvError::SeveralRadiopharmaceuticals(several.len())),
        };
        let injected = drug.text(tags::RADIOPHARMACEUTICAL_START_DATE_TIME).and_then(Moment::parse);
        // Series and acquisition times are in the stated zone, or else in the injection's.
        let zone = frame.text(tags::TIMEZONE_OFFSET_FROM_UTC).and_then(|zone| zone.parse().ok());
        let zone = zone.or(injected.and_then(|moment| moment.zone));
        let time_of_day = drug.text(tags::RADIOPHARMACEUTICAL_START_TIME).and_then(parse_time);
        let vendor = vendor(frame.text(tags::MANUFACTURER).unwrap_or_default());
        Ok(Self {
            scale: scale(frame, vendor)?,
            body: body(frame),
            dose_mbq: drug
                .positive(tags::RADIONUCLIDE_TOTAL_DOSE)
                .map(|dose| if dose < 1e4 { dose } else { dose / 1e6 }),
            injection: (injected.map(|moment| Injection::At(moment.on_clock(zone))))
                .or(time_of_day.map(Injection::TimeOfDay)),
            timing: timing(frame, drug, vendor, zone),
        })
    }
}

fn vendor(manufacturer: &str) -> Vendor {
    let name = manufacturer.to_ascii_uppercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    match () {
        () if name.contains("SIEMENS") => Vendor::Siemens,
        () if name.contains("PHILIPS") => Vendor::Philips,
        () if words.any(|word| ["GE", "GEMS", "GEHC"].contains(&word)) => Vendor::Ge,
        () => Vendor::Other,
    }
}

/// People type grams for kilograms and centimetres for metres; neither range overlaps the other.
fn body(frame: &Frame) -> Body {
    Body {
        weight_kg: frame.positive(tags::PATIENT_WEIGHT).map(|kg| if kg >= 1000.0 { kg / 1000.0 } else { kg }),
        height_cm: frame.positive(tags::PATIENT_SIZE).map(|m| if m >= 30.0 { m } else { m * 100.0 }),
        sex: match frame.term(tags::PATIENT_SEX).as_deref() {
            Some("M") => Some(Sex::Male),
            Some("F") => Some(Sex::Female),
            Some("O") => Some(Sex::Other),
            _ => None,
        },
    }
}

fn frame_duration_s(frame: &Frame) -> Option<f64> {
    let ms = frame.positive(tags::ACTUAL_FRAME_DURATION).or(frame.positive(tags::FRAME_ACQUISITION_DURATION));
    ms.map(|ms| ms / 1000.0)
}

fn timing(frame: &Frame, drug: &DataSet, vendor: Vendor, zone: Option<FixedOffset>) -> Timing {
    let moment = |tag| frame.text(tag).and_then(Moment::parse).map(|moment| moment.on_clock(zone));
    let parts =
        |date, time| Moment::from_parts(frame.text(date)?, frame.text(time)?).map(|moment| moment.local);
    let private =
        |group, creator, offset, owner| moment(frame.private_tag(group, creator, offset, vendor == owner)?);
    let (decay_correction, stated) =
        match (frame.term(tags::DECAY_CORRECTION), frame.term(tags::DECAY_CORRECTED).as_deref()) {
            (Some(classic), _) => (classic, None),
            (None, Some("YES")) => ("START".into(), moment(tags::DECAY_CORRECTION_DATE_TIME)),
            (None, Some("NO")) => ("NONE".into(), moment(tags::FRAME_REFERENCE_DATE_TIME)),
            (None, other) => (other.unwrap_or_default().into(), None),
        };
    let acquisition = parts(tags::ACQUISITION_DATE, tags::ACQUISITION_TIME)
        .or_else(|| moment(tags::FRAME_ACQUISITION_DATE_TIME))
        .or_else(|| moment(tags::ACQUISITION_DATE_TIME));
    // Enhanced PET has no convention but its stated instant, so nothing may stand in for that.
    let is_classic = frame.text(tags::DECAY_CORRECTION).is_some();
    Timing {
        half_life_s: drug.positive(tags::RADIONUCLIDE_HALF_LIFE),
        stated,
        vendor_private: private(0x0009, "GEMS_PETD_01", 0x0D, Vendor::Ge)
            .or_else(|| private(0x0071, "SIEMENS MED PT", 0x22, Vendor::Siemens)),
        series: parts(tags::SERIES_DATE, tags::SERIES_TIME),
        acquisition: acquisition.filter(|_| is_classic || decay_correction == "NONE"),
        frame_duration_s: frame_duration_s(frame),
        frame_reference_s: frame
            .number(tags::FRAME_REFERENCE_TIME)
            .filter(|ms| *ms >= 0.0)
            .map(|ms| ms / 1000.0),
        dynamic: [tags::SERIES_TYPE, tags::IMAGE_TYPE]
            .iter()
            .any(|tag| frame.terms(*tag).contains(&"DYNAMIC".into())),
        decay_correction,
        vendor,
    }
}

fn scale(frame: &Frame, vendor: Vendor) -> Result<Scale, SuvError> {
    let units = frame.term(tags::UNITS);
    if let (None, Some(scale)) = (&units, real_world_scale(frame)) {
        return Ok(scale);
    }
    // Rescale Type names the unit only in Enhanced PET; classic images put anything there.
    let is_enhanced = frame.element(tags::PIXEL_VALUE_TRANSFORMATION_SEQUENCE).is_some();
    let unit = units.or(frame.term(tags::RESCALE_TYPE).filter(|_| is_enhanced)).unwrap_or_default();
    let suv_type = frame.term(tags::SUV_TYPE).unwrap_or_default();
    let suv = |kind| (1.0, Quantity::Suv(kind), suv_type.as_str());
    let (multiplier, quantity, route) = match (unit.as_str(), suv_type.as_str()) {
        ("BQML", _) => (1.0, Quantity::BqPerMl, ""),
        ("GML", "BW" | "") => suv(Normalisation::Bw),
        ("GML", "LBM") => suv(Normalisation::Lbm),
        ("GML", "LBMJAMES128") => suv(Normalisation::LbmJames128),
        ("GML", "LBMJANMA") => suv(Normalisation::LbmJanma),
        ("GML", "IBW") => suv(Normalisation::Ibw),
        ("CM2ML", "BSA") => suv(Normalisation::Bsa),
        ("GML" | "CM2ML", _) => return Err(SuvError::SuvTypeUnknown(suv_type)),
        ("CNTS" | "CPS", _) => counts(frame, vendor, unit == "CNTS", &suv_type)?,
        _ => return Err(SuvError::UnitUnknown(unit)),
    };
    // An empty slice may have a slope of zero.
    let slope =
        frame.number(tags::RESCALE_SLOPE).filter(|slope| *slope >= 0.0).ok_or(SuvError::RescaleMissing)?;
    let intercept = match frame.text(tags::RESCALE_INTERCEPT) {
        Some(_) => frame.number(tags::RESCALE_INTERCEPT).ok_or(SuvError::RescaleMissing)?,
        None => 0.0,
    };
    let unit = if route.is_empty() { unit } else { format!("{unit} ({route})") };
    Ok(Scale { slope, intercept, multiplier, quantity, unit })
}

fn counts(
    frame: &Frame,
    vendor: Vendor,
    over_frame: bool,
    suv_type: &str,
) -> Result<(f64, Quantity, &'static str), SuvError> {
    let philips = |offset| {
        let tag =
            frame.private_tag(0x7053, "Philips PET Private Group", offset, vendor == Vendor::Philips)?;
        frame.positive(tag).filter(|_| over_frame)
    };
    if let Some(factor) = philips(0x09) {
        return Ok((factor, Quantity::BqPerMl, "Philips activity factor"));
    }
    if let (Some(factor), "BW" | "") = (philips(0x00), suv_type) {
        return Ok((factor, Quantity::Suv(Normalisation::Bw), "Philips SUV factor"));
    }
    if !frame.terms(tags::CORRECTED_IMAGE).contains(&"DCAL".into()) {
        return Err(SuvError::CountsUncalibrated);
    }
    let size = frame.numbers(tags::PIXEL_SPACING).zip(frame.positive(tags::SLICE_THICKNESS));
    let ([rows_mm, columns_mm], thickness_mm) = size.ok_or(SuvError::SliceThicknessMissing)?;
    let seconds =
        if over_frame { frame_duration_s(frame).ok_or(SuvError::FrameDurationMissing)? } else { 1.0 };
    Ok((1000.0 / (rows_mm * columns_mm * thickness_mm * seconds), Quantity::BqPerMl, "dose-calibrated"))
}

/// Enhanced PET's Real World Value Mapping, with the units of PS3.16 CID 84 in order of preference.
fn real_world_scale(frame: &Frame) -> Option<Scale> {
    const UNITS: [(&str, Quantity); 7] = [
        ("{SUVBW}", Quantity::Suv(Normalisation::Bw)),
        ("{SUVLBM}", Quantity::Suv(Normalisation::Lbm)),
        ("{SUVLBM(JAMES128)}", Quantity::Suv(Normalisation::LbmJames128)),
        ("{SUVLBM(JANMA)}", Quantity::Suv(Normalisation::LbmJanma)),
        ("{SUVIBW}", Quantity::Suv(Normalisation::Ibw)),
        ("{SUVBSA}", Quantity::Suv(Normalisation::Bsa)),
        ("BQ/ML", Quantity::BqPerMl),
    ];
    let mappings = frame.items(tags::REAL_WORLD_VALUE_MAPPING_SEQUENCE);
    itertools::iproduct!(UNITS, mappings).find_map(|((name, quantity), mapping)| {
        let code = mapping.item(tags::MEASUREMENT_UNITS_CODE_SEQUENCE)?;
        let unit = code.text(tags::CODE_VALUE).or(code.text(tags::LONG_CODE_VALUE))?;
        // The annotation stood before the unit in older editions; a prefix such as k is no match.
        let plain = unit.to_ascii_uppercase();
        let plain = plain.split_once(name).map(|(before, after)| [before, after].concat())?;
        ["", "G/ML", "CM2/ML"].contains(&plain.as_str()).then_some(Scale {
            slope: mapping.number(tags::REAL_WORLD_VALUE_SLOPE).filter(|slope| *slope >= 0.0)?,
            intercept: mapping.number(tags::REAL_WORLD_VALUE_INTERCEPT).unwrap_or(0.0),
            multiplier: 1.0,
            quantity,
            unit: unit.to_owned(),
        })
    })
}
