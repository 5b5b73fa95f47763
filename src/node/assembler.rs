//! Looks at each study that has changed, and brings its jobs into line with what has arrived.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::readiness::{Readiness, judge};
use super::{NodeError, Shared};
use crate::failure::Failure;
use crate::jobs::{CurrentJob, DatabaseError, HeldStudy, Hint, JobState, Plan};
use crate::recipe::RecipeError;
use crate::study::{Choice, Study, StudyFile, objection_to, select};

type Result<T> = std::result::Result<T, DatabaseError>;

pub async fn run(node: Arc<Shared>) {
    while node.turn("assembler", Hint::Other, step(&node)).await {}
}

async fn step(node: &Shared) -> Result<bool> {
    if node.receiving_paused.swap(false, Ordering::Relaxed)
        || node.check_space().is_err()
        || node.spool_fault().is_some()
    {
        node.database.mark_receiving_resumed().await?;
    }
    let Some(mut held) = node.database.hold_due_study().await? else {
        return Ok(false);
    };
    let images = std::mem::take(&mut held.images);
    let conflict = images.iter().find_map(|image| image.conflict.clone()).map(|json| json.0);
    let study = Study::new(
        images.into_iter().map(|image| StudyFile { path: Default::default(), header: image.header.0 }),
    );
    let mismatch = study.check_patient().err().map(Failure::from);
    if let Some(mismatch) = &mismatch {
        held.withhold_source(mismatch).await?;
    }
    let mut look = Look { node, held, study: &study, blocker: mismatch.or(conflict), again: None };
    look.at_all_series().await?;
    look.held.finish(look.again).await?;
    node.hints.give(Hint::Other);
    Ok(true)
}

struct Look<'a> {
    node: &'a Shared,
    held: HeldStudy,
    study: &'a Study,
    /// What fails every undelivered job of the study.
    blocker: Option<Failure>,
    /// When the earliest wait ends.
    again: Option<Duration>,
}

impl Look<'_> {
    async fn at_all_series(&mut self) -> Result<()> {
        let mut jobs = std::mem::take(&mut self.held.jobs);
        let choices = match select(self.study, &self.node.config.rules, Some(&self.held.sender), None) {
            Err(reason) if jobs.iter().all(|job| job.pet_series_uid.is_empty()) => {
                return self.without_pet(jobs.pop(), reason).await;
            }
            selection => selection.unwrap_or_default(),
        };
        for choice in choices {
            let blocker = self.blocker.clone();
            match jobs.iter().position(|job| job.pet_series_uid == choice.pet.uid) {
                Some(index) => self.review(&jobs.swap_remove(index), &choice, blocker).await?,
                None => {
                    let id = self.held.add_job(&choice.pet.uid).await?;
                    self.plan(id, &choice, blocker, false).await?;
                }
            }
        }
        // What remains was admitted once, and a later image has spoilt its series.
        for job in jobs {
            if let (Some(choice), Some(series)) = (&job.choice, self.study.find(&job.pet_series_uid)) {
                let choice = Choice { pet: series.name(), ..choice.0.clone() };
                self.review(&job, &choice, self.blocker.clone().or_else(|| objection_to(series))).await?;
            }
        }
        Ok(())
    }

    /// A study with no usable PET still gets a row, so that it can be found with its reason.
    async fn without_pet(&mut self, job: Option<CurrentJob>, reason: Failure) -> Result<()> {
        let id = match job {
            Some(job) if job.state == JobState::Cancelled => return Ok(()),
            Some(job) => job.id,
            None => self.held.add_job("").await?,
        };
        self.again = self.node.config.timing.wait_for_missing.checked_sub(self.held.idle);
        let state = if self.again.is_some() { JobState::Waiting } else { JobState::Skipped };
        self.held
            .set_plan(id, &Plan { state, reason: Some(reason), refusal: None, quiet: Duration::ZERO })
            .await
    }

    async fn review(&mut self, job: &CurrentJob, choice: &Choice, blocker: Option<Failure>) -> Result<()> {
        let Some(before) = job.choice.as_deref().filter(|_| job.state != JobState::Waiting) else {
            return self.plan(job.id, choice, blocker, job.forced).await;
        };
        let grew = before.pet != choice.pet
            || before.ct.iter().any(|ct| self.study.find(&ct.uid).is_some_and(|now| now.name() != *ct));
        let refusal = job.refusal.as_deref();
        let was_cut_off = refusal
            .is_some_and(|refusal| refusal.code == <&str>::from(NodeError::TransferAborted(String::new())));
        let why = match job.state {
            JobState::Cancelled => None,
            _ if grew => Some("a new slice came"),
            // Once results are on their way, only what makes them wrong may replace them.
            JobState::Done if job.delivery_began => None,
            _ if blocker.is_some() && blocker.as_ref() != refusal => {
                Some("the study's images contradict each other")
            }
            _ if job.has_results && job.delivery_began => None,
            _ if before.ct != choice.ct => Some("a CT came"),
            _ if was_cut_off => (!self.is_interrupted(choice)).then_some("the transfer was completed"),
            _ => (blocker.is_none() && refusal.is_some()).then_some("the contradiction was settled"),
        };
        match (why, blocker) {
            (Some(why), blocker) => {
                let id = self.held.reopen(job.id, why).await?;
                self.plan(id, choice, blocker, false).await
            }
            (None, Some(blocker)) if job.state == JobState::Done => self.held.remark(job.id, &blocker).await,
            (None, _) if before.ct == choice.ct => self
                .held
                .set_choice(job.id, &Choice { passed_over: choice.passed_over.clone(), ..before.clone() })
                .await
                .map(drop),
            (None, _) => Ok(()),
        }
    }

    fn is_interrupted(&self, choice: &Choice) -> bool {
        [&choice.pet].into_iter().chain(&choice.ct).any(|series| self.held.interrupted.contains(&series.uid))
    }

    async fn plan(
        &mut self,
        job_id: i64,
        choice: &Choice,
        blocker: Option<Failure>,
        forced: bool,
    ) -> Result<()> {
        let timing = &self.node.config.timing;
        let readiness = match blocker {
            Some(blocker) => Readiness::Refuse(blocker),
            None if forced => Readiness::Run { quiet: timing.quiet },
            None => judge(&choice.wholeness, self.is_interrupted(choice), self.held.idle, timing),
        };
        let has_recipe = self.held.set_choice(job_id, choice).await?;
        let queued = Plan { state: JobState::Queued, reason: None, refusal: None, quiet: timing.quiet };
        let plan = match readiness {
            Readiness::Wait { remaining } => {
                self.again = Some(self.again.map_or(remaining, |again| again.min(remaining)));
                Plan {
                    state: JobState::Waiting,
                    reason: Some(NodeError::StudyIncomplete(choice.wholeness.to_string()).into()),
                    ..queued
                }
            }
            Readiness::Refuse(refusal) => Plan { refusal: Some(refusal), ..queued },
            Readiness::Run { .. } if !has_recipe => Plan {
                state: JobState::Skipped,
                reason: Some(RecipeError::SkippedByRule(choice.rule.clone()).into()),
                ..queued
            },
            Readiness::Run { quiet } => Plan { quiet, ..queued },
        };
        self.held.set_plan(job_id, &plan).await
    }
}
