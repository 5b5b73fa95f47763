//! Takes jobs from the queue, has the child process run them, and publishes what comes of each.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use futures_util::future::try_join_all;
use itertools::Itertools;
use tokio::sync::watch;
use tokio::task::{block_in_place, spawn_blocking};

use super::child::{Process, Request, Setup};
use super::counters::Counted;
use super::repertoire::Repertoire;
use super::shared::until_lease_is_lost;
use super::{NodeError, Shared};
use crate::config::Config;
use crate::failure::Failure;
use crate::inference;
use crate::jobs::{Claim, DatabaseError, Ending, Hint, JobProgress, JobState, StoredImage, StoredResult};
use crate::results::{self, ResultFile};
use crate::scan::read_dataset;
use crate::spool::SpoolError;
use crate::study::{Patient, StudyFile};

const PART: &str = "worker";
const TRIES: i32 = 3;

enum Attempt {
    Ended(Ending),
    Lost(Failure),
    /// The node is stopping or cannot reach its bucket, which is no fault of the job's.
    Interrupted,
}

/// One worker, or if that one runs on a GPU, one for each GPU.
pub async fn start_all(config: &Config, repertoire: &Repertoire) -> Result<Vec<Process>, Failure> {
    let setup = |gpus: Option<Vec<u8>>, provider| Setup {
        inference: crate::config::Inference { gpus, provider, ..config.inference.clone() },
        results: config.results,
        models_dir: config.models_dir.clone(),
        recipes: repertoire.of_rules.clone(),
    };
    let mut workers =
        vec![Process::start(setup(config.inference.gpus.clone(), config.inference.provider)).await?];
    let provider = workers[0].ready.provider.name;
    if inference::is_gpu(provider) {
        for gpu in inference::gpus(&config.inference).into_iter().skip(1) {
            workers.push(Process::start(setup(Some(vec![gpu]), provider)).await?);
        }
    }
    Ok(workers)
}

/// Frees the jobs of workers that have vanished, and notices recipes that have been installed.
pub async fn tend_queue(node: Arc<Shared>) {
    let learning = async {
        while node.pause(Duration::from_secs(2)).await {
            let (wanted, node) =
                (node.database.other_queued_recipes(&node.repertoire.held()).await, node.clone());
            let stop = node.stop.clone();
            stop.run_until_cancelled(spawn_blocking(move || {
                node.repertoire.look_for(wanted.unwrap_or_default())
            }))
            .await;
        }
    };
    let freeing = async {
        while node.pause(Duration::from_millis(500)).await {
            node.insist(PART, || node.database.expire_leases()).await;
        }
    };
    tokio::join!(learning, freeing);
}

struct Worker<'a> {
    node: &'a Shared,
    setup: Setup,
    /// `None` after it was killed.
    process: Option<Process>,
}

pub async fn run(node: Arc<Shared>, process: Process) {
    let mut worker = Worker { node: &node, setup: process.setup.clone(), process: Some(process) };
    while node.turn(PART, Hint::Queued, worker.step()).await {}
}

impl Worker<'_> {
    async fn step(&mut self) -> Result<bool, DatabaseError> {
        let (node, recipes) = (self.node, self.node.repertoire.claimable());
        if node.spool_fault().is_some() {
            return Ok(false);
        }
        let Some(claim) = node.database.claim(&node.registration.name, recipes.as_deref()).await? else {
            return Ok(false);
        };
        let (job, _busy) = (claim.job_id, Counted::new(&node.counters.busy_workers));
        let progress = watch::Sender::new(None);
        let attempt = tokio::select! {
            attempt = self.attempt(&claim, &progress) => attempt,
            () = node.stop.cancelled() => Attempt::Interrupted,
            () = until_lease_is_lost(|| node.database.renew(&claim, progress.borrow().clone())) => {
                tracing::info!(job, "job was restarted, cancelled or given to another worker");
                return Ok(true);
            }
        };
        let count = |outcome: &str, failure: Option<&Failure>| {
            let code = failure.map(|failure| failure.code.clone()).unwrap_or_default();
            node.counters.attempts.get_or_create(&[("outcome", outcome.to_owned()), ("code", code)]).inc();
        };
        match attempt {
            Attempt::Interrupted => node.database.hand_back(&claim, None).await?,
            Attempt::Lost(loss) => {
                tracing::warn!(job, code = loss.code, "a try was lost");
                count("lost", Some(&loss));
                node.insist(PART, || node.database.hand_back(&claim, Some(&loss))).await;
            }
            Attempt::Ended(ending) => {
                match (node.insist(PART, || node.database.publish(&claim, &ending)).await, &ending.reason) {
                    (Some(true), None) => {
                        tracing::info!(job, "results are ready");
                        count("results", None);
                        for time in &ending.timings {
                            node.counters
                                .stage_seconds
                                .get_or_create(&[("stage", time.stage.clone())])
                                .observe(time.seconds);
                        }
                    }
                    // A reason's message may name the patient, so only its code is logged.
                    (Some(true), Some(reason)) => {
                        tracing::warn!(
                            job,
                            code = reason.code,
                            "job {}; see `suvnode jobs show {job}`",
                            ending.state
                        );
                        count(&ending.state.to_string(), Some(reason));
                    }
                    _ => tracing::info!(job, "job is no longer this worker's, so its results were dropped"),
                }
            }
        }
        Ok(true)
    }

    async fn attempt(&mut self, claim: &Claim, progress: &watch::Sender<Option<JobProgress>>) -> Attempt {
        let node = self.node;
        let Some(images) = node.insist(PART, || node.database.images_for(claim)).await else {
            return Attempt::Interrupted;
        };
        let outcome = match self.compute(claim, &images, progress).await {
            Ok(Err(reason)) => refusal(node, claim, &images, reason).await,
            Ok(Ok(ending)) => Ok(ending),
            Err(loss) => Err(loss),
        };
        match outcome {
            Ok(ending) => Attempt::Ended(ending),
            Err(fault) if SpoolError::caused(&fault) => {
                tracing::warn!(
                    job = claim.job_id,
                    code = fault.code,
                    "job was handed back: {}",
                    fault.message
                );
                node.set_spool_fault(Some(fault));
                Attempt::Interrupted
            }
            Err(loss) => Attempt::Lost(loss),
        }
    }

    /// The outer error loses this try, and the inner one ends the job.
    async fn compute(
        &mut self,
        claim: &Claim,
        images: &[StoredImage],
        progress: &watch::Sender<Option<JobProgress>>,
    ) -> Result<Result<Ending, Failure>, Failure> {
        let node = self.node;
        if let Some(reason) = &claim.refusal {
            return Ok(Err(reason.clone()));
        }
        if claim.lost_tries >= TRIES {
            let unexplained = || NodeError::WorkerCrashed("the node itself stopped each time".into()).into();
            return Ok(Err(claim.last_loss.clone().unwrap_or_else(unexplained)));
        }
        let series =
            [&claim.choice.pet].into_iter().chain(&claim.choice.ct).map(|series| &series.uid).collect_vec();
        let used = images.iter().filter(|image| series.contains(&&image.header.series_uid)).collect_vec();
        let Some(keys) = used.iter().map(|image| image.spool_key).collect::<Option<Vec<_>>>() else {
            return Ok(Err(NodeError::FilesPurged.into()));
        };
        let local = node.spool.files(&keys).await?;
        let files = local
            .paths
            .iter()
            .zip(used)
            .map(|(path, image)| StudyFile { path: path.clone(), header: image.header.0.clone() });
        let request = Request {
            files: files.collect(),
            choice: claim.choice.clone(),
            corrections: claim.corrections,
            revision: claim.revision.clone(),
        };

        // While it works the process is held here, so that abandoning this attempt kills it.
        let running = async {
            let mut process =
                match self.process.take().and_then(|mut process| process.is_alive().then_some(process)) {
                    Some(process) => process,
                    None => Process::start(self.setup.clone()).await?,
                };
            *node.ready.lock().unwrap_or_else(PoisonError::into_inner) = Some(process.ready.clone());
            let reply = process.run(&request, |step| drop(progress.send_replace(Some(step)))).await?;
            self.process = Some(process);
            Ok::<_, Failure>(reply)
        };
        let deadline = node.config.timing.job_deadline;
        Ok(
            match tokio::time::timeout(deadline, running)
                .await
                .map_err(|_| NodeError::DeadlineExceeded(deadline))??
            {
                Err(reason) => Err(reason),
                Ok((report, files)) => Ok(Ending {
                    state: JobState::Delivering,
                    reason: None,
                    results: store(node, files).await?,
                    report: serde_json::to_value(&report).ok(),
                    timings: report.timings,
                }),
            },
        )
    }
}

/// The reader is told too, unless it is unclear whose study this is.
async fn refusal(
    node: &Shared,
    claim: &Claim,
    images: &[StoredImage],
    reason: Failure,
) -> Result<Ending, Failure> {
    let is_one_patient = Patient::check_same(images.iter().map(|image| &image.header.patient)).is_ok();
    let own = images.iter().filter(|image| is_one_patient && image.header.series_uid == claim.choice.pet.uid);
    let (keys, mut results) = (own.filter_map(|image| image.spool_key).collect_vec(), Vec::new());
    for key in keys {
        let local = node.spool.files(&[key]).await?;
        let notice = block_in_place(|| {
            let (template, _) = read_dataset(&local.paths[0]).ok()?;
            results::notice(&template, &claim.choice.pet, &reason, &claim.revision).ok()
        });
        if let Some(files) = notice {
            // A full disk must not keep the job from failing.
            results = store(node, files)
                .await
                .or_else(|fault| if SpoolError::caused(&fault) { Err(fault) } else { Ok(Vec::new()) })?;
            break;
        }
    }
    let state = if reason.code == "tracer-not-supported" { JobState::Skipped } else { JobState::Failed };
    Ok(Ending { state, results, reason: Some(reason), report: None, timings: Vec::new() })
}

async fn store(node: &Shared, files: Vec<ResultFile>) -> Result<Vec<StoredResult>, Failure> {
    let store_one = |ResultFile { name, object, bytes }| async move {
        let takers = node.config.destinations.iter().filter(|destination| destination.takes_file(&name));
        let destinations = takers.map(|destination| destination.name.clone()).collect();
        Ok(StoredResult { name, object, spool_key: node.spool.put(&bytes).await?, destinations })
    };
    try_join_all(files.into_iter().map(store_one)).await
}
