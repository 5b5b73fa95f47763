//! A browser trades a token for a session, so that the token is never stored in it.

use std::net::SocketAddr;
use std::time::Duration;

use askama::Template;
use axum::extract::{RawQuery, State};
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use axum::{Extension, Router};
use bytes::Bytes;
use serde::Deserialize;

use super::access::{SESSION_COOKIE, actor, digest, note_wrong_token, session_in, token_with};
use super::error::Answer;
use super::pages::{Frame, render};
use super::{Node, requests};

const SESSION_LIFE: Duration = Duration::from_hours(12);

pub fn routes() -> Router<Node> {
    Router::new().route("/sign-in", get(page).post(sign_in)).route("/sign-out", post(sign_out))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    token: String,
    next: String,
}

#[derive(Template)]
#[template(path = "sign-in.html")]
struct Page {
    frame: Frame,
    next: String,
    was_wrong: bool,
}

async fn page(RawQuery(query): RawQuery) -> Answer {
    let Fields { next, .. } = requests::fields(query.unwrap_or_default().as_bytes())?;
    Ok(render(&Page { frame: Frame::default(), next, was_wrong: false }))
}

async fn sign_in(State(node): State<Node>, Extension(address): Extension<SocketAddr>, body: Bytes) -> Answer {
    let Fields { token, next } = requests::fields(&body)?;
    let Some(known) = token_with(&node, &digest(&token)) else {
        note_wrong_token(&node, Some(&address)).await;
        return Ok((StatusCode::FORBIDDEN, render(&Page { frame: Frame::default(), next, was_wrong: true }))
            .into_response());
    };
    let session = hex::encode(rand::random::<[u8; 32]>());
    node.database.open_session(&digest(&session), &digest(&token), SESSION_LIFE).await?;
    node.database.audit(&actor(&known.name, Some(&address)), "sign in", None, "", false).await?;
    // Anything else could lead to another site.
    let is_own_page = (next.starts_with("/jobs") || next.starts_with("/?"))
        && next.bytes().all(|byte| byte.is_ascii_graphic());
    Ok(([(SET_COOKIE, cookie(&node, &session))], Redirect::to(if is_own_page { &next } else { "/" }))
        .into_response())
}

async fn sign_out(State(node): State<Node>, headers: HeaderMap) -> Answer {
    if let Some(session) = session_in(&headers) {
        node.database.close_session(&session).await?;
    }
    Ok(([(SET_COOKIE, cookie(&node, "") + "; Max-Age=0")], Redirect::to("/sign-in")).into_response())
}

fn cookie(node: &Node, session: &str) -> String {
    let secure = if node.config.http.uses_tls() { "; Secure" } else { "" };
    format!("{SESSION_COOKIE}={session}; Path=/; HttpOnly; SameSite=Lax{secure}")
}
