//! The worker process: warm sessions, and one job at a time. `child` is the other end.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::child::{Message, Ready, Reply, Request, Setup, frame};
use crate::config;
use crate::failure::Failure;
use crate::inference::{Engine, Trial};
use crate::jobs::JobProgress;
use crate::pipeline::{self, Task};
use crate::progress::{Progress, Stopwatch};
use crate::recipe::Recipe;
use crate::scan::Scan;
use crate::study::Study;

const BETWEEN_REPORTS: Duration = Duration::from_millis(200);

pub fn work() -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (sender, messages) = std::sync::mpsc::channel();
    let mut incoming = socket.try_clone()?;
    // Reading goes on during a job, so that the worker ends at once when the node does.
    std::thread::spawn(move || {
        while read_frame(&mut incoming).is_ok_and(|message| sender.send(message).is_ok()) {}
        _ = nix::sys::signal::raise(nix::sys::signal::Signal::SIGKILL);
    });
    let setup = serde_json::from_slice(&messages.recv().map_err(io::Error::other)?)?;
    let worker = Worker::start(setup);
    socket.write_all(&frame(&serde_json::to_vec(&worker.as_ref().map(Worker::ready))?))?;
    let Ok(mut worker) = worker else {
        return Ok(());
    };
    for message in messages {
        let reporter = Mutex::new((&socket, Instant::now()));
        let progress = |stage: &str, done, total| {
            if let Some(mut reporter) =
                reporter.try_lock().ok().filter(|reporter| reporter.1.elapsed() > BETWEEN_REPORTS)
            {
                let message = serde_json::to_vec(&Message::Progress(JobProgress {
                    stage: stage.to_owned(),
                    done,
                    total,
                }));
                drop(reporter.0.write_all(&frame(&message.unwrap_or_default())));
                reporter.1 = Instant::now();
            }
        };
        let mut reply = worker.run(serde_json::from_slice(&message)?, &progress);
        let files = reply
            .iter_mut()
            .flat_map(|(_, files)| files)
            .map(|file| std::mem::take(&mut file.bytes))
            .collect_vec();
        socket.write_all(&frame(&serde_json::to_vec(&Message::Reply(reply.into()))?))?;
        for bytes in files {
            socket.write_all(&frame(&bytes))?;
        }
    }
    Ok(())
}

fn read_frame(socket: &mut UnixStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    socket.read_exact(&mut length)?;
    let mut bytes = vec![0; u64::from_be_bytes(length) as usize];
    socket.read_exact(&mut bytes)?;
    Ok(bytes)
}

struct Worker {
    engine: Engine,
    recipes: HashMap<String, Recipe>,
    options: config::Results,
    models_dir: PathBuf,
}

impl Worker {
    fn start(setup: Setup) -> Result<Self, Failure> {
        pipeline::limit_threads(&setup.inference);
        let mut recipes = HashMap::new();
        for references in &setup.recipes {
            load(&mut recipes, references, &setup.models_dir)?;
        }
        let models = recipes.values().flat_map(Recipe::models).collect_vec();
        Ok(Self {
            engine: Engine::start(&setup.inference, &models, Trial::Run)?,
            recipes,
            options: setup.results,
            models_dir: setup.models_dir,
        })
    }

    fn ready(&self) -> Ready {
        let models = self.recipes.values().flat_map(Recipe::models).map(|model| model.manifest.name.clone());
        Ready { provider: self.engine.report().clone(), models: models.sorted().dedup().collect() }
    }

    fn run(&mut self, request: Request, progress: Progress) -> Reply {
        let Request { files, choice, corrections, revision } = request;
        let mut stopwatch = Stopwatch::start();
        // A job that was queued under an earlier configuration may name other recipes.
        let recipes = load(&mut self.recipes, &choice.recipes, &self.models_dir)?;
        pipeline::check_tracer(&recipes, choice.tracer.as_ref())?;
        let scan =
            Scan::load(&Study::new(files), &choice, &corrections, Recipe::ct_needs(&recipes), progress)?;
        stopwatch.lap("read");
        let task = Task {
            scan: &scan,
            choice: Some(&choice),
            recipes: &recipes,
            options: self.options,
            revision: &revision,
            label_maps: false,
        };
        let output = pipeline::process(&task, &mut self.engine, &mut stopwatch, progress)?;
        Ok((output.report, output.files))
    }
}

fn load<'a>(
    loaded: &'a mut HashMap<String, Recipe>,
    references: &[String],
    models_dir: &Path,
) -> Result<Vec<&'a Recipe>, Failure> {
    for reference in references {
        if !loaded.contains_key(reference) {
            loaded.insert(reference.clone(), Recipe::find(reference, models_dir)?);
        }
    }
    let recipes = references.iter().unique().map(|reference| &loaded[reference]).collect_vec();
    Recipe::check_distinct(&recipes)?;
    Ok(recipes)
}
