//! Takes jobs from the queue, has the child process run them, and publishes what comes of each.

use std::sync::Arc;

use tokio::task::block_in_place;

use super::child::{Process, Request};
use super::{NodeError, Shared, until_lease_is_lost};
use crate::failure::Failure;
use crate::jobs::{Claim, DatabaseError, Ending, JobState, StoredImage, StoredResult};
use crate::results::{self, ResultFile};
use crate::scan::read_dataset;
use crate::study::{Patient, StudyFile};

const TRIES: i32 = 3;

enum Attempt {
    Ended(Ending),
    Lost(Failure),
    /// The node is stopping.
    Interrupted,
}

pub async fn run(node: Arc<Shared>, process: Process) {
    let mut process = Some(process);
    while node.rest("worker", step(&node, &mut process).await).await {}
}

async fn step(node: &Shared, process: &mut Option<Process>) -> Result<bool, DatabaseError> {
    let Some(claim) = node.database.claim().await? else {
        return Ok(false);
    };
    let job = claim.job_id;
    let attempt = tokio::select! {
        attempt = attempt(node, &claim, process) => attempt,
        () = node.stop.cancelled() => Attempt::Interrupted,
        () = until_lease_is_lost(|| node.database.renew(&claim)) => {
            tracing::info!(job, "job was restarted or cancelled");
            return Ok(true);
        }
    };
    match attempt {
        Attempt::Interrupted => node.database.hand_back(&claim, None).await?,
        Attempt::Lost(loss) => {
            tracing::warn!(job, code = loss.code, "a try was lost");
            node.insist("worker", || node.database.hand_back(&claim, Some(&loss))).await;
        }
        // A reason's message may name the patient, so only its code is logged.
        Attempt::Ended(ending) => {
            if node.insist("worker", || node.database.publish(&claim, &ending)).await == Some(true) {
                match &ending.reason {
                    None => tracing::info!(job, "results are ready"),
                    Some(reason) => tracing::warn!(
                        job,
                        code = reason.code,
                        "job {}; see `suvnode jobs show {job}`",
                        ending.state
                    ),
                }
            }
        }
    }
    Ok(true)
}

async fn attempt(node: &Shared, claim: &Claim, process: &mut Option<Process>) -> Attempt {
    let Some(images) = node.insist("worker", || node.database.images_for(claim)).await else {
        return Attempt::Interrupted;
    };
    let refuse = |reason| Attempt::Ended(block_in_place(|| refusal(node, claim, &images, reason)));
    if let Some(reason) = &claim.refusal {
        return refuse(reason.clone());
    }
    if claim.lost_tries >= TRIES {
        let unexplained = || NodeError::WorkerCrashed("the node itself stopped each time".into()).into();
        return refuse(claim.last_loss.clone().unwrap_or_else(unexplained));
    }
    let used = |image: &&StoredImage| {
        [&claim.choice.pet]
            .into_iter()
            .chain(&claim.choice.ct)
            .any(|series| series.uid == image.header.series_uid)
    };
    let file = |image: &StoredImage| {
        Some(StudyFile { path: node.spool.path(image.spool_key?), header: image.header.0.clone() })
    };
    let Some(files) = images.iter().filter(used).map(file).collect() else {
        return refuse(NodeError::FilesPurged.into());
    };
    let request = Request {
        files,
        choice: claim.choice.clone(),
        corrections: claim.corrections,
        revision: claim.revision.clone(),
    };

    // While it works the process is held here, so that abandoning this attempt kills it.
    let running = async {
        let mut worker = match process.take().and_then(|mut worker| worker.is_alive().then_some(worker)) {
            Some(worker) => worker,
            None => Process::start(&node.config).await?.0,
        };
        let reply = worker.run(&request).await?;
        *process = Some(worker);
        Ok(reply)
    };
    let deadline = node.config.timing.job_deadline;
    match tokio::time::timeout(deadline, running)
        .await
        .unwrap_or_else(|_| Err(NodeError::DeadlineExceeded(deadline).into()))
    {
        Err(loss) => Attempt::Lost(loss),
        Ok(Err(reason)) => refuse(reason),
        Ok(Ok((report, files))) => match block_in_place(|| store(node, files)) {
            Err(loss) => Attempt::Lost(loss),
            Ok(results) => Attempt::Ended(Ending {
                state: JobState::Delivering,
                reason: None,
                report: serde_json::to_value(&report).ok(),
                timings: report.timings,
                results,
            }),
        },
    }
}

/// The reader is told too, unless it is unclear whose study this is.
fn refusal(node: &Shared, claim: &Claim, images: &[StoredImage], reason: Failure) -> Ending {
    let notice = || {
        Patient::check_same(images.iter().map(|image| &image.header.patient)).ok()?;
        let own = images.iter().filter(|image| image.header.series_uid == claim.choice.pet.uid);
        let (template, _) = own
            .filter_map(|image| image.spool_key)
            .find_map(|key| read_dataset(&node.spool.path(key)).ok())?;
        store(node, results::notice(&template, &claim.choice.pet, &reason, &claim.revision).ok()?).ok()
    };
    let state = if reason.code == "tracer-not-supported" { JobState::Skipped } else { JobState::Failed };
    Ending {
        state,
        results: notice().unwrap_or_default(),
        reason: Some(reason),
        report: None,
        timings: Vec::new(),
    }
}

fn store(node: &Shared, files: Vec<ResultFile>) -> Result<Vec<StoredResult>, Failure> {
    let store_one = |ResultFile { name, kind, object, bytes }| {
        let takers =
            node.config.destinations.iter().filter(|destination| destination.takes(kind, object.is_some()));
        let destinations = takers.map(|destination| destination.name.clone()).collect();
        Ok(StoredResult { name, object, spool_key: node.spool.put(&bytes)?, destinations })
    };
    files.into_iter().map(store_one).collect()
}
