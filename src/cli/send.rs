//! `suvnode send`

use std::path::PathBuf;

use itertools::Itertools;

use super::CommandError;
use super::options::{PeerArgs, note_ignored};
use super::terminal::{Bar, note, say};
use crate::config::Config;
use crate::deliver::{Verdict, read_file, store_files};
use crate::dicom::uids;
use crate::dimse::{Client, Peer};
use crate::failure::Failure;
use crate::study::{FolderError, files_under};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    peer: PeerArgs,
    /// DICOM files, or folders to search for them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
}

pub async fn run(args: Args, config: Config) -> Result<(), Failure> {
    let (client, peer) = args.peer.resolve(&config)?;
    let (mut paths, mut ignored) = (Vec::new(), Vec::new());
    for root in args.paths {
        let before = paths.len();
        for path in files_under(&root)? {
            match read_file(&path) {
                Ok(file) if file.meta.sop_class == uids::MEDIA_STORAGE_DIRECTORY_STORAGE => {}
                Err(failure) if failure.code == "not-dicom" => {
                    ignored.push(format!("{} was left out: it is not a DICOM file", path.display()))
                }
                _ => paths.push(path),
            }
        }
        if paths.len() == before {
            return Err(FolderError::NotDicom(root).into());
        }
    }
    note_ignored(&ignored);
    send_files(&client, &peer, &paths).await?;
    say!("{} file(s) stored on {peer}", paths.len());
    Ok(())
}

pub async fn send_files(client: &Client, peer: &Peer, paths: &[PathBuf]) -> Result<(), Failure> {
    let bar = Bar::new();
    let verdicts = store_files(client, peer, paths, &|stage, done, total| bar.show(stage, done, total)).await;
    drop(bar);
    for (verdict, files) in &verdicts.iter().zip(paths).chunk_by(|(verdict, _)| *verdict) {
        let files = files.map(|(_, path)| path).collect_vec();
        if let Verdict::Stored { warning: Some(remark) }
        | Verdict::TryLater(remark)
        | Verdict::Rejected(remark) = verdict
        {
            let others =
                if files.len() > 1 { format!(" and {} more", files.len() - 1) } else { String::new() };
            note!("{}{others}: {remark}", files[0].display());
        }
    }
    match verdicts.iter().filter_map(Verdict::failure).count() {
        0 => Ok(()),
        failed => Err(CommandError::SomeFailed(failed, paths.len(), "file(s)").into()),
    }
}
