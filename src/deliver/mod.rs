//! Sends files to a destination, and says what became of each. Knows nothing of the database.

mod cstore;
mod folder;
mod stow;
mod webhook;

use std::path::Path;

pub use cstore::store_files;
pub use folder::copy_files;
pub use stow::post_files;
pub use webhook::call_webhook;

use crate::config::{Destination, Target};
use crate::dicom::{DicomFile, ParseError, uids};
use crate::dimse::{Client, DimseError, Peer, Proposal, Status};
use crate::failure::{AtPath, Failure, reported_as_failure};
use crate::study::FolderError;

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum DeliveryError {
    #[error("it was stored with status {0}")]
    StoredWithWarning(Status),
    #[error("the DICOMweb request failed: {0}; check the URL, the certificates and the server")]
    WebUnreachable(String),
    #[error("the DICOMweb server answered {0}; check the URL, the token and the server's log")]
    WebRefused(String),
    #[error("this destination is no longer configured; add it again, or cancel the job")]
    DestinationRemoved,
    #[error("the webhook failed: {0}; check webhook.url, its token and the server")]
    WebhookFailed(String),
}
reported_as_failure!(DeliveryError);

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Stored {
        warning: Option<Failure>,
    },
    /// The destination's state is at fault, and may mend.
    TryLater(Failure),
    /// The destination will never take this object as it is.
    Rejected(Failure),
}

impl Verdict {
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Stored { .. } => None,
            Self::TryLater(failure) | Self::Rejected(failure) => Some(failure),
        }
    }
}

impl From<Status> for Verdict {
    fn from(status: Status) -> Self {
        match status {
            _ if status.is_success() => Self::Stored { warning: None },
            // Delivery is at least once, so the peer may well have it already.
            _ if status.is_warning() || status.code == Status::DUPLICATE => {
                Self::Stored { warning: Some(DeliveryError::StoredWithWarning(status).into()) }
            }
            _ if status.is_transient() => Self::TryLater(DimseError::PeerRefused(status).into()),
            _ => Self::Rejected(DimseError::PeerRefused(status).into()),
        }
    }
}

pub fn read_file(path: &Path) -> Result<DicomFile, Failure> {
    tokio::task::block_in_place(|| DicomFile::read(path).map(|file| file.map(DicomFile::reconciled)))
        .reading(path)?
        .map_err(|error| match error {
            ParseError::NotDicom => FolderError::NotDicom(path.to_owned()).into(),
            error => FolderError::DamagedFile(path.to_owned(), error.to_string()).into(),
        })
}

pub async fn echo(client: &Client, peer: &Peer) -> Result<(), DimseError> {
    let mut association = client.open(peer, &[Proposal::implicit(uids::VERIFICATION)]).await?;
    association.echo().await?;
    association.release().await;
    Ok(())
}

/// Whether the destination could take something now. It is sent nothing.
pub async fn probe(client: &Client, destination: &Destination) -> Result<(), Failure> {
    match &destination.target {
        Target::Dicom(peer) => Ok(echo(client, peer).await?),
        Target::Web(url) => stow::probe(url, destination.token.as_ref(), &client.tls).await,
        Target::Folder(root) => Ok(crate::spool::check_writable(root)?),
    }
}
