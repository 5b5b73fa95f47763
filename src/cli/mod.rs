//! The command line, one file for each command.

mod backup;
mod convert;
mod demo;
mod doctor;
mod echo;
mod evaluate;
mod fetch;
mod install;
mod jobs;
mod manual;
mod models;
mod options;
mod runtime;
mod segment;
mod send;
mod serve;
mod spool;
mod terminal;
mod views;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::config::Config;
use crate::failure::{Failure, reported_as_failure};
use crate::node::NodeError;
use terminal::{note, say};

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum CommandError {
    #[error(
        "{0:?} is neither a configured DICOM destination nor an address; give dicom://AE_TITLE@host:port"
    )]
    UnknownPeer(String),
    #[error("no usable PET series has the number or UID {0:?}; choose from {1}")]
    UnknownSeries(String, String),
    #[error(
        "corrections describe one patient's scan, and the folder holds {0} studies; give one study's folder, or add --series"
    )]
    AmbiguousCorrections(usize),
    #[error(
        "the folder holds a converted scan, whose SUV is fixed; give the corrections to `suvnode convert`"
    )]
    AlreadyConverted,
    #[error("{0} of {1} {2} failed; the reasons are above")]
    SomeFailed(usize, usize, &'static str),
}
reported_as_failure!(CommandError);

/// A DICOM node that segments and measures PET/CT. For research use.
#[derive(Parser)]
#[command(name = "suvnode", version)]
pub struct Cli {
    /// The configuration file [default: /etc/suvnode/suvnode.toml, if there is one]
    #[arg(long, global = true, env = "SUVNODE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the node: receive studies, process them and deliver the results
    Serve(serve::Args),
    /// Start a node, send it a simulated study, and show the results
    Demo(demo::Args),
    /// Segment and measure a study on disk
    Segment(segment::Args),
    /// Write a study's PET as SUV, and its CT on the same grid, in NIfTI
    Convert(convert::Args),
    /// Score masks against a reference: one case, or folders of them
    Evaluate(evaluate::Args),
    /// See and manage the node's jobs
    Jobs(jobs::Args),
    /// Get published models, import your own, and list them
    #[command(subcommand)]
    Models(models::Command),
    /// Install or check ONNX Runtime
    #[command(subcommand)]
    Runtime(runtime::Command),
    /// Check that a DICOM peer answers
    Echo(echo::Args),
    /// Send DICOM files to a peer
    Send(send::Args),
    /// Pull earlier studies from a PACS into the running node
    Fetch(fetch::Args),
    /// Check the configuration, database, runtime, models, disk and destinations
    Doctor(doctor::Args),
    /// Copy the database and the spool to a folder, while the node runs
    Backup(backup::Args),
    /// Fill an empty node from a backup, while it is stopped
    Restore(backup::Args),
    /// Move a spool to where storage.url points
    #[command(subcommand)]
    Spool(spool::Command),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    Man {
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    #[command(hide = true)]
    Worker,
    #[command(hide = true)]
    Compare { uid: String, first: PathBuf, second: PathBuf },
}

pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            note!("error: {failure}");
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> Result<(), Failure> {
    let config = || Config::load(cli.config.as_deref());
    match cli.command {
        Command::Serve(args) => block_on(serve::run(args, config()?)),
        Command::Doctor(args) => block_on(doctor::run(args, config())),
        Command::Backup(args) => block_on(backup::back_up(args, config()?)),
        Command::Restore(args) => block_on(backup::restore(args, config()?)),
        Command::Spool(command) => block_on(spool::run(command, config()?)),
        Command::Completions { shell } => {
            manual::print_completions(shell, Cli::command());
            Ok(())
        }
        Command::Man { out } => manual::write_pages(Cli::command(), &out),
        Command::Demo(args) => block_on(demo::run(args, config()?)),
        Command::Segment(args) => segment::run(args, config()?),
        Command::Convert(args) => convert::run(&args, &config()?),
        Command::Evaluate(args) => evaluate::run(&args),
        Command::Jobs(args) => block_on(jobs::run(args, config()?)),
        Command::Models(command) => block_on(models::run(command, config()?)),
        Command::Runtime(command) => runtime::run(command, config()?),
        Command::Echo(args) => block_on(echo::run(args, config()?)),
        Command::Send(args) => block_on(send::run(args, config()?)),
        Command::Fetch(args) => block_on(fetch::run(args, config()?)),
        Command::Worker => {
            Ok(crate::node::compute::work().map_err(|error| NodeError::WorkerCrashed(error.to_string()))?)
        }
        Command::Compare { uid, first, second } => {
            say!("{}", serde_json::json!(crate::scan::compare_copies(&uid, &first, &second).err()));
            Ok(())
        }
    }
}

fn block_on(command: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let runtime = tokio::runtime::Runtime::new().map_err(|error| NodeError::NodeFailed(error.to_string()))?;
    let outcome = runtime.block_on(command);
    // A thread that is stuck on a dead disk or in a name lookup must not keep the process alive.
    runtime.shutdown_background();
    outcome
}
