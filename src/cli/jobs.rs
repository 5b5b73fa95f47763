//! `suvnode jobs`

use std::io::Write;
use std::path::{Path, PathBuf};

use futures_util::TryStreamExt;
use serde::Serialize;
use serde_json::json;

use super::options::{CorrectionArgs, actor};
use super::terminal::{note, say};
use super::views;
use crate::admin::{Admin, Status};
use crate::config::Config;
use crate::failure::{AtPath, Failure};
use crate::jobs::{Copies, Database, Filter, Retried, Retry};
use crate::spool::Spool;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Find jobs, the newest first. A study with no usable PET is listed too, with the reason
    #[command(alias = "search")]
    List {
        #[command(flatten)]
        filter: Filter,
        /// How many at most
        #[arg(long, default_value_t = 1000)]
        limit: u32,
    },
    /// One job: its series, results, deliveries and history
    Show { id: i64 },
    /// Deliver again what could not be delivered, or else run the job again
    Retry {
        id: i64,
        /// Which to use of images that came twice with different content
        #[arg(long)]
        copies: Option<Copies>,
        /// Run this installed recipe instead of the rule's; may be repeated
        #[arg(long, value_name = "NAME")]
        recipe: Vec<String>,
        #[command(flatten)]
        corrections: CorrectionArgs,
    },
    /// Send a job's results again, as they are
    Resend {
        id: i64,
        /// [default: wherever they were sent before]
        #[arg(long, value_name = "DESTINATION")]
        to: Option<String>,
    },
    /// Stop a job, give up its deliveries, and let its files be purged
    Cancel { id: i64 },
    /// Delete the images and results of a job's study now; its history stays
    Purge { id: i64 },
    /// Let a job that has not started go before the others
    #[command(alias = "prioritize")]
    Prioritise { id: i64 },
    /// Start no more jobs; receiving and delivering go on
    Pause,
    /// Start jobs again
    Resume,
    /// Write a job's result files into a folder
    Download {
        id: i64,
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Print the measurements of the jobs that are found, as CSV
    Export(Filter),
    /// The queue, the destinations and the processes
    Status,
    /// Who viewed or changed what, the newest first
    Audit {
        /// Only for this job
        id: Option<i64>,
        /// How many at most
        #[arg(long, default_value_t = 100)]
        limit: u32,
    },
}

pub async fn run(args: Args, config: Config) -> Result<(), Failure> {
    fn print<T: Serialize>(as_json: bool, value: &T, for_people: impl FnOnce(&T)) {
        if as_json { say!("{:#}", json!(value)) } else { for_people(value) }
    }
    let done = |value: serde_json::Value, sentence: String| print(args.json, &value, |_| say!("{sentence}"));
    let (database, spool) = (Database::connect(&config).await?, Spool::open(&config)?);
    let admin = Admin { config: &config, database: &database, spool: &spool, actor: &actor() };
    match args.command {
        Command::List { filter, limit } => {
            print(args.json, &admin.list(&filter, limit).await?, |jobs| views::print_list(jobs));
            if let Some(space) =
                spool.space().ok().filter(|space| space.is_low(config.storage.reserve.as_u64()))
            {
                note!(
                    "The disk is low: {} free. Below {} the node refuses images.",
                    bytesize::ByteSize(space.free),
                    config.storage.reserve
                );
            }
        }
        Command::Show { id } => print(args.json, &admin.show(id).await?, views::print_detail),
        Command::Retry { id, copies, recipe, corrections } => {
            let retry = Retry { corrections: corrections.corrections(), copies, recipes: recipe };
            print(args.json, &admin.retry(id, &retry).await?, |retried| match retried {
                Retried::Resending(files) => say!("{files} file(s) will be sent again"),
                Retried::Rerunning(new) if *new == id => say!("Job {id} will run again"),
                Retried::Rerunning(new) => say!("Job {new} will run, and replace job {id}"),
            });
        }
        Command::Resend { id, to } => {
            let files = admin.resend(id, to.as_deref()).await?;
            done(json!(Retried::Resending(files)), format!("{files} file(s) will be sent again"));
        }
        Command::Cancel { id } => {
            admin.cancel(id).await?;
            done(json!({ "cancelled": id }), format!("What was left of job {id} is cancelled"));
        }
        Command::Purge { id } => {
            admin.purge(id).await?;
            done(json!({ "purged": id }), format!("The files of the study of job {id} are deleted"));
        }
        Command::Prioritise { id } => {
            admin.raise_priority(id).await?;
            done(json!({ "prioritised": id }), format!("Job {id} will go first"));
        }
        command @ (Command::Pause | Command::Resume) => {
            let paused = matches!(command, Command::Pause);
            admin.set_paused(paused).await?;
            done(
                json!({ "paused": paused }),
                format!("The queue is {}", if paused { "paused" } else { "running" }),
            );
        }
        Command::Download { id, out } => {
            let names = download(admin, id, &out).await?;
            done(json!({ "files": names }), format!("{} file(s) written to {}", names.len(), out.display()));
        }
        Command::Export(filter) => {
            let mut pieces = std::pin::pin!(admin.export(filter).await?);
            while let Some(piece) = pieces.try_next().await? {
                match std::io::stdout().write_all(&piece) {
                    Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => break,
                    written => written.writing(Path::new("standard output"))?,
                }
            }
        }
        Command::Status => print(args.json, &Status::read(&database, &config).await?, views::print_status),
        Command::Audit { id, limit } => {
            print(args.json, &admin.audit_trail(id, None, limit).await?, |entries| {
                views::print_audit(entries)
            })
        }
    }
    Ok(())
}

async fn download(admin: Admin<'_>, id: i64, out: &Path) -> Result<Vec<String>, Failure> {
    let names = admin.show(id).await?.files;
    if names.is_empty() {
        return Err(crate::jobs::DatabaseError::NoResults(id).into());
    }
    std::fs::create_dir_all(out).writing(out)?;
    for name in &names {
        std::fs::write(out.join(name), admin.download(id, name).await?).writing(&out.join(name))?;
    }
    Ok(names)
}
