//! A scan as a folder of NIfTI files, with the SUV's provenance beside them.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::ct::whole_units;
use super::suv::{Normalisation, Provenance, SuvVolume};
use super::{AIR_HU, CtNeeds, Scan};
use crate::failure::{AtPath, Failure};
use crate::study::{Choice, Tracer, TracerSource};
use crate::volume::{nifti, resample};

pub const SUV_FILE: &str = "suv.nii.gz";
const CT_FILE: &str = "ct.nii.gz";
const RECORD_FILE: &str = "suv.json";

#[derive(Serialize, Deserialize)]
struct Record {
    normalisation: Normalisation,
    /// What body-weight SUV was multiplied by.
    ratio_to_bw: f64,
    suv: Provenance,
    tracer: Option<Tracer>,
    series: Option<Choice>,
    warnings: Vec<String>,
}

pub fn write(
    scan: &Scan,
    choice: &Choice,
    normalisation: Normalisation,
    folder: &Path,
) -> Result<(), Failure> {
    let provenance = scan.suv.provenance();
    let ratio = provenance.body.ratio(normalisation)?;
    fs::create_dir_all(folder).writing(folder)?;
    let (suv_path, ct_path) = (folder.join(SUV_FILE), folder.join(CT_FILE));
    let write_suv = || match normalisation {
        Normalisation::Bw => nifti::write(scan.suv.volume(), &suv_path),
        _ => nifti::write(&scan.suv.volume().map(|suv| suv * ratio as f32), &suv_path),
    };
    let write_ct = || match &scan.ct {
        Some(ct) => nifti::write(&ct.map(whole_units), &ct_path),
        // An earlier study's CT would be taken for this one's.
        None if ct_path.exists() => fs::remove_file(&ct_path).writing(&ct_path),
        None => Ok(()),
    };
    let (suv_written, ct_written) = rayon::join(write_suv, write_ct);
    suv_written.and(ct_written)?;
    let record = Record {
        normalisation,
        ratio_to_bw: ratio,
        suv: provenance.clone(),
        tracer: scan.tracer.clone(),
        series: Some(choice.clone()),
        warnings: scan.warnings.clone(),
    };
    let path = folder.join(RECORD_FILE);
    Ok(fs::write(&path, serde_json::to_vec_pretty(&record).writing(&path)?).writing(&path)?)
}

pub fn read(folder: &Path, ct_needs: CtNeeds) -> Result<Scan, Failure> {
    let (record_path, ct_path) = (folder.join(RECORD_FILE), folder.join(CT_FILE));
    let record = match record_path.exists() {
        true => {
            serde_json::from_slice(&fs::read(&record_path).reading(&record_path)?).reading(&record_path)?
        }
        false => unrecorded(),
    };
    let mut suv = nifti::read(&folder.join(SUV_FILE))?;
    suv.values_mut().iter_mut().for_each(|suv| *suv /= record.ratio_to_bw as f32);
    let ct = ((ct_needs.on_pet || ct_needs.native) && ct_path.exists())
        .then(|| nifti::read(&ct_path))
        .transpose()?;
    Ok(Scan {
        native_ct: ct.as_ref().filter(|_| ct_needs.native).map(|ct| ct.map(whole_units)),
        ct: ct
            .filter(|_| ct_needs.on_pet)
            .map(|ct| if ct.grid() == suv.grid() { ct } else { resample(&ct, *suv.grid(), AIR_HU) }),
        suv: SuvVolume::new(suv, record.suv)?,
        tracer: record.tracer,
        source: None,
        warnings: record.warnings,
    })
}

fn unrecorded() -> Record {
    Record {
        normalisation: Normalisation::Bw,
        ratio_to_bw: 1.0,
        suv: Provenance {
            rule: format!("read from {SUV_FILE}"),
            factor: 1.0,
            factor_range: [1.0; 2],
            ..Provenance::default()
        },
        tracer: Some(Tracer { name: "FDG".into(), source: TracerSource::Assumed }),
        series: None,
        warnings: vec![format!(
            "There is no {RECORD_FILE}: the image was taken to be body-weight SUV, of FDG unless a tracer was given."
        )],
    }
}
