//! The node's HTTP endpoints: `/healthz` while it runs, and `/readyz` while it can store.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;

use crate::node::Shared;

pub async fn serve(socket: TcpListener, node: Arc<Shared>) {
    let routes = Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready));
    if let Err(error) = axum::serve(socket, routes.with_state(node)).await {
        tracing::error!("the HTTP server stopped: {error}");
    }
}

async fn ready(State(node): State<Arc<Shared>>) -> (StatusCode, String) {
    match node.check_ready().await {
        Ok(()) => (StatusCode::OK, "ready\n".into()),
        Err(failure) => (StatusCode::SERVICE_UNAVAILABLE, failure.code + "\n"),
    }
}
