//! What the API and the dashboard's forms may say, read the same way for both.

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use super::Node;
use super::error::{Answer, Refusal, WebError};
use crate::jobs::{Copies, Filter, JobSummary, Retry};
use crate::scan::suv::Corrections;

pub const LARGEST_PAGE: u32 = 1000;

fn invalid(why: impl ToString) -> WebError {
    WebError::InvalidRequest(why.to_string())
}

/// A browser sends every field of a form, so an empty one counts as absent.
fn filled(encoded: &[u8]) -> Vec<(String, String)> {
    url::form_urlencoded::parse(encoded).into_owned().filter(|(_, value)| !value.trim().is_empty()).collect()
}

fn from_pairs<T: DeserializeOwned>(pairs: &[(String, String)]) -> Result<T, WebError> {
    serde_urlencoded::from_str(&serde_urlencoded::to_string(pairs).map_err(invalid)?).map_err(invalid)
}

pub fn fields<T: DeserializeOwned>(encoded: &[u8]) -> Result<T, WebError> {
    from_pairs(&filled(encoded))
}

/// An empty body asks for the defaults.
pub fn json<T: DeserializeOwned>(body: &[u8]) -> Result<T, WebError> {
    serde_json::from_slice(if body.trim_ascii().is_empty() { b"{}" } else { body }).map_err(invalid)
}

pub struct JobId(pub i64);

impl FromRequestParts<Node> for JobId {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, node: &Node) -> Answer<Self> {
        let parameters = RawPathParams::from_request_parts(request, node).await.map_err(invalid)?;
        let id = parameters.iter().find(|(name, _)| *name == "id").and_then(|(_, id)| id.parse().ok());
        Ok(Self(id.ok_or(WebError::NoSuchPage)?))
    }
}

/// A query for one page of jobs.
pub struct Search {
    pub filter: Filter,
    pub limit: u32,
}

impl FromRequestParts<Node> for Search {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &Node) -> Answer<Self> {
        let pairs = filled(request.uri.query().unwrap_or_default().as_bytes());
        let (limits, conditions): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|(name, _)| name == "limit");
        let limit = limits
            .last()
            .map_or(Some(50), |(_, limit)| limit.parse().ok())
            .filter(|limit| (1..=LARGEST_PAGE).contains(limit));
        let limit = limit.ok_or_else(|| invalid(format!("limit must be from 1 to {LARGEST_PAGE}")))?;
        Ok(Self { filter: from_pairs(&conditions)?, limit })
    }
}

impl Search {
    /// Its conditions as a query string.
    pub fn query(&self, before: Option<i64>) -> String {
        serde_urlencoded::to_string(Filter { before, ..self.filter.clone() }).unwrap_or_default()
    }

    /// One page, and the query string of the next if there is one.
    pub async fn page(&self, caller: &super::access::Caller) -> Answer<(Vec<JobSummary>, Option<String>)> {
        let mut jobs = caller.admin().list(&self.filter, self.limit + 1).await?;
        let has_more = jobs.len() > self.limit as usize;
        jobs.truncate(self.limit as usize);
        let next = jobs
            .last()
            .filter(|_| has_more)
            .map(|last| format!("{}&limit={}", self.query(Some(last.id)), self.limit));
        Ok((jobs, next))
    }
}

/// With nothing in it, files that could not be delivered are sent again; or else the job runs again.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RetryRequest {
    weight_kg: Option<f64>,
    height_cm: Option<f64>,
    /// At the injection time.
    dose_mbq: Option<f64>,
    /// HH:MM[:SS] or YYYY-MM-DD HH:MM[:SS], on the scanner's clock.
    injection_time: Option<String>,
    copies: Option<Copies>,
    /// To run instead of the rule's.
    pub recipes: Vec<String>,
}

impl RetryRequest {
    /// A form lists its recipes by repeating a field.
    pub fn from_form(body: &[u8]) -> Result<Self, WebError> {
        let (recipes, others): (Vec<_>, Vec<_>) =
            filled(body).into_iter().partition(|(name, _)| name == "recipe");
        Ok(Self { recipes: recipes.into_iter().map(|(_, recipe)| recipe).collect(), ..from_pairs(&others)? })
    }

    pub fn checked(self) -> Result<Retry, WebError> {
        let amount = |name, value: Option<f64>| {
            value
                .map(|value| Corrections::amount(&value.to_string()))
                .transpose()
                .map_err(|why| invalid(format!("{name}: {why}")))
        };
        let corrections = Corrections {
            weight_kg: amount("weight_kg", self.weight_kg)?,
            height_cm: amount("height_cm", self.height_cm)?,
            dose_mbq: amount("dose_mbq", self.dose_mbq)?,
            injection: self
                .injection_time
                .map(|time| time.parse())
                .transpose()
                .map_err(|why| invalid(format!("injection_time: {why}")))?,
        };
        Ok(Retry { corrections, copies: self.copies, recipes: self.recipes })
    }
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResendRequest {
    /// By default, wherever the results were sent before.
    pub destination: Option<String>,
}
