//! Delivery to a folder.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::Verdict;
use crate::failure::AtPath;
use crate::spool::sync_dir;

/// Copies each file to `root/study_uid/subfolder/name`. A name appears only once its file is whole
/// and durable, and none appears after one has failed, so `report.json` means that all are there.
pub fn copy_files(root: &Path, study_uid: &str, subfolder: &str, files: &[(PathBuf, &str)]) -> Vec<Verdict> {
    let folder = root.join(folder_name(study_uid)).join(subfolder);
    let mut outcome = Ok(());
    let verdicts = files.iter().map(|(source, name)| {
        if outcome.is_ok() {
            outcome = copy(source, &folder, name).writing(&folder.join(name)).map_err(Into::into);
        }
        outcome.clone().map_or_else(Verdict::TryLater, |()| Verdict::Stored { warning: None })
    });
    verdicts.collect()
}

/// A valid UID as it is; anything else that a sender wrote, as a UID derived from it.
fn folder_name(uid: &str) -> String {
    let is_valid =
        uid.starts_with(|c: char| c.is_ascii_digit()) && uid.bytes().all(|b| b.is_ascii_digit() || b == b'.');
    if is_valid { uid.to_owned() } else { crate::dicom::uid_for(uid) }
}

fn copy(source: &Path, folder: &Path, name: &str) -> io::Result<()> {
    if !folder.exists() {
        fs::create_dir_all(folder)?;
        folder.ancestors().skip(1).take(2).try_for_each(sync_dir)?;
    }
    let partial = folder.join(format!(".{name}.partial"));
    let mut file = File::create(&partial)?;
    io::copy(&mut File::open(source)?, &mut file)?;
    file.sync_all()?;
    fs::rename(partial, folder.join(name))?;
    sync_dir(folder)
}
