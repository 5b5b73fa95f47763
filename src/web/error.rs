//! A failure as an HTTP response: JSON for scripts, and a page for people.

use axum::Json;
use axum::extract::Request;
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

use super::pages;
use crate::failure::{Failure, reported_as_failure};

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum WebError {
    #[error("the token is missing or wrong; sign in, or send the header `Authorization: Bearer TOKEN`")]
    NotSignedIn,
    #[error("this token may only read; use one whose access is admin")]
    ReadOnly,
    #[error("the request came from another site's page; open the dashboard itself")]
    OtherSite,
    #[error(
        "with no [[http.tokens]], the node answers only to localhost, and not through a proxy; add a token"
    )]
    NotLocal,
    #[error("the request is not valid: {0}")]
    InvalidRequest(String),
    #[error("there is no such page; see /api/v1/openapi.json, and whether this process has the web role")]
    NoSuchPage,
}
reported_as_failure!(WebError);

pub type Answer<T = Response> = Result<T, Refusal>;

pub struct Refusal(pub Failure);

impl<E: Into<Failure>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl Refusal {
    pub fn status(&self) -> StatusCode {
        match self.0.code.as_str() {
            "invalid-request" | "recipe-not-installed" | "unknown-destination" => StatusCode::BAD_REQUEST,
            "not-signed-in" => StatusCode::UNAUTHORIZED,
            "read-only" | "other-site" | "not-local" => StatusCode::FORBIDDEN,
            "no-such-page" | "job-not-found" | "no-results" => StatusCode::NOT_FOUND,
            "wrong-job-state" | "copies-undecided" | "study-in-use" | "no-taker" => StatusCode::CONFLICT,
            "database-unavailable" | "spool-unavailable" => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status(), Json(&self.0)).into_response();
        if response.status() == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response.extensions_mut().insert(self.0);
        response
    }
}

pub async fn not_found() -> Refusal {
    WebError::NoSuchPage.into()
}

/// Outside the API, turns a refusal into a page, or into the way to the sign-in page.
pub async fn for_people(request: Request, next: Next) -> Response {
    let (uri, is_get) = (request.uri().clone(), request.method() == Method::GET);
    let response = next.run(request).await;
    match response.extensions().get::<Failure>() {
        _ if uri.path().starts_with("/api/") || uri.path() == "/metrics" => response,
        Some(_) if response.status() == StatusCode::UNAUTHORIZED => {
            let back = [("next", if is_get { uri.to_string() } else { "/".into() })];
            Redirect::to(&format!("/sign-in?{}", serde_urlencoded::to_string(back).unwrap_or_default()))
                .into_response()
        }
        Some(failure) => (response.status(), pages::problem(failure)).into_response(),
        None => response,
    }
}
