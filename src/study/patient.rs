//! Whose images these are.

use serde::{Deserialize, Serialize};

use crate::dicom::{Charset, DataSet, tags};
use crate::failure::reported_as_failure;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Patient {
    pub id: String,
    pub name: String,
    pub birth_date: String,
}

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum PatientError {
    #[error(
        "images of this study disagree on the {attribute}: {first:?} and {second:?}; \
         correct the study at its source and send it under a new Study Instance UID"
    )]
    PatientMismatch { attribute: &'static str, first: String, second: String },
}
reported_as_failure!(PatientError);

impl Patient {
    pub fn read(dataset: &DataSet) -> Self {
        let text = |tag| Charset::of(dataset).text(dataset, tag);
        Self {
            id: text(tags::PATIENT_ID),
            name: text(tags::PATIENT_NAME),
            birth_date: text(tags::PATIENT_BIRTH_DATE),
        }
    }

    /// An empty value contradicts nothing: screenshots and reports often leave some out.
    pub fn check_same<'a>(patients: impl Iterator<Item = &'a Patient> + Clone) -> Result<(), PatientError> {
        let check = |attribute, value: fn(&Patient) -> String| {
            let mut values = patients.clone().map(value).filter(|value| !value.is_empty());
            let first = values.next().unwrap_or_default();
            match values.find(|other| *other != first) {
                Some(second) => Err(PatientError::PatientMismatch { attribute, first, second }),
                None => Ok(()),
            }
        };
        check("Patient ID", |patient| patient.id.clone())?;
        check("Patient's Name", Patient::comparable_name)?;
        check("Patient's Birth Date", |patient| patient.birth_date.replace(['.', '-'], ""))
    }

    /// The first written form, without the case and separators that devices vary (PS3.5 6.2.1).
    fn comparable_name(&self) -> String {
        let form = self.name.split('=').find(|form| !form.is_empty()).unwrap_or_default();
        form.to_uppercase()
            .split(['^', ' ', ','])
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    }
}
