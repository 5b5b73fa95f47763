//! Names and addresses of DICOM peers.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct AeTitle(String);

impl AeTitle {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for AeTitle {
    fn default() -> Self {
        Self("SUVNODE".into())
    }
}

impl FromStr for AeTitle {
    type Err = String;

    /// PS3.5 6.2: spaces at either end mean nothing.
    fn from_str(text: &str) -> Result<Self, String> {
        let title = text.trim_matches(' ');
        let valid =
            (1..=16).contains(&title.len()) && title.bytes().all(|b| matches!(b, b' '..=b'~') && b != b'\\');
        valid
            .then(|| Self(title.to_owned()))
            .ok_or("an AE title is 1 to 16 ASCII characters, with no backslash".into())
    }
}

impl TryFrom<String> for AeTitle {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Peer {
    pub ae_title: AeTitle,
    pub host: String,
    pub port: u16,
    pub tls: bool,
}

impl FromStr for Peer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "give dicom://AE_TITLE@host:port, or dicoms:// for TLS";
        let text = if text.contains("://") { text.to_owned() } else { format!("dicom://{text}") };
        let url = url::Url::parse(&text).map_err(|error| format!("{error}; {FORM}"))?;
        let plain = url.password().is_none()
            && url.query().is_none()
            && url.fragment().is_none()
            && url.path().len() <= 1;
        match (url.scheme(), url.host_str(), url.port()) {
            (scheme @ ("dicom" | "dicoms"), Some(host), Some(port))
                if plain && !url.username().is_empty() =>
            {
                Ok(Self {
                    ae_title: percent_encoding::percent_decode_str(url.username())
                        .decode_utf8_lossy()
                        .parse()?,
                    host: host.trim_matches(['[', ']']).to_owned(),
                    port,
                    tls: scheme == "dicoms",
                })
            }
            _ => Err(FORM.into()),
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{}:{}", self.ae_title.0, self.host, self.port)
    }
}
