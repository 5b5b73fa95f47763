//! Tells another system that a job has ended.

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use url::Url;

use super::DeliveryError;
use super::stow::authorised;
use crate::config::Secret;
use crate::dimse::TlsFiles;
use crate::failure::{Failure, with_causes};

pub async fn call_webhook(
    url: &Url,
    token: Option<&Secret>,
    tls: &TlsFiles,
    body: &serde_json::Value,
    patience: Duration,
) -> Result<(), Failure> {
    // The URL may hold a secret of its own.
    let failed = |error: reqwest::Error| DeliveryError::WebhookFailed(with_causes(&error.without_url()));
    let client = tls.http_client()?.timeout(patience).build().map_err(failed)?;
    let request = client.post(url.clone()).header(CONTENT_TYPE, "application/json").body(body.to_string());
    let token = token.map(Secret::reveal).transpose()?;
    match authorised(request, token.as_deref()).send().await.map_err(failed)?.status() {
        status if status.is_success() => Ok(()),
        status => Err(DeliveryError::WebhookFailed(format!("it answered {status}")).into()),
    }
}
