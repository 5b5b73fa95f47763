//! Works through one destination's deliveries, so that no destination holds up another.

use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;
use tokio::task::block_in_place;

use super::Shared;
use super::shared::until_lease_is_lost;
use crate::config::{Destination, Target};
use crate::deliver::{self, Verdict};
use crate::dicom::new_uid;
use crate::dimse::{Client, DimseError, Peer, Proposal, commitment};
use crate::failure::Failure;
use crate::jobs::{Batch, DatabaseError, Hint, Settlement};
use crate::progress::SILENT;

const PART: &str = "deliverer";

pub async fn run(node: Arc<Shared>, destination: Destination) {
    while node.turn(PART, Hint::Other, step(&node, &destination)).await {}
}

async fn step(node: &Shared, destination: &Destination) -> Result<bool, DatabaseError> {
    let Some(batch) = node.database.claim_batch(&destination.name, node.config.timing.quiet).await? else {
        return Ok(false);
    };
    let keys = batch.parcels.iter().map(|parcel| parcel.spool_key).collect_vec();
    let client = Client { ae_title: node.config.dicom.ae_title.clone(), tls: node.config.tls.clone() };
    let sending = async {
        match node.spool.files(&keys).await {
            Ok(files) => (send(&client, destination, &batch, &files.paths).await, Some(files)),
            Err(fault) => (vec![Verdict::TryLater(fault); keys.len()], None),
        }
    };
    let (verdicts, files) = tokio::select! {
        sent = sending => sent,
        () = until_lease_is_lost(|| node.database.renew_batch(&batch)) => return Ok(true),
    };
    let paths = files.iter().flat_map(|files| files.paths.clone()).collect_vec();
    for verdict in &verdicts {
        let outcome = if verdict.failure().is_some() { "failed" } else { "stored" };
        node.counters
            .deliveries
            .get_or_create(&[("destination", super::label(&destination.name)), ("outcome", outcome.into())])
            .inc();
    }
    let failure = verdicts.iter().find_map(Verdict::failure).cloned();
    // A peer's own words may name the patient, so only the code is logged.
    match &failure {
        None => tracing::info!(
            destination = destination.name,
            job = batch.job_id,
            files = paths.len(),
            "delivered"
        ),
        Some(failure) => tracing::warn!(
            destination = destination.name,
            job = batch.job_id,
            code = failure.code,
            "not delivered; see `suvnode jobs list`"
        ),
    }

    // The transaction is recorded before it is asked for, as its report may come at once.
    let transaction_uid = new_uid();
    let settlements = batch.parcels.iter().zip(verdicts).map(|(parcel, verdict)| match verdict {
        Verdict::Stored { .. } if destination.storage_commitment => {
            (parcel.id, Settlement::Committing(transaction_uid.clone()))
        }
        Verdict::Stored { warning } => (parcel.id, Settlement::Done(warning)),
        Verdict::TryLater(failure) => (parcel.id, Settlement::Retry(failure)),
        Verdict::Rejected(failure) => (parcel.id, Settlement::Failed(failure)),
    });
    let settlements = settlements.collect_vec();
    node.insist(PART, || node.database.settle(&batch, &settlements)).await;

    node.database.note_destination(&destination.name, failure.as_ref()).await.ok();

    let committing = settlements
        .iter()
        .zip(paths)
        .filter(|((_, settlement), _)| matches!(settlement, Settlement::Committing(_)));
    let (ids, paths): (Vec<_>, Vec<_>) = committing.map(|((id, _), path)| (*id, path)).unzip();
    if let (Target::Dicom(peer), false) = (&destination.target, ids.is_empty()) {
        match ask_for_commitment(&client, peer, &transaction_uid, &paths).await {
            Ok(None) => {}
            Ok(Some(report)) => drop(node.insist(PART, || node.database.record_commitment(&report)).await),
            Err(settlement) => {
                let settlements = ids.into_iter().map(|id| (id, settlement.clone())).collect_vec();
                node.insist(PART, || node.database.settle(&batch, &settlements)).await;
            }
        }
    }
    Ok(true)
}

async fn send(client: &Client, destination: &Destination, batch: &Batch, paths: &[PathBuf]) -> Vec<Verdict> {
    match &destination.target {
        Target::Dicom(peer) => deliver::store_files(client, peer, paths, SILENT).await,
        Target::Web(url) => deliver::post_files(url, destination.token.as_ref(), &client.tls, paths).await,
        Target::Folder(root) => {
            let subfolder = batch.job_id.map_or("source".into(), |id| format!("job-{id}"));
            let files = paths
                .iter()
                .cloned()
                .zip(batch.parcels.iter().map(|parcel| parcel.name.as_str()))
                .collect_vec();
            block_in_place(|| deliver::copy_files(root, &batch.study_uid, &subfolder, &files))
        }
    }
}

async fn ask_for_commitment(
    client: &Client,
    peer: &Peer,
    transaction_uid: &str,
    paths: &[PathBuf],
) -> Result<Option<commitment::Report>, Settlement> {
    let objects: Result<Vec<_>, Failure> =
        paths.iter().map(|path| Ok(deliver::read_file(path)?.meta)).collect();
    let objects = objects.map_err(Settlement::Failed)?;
    let asking = async {
        let mut association = client.open(peer, &[Proposal::implicit(commitment::SOP_CLASS)]).await?;
        let report = association.request_commitment(transaction_uid, &objects).await;
        association.release().await;
        report
    };
    asking.await.map_err(|error| match &error {
        DimseError::NoPresentationContext(..) => Settlement::Failed(error.into()),
        DimseError::PeerRefused(status) if !status.is_transient() => Settlement::Failed(error.into()),
        _ => Settlement::Retry(error.into()),
    })
}
