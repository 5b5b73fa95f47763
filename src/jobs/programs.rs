//! Finds the system's PostgreSQL programs.

use std::fs;
use std::path::PathBuf;

pub const OLDEST_MAJOR: u32 = 13;

/// The folder that holds `program` of the `major` version, or else of the newest.
pub fn find(program: &str, major: Option<&str>) -> Option<PathBuf> {
    let versioned = ["/usr/lib/postgresql", "/usr"]
        .into_iter()
        .filter_map(|root| fs::read_dir(root).ok())
        .flatten()
        .flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = versioned.map(|entry| entry.path().join("bin")).chain(std::env::split_paths(&path));
    let installed = folders.filter(|folder| folder.join(program).is_file()).filter_map(|folder| {
        let output = std::process::Command::new(folder.join(program)).arg("--version").output().ok()?;
        let version = String::from_utf8_lossy(&output.stdout)
            .split(|c: char| !c.is_ascii_digit())
            .find_map(|part| part.parse::<u32>().ok())?;
        Some((version, folder))
    });
    let suits = |version: u32| major.map_or(version >= OLDEST_MAJOR, |major| major == version.to_string());
    installed
        .filter(|(version, _)| suits(*version))
        .max_by_key(|(version, _)| *version)
        .map(|(_, folder)| folder)
}
