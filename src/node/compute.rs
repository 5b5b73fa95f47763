//! The worker process: warm sessions, and one job at a time. `child` is the other end.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use itertools::Itertools;

use super::child::{Reply, Request, Setup, frame};
use crate::config;
use crate::failure::Failure;
use crate::inference::Engine;
use crate::pipeline::{self, Task};
use crate::progress::{SILENT, Stopwatch};
use crate::recipe::Recipe;
use crate::scan::Scan;
use crate::study::Study;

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
    socket.write_all(&frame(&serde_json::to_vec(&worker.as_ref().map(|worker| worker.engine.report()))?))?;
    let Ok(mut worker) = worker else {
        return Ok(());
    };
    for message in messages {
        let reply = worker.run(serde_json::from_slice(&message)?);
        socket.write_all(&frame(&serde_json::to_vec(&reply)?))?;
        for file in reply.iter().flat_map(|(_, files)| files) {
            socket.write_all(&frame(&file.bytes))?;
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
}

impl Worker {
    fn start(setup: Setup) -> Result<Self, Failure> {
        pipeline::limit_threads(&setup.inference);
        let mut recipes = HashMap::new();
        for references in &setup.recipes {
            load(&mut recipes, references)?;
        }
        let models = recipes.values().flat_map(Recipe::models).collect_vec();
        Ok(Self { engine: Engine::start(&setup.inference, &models)?, recipes, options: setup.results })
    }

    fn run(&mut self, request: Request) -> Reply {
        let Request { files, choice, corrections, revision } = request;
        let mut stopwatch = Stopwatch::start();
        // A job that was queued under an earlier configuration may name other recipes.
        let recipes = load(&mut self.recipes, &choice.recipes)?;
        pipeline::check_tracer(&recipes, choice.tracer.as_ref())?;
        let scan = Scan::load(&Study::new(files), &choice, &corrections, Recipe::ct_needs(&recipes), SILENT)?;
        stopwatch.lap("read");
        let task = Task {
            scan: &scan,
            choice: Some(&choice),
            recipes: &recipes,
            options: self.options,
            revision: &revision,
            label_maps: false,
        };
        let output = pipeline::process(&task, &mut self.engine, &mut stopwatch, SILENT)?;
        Ok((output.report, output.files))
    }
}

fn load<'a>(
    loaded: &'a mut HashMap<String, Recipe>,
    references: &[String],
) -> Result<Vec<&'a Recipe>, Failure> {
    for reference in references {
        if !loaded.contains_key(reference) {
            loaded.insert(reference.clone(), Recipe::load(reference)?);
        }
    }
    let recipes = references.iter().unique().map(|reference| &loaded[reference]).collect_vec();
    Recipe::check_distinct(&recipes)?;
    Ok(recipes)
}
