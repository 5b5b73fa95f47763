//! Calls the webhook for each job that has ended, until it answers.

use std::sync::Arc;

use url::Url;

use super::Shared;
use crate::deliver::call_webhook;
use crate::jobs::{DatabaseError, Hint, LEASE};

pub async fn run(node: Arc<Shared>) {
    match &node.config.webhook.url {
        Some(url) => while node.turn("webhook", Hint::Other, step(&node, url)).await {},
        None => node.stop.cancelled().await,
    }
}

async fn step(node: &Shared, url: &Url) -> Result<bool, DatabaseError> {
    let Some(call) = node.database.claim_webhook_call().await? else {
        return Ok(false);
    };
    let body = serde_json::json!({
        "event": "job.ended",
        "event_id": call.id,
        "at": call.at,
        "state": call.state,
        "job": node.database.job_summary(call.job_id).await?,
    });
    let outcome =
        call_webhook(url, node.config.webhook.token.as_ref(), &node.config.tls, &body, LEASE * 4 / 5).await;
    if let Err(failure) = &outcome {
        tracing::warn!(job = call.job_id, code = failure.code, "{}", failure.message);
    }
    node.database.settle_webhook_call(call.id, outcome.err().as_ref()).await?;
    Ok(true)
}
