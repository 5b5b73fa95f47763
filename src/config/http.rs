//! The dashboard and API, who may use them, and the webhook.

use std::net::SocketAddr;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use url::Url;

use super::destination::is_loopback;
use super::{ConfigError, Secret};
use crate::dimse::TlsFiles;

const SHORTEST_TOKEN: usize = 20;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    pub listen: Option<SocketAddr>,
    tls: Option<bool>,
    pub tokens: Vec<Token>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    /// Who the audit trail says that it was.
    pub name: String,
    pub access: Access,
    pub token: Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Read,
    Admin,
}

impl Token {
    pub fn reveal(&self) -> Result<String, ConfigError> {
        let too_short = || {
            let why = format!(
                "it has under {SHORTEST_TOKEN} characters, where `openssl rand -hex 24` makes a good one"
            );
            ConfigError::SecretUnavailable(format!("the token named {:?}", self.name), why)
        };
        Some(self.token.reveal()?).filter(|token| token.len() >= SHORTEST_TOKEN).ok_or_else(too_short)
    }
}

impl Http {
    fn is_on_a_network(&self) -> bool {
        self.listen.is_some_and(|address| !address.ip().is_loopback())
    }

    pub fn uses_tls(&self) -> bool {
        self.tls.unwrap_or(self.is_on_a_network())
    }

    pub(super) fn check(&self, tls: &TlsFiles) -> Result<(), &'static str> {
        if self.is_on_a_network() && self.tokens.is_empty() {
            return Err("http.listen is not a loopback address; add an [[http.tokens]] entry for each user");
        }
        if self.uses_tls() && tls.certificate.is_none() {
            return Err(
                "HTTPS needs tls.certificate and tls.key; behind a proxy that does TLS, set http.tls = false",
            );
        }
        if !self.tokens.iter().map(|token| &token.name).all_unique() {
            return Err("two of [[http.tokens]] have one name; give each its own");
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Webhook {
    pub url: Option<Url>,
    pub token: Option<Secret>,
}

impl Webhook {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        match &self.url {
            Some(url) if !url.username().is_empty() || url.password().is_some() => {
                Err("credentials do not belong in webhook.url; use webhook.token")
            }
            Some(url) if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback(url)) => {
                Err("webhook.url is told patients' IDs, so it must be https, or http on loopback")
            }
            _ => Ok(()),
        }
    }
}
