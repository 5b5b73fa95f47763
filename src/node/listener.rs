//! Accepts associations, and answers their requests.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::counters::Counted;
use super::shared::AFTER_ERROR;
use super::{Shared, intake};
use crate::dicom::{Codec, Syntax, uids};
use crate::dimse::{
    AeTitle, Association, Caller, Command, Context, DimseError, Operation, Rejection, Status, Wire,
    commitment,
};
use crate::jobs::Hint;
use crate::study::Modality;

pub const MAX_ASSOCIATIONS: usize = 128;
/// Beyond this, connections are closed without even hearing their request.
const MAX_CONNECTIONS: usize = 4 * MAX_ASSOCIATIONS;
/// Once the node stops, an association that is silent for this long is aborted.
const DRAIN_SILENCE: Duration = Duration::from_millis(500);
const STANDARD_ROOT: &str = "1.2.840.10008.";
const STORAGE_ROOT: &str = "1.2.840.10008.5.1.4.1.1.";

pub async fn run(node: Arc<Shared>, socket: TcpListener, tls: Option<TlsAcceptor>) {
    let slots = Arc::new(Semaphore::new(MAX_ASSOCIATIONS));
    let mut connections = JoinSet::new();
    while let Some(accepted) = node.stop.run_until_cancelled(socket.accept()).await {
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok((stream, address)) if connections.len() < MAX_CONNECTIONS && may_connect(&node, address) => {
                let (node, tls, slots) = (node.clone(), tls.clone(), slots.clone());
                connections.spawn(async move {
                    if let Err(error) = serve(&node, stream, address, tls.as_ref(), &slots).await {
                        tracing::info!(%address, code = <&str>::from(&error), "association ended early: {error}");
                    }
                });
            }
            Ok((_, address)) => {
                tracing::warn!(%address, "connection closed: no sender has this address, or too many are open")
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(AFTER_ERROR).await;
            }
        }
    }
    drop(socket);
    while node.counters.associations.get() > 0 && connections.join_next().await.is_some() {}
}

/// A stranger's address must not be able to use up the connections. On loopback the caller is
/// heard, so that whoever is setting up a sender gets the reason for a rejection.
fn may_connect(node: &Shared, address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
        || node.config.senders.iter().any(|sender| sender.is_at(address.ip()))
}

/// How welcome a SOP class is in a transfer syntax; lower is better. A scanner forwards all that
/// it makes, so every storage class is taken, private ones too.
pub fn syntax_tier(sop_class: &str, transfer_syntax: &str) -> Option<u8> {
    let syntax = Syntax::from_uid(transfer_syntax)?;
    if [uids::VERIFICATION, commitment::SOP_CLASS].contains(&sop_class) {
        return matches!(syntax, Syntax::Implicit | Syntax::Explicit | Syntax::BigEndian).then_some(0);
    }
    match syntax {
        _ if sop_class.starts_with(STANDARD_ROOT) && !sop_class.starts_with(STORAGE_ROOT) => None,
        _ if Syntax::LOSSLESS.contains(&transfer_syntax) => Some(0),
        Syntax::Encapsulated(Codec::Unsupported) if Modality::of(sop_class) != Modality::Other => None,
        _ => Some(1),
    }
}

async fn serve(
    node: &Shared,
    stream: TcpStream,
    address: SocketAddr,
    tls: Option<&TlsAcceptor>,
    slots: &Semaphore,
) -> Result<(), DimseError> {
    let caller = Caller::hear(Wire::accept(stream, tls).await?).await?;
    let senders = &node.config.senders;
    let is_allowed = |title: &AeTitle| {
        senders.is_empty()
            || senders.iter().any(|sender| sender.ae_title == *title && sender.is_at(address.ip()))
    };
    let admitted = match caller.calling_title().parse().ok().filter(is_allowed) {
        None => Err(Rejection::UnknownCaller),
        Some(_) if caller.called_title() != node.config.dicom.ae_title.as_str() => {
            Err(Rejection::WrongCalledTitle)
        }
        Some(sender) => slots.try_acquire().map(|slot| (sender, slot)).map_err(|_| Rejection::Busy),
    };
    let (sender, _slot) = match admitted {
        Ok(admitted) => admitted,
        Err(why) => {
            tracing::warn!(%address, calling = ?caller.calling_title(), called = ?caller.called_title(), "association rejected: {why}");
            node.counters.rejected_associations.inc();
            caller.reject(why).await;
            return Ok(());
        }
    };
    let _open = Counted::new(&node.counters.associations);
    let mut association = caller.accept(node.config.dicom.idle_timeout, syntax_tier).await?;
    let outcome = answer_requests(node, &mut association, &sender).await;
    match outcome {
        Ok(()) => association.confirm_release().await,
        Err(_) => association.abort().await,
    }
    outcome
}

async fn next_request(
    node: &Shared,
    association: &mut Association,
) -> Result<Option<(Context, Command)>, DimseError> {
    let drained = async {
        node.stop.cancelled().await;
        tokio::time::sleep(DRAIN_SILENCE).await;
    };
    tokio::select! {
        request = association.receive() => request,
        () = drained => Err(DimseError::PeerSilent(DRAIN_SILENCE)),
    }
}

async fn answer_requests(
    node: &Shared,
    association: &mut Association,
    sender: &AeTitle,
) -> Result<(), DimseError> {
    let mut series_by_study = HashMap::<String, HashSet<String>>::new();
    let mut must_be_resent = false;
    let count = |outcome: &str| node.counters.objects.get_or_create(&[("outcome", outcome.to_owned())]).inc();
    while let Some((context, command)) = next_request(node, association).await? {
        let status = match command.operation() {
            Some(Operation::Store) if command.has_data() => {
                match intake::receive(node, association, &context, &command, sender).await? {
                    Ok(header) => {
                        series_by_study.entry(header.study_uid).or_default().insert(header.series_uid);
                        count("stored");
                        Status::SUCCESS
                    }
                    Err(status) => {
                        count("refused");
                        tracing::warn!(sender = sender.as_str(), "object refused with status {status}");
                        must_be_resent |=
                            status.is_transient() || Modality::of(&context.sop_class) != Modality::Other;
                        status
                    }
                }
            }
            operation => {
                let attributes = association.receive_attributes(&context, &command).await?;
                match operation {
                    Some(Operation::Echo) => Status::SUCCESS,
                    Some(Operation::Cancel) => continue,
                    Some(Operation::EventReport) => {
                        match node.database.record_commitment(&commitment::Report::read(&attributes)).await {
                            Ok(()) => Status::SUCCESS,
                            Err(_) => Status::new(Status::PROCESSING_FAILURE, "the database is away"),
                        }
                    }
                    _ => Status::new(Status::UNRECOGNISED_OPERATION, ""),
                }
            }
        };
        association.respond(&context, &command, &status).await?;
    }
    for (study_uid, series) in series_by_study.into_iter().filter(|_| !must_be_resent) {
        let series = Vec::from_iter(series);
        node.insist("listener", || node.database.mark_released(&study_uid, &series)).await;
        node.hints.give(Hint::Other);
    }
    Ok(())
}
