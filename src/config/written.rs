//! Reads what people wrote, in TOML files and in the environment, and says what they likely meant.

use std::path::Path;

use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::{Config, ConfigError};

const EVERY_KEY: &str = include_str!("../../config/suvnode.toml");
const PREFIX: &str = "SUVNODE_";

/// Parses a TOML file that a person wrote. The error names the line and its key, and leaves out
/// the rest of the line, which may hold a secret.
pub fn parse_toml<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T, ConfigError> {
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let index = before.matches('\n').count();
        let line = text.lines().nth(index).unwrap_or_default().trim();
        let key =
            if line.starts_with('[') { Some(line) } else { line.split_once('=').map(|(key, _)| key.trim()) };
        let place = key.map(|key| format!(" ({key})")).unwrap_or_default();
        let hint = likely_intent(error.message()).unwrap_or_default();
        ConfigError::InvalidSetting(
            path.to_owned(),
            format!("line {}{place}: {}{hint}", index + 1, error.message()),
        )
    })
}

/// From serde's "unknown field `a`, expected one of `b`, `c`", and the same for a variant.
fn likely_intent(message: &str) -> Option<String> {
    let mut quoted = message.strip_prefix("unknown ")?.split('`').skip(1).step_by(2);
    let written = quoted.next()?.to_lowercase();
    let scored = quoted.map(|known| (strsim::jaro_winkler(&written, known), known));
    let nearest = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    Some(format!("; did you mean `{}`?", nearest?.1))
}

/// The same for the node's own file, whose keys may also be under the wrong table.
pub(super) fn parse_config(text: &str, path: &Path) -> Result<Config, ConfigError> {
    parse_toml(text, path).map_err(|error| match error {
        ConfigError::InvalidSetting(path, problem) if !problem.ends_with('?') => {
            let key = problem.split_once("unknown field `").and_then(|(_, rest)| rest.split('`').next());
            let hint = key.and_then(home_of).map(|table| format!("; it belongs {table}")).unwrap_or_default();
            ConfigError::InvalidSetting(path, problem + &hint)
        }
        error => error,
    })
}

fn home_of(key: &str) -> Option<String> {
    let lines: Vec<_> = EVERY_KEY.lines().map(|line| line.trim_start_matches('#')).collect();
    let position = lines.iter().position(|line| line.starts_with(&format!("{key} = ")))?;
    let table = lines[..position].iter().rfind(|line| line.starts_with('['));
    Some(table.map_or("above the first table".into(), |table| format!("under {table}")))
}

/// The file's settings, with `SUVNODE_DATA_DIR`, `SUVNODE_MODELS_DIR` and each `SUVNODE_TABLE__KEY` over them.
pub(super) fn with_environment(
    text: &str,
    path: &Path,
    variables: impl Iterator<Item = (String, String)>,
) -> Result<Config, ConfigError> {
    let (mut config, mut settings) = (parse_config(text, path)?, parse_toml::<Table>(text, path)?);
    for (name, written) in variables {
        let key = name.strip_prefix(PREFIX).unwrap_or_default().to_lowercase();
        let (table, key) = match key.split_once("__") {
            Some((table, key)) => (Some(table), key),
            None if ["data_dir", "models_dir"].contains(&key.as_str()) => (None, key.as_str()),
            None => continue,
        };
        let mut set = |value: Value| {
            let parent = match table {
                Some(table) => settings.entry(table).or_insert(Table::new().into()).as_table_mut(),
                None => Some(&mut settings),
            };
            parent.and_then(|parent| parent.insert(key.to_owned(), value));
            settings.clone().try_into::<Config>()
        };
        // Text needs no quotes, so anything else is tried only where text does not fit.
        let outcome = set(written.as_str().into()).or_else(|error| written.parse().map_or(Err(error), set));
        config = outcome.map_err(|error| {
            let hint = likely_intent(error.message()).unwrap_or_default();
            ConfigError::InvalidSetting(format!("${name}").into(), format!("{}{hint}", error.message()))
        })?;
    }
    Ok(config)
}
