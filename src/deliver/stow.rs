//! Delivery by STOW-RS (PS3.18 10.5), one object to a request so that each has its own status.

use std::path::PathBuf;
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::Value;
use url::Url;

use super::{DeliveryError, Verdict, read_file};
use crate::config::Secret;
use crate::dicom::DicomFile;
use crate::dimse::{Status, TlsFiles};
use crate::failure::{Failure, with_causes};

const MAX_RESPONSE_BYTES: usize = 1 << 20;

pub async fn post_files(
    root: &Url,
    token: Option<&Secret>,
    tls: &TlsFiles,
    paths: &[PathBuf],
) -> Vec<Verdict> {
    let url = studies(root);
    let mut session = connect(token, tls);
    let mut verdicts = Vec::new();
    for path in paths {
        verdicts.push(match (&session, read_file(path)) {
            (Err(failure), _) => Verdict::TryLater(failure.clone()),
            (_, Err(failure)) => Verdict::Rejected(failure),
            (Ok((client, token)), Ok(file)) => {
                post(client, &url, token.as_deref(), &file).await.unwrap_or_else(|failure| {
                    session = Err(failure.clone());
                    Verdict::TryLater(failure)
                })
            }
        });
    }
    verdicts
}

/// Asks for one study that cannot exist, to see that the server answers and takes the token.
pub async fn probe(root: &Url, token: Option<&Secret>, tls: &TlsFiles) -> Result<(), Failure> {
    let (client, token) = connect(token, tls)?;
    let request =
        client.get(format!("{}?StudyInstanceUID=2.25.0", studies(root))).timeout(Duration::from_secs(20));
    let status = authorised(request, token.as_deref()).send().await.map_err(unreachable)?.status();
    // A server that only stores may not know how to search.
    match status.as_u16() {
        200..=299 | 400 | 405 | 406 | 501 => Ok(()),
        _ => Err(DeliveryError::WebRefused(status.to_string()).into()),
    }
}

fn studies(root: &Url) -> String {
    format!("{}/studies", root.as_str().trim_end_matches('/'))
}

pub(super) fn authorised(request: RequestBuilder, token: Option<&str>) -> RequestBuilder {
    token.into_iter().fold(request, RequestBuilder::bearer_auth)
}

fn connect(token: Option<&Secret>, tls: &TlsFiles) -> Result<(Client, Option<String>), Failure> {
    let client = tls.http_client()?.timeout(Duration::from_mins(10));
    Ok((client.build().map_err(unreachable)?, token.map(Secret::reveal).transpose()?))
}

/// The error is one that would meet the next object too.
async fn post(client: &Client, url: &str, token: Option<&str>, file: &DicomFile) -> Result<Verdict, Failure> {
    let boundary = uuid::Uuid::new_v4();
    let (head, tail) = (
        format!("--{boundary}\r\nContent-Type: application/dicom\r\n\r\n"),
        format!("\r\n--{boundary}--\r\n"),
    );
    let request = client
        .post(url)
        .header(CONTENT_TYPE, format!("multipart/related; type=\"application/dicom\"; boundary={boundary}"))
        .header(ACCEPT, "application/dicom+json")
        .body([head.as_bytes(), &file.meta.to_bytes(), &file.body, tail.as_bytes()].concat());
    let mut response = authorised(request, token).send().await.map_err(unreachable)?;
    let mut body = Vec::new();
    while let Some(chunk) =
        response.chunk().await.map_err(unreachable)?.filter(|_| body.len() < MAX_RESPONSE_BYTES)
    {
        body.extend(chunk);
    }
    judge(response.status(), &body, &file.meta.sop_uid)
}

/// PS3.18 10.5.3 and annex I.
fn judge(status: StatusCode, body: &[u8], sop_uid: &str) -> Result<Verdict, Failure> {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    let code = |pointer: &str| answer.pointer(pointer)?.as_u64().and_then(|code| u16::try_from(code).ok());
    let is_listed = answer.pointer("/00081199/Value/0/00081155/Value/0").is_some_and(|uid| uid == sop_uid);
    let refused = |what: String| Failure::from(DeliveryError::WebRefused(what));
    match (status.as_u16(), code("/00081198/Value/0/00081197/Value/0")) {
        (200 | 202 | 409, Some(failure)) if failure != 0 => Ok(Status::new(failure, "").into()),
        (200 | 202, _) if is_listed => {
            Ok(Status::new(code("/00081199/Value/0/00081196/Value/0").unwrap_or(0), "").into())
        }
        // A sign-in page also answers 200.
        (200..=299, _) => Err(refused(format!("{status} without confirming the object"))),
        (400 | 409 | 413 | 415, _) => Ok(Verdict::Rejected(refused(status.to_string()))),
        _ => Err(refused(status.to_string())),
    }
}

fn unreachable(error: reqwest::Error) -> Failure {
    DeliveryError::WebUnreachable(with_causes(&error)).into()
}
