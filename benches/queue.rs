//! The real queue under 64 workers whose work is a timed wait. benches/history.py prepares its
//! database, and runs it with the path of a configuration file.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use suvnode::config::Config;
use suvnode::jobs::{Database, Ending, Hint, JobState, StoredResult};
use suvnode::node::Hints;
use tokio::sync::mpsc;

/// Each process has its own pool of connections, and listens for itself.
const PROCESSES: usize = 16;
const WORKERS_EACH: usize = 4;
const WORK: Duration = Duration::from_millis(100);
const RUN: Duration = Duration::from_secs(20);
const RESULT_FILES: usize = 7;
const ARRIVALS: usize = 100;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

async fn work(
    database: Database,
    hints: Arc<Hints>,
    started: mpsc::UnboundedSender<Instant>,
    finished: Arc<AtomicUsize>,
) -> Outcome {
    let recipes = ["organs".to_owned(), "lesions".to_owned()];
    loop {
        let woken = hints.next(Hint::Queued);
        let Some(claim) = database.claim("bench", Some(&recipes)).await? else {
            woken.await;
            continue;
        };
        started.send(Instant::now())?;
        database.images_for(&claim).await?;
        tokio::time::sleep(WORK).await;
        let result = |number| StoredResult {
            name: format!("{number}.dcm"),
            object: None,
            spool_key: uuid::Uuid::new_v4(),
            destinations: vec!["pacs".into()],
        };
        let results = (0..RESULT_FILES).map(result).collect();
        let ending = Ending {
            state: JobState::Delivering,
            reason: None,
            report: Some(serde_json::json!({})),
            timings: Vec::new(),
            results,
        };
        finished.fetch_add(database.publish(&claim, &ending).await?.into(), Ordering::Relaxed);
    }
}

#[tokio::main]
async fn main() -> Outcome {
    let Some(path) = std::env::args().find(|argument| argument.ends_with(".toml")) else {
        return Err("run this through `make bench`".into());
    };
    let config = Config::load(Some(path.as_ref()))?;
    let control =
        sqlx::PgPool::connect(&config.database.url.as_ref().ok_or("there is no database.url")?.reveal()?)
            .await?;
    let ((started, mut starts), finished) = (mpsc::unbounded_channel(), Arc::new(AtomicUsize::new(0)));
    for _ in 0..PROCESSES {
        let (database, hints) = (Database::connect(&config).await?, Arc::new(Hints::default()));
        for _ in 0..WORKERS_EACH {
            tokio::spawn(work(database.clone(), hints.clone(), started.clone(), finished.clone()));
        }
        tokio::spawn(async move { database.listen(|hint| hints.give(hint)).await });
    }

    tokio::time::sleep(RUN / 10).await;
    let before = finished.load(Ordering::Relaxed);
    tokio::time::sleep(RUN).await;
    let rate = (finished.load(Ordering::Relaxed) - before) as f64 / RUN.as_secs_f64();
    let left =
        sqlx::query("update jobs set state = 'waiting' where state = 'queued'").execute(&control).await?;
    if left.rows_affected() < ARRIVALS as u64 {
        return Err("the queue ran dry, so the rate would be too low".into());
    }

    tokio::time::sleep(RUN / 10).await;
    let mut waits_ms = Vec::new();
    for _ in 0..ARRIVALS {
        while starts.try_recv().is_ok() {}
        let arrival = Instant::now();
        sqlx::query("update jobs set state = 'queued' where id = (select id from jobs where state = 'waiting' limit 1)").execute(&control).await?;
        waits_ms
            .push((starts.recv().await.ok_or("the workers have ended")? - arrival).as_secs_f64() * 1000.0);
        tokio::time::sleep(WORK * 13 / 10).await;
    }
    waits_ms.sort_by(f64::total_cmp);
    println!(
        "{}",
        serde_json::json!({ "jobs a second": rate, "median start ms": waits_ms[ARRIVALS / 2], "worst start ms": waits_ms[ARRIVALS - 1] })
    );
    Ok(())
}
