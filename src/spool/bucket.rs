//! Objects in an S3 bucket.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::client::{HttpClient, HttpConnector};
use object_store::path::Path as Name;
use object_store::{ClientOptions, Error, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use uuid::Uuid;

use super::SpoolError;
use crate::config::{BucketUrl, Config, Secret};
use crate::failure::{AtPath, Failure};

/// A sender waits for the answer, and a worker can hand its job to another.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    url: BucketUrl,
}

impl std::fmt::Display for Bucket {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "s3://{}/{}", self.url.bucket, self.url.prefix)
    }
}

/// Gives the library our own client, which follows no proxy or redirect and knows `tls.trusted`.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

fn unavailable(error: impl ToString) -> SpoolError {
    SpoolError::SpoolUnavailable(error.to_string())
}

impl Bucket {
    pub fn open(url: &BucketUrl, config: &Config) -> Result<Self, Failure> {
        // Without keys the library would ask the cloud's metadata service, which nobody configured.
        let key = |setting: &Option<Secret>, env: &str| {
            setting.clone().unwrap_or(Secret::Variable { env: env.into() }).reveal()
        };
        let client =
            config.tls.http_client()?.connect_timeout(PATIENCE / 2).read_timeout(3 * PATIENCE).build();
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(&url.bucket)
            .with_region(&url.region)
            .with_access_key_id(key(&config.storage.access_key_id, "AWS_ACCESS_KEY_ID")?)
            .with_secret_access_key(key(&config.storage.secret_access_key, "AWS_SECRET_ACCESS_KEY")?)
            .with_retry(RetryConfig { max_retries: 3, retry_timeout: PATIENCE, ..RetryConfig::default() })
            .with_http_connector(Connector(client.map_err(unavailable)?));
        if let Some(endpoint) = &url.endpoint {
            builder = builder.with_endpoint(endpoint.as_str().trim_end_matches('/'));
        }
        Ok(Self { store: Arc::new(builder.build().map_err(unavailable)?), url: url.clone() })
    }

    fn prefix(&self) -> Name {
        self.url.prefix.as_str().into()
    }

    fn name(&self, key: Uuid) -> Name {
        format!("{}/{:02x}/{key}", self.url.prefix, key.as_bytes()[0]).into()
    }

    pub async fn upload(&self, key: Uuid, source: &Path) -> Result<(), Failure> {
        let mut file =
            tokio::io::BufReader::with_capacity(1 << 20, File::open(source).await.reading(source)?);
        let mut object = BufWriter::new(self.store.clone(), self.name(key));
        tokio::io::copy_buf(&mut file, &mut object).await.map_err(unavailable)?;
        Ok(object.shutdown().await.map_err(unavailable)?)
    }

    /// Writes nothing if there is no such object.
    pub async fn download(&self, key: Uuid, target: &Path) -> Result<(), Failure> {
        let mut pieces = match self.store.get(&self.name(key)).await {
            Err(Error::NotFound { .. }) => return Ok(()),
            found => found.map_err(unavailable)?.into_stream(),
        };
        let mut file =
            tokio::io::BufWriter::with_capacity(1 << 20, File::create(target).await.writing(target)?);
        while let Some(piece) = pieces.try_next().await.map_err(unavailable)? {
            file.write_all(&piece).await.writing(target)?;
        }
        Ok(file.flush().await.writing(target)?)
    }

    pub async fn remove(&self, keys: &[Uuid]) -> Result<(), SpoolError> {
        let names: Vec<_> = keys.iter().map(|key| Ok(self.name(*key))).collect();
        let mut outcomes = self.store.delete_stream(stream::iter(names).boxed());
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Ok(_) | Err(Error::NotFound { .. }) => {}
                Err(error) => return Err(unavailable(error)),
            }
        }
        Ok(())
    }

    pub async fn holds_objects(&self) -> Result<bool, SpoolError> {
        let top = self.store.list_with_delimiter(Some(&self.prefix())).await.map_err(unavailable)?;
        Ok(!top.common_prefixes.is_empty())
    }

    pub async fn list(&self) -> Result<HashMap<Uuid, u64>, SpoolError> {
        let objects = self.store.list(Some(&self.prefix())).try_filter_map(async |object| {
            let key = object.location.filename().and_then(|name| name.parse().ok());
            Ok(key.filter(|key| self.name(*key) == object.location).map(|key| (key, object.size)))
        });
        objects.try_collect().await.map_err(unavailable)
    }
}
