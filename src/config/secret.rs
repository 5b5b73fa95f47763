//! A password or token: written in place, or kept in a file or an environment variable.

use std::path::PathBuf;

use serde::Deserialize;

use super::ConfigError;

#[derive(Clone, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = r#"give text, { file = "PATH" } or { env = "NAME" }"#)]
pub enum Secret {
    Text(String),
    File { file: PathBuf },
    Variable { env: String },
}

impl Secret {
    /// Read at each use, so that a rotated token needs no restart.
    pub fn reveal(&self) -> Result<String, ConfigError> {
        let unavailable = |place: String, why: &dyn std::error::Error| {
            ConfigError::SecretUnavailable(place, why.to_string())
        };
        let text = match self {
            Self::Text(text) => text.clone(),
            Self::File { file } => {
                std::fs::read_to_string(file).map_err(|why| unavailable(file.display().to_string(), &why))?
            }
            // The library's own error would quote a value that is not Unicode.
            Self::Variable { env } => std::env::var(env)
                .map_err(|_| unavailable(format!("${env}"), &std::env::VarError::NotPresent))?,
        };
        Ok(text.trim().to_owned())
    }

    pub(super) fn file_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::File { file } => Some(file),
            _ => None,
        }
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("(secret)")
    }
}
