//! The form in which any error reaches a user: a stable code, and the cause with its remedy.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Each module has its own error enum, whose variant names in kebab case are the codes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error, utoipa::ToSchema)]
#[error("{message} [{code}]")]
pub struct Failure {
    pub code: String,
    pub message: String,
}

/// Lets `?` turn the listed error enums, which derive `strum::IntoStaticStr`, into a [`Failure`].
macro_rules! reported_as_failure {
    ($($error:ty),+) => {$(
        impl From<$error> for $crate::failure::Failure {
            fn from(error: $error) -> Self {
                Self { code: <&str>::from(&error).to_owned(), message: error.to_string() }
            }
        }
    )+};
}
pub(crate) use reported_as_failure;

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum FileError {
    #[error("cannot read {0}: {1}; check the path and its permissions")]
    CannotRead(PathBuf, std::io::Error),
    #[error("cannot write {0}: {1}; check the path, its permissions and the free space")]
    CannotWrite(PathBuf, std::io::Error),
}
reported_as_failure!(FileError);

/// Names the file in an I/O error.
pub trait AtPath<T> {
    fn reading(self, path: &Path) -> Result<T, FileError>;
    fn writing(self, path: &Path) -> Result<T, FileError>;
}

impl<T, E: Into<std::io::Error>> AtPath<T> for Result<T, E> {
    fn reading(self, path: &Path) -> Result<T, FileError> {
        self.map_err(|error| FileError::CannotRead(path.to_owned(), error.into()))
    }

    fn writing(self, path: &Path) -> Result<T, FileError> {
        self.map_err(|error| FileError::CannotWrite(path.to_owned(), error.into()))
    }
}

/// An error's text and that of each error behind it, for libraries that keep the cause there.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
