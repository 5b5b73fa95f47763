//! Findings to files: SEG, RTSTRUCT, a structured report, a summary image and `report.json`.

pub mod contour;
mod findings;
mod isolines;
mod object;
mod probability;
mod report;
mod reslice;
mod rtstruct;
mod seg;
mod sr;
mod sr_content;
mod summary;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use findings::Findings;
pub use object::{ObjectId, Revision};
pub use report::{NOTHING_MARKED, Outcome, Report};

use crate::config::{self, ResultKind};
use crate::dicom::{DataSet, DicomFile, Syntax};
use crate::failure::{Failure, reported_as_failure};
use crate::scan::Scan;
use crate::study::SeriesName;
use object::Origin;
use summary::Picture;

pub const REPORT_FILE: &str = "report.json";

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum EncodeError {
    #[error("{0} could not be encoded: {1}; this is a fault in suvnode, please report it")]
    EncodingFailed(&'static str, String),
}
reported_as_failure!(EncodeError);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResultFile {
    pub name: String,
    /// `None` for a file that is not DICOM.
    pub object: Option<ObjectId>,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

impl ResultFile {
    fn dicom(name: String, dataset: &DataSet) -> Self {
        // Explicit VR cannot hold a long contour as DS, and planning systems expect Implicit VR.
        let syntax = if ResultKind::of_file(&name) == ResultKind::Rtstruct {
            Syntax::Implicit
        } else {
            Syntax::Explicit
        };
        Self { name, object: Some(ObjectId::of(dataset)), bytes: DicomFile::bytes_of(dataset, syntax) }
    }

    fn pictures(stem: &str, picture: &Picture, object: DataSet) -> Result<Vec<Self>, EncodeError> {
        let png = Self { name: format!("{stem}.png"), object: None, bytes: picture.to_png()? };
        let dicom = Self::dicom(format!("{stem}.dcm"), &picture.added_to(object));
        Ok(vec![dicom, png])
    }

    pub fn json(report: &impl Serialize) -> Result<Self, EncodeError> {
        let bytes = serde_json::to_vec_pretty(report)
            .map_err(|error| EncodeError::EncodingFailed(REPORT_FILE, error.to_string()))?;
        Ok(Self { name: REPORT_FILE.into(), object: None, bytes })
    }
}

/// Every file but `report.json`. What the structure set cannot hold is added to the report's
/// warnings before the report itself is drawn.
pub fn encode(
    scan: &Scan,
    findings: &Findings,
    report: &mut Report,
    options: config::Results,
    revision: &Revision,
) -> Result<Vec<ResultFile>, EncodeError> {
    let Some(source) = &scan.source else {
        return Ok(Vec::new());
    };
    let origin = Origin::new(&source.template, &source.pet.name, report.research, revision);
    let placement = rtstruct::Placement::new(source, scan.suv.volume().grid());
    report.warnings.extend(placement.warnings(findings));
    let traced =
        placement.trace(findings).map_err(|warning| report.warnings.push(warning)).unwrap_or_default();
    let report = &*report;

    let encode_masks = || {
        let (structures, segs) = rayon::join(
            || rtstruct::encode(&origin, &placement, traced, report),
            || {
                findings
                    .sets
                    .par_iter()
                    .map(|set| seg::encode(&origin, source, set, options.fractional, report))
                    .collect::<Vec<_>>()
            },
        );
        let ids: Vec<_> = segs.iter().map(ObjectId::of).collect();
        let names = findings.sets.iter().map(|set| format!("{}.seg.dcm", set.stem));
        let mut files: Vec<_> = names.zip(&segs).map(|(name, seg)| ResultFile::dicom(name, seg)).collect();
        files.extend(structures.map(|structures| ResultFile::dicom("rtstruct.dcm".into(), &structures)));
        files.push(ResultFile::dicom("sr.dcm".into(), &sr::encode(&origin, source, findings, &ids, report)));
        files
    };
    let draw_summaries = || {
        let pages = summary::pages(scan.suv.volume(), findings, report).into_iter().enumerate();
        let files = pages.map(|(index, (title, picture))| {
            let stem = if index == 0 { "summary".to_owned() } else { format!("summary-{}", index + 1) };
            ResultFile::pictures(&stem, &picture, origin.summary(index, &title))
        });
        files.collect::<Result<Vec<_>, _>>()
    };
    let (mut files, summaries) = rayon::join(encode_masks, draw_summaries);
    files.extend(summaries?.into_iter().flatten());
    Ok(files)
}

/// The image and the report that tell a reader that a PET series was not processed.
/// `template` is one of that series' images.
pub fn notice(
    template: &DataSet,
    pet: &SeriesName,
    reason: &Failure,
    revision: &Revision,
) -> Result<Vec<ResultFile>, EncodeError> {
    let object = Origin::new(template, pet, true, revision).summary(0, "NOT PROCESSED");
    let mut files = ResultFile::pictures("summary", &summary::not_processed(pet, reason, revision), object)?;
    let report = serde_json::json!({
        "format": report::FORMAT,
        "outcome": Outcome::NotProcessed,
        "reason": reason,
        "pet": pet,
        "revision": revision.number,
    });
    files.push(ResultFile::json(&report)?);
    Ok(files)
}
