//! `suvnode demo`

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use strum::VariantArray;

use super::terminal::{Bar, say};
use super::{send, serve, views};
use crate::config::Config;
use crate::dicom::{Attributes, DicomFile, Syntax, tags};
use crate::dimse::{Client, Peer};
use crate::failure::{AtPath, Failure};
use crate::jobs::{Database, Filter, JobState};
use crate::node::Role;
use crate::simulation::Phantom;

#[derive(clap::Args)]
pub struct Args {
    /// Where to keep the study, the node's data and the results
    #[arg(long, value_name = "DIR", default_value = "suvnode-demo")]
    dir: PathBuf,
    /// Stop once the results are shown, instead of staying up
    #[arg(long)]
    exit: bool,
}

pub async fn run(args: Args, site: Config) -> Result<(), Failure> {
    let stop = serve::prepare("warn", site.log)?;
    let dir = std::path::absolute(&args.dir).writing(&args.dir)?;
    let config_path = dir.join("suvnode.toml");
    let config = Config { inference: site.inference, results: site.results, ..write_config(&config_path)? };
    say!("Starting a node in {}", dir.display());
    let (node, dashboard) = serve::start(config, Role::VARIANTS).await?;
    let address = node.dicom_address.unwrap_or(Config::default().dicom.listen);
    let peer = Peer {
        ae_title: Default::default(),
        host: address.ip().to_string(),
        port: address.port(),
        tls: false,
    };
    let database = node.shared.database.clone();
    let show = async {
        say!("Simulating a whole-body PET/CT, and sending it to {peer}");
        let (study_uid, paths) = write_study(&dir.join("study"))?;
        send::send_files(&Client::default(), &peer, &paths).await?;
        let id = wait_for_job(&database, &study_uid).await?;
        views::print_detail(&database.job(id).await?);
        let results = dir.join("results").join(&study_uid).join(format!("job-{id}"));
        say!("\nThe results are in {}\nOpen {}", results.display(), results.join("summary.png").display());
        if !args.exit {
            dashboard.iter().for_each(|url| say!("The dashboard is at {url}"));
            say!("\nThe node stays up until Ctrl-C. In another terminal, try:");
            say!(
                "  suvnode send dicom://{peer} YOUR_STUDY\n  suvnode jobs list --config {}",
                config_path.display()
            );
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    node.run(async {
        tokio::select! {
            outcome = show => outcome,
            outcome = stop => outcome,
        }
    })
    .await
}

fn write_config(path: &Path) -> Result<Config, Failure> {
    let dir = path.parent().unwrap_or(path);
    fs::create_dir_all(dir).writing(dir)?;
    let free = |usual: u16| std::net::TcpListener::bind(("127.0.0.1", usual)).map_or(0, |_| usual);
    let (port, http_port) = (free(Config::default().dicom.listen.port()), free(8080));
    let results = url::Url::from_file_path(dir.join("results")).map(String::from).unwrap_or_default();
    let text = format!(
        "data_dir = \"data\"\n\n[dicom]\nlisten = \"127.0.0.1:{port}\"\n\n[http]\nlisten = \"127.0.0.1:{http_port}\"\n\n\
         # Short waits, for a person who is watching.\n[timing]\nquiet = \"1s\"\nquiet_if_unsure = \"5s\"\nwait_for_missing = \"20s\"\n\n\
         [[destinations]]\nname = \"folder\"\nurl = {results:?}\n"
    );
    fs::write(path, &text).writing(path)?;
    Ok(Config::parse(&text, path)?)
}

fn write_study(folder: &Path) -> Result<(String, Vec<PathBuf>), Failure> {
    let study = Phantom::WHOLE_BODY.study();
    fs::create_dir_all(folder).writing(folder)?;
    let mut paths = Vec::new();
    for (modality, images) in [("ct", &study.ct), ("pet", &study.pet)] {
        for (number, image) in (1..).zip(images) {
            let path = folder.join(format!("{modality}-{number:03}.dcm"));
            fs::write(&path, DicomFile::bytes_of(image, Syntax::Explicit)).writing(&path)?;
            paths.push(path);
        }
    }
    Ok((study.pet[0].text(tags::STUDY_INSTANCE_UID).unwrap_or_default().to_owned(), paths))
}

async fn wait_for_job(database: &Database, study_uid: &str) -> Result<i64, Failure> {
    let bar = Bar::new();
    loop {
        if let Some(job) = database
            .jobs(&Filter { study_uid: Some(study_uid.to_owned()), ..Filter::default() }, 1)
            .await?
            .pop()
        {
            bar.show(&format!("job {} is {}", job.id, job.state), 0, 0);
            match (job.state, job.reason) {
                (JobState::Done, _) => return Ok(job.id),
                (JobState::Failed | JobState::Skipped | JobState::Delivering, Some(reason)) => {
                    return Err(reason.0);
                }
                _ => {}
            }
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
