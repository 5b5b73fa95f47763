//! `suvnode jobs`

use chrono::{DateTime, Local, Utc};
use serde::Serialize;

use super::options::CorrectionArgs;
use super::terminal::{note, print_report, say, stage_times, table};
use crate::config::Config;
use crate::failure::Failure;
use crate::jobs::{Copies, Database, JobDetail, JobState, JobSummary, Retried};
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
    /// The latest jobs, with the time of each stage
    List {
        /// Only jobs in this state
        #[arg(long)]
        state: Option<JobState>,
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
        #[command(flatten)]
        corrections: CorrectionArgs,
    },
    /// Stop a job, give up its deliveries, and let its files be purged
    Cancel { id: i64 },
}

pub async fn run(args: Args, config: Config) -> Result<(), Failure> {
    fn print<T: Serialize>(json: bool, value: &T, for_people: impl FnOnce(&T)) {
        if json { say!("{:#}", serde_json::json!(value)) } else { for_people(value) }
    }
    let database = Database::connect(&config).await?;
    match args.command {
        Command::List { state, limit } => {
            print(args.json, &database.jobs(state, limit).await?, |jobs| print_list(jobs));
            if let Some(space) = Spool::at(&config.data_dir)
                .space()
                .ok()
                .filter(|space| space.is_low(config.storage.reserve.as_u64()))
            {
                note!(
                    "The disk is low: {} free. Below {} the node refuses images.",
                    bytesize::ByteSize(space.free),
                    config.storage.reserve
                );
            }
        }
        Command::Show { id } => print(args.json, &database.job(id).await?, print_detail),
        Command::Retry { id, copies, corrections } => {
            print(args.json, &database.retry(id, corrections.corrections(), copies).await?, |retried| {
                match retried {
                    Retried::Resending(files) => say!("{files} file(s) will be sent again"),
                    Retried::Rerunning(new) if *new == id => say!("Job {id} will run again"),
                    Retried::Rerunning(new) => say!("Job {new} will run, and replace job {id}"),
                }
            });
        }
        Command::Cancel { id } => {
            database.cancel(id).await?;
            print(args.json, &serde_json::json!({ "cancelled": id }), |_| {
                say!("What was left of job {id} is cancelled")
            });
        }
    }
    Ok(())
}

fn local(time: DateTime<Utc>) -> String {
    time.with_timezone(&Local).format("%F %T").to_string()
}

fn print_list(jobs: &[JobSummary]) {
    if jobs.is_empty() {
        return say!("There are no jobs");
    }
    let rows = jobs.iter().map(|job| {
        let outcome = job.reason.as_ref().map(|reason| reason.to_string()).or(job.headline.clone());
        [
            job.id.to_string(),
            job.state.to_string(),
            local(job.created_at),
            job.patient_id.clone(),
            job.accession_number.clone(),
            job.pet.as_ref().map(|pet| pet.to_string()).unwrap_or_default(),
            stage_times(&job.timings),
            outcome.unwrap_or_default(),
        ]
    });
    say!("{}", table(["job", "state", "received", "patient", "accession", "PET", "stages", "outcome"], rows));
}

pub fn print_detail(job: &JobDetail) {
    let summary = &job.summary;
    let replaces = job.replaces.map(|old| format!(", replaces job {old}")).unwrap_or_default();
    say!("Job {} is {} (revision {}{replaces})", summary.id, summary.state, summary.revision);
    summary.reason.iter().for_each(|reason| say!("Reason: {}", reason.0));
    say!(
        "Patient {}, accession {:?}, from {}\nStudy {}",
        summary.patient_id,
        summary.accession_number,
        summary.sender,
        summary.study_uid
    );
    if let Some(choice) = &job.choice {
        say!("PET {}, {} image(s), by rule {:?}", choice.pet, choice.pet.images, choice.rule);
        choice.ct.iter().for_each(|ct| say!("CT {ct}, {} image(s)", ct.images));
        choice
            .passed_over
            .iter()
            .for_each(|passed| say!("Passed over {}: {}", passed.series, passed.reason.message));
    }
    if !job.has_files {
        say!("Its files have been purged");
    }
    if let Some(report) = job.report.clone().and_then(|report| serde_json::from_value(report).ok()) {
        say!();
        print_report(&report);
        say!("Time: {}", stage_times(&summary.timings));
    }
    if !job.deliveries.is_empty() {
        let rows = job.deliveries.iter().map(|line| {
            let name =
                if line.files > 1 { format!("{} {}", line.files, line.name) } else { line.name.clone() };
            let remark = line.remark.as_ref().map(|remark| remark.to_string()).unwrap_or_default();
            [line.destination.clone(), name, line.state.clone(), line.tries.to_string(), remark]
        });
        say!("\n{}", table(["destination", "file", "state", "tries", ""], rows));
    }
    say!(
        "\n{}",
        table(["time", "event"], job.events.iter().map(|event| [local(event.at), event.text.clone()]))
    );
}
