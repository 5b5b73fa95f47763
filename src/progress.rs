//! How long work tells its caller where it is, and how long each stage took.

use std::time::Instant;

use serde::{Deserialize, Serialize};

/// Called with the stage's name, the steps done and the steps in all.
pub type Progress<'a> = &'a (dyn Fn(&str, usize, usize) + Sync);

pub const SILENT: Progress<'static> = &|_, _, _| {};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct StageTime {
    pub stage: String,
    pub seconds: f64,
}

pub struct Stopwatch {
    lap_started: Instant,
    pub stages: Vec<StageTime>,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { lap_started: Instant::now(), stages: Vec::new() }
    }

    /// Books the time since the previous lap to `stage`.
    pub fn lap(&mut self, stage: &str) {
        let now = Instant::now();
        let seconds = (now - self.lap_started).as_millis() as f64 / 1000.0;
        self.stages.push(StageTime { stage: stage.to_owned(), seconds });
        self.lap_started = now;
    }
}
