//! Rules: which PET series get which recipes.

use std::path::Path;

use regex::Regex;
use serde::Deserialize;

use super::{ConfigError, parse_toml};
use crate::dimse::AeTitle;

/// Matches a PET series if every condition that it states holds.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub name: String,
    pub sender: Option<AeTitle>,
    #[serde(default, with = "serde_regex")]
    pub description: Option<Regex>,
    pub tracer: Option<String>,
    pub max_length_mm: Option<f64>,

    /// Empty to skip the series.
    pub recipes: Vec<String>,
    pub set_tracer: Option<String>,
    #[serde(default, with = "serde_regex")]
    pub ct_description: Option<Regex>,
}

pub struct RuleSubject<'a> {
    pub sender: Option<&'a str>,
    /// Series description, protocol name and body part.
    pub descriptions: [&'a str; 3],
    pub is_tracer: &'a dyn Fn(&str) -> bool,
    pub length_mm: f64,
}

impl Rule {
    pub fn matches(&self, subject: &RuleSubject) -> bool {
        let described = |pattern: &Regex| subject.descriptions.iter().any(|text| pattern.is_match(text));
        self.sender.as_ref().is_none_or(|sender| subject.sender == Some(sender.as_str()))
            && self.description.as_ref().is_none_or(described)
            && self.tracer.as_deref().is_none_or(subject.is_tracer)
            && self.max_length_mm.is_none_or(|limit| subject.length_mm <= limit)
    }
}

pub(super) fn defaults() -> Result<Vec<Rule>, ConfigError> {
    #[derive(Deserialize)]
    struct File {
        rules: Vec<Rule>,
    }
    Ok(parse_toml::<File>(include_str!("../../config/rules.toml"), Path::new("rules.toml"))?.rules)
}
