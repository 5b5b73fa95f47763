//! What the dashboard's buttons do.

use axum::Router;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use axum::routing::post;
use bytes::Bytes;

use super::access::{Administrator, Caller};
use super::error::{Answer, WebError};
use super::requests::{self, JobId, ResendRequest, RetryRequest};
use super::{Node, pages};
use crate::jobs::Retried;

pub fn routes() -> Router<Node> {
    Router::new()
        .route("/jobs/{id}/{action}", post(on_job))
        .route("/queue/pause", post(async |admin| set_paused(admin, true).await))
        .route("/queue/resume", post(async |admin| set_paused(admin, false).await))
}

async fn set_paused(Administrator(caller): Administrator, paused: bool) -> Answer<Redirect> {
    caller.admin().set_paused(paused).await?;
    Ok(Redirect::to("/"))
}

async fn on_job(
    Administrator(caller): Administrator,
    JobId(id): JobId,
    Path((_, action)): Path<(String, String)>,
    body: Bytes,
) -> Answer {
    match act(&caller, id, &action, &body).await {
        Ok(id) => Ok(Redirect::to(&format!("/jobs/{id}")).into_response()),
        Err(refusal) => {
            Ok((refusal.status(), pages::job_page(&caller, id, Some(refusal.0)).await?).into_response())
        }
    }
}

/// Gives the job to show next.
async fn act(caller: &Caller, id: i64, action: &str, form: &[u8]) -> Answer<i64> {
    let admin = caller.admin();
    match action {
        "retry" => {
            if let Retried::Rerunning(new) =
                admin.retry(id, &RetryRequest::from_form(form)?.checked()?).await?
            {
                return Ok(new);
            }
        }
        "resend" => {
            _ = admin.resend(id, requests::fields::<ResendRequest>(form)?.destination.as_deref()).await?
        }
        "cancel" => admin.cancel(id).await?,
        "purge" => admin.purge(id).await?,
        "prioritise" => admin.raise_priority(id).await?,
        _ => return Err(WebError::NoSuchPage.into()),
    }
    Ok(id)
}
