//! What every part of the daemon holds, and the rhythm that they all keep.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::child::Ready;
use super::repertoire::Repertoire;
use super::{Counters, NodeError};
use crate::config::Config;
use crate::failure::Failure;
use crate::jobs::{Database, DatabaseError, Hint, LEASE, Registration};
use crate::spool::Spool;

/// Notifications are only hints; polling is what guarantees progress.
const POLL: Duration = Duration::from_millis(200);
pub(super) const AFTER_ERROR: Duration = Duration::from_secs(1);

/// Wakes the parts that may have new work.
#[derive(Default)]
pub struct Hints {
    workers: Notify,
    others: Notify,
}

impl Hints {
    pub fn give(&self, hint: Hint) {
        self.of(hint).notify_waiters();
    }

    /// Ends on a hint, or when it is time to poll. Hints count from this call, so call it before
    /// looking for work, and none can be missed.
    pub fn next(&self, hint: Hint) -> impl Future<Output = ()> {
        let hinted = self.of(hint).notified();
        async { drop(tokio::time::timeout(POLL, hinted).await) }
    }

    fn of(&self, hint: Hint) -> &Notify {
        if hint == Hint::Queued { &self.workers } else { &self.others }
    }
}

pub struct Shared {
    pub config: Config,
    pub database: Database,
    pub spool: Spool,
    pub counters: Counters,
    pub stop: CancellationToken,
    pub(super) registration: Registration,
    pub(super) repertoire: Repertoire,
    pub(super) workers: usize,
    /// What the last worker to start said of itself.
    pub(super) ready: Mutex<Option<Ready>>,
    pub(super) hints: Hints,
    /// Set whenever images could not be taken, so that waits for them start afresh.
    pub(super) receiving_paused: AtomicBool,
    /// Set when the bucket fails, until it answers again.
    spool_fault: Mutex<Option<Failure>>,
}

impl Shared {
    pub(super) fn new(
        config: Config,
        database: Database,
        spool: Spool,
        registration: Registration,
        repertoire: Repertoire,
        workers: usize,
        ready: Option<Ready>,
    ) -> Self {
        Self {
            config,
            database,
            spool,
            counters: Counters::default(),
            stop: CancellationToken::new(),
            registration,
            repertoire,
            workers,
            ready: ready.into(),
            hints: Hints::default(),
            receiving_paused: true.into(),
            spool_fault: Mutex::default(),
        }
    }

    /// Whether an image could be stored now.
    pub async fn check_ready(&self) -> Result<(), Failure> {
        self.check_space()?;
        self.database.ping().await?;
        self.spool_fault().map_or(Ok(()), Err)
    }

    pub(super) fn check_space(&self) -> Result<(), Failure> {
        let free = bytesize::ByteSize(self.spool.space()?.free);
        if free < self.config.storage.reserve {
            Err(NodeError::DiskBelowReserve(free).into())
        } else {
            Ok(())
        }
    }

    pub(super) fn spool_fault(&self) -> Option<Failure> {
        self.spool_fault.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn set_spool_fault(&self, fault: Option<Failure>) {
        *self.spool_fault.lock().unwrap_or_else(PoisonError::into_inner) = fault;
    }

    /// Runs one `step` of a part, then waits for a `hint` unless it found work. False once the node stops.
    pub(super) async fn turn(
        &self,
        part: &str,
        hint: Hint,
        step: impl Future<Output = Result<bool, DatabaseError>>,
    ) -> bool {
        let woken = self.hints.next(hint);
        match step.await {
            Ok(true) => {}
            Ok(false) => drop(self.stop.run_until_cancelled(woken).await),
            Err(error) => self.back_off(part, &error).await,
        }
        !self.stop.is_cancelled()
    }

    async fn back_off(&self, part: &str, error: &DatabaseError) {
        tracing::warn!(part, code = <&str>::from(error), "{error}");
        self.receiving_paused.store(true, Ordering::Relaxed);
        self.pause(AFTER_ERROR).await;
    }

    /// False once the node stops.
    pub(super) async fn pause(&self, duration: Duration) -> bool {
        self.stop.run_until_cancelled(tokio::time::sleep(duration)).await.is_some()
    }

    /// Repeats `write` until the database takes it, so that an outage does not undo finished work.
    /// `None` if the node stops first.
    pub(super) async fn insist<T, F: Future<Output = Result<T, DatabaseError>>>(
        &self,
        part: &str,
        write: impl Fn() -> F,
    ) -> Option<T> {
        loop {
            match write().await {
                Ok(value) => return Some(value),
                Err(error) => self.back_off(part, &error).await,
            }
            if self.stop.is_cancelled() {
                return None;
            }
        }
    }

    pub(super) async fn relay_hints(self: Arc<Self>) {
        let listen = || self.database.listen(|hint| self.hints.give(hint));
        self.stop.run_until_cancelled(self.insist("hints", listen)).await;
    }
}

/// Calls `renew` well within each lease, and returns once it answers that the lease is gone.
pub(super) async fn until_lease_is_lost<F: Future<Output = Result<bool, DatabaseError>>>(
    renew: impl Fn() -> F,
) {
    loop {
        tokio::time::sleep(LEASE / 10).await;
        if matches!(renew().await, Ok(false)) {
            return;
        }
    }
}
