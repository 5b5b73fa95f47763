//! What a study holds, which of it to process, and whether it has all arrived.
//! These are pure decisions on headers; only `folder` touches files.

mod folder;
mod header;
mod pairing;
mod patient;
mod selection;
mod series;
mod stack;
mod tracer;
mod wholeness;

pub use folder::{Folder, FolderError, files_under};
pub use header::{Header, HeaderError, Modality, Plane, SeriesFacts};
pub use patient::{Patient, PatientError};
pub use selection::{Choice, PassedOver, Selection, Unsuitable, objection_to, select};
pub use series::{Image, Series, SeriesName, Study, StudyFile};
pub use stack::{GeometryError, Slice, Stack};
pub use tracer::{Tracer, TracerSource};
pub use wholeness::Wholeness;
