//! Where results go.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::VariantArray;
use url::{Host, Url};

use super::{Secret, Sender};
use crate::dimse::Peer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "lowercase")]
pub enum ResultKind {
    Seg,
    Rtstruct,
    Sr,
    Summary,
    /// `report.json`, which only a folder can take.
    Json,
}

impl ResultKind {
    pub fn of_file(name: &str) -> Self {
        match name {
            _ if name.ends_with(".seg.dcm") => Self::Seg,
            "rtstruct.dcm" => Self::Rtstruct,
            "sr.dcm" => Self::Sr,
            "report.json" => Self::Json,
            _ => Self::Summary,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    pub name: String,
    #[serde(rename = "url")]
    pub target: Target,
    #[serde(default = "every_kind")]
    pub objects: Vec<ResultKind>,
    #[serde(default)]
    pub forward_source: bool,
    #[serde(default)]
    pub storage_commitment: bool,
    pub token: Option<Secret>,
}

fn every_kind() -> Vec<ResultKind> {
    ResultKind::VARIANTS.to_vec()
}

impl Destination {
    /// Whether it gets the result of this name.
    pub fn takes_file(&self, name: &str) -> bool {
        self.takes(ResultKind::of_file(name), name.ends_with(".dcm"))
    }

    fn takes(&self, kind: ResultKind, is_dicom: bool) -> bool {
        self.objects.contains(&kind) && (is_dicom || matches!(self.target, Target::Folder(_)))
    }

    pub(super) fn check(&self, senders: &[Sender]) -> Result<(), &'static str> {
        if !self.forward_source
            && !self.objects.iter().any(|kind| self.takes(*kind, *kind != ResultKind::Json))
        {
            return Err("it would get nothing; list seg, rtstruct, sr or summary in its objects");
        }
        match &self.target {
            Target::Web(url) if self.token.is_some() && url.scheme() == "http" && !is_loopback(url) => {
                Err("its token would cross the network in the clear; use https")
            }
            Target::Dicom(_) | Target::Folder(_) if self.token.is_some() => {
                Err("a token is for an https destination only")
            }
            Target::Web(_) | Target::Folder(_) if self.storage_commitment => {
                Err("storage_commitment is for a dicom destination only")
            }
            Target::Dicom(peer)
                if self.storage_commitment
                    && !senders.is_empty()
                    && !senders.iter().any(|sender| sender.ae_title == peer.ae_title) =>
            {
                Err("it confirms Storage Commitment by calling the node; add its AE title to [[senders]]")
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum Target {
    Dicom(Peer),
    /// The root of a DICOMweb service.
    Web(Url),
    Folder(PathBuf),
}

impl TryFrom<String> for Target {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const FORMS: &str =
            "give dicom://AE_TITLE@host:port, dicoms://..., https://host/dicom-web or file:///folder";
        let url = Url::parse(&text).map_err(|error| format!("{error}; {FORMS}"))?;
        match url.scheme() {
            "dicom" | "dicoms" => text.parse().map(Self::Dicom),
            _ if url.query().is_some() || url.fragment().is_some() => {
                Err("write ? as %3F and # as %23".into())
            }
            "http" | "https" if !url.username().is_empty() || url.password().is_some() => {
                Err("credentials do not belong in the URL; use token".into())
            }
            "http" | "https" => Ok(Self::Web(url)),
            "file" => url
                .to_file_path()
                .map(Self::Folder)
                .map_err(|()| format!("the folder is not an absolute path; {FORMS}")),
            other => Err(format!("{other}: is not a kind of destination; {FORMS}")),
        }
    }
}
