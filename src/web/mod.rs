//! The node's HTTP side: health, metrics, the REST API and the dashboard.

mod access;
mod api;
mod error;
mod forms;
mod guard;
mod metrics;
mod pages;
mod requests;
mod server;
mod sign_in;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, middleware};

pub use server::Server;

use crate::node::Shared;

const LARGEST_BODY_BYTES: usize = 16 << 10;

type Node = Arc<Shared>;

/// Without the web role a process still answers for its own health and metrics.
fn routes(node: Node, has_web_role: bool) -> Router {
    let mut guarded = Router::new().route("/metrics", get(metrics::serve));
    if has_web_role {
        guarded = guarded
            .merge(api::routes())
            .merge(pages::routes())
            .merge(forms::routes())
            .merge(sign_in::routes());
    }
    guarded
        .fallback(error::not_found)
        .layer(DefaultBodyLimit::max(LARGEST_BODY_BYTES))
        .layer(middleware::from_fn(error::for_people))
        .layer(middleware::from_fn_with_state(node.clone(), guard::against_other_sites))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .with_state(node)
}

async fn ready(State(node): State<Node>) -> (StatusCode, String) {
    match node.check_ready().await {
        Ok(()) if node.stop.is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n".into()),
        Ok(()) => (StatusCode::OK, "ready\n".into()),
        Err(failure) => (StatusCode::SERVICE_UNAVAILABLE, failure.code + "\n"),
    }
}
