//! Downloads that resume where an earlier try stopped.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::header::RANGE;
use reqwest::{Client, StatusCode};
use sha2::{Digest, Sha256};

use super::ImportError;
use crate::dimse::TlsFiles;
use crate::failure::{AtPath, Failure, with_causes};
use crate::progress::Progress;

/// Fetches `url` into `folder`, and returns the file. Progress is in MiB.
pub async fn download(url: &str, folder: &Path, progress: Progress<'_>) -> Result<PathBuf, Failure> {
    let failed = |why: String| ImportError::ModelDownloadFailed(url.to_owned(), why);
    let lost = |error: reqwest::Error| failed(with_causes(&error.without_url()));
    fs::create_dir_all(folder).writing(folder)?;
    let path = folder.join(hex::encode(&Sha256::digest(url)[..8]));
    let mut file = File::options().create(true).append(true).open(&path).writing(&path)?;
    file.try_lock().map_err(|_| failed("another pull is fetching it".into()))?;
    let mut held = file.metadata().reading(&path)?.len();

    let client = Client::builder()
        .tls_backend_preconfigured(TlsFiles::default().client()?)
        .read_timeout(Duration::from_mins(2));
    let client = client
        .connect_timeout(Duration::from_secs(30))
        .user_agent(concat!("suvnode/", env!("CARGO_PKG_VERSION")))
        .build()
        .map_err(lost)?;
    let mut response = client.get(url).header(RANGE, format!("bytes={held}-")).send().await.map_err(lost)?;
    match response.status() {
        StatusCode::RANGE_NOT_SATISFIABLE if held > 0 => return Ok(path),
        StatusCode::PARTIAL_CONTENT => {}
        StatusCode::OK => held = file.set_len(0).map(|()| 0).writing(&path)?,
        status => return Err(failed(format!("the server answered {status}")).into()),
    }
    let total = response.content_length().map_or(0, |rest| held.saturating_add(rest));
    while let Some(chunk) = response.chunk().await.map_err(lost)? {
        file.write_all(&chunk).writing(&path)?;
        held += chunk.len() as u64;
        progress("downloading, MiB", (held >> 20) as usize, (total >> 20) as usize);
    }
    Ok(path)
}
