//! Who is asking, by a bearer token or a browser's session, and what they may do.

use std::net::SocketAddr;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, COOKIE};
use axum::http::request::Parts;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Node;
use super::error::{Answer, Refusal, WebError};
use crate::admin::Admin;
use crate::config::{Access, Token};
use crate::jobs::Actor;

pub const SESSION_COOKIE: &str = "suvnode-session";

/// Anyone who may read. With no tokens configured, that is everyone on this machine.
pub struct Caller {
    pub node: Node,
    pub actor: Actor,
    pub access: Access,
}

/// A caller who may also change things.
pub struct Administrator(pub Caller);

pub fn digest(secret: &str) -> Vec<u8> {
    Sha256::digest(secret.trim()).to_vec()
}

/// Each token is read afresh, so one that is changed stops working at once.
pub fn token_with<'a>(node: &'a Node, wanted: &[u8]) -> Option<&'a Token> {
    node.config
        .http
        .tokens
        .iter()
        .find(|token| token.reveal().is_ok_and(|own| digest(&own).ct_eq(wanted).into()))
}

pub fn session_in(headers: &HeaderMap) -> Option<Vec<u8>> {
    let mut cookies =
        headers.get_all(COOKIE).iter().flat_map(|line| line.to_str()).flat_map(|line| line.split(';'));
    cookies.find_map(|cookie| cookie.trim().strip_prefix(SESSION_COOKIE)?.strip_prefix('=')).map(digest)
}

pub fn actor(who: &str, address: Option<&SocketAddr>) -> Actor {
    Actor {
        who: who.to_owned(),
        source: address.map(|address| address.ip().to_canonical().to_string()).unwrap_or_default(),
    }
}

/// Repeats are recorded once in a while, so guessing cannot fill the database.
pub async fn note_wrong_token(node: &Node, address: Option<&SocketAddr>) {
    drop(node.database.audit(&actor("unknown", address), "wrong token", None, "", true).await);
}

impl Caller {
    pub fn admin(&self) -> Admin<'_> {
        Admin {
            config: &self.node.config,
            database: &self.node.database,
            spool: &self.node.spool,
            actor: &self.actor,
        }
    }
}

impl FromRequestParts<Node> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, node: &Node) -> Answer<Self> {
        let address = request.extensions.get();
        let caller = |who, access| Self { node: node.clone(), actor: actor(who, address), access };
        if node.config.http.tokens.is_empty() {
            return Ok(caller("local", Access::Admin));
        }
        let credentials =
            request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let bearer = credentials
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| digest(token));
        let shown = match (&bearer, session_in(&request.headers)) {
            (None, Some(session)) => node.database.session(&session).await?,
            (bearer, _) => bearer.clone(),
        };
        match shown.and_then(|shown| token_with(node, &shown)) {
            Some(token) => Ok(caller(&token.name, token.access)),
            None => {
                if bearer.is_some() {
                    note_wrong_token(node, address).await;
                }
                Err(WebError::NotSignedIn.into())
            }
        }
    }
}

impl FromRequestParts<Node> for Administrator {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, node: &Node) -> Answer<Self> {
        let caller = Caller::from_request_parts(request, node).await?;
        if caller.access == Access::Admin {
            return Ok(Self(caller));
        }
        node.database.audit(&caller.actor, "change refused", None, request.uri.path(), true).await?;
        Err(WebError::ReadOnly.into())
    }
}
