//! Where the spool is, and how long it keeps things.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use url::Url;

use super::Secret;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Storage {
    pub url: Option<SpoolUrl>,
    pub access_key_id: Option<Secret>,
    pub secret_access_key: Option<Secret>,
    pub reserve: bytesize::ByteSize,
    #[serde(with = "humantime_serde")]
    pub retention: Duration,
}

impl Default for Storage {
    fn default() -> Self {
        Self {
            url: None,
            access_key_id: None,
            secret_access_key: None,
            reserve: bytesize::ByteSize::gib(2),
            retention: Duration::from_hours(14 * 24),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Url")]
pub enum SpoolUrl {
    Folder(PathBuf),
    Bucket(BucketUrl),
}

#[derive(Clone, Debug)]
pub struct BucketUrl {
    pub bucket: String,
    pub prefix: String,
    pub region: String,
    /// `None` for Amazon's own.
    pub endpoint: Option<Url>,
}

impl TryFrom<Url> for SpoolUrl {
    type Error = String;

    fn try_from(url: Url) -> Result<Self, String> {
        const FORMS: &str = "give s3://BUCKET/PREFIX?endpoint=https://HOST&region=REGION, or file:///folder";
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Query {
            endpoint: Option<Url>,
            region: Option<String>,
        }
        match (url.scheme(), url.host_str()) {
            _ if !url.username().is_empty() || url.password().is_some() => {
                Err("keys do not belong in the URL; use access_key_id and secret_access_key".into())
            }
            ("file", _) => url.to_file_path().map(Self::Folder).map_err(|()| FORMS.into()),
            ("s3", Some(bucket)) if url.port().is_none() => {
                let Query { endpoint, region } = serde_urlencoded::from_str(url.query().unwrap_or_default())
                    .map_err(|error| error.to_string())?;
                if endpoint.as_ref().is_some_and(|endpoint| !["http", "https"].contains(&endpoint.scheme())) {
                    return Err(FORMS.into());
                }
                let prefix = percent_encoding::percent_decode_str(url.path().trim_matches('/'))
                    .decode_utf8_lossy()
                    .into();
                Ok(Self::Bucket(BucketUrl {
                    bucket: bucket.into(),
                    prefix,
                    region: region.unwrap_or("us-east-1".into()),
                    endpoint,
                }))
            }
            _ => Err(FORMS.into()),
        }
    }
}

impl Storage {
    pub(super) fn check(&self) -> Result<(), String> {
        let allowed = Duration::from_secs(1)..=Duration::from_hours(24 * 365 * 100);
        allowed
            .contains(&self.retention)
            .then_some(())
            .ok_or("storage.retention must be from 1s to 99y".into())
    }
}
