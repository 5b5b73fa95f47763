//! DICOM networking (PS3.7 and PS3.8) on dicom-ul's PDUs; knows nothing of PET.
//!
//! Negotiation and message framing are ours: dicom-ul's own cannot choose a transfer syntax by SOP
//! class, loses PDVs that share a PDU, and hides the socket that must be told to acknowledge.

mod association;
mod command;
pub mod commitment;
mod negotiation;
mod peer;
pub mod query;
mod status;
mod store;
mod tls;
mod wire;

pub use association::{Association, Context};
pub use command::{Command, Operation};
pub use negotiation::{Caller, Client, Proposal, Rejection};
pub use peer::{AeTitle, Peer};
pub use status::Status;
pub use tls::TlsFiles;
pub use wire::{MAX_PDU_BYTES, Wire};

use crate::failure::reported_as_failure;

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum DimseError {
    #[error("cannot connect to {0}: {1}; check the host, the port, and that the peer is running")]
    PeerUnreachable(String, std::io::Error),
    #[error("the connection failed: {0}; check the network, the peer's log, and that both ends agree on TLS")]
    ConnectionLost(String),
    #[error("the peer was silent for {0:?}; check the network and the peer's load")]
    PeerSilent(std::time::Duration),
    #[error("the association was rejected: {0}; check both AE titles, and that the peer knows this one")]
    AssociationRejected(String),
    #[error("the peer aborted the association; see its log")]
    AssociationAborted,
    #[error("the peer broke the DICOM protocol: {0}; check that the port is a DICOM one")]
    ProtocolViolation(String),
    #[error(
        "the peer accepts no presentation context for SOP class {0} in transfer syntax {1}; enable it there, or leave this object out"
    )]
    NoPresentationContext(String, String),
    #[error("the peer answered {0}; see its log")]
    PeerRefused(Status),
    #[error("the peer would not commit to storing it: {0}; see its log")]
    NotCommitted(Status),
    #[error("TLS cannot be set up: {0}; check the files under [tls]")]
    TlsSetup(String),
}
reported_as_failure!(DimseError);

fn violation(what: impl ToString) -> DimseError {
    DimseError::ProtocolViolation(what.to_string())
}
