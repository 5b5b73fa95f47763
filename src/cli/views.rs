//! Jobs and the node's status, as tables for people.

use bytesize::ByteSize;
use chrono::{DateTime, Local, Utc};

use super::terminal::{print_report, say, stage_times, table};
use crate::admin::Status;
use crate::jobs::{AuditEntry, JobDetail, JobSummary};

fn local(time: DateTime<Utc>) -> String {
    time.with_timezone(&Local).format("%F %T").to_string()
}

pub fn print_list(jobs: &[JobSummary]) {
    if jobs.is_empty() {
        return say!("There are no jobs");
    }
    let rows = jobs.iter().map(|job| {
        let outcome = (job.progress.as_ref().map(|progress| progress.to_string()))
            .or(job.reason.as_ref().map(|reason| reason.to_string()))
            .or(job.headline.clone());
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
        "Patient {} {:?}, accession {:?}, from {}\nStudy {}",
        summary.patient_id,
        summary.patient_name,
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
    if !job.files.is_empty() {
        say!("Files: {}", job.files.join(", "));
    }
    if !job.has_files {
        say!("Its files have been purged");
    }
    if let Some(report) = job.parsed_report() {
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

pub fn print_status(status: &Status) {
    if status.queue.paused {
        say!("The queue is paused; `suvnode jobs resume` starts it again.\n");
    }
    let states = status.queue.states.iter().map(|count| {
        let oldest = count.oldest_seconds.map(|seconds| format!("{seconds:.0} s")).unwrap_or_default();
        [count.state.to_string(), count.jobs.to_string(), oldest]
    });
    let destinations = status.destinations.iter().map(|destination| {
        [
            destination.name.clone(),
            destination.pending_files.to_string(),
            destination.failed_files.to_string(),
            destination.last_success_at.map(local).unwrap_or_default(),
            destination.failure.as_ref().map(|failure| failure.to_string()).unwrap_or_default(),
        ]
    });
    let processes = status.processes.iter().map(|process| {
        [
            process.name.clone(),
            process.roles.join(","),
            process.status.provider.clone().unwrap_or_default(),
            format!("{:.0}%", 100.0 * process.status.load),
            process.status.disk.map(|disk| ByteSize(disk.free).to_string()).unwrap_or_default(),
            process.troubles().join("; "),
        ]
    });
    say!("{}\n", table(["state", "jobs", "oldest"], states));
    say!("{}\n", table(["destination", "pending", "failed", "last delivery", ""], destinations));
    say!("{}", table(["process", "roles", "provider", "load", "free", ""], processes));
}

pub fn print_audit(entries: &[AuditEntry]) {
    let rows = entries.iter().map(|entry| {
        let job = entry.job_id.map(|id| id.to_string()).unwrap_or_default();
        [
            local(entry.at),
            entry.who.clone(),
            entry.source.clone(),
            entry.action.clone(),
            job,
            entry.detail.clone(),
        ]
    });
    say!("{}", table(["time", "who", "from", "action", "job", ""], rows));
}
