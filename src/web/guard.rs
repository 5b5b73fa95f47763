//! Keeps other sites' pages from reading or acting through an administrator's browser.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Node;
use super::error::{Refusal, WebError};

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn against_other_sites(State(node): State<Node>, request: Request, next: Next) -> Response {
    let mut response = match check(&request, !node.config.http.tokens.is_empty()) {
        Ok(()) => next.run(request).await,
        Err(error) => Refusal::from(error).into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn check(request: &Request, has_tokens: bool) -> Result<(), WebError> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("unreadable"));
    // Another site can point its own name at loopback, and then counts as the same origin.
    let is_proxied = header("forwarded").or(header("x-forwarded-for")).is_some();
    if !has_tokens && (is_proxied || !header("host").is_none_or(is_loopback)) {
        return Err(WebError::NotLocal);
    }
    // Browsers send the first only over HTTPS and loopback, and the second with every POST.
    let is_own = match (header("sec-fetch-site"), header("origin")) {
        (Some(site), _) => ["same-origin", "none"].contains(&site),
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, own)| Some(own) == header("host")),
        (None, None) => true,
    };
    let follows_a_link = request.method() == Method::GET
        && header("sec-fetch-dest") == Some("document")
        && !request.uri().path().starts_with("/api/");
    if is_own || follows_a_link { Ok(()) } else { Err(WebError::OtherSite) }
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        authority.host().eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|address| address.is_loopback())
    })
}
