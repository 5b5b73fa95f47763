//! `suvnode completions` and `suvnode man`

use std::path::Path;

use super::terminal::say;
use crate::failure::{AtPath, Failure};

pub fn print_completions(shell: clap_complete::Shell, mut command: clap::Command) {
    // The generator panics if its reader goes away.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "suvnode", &mut script);
    say!("{}", String::from_utf8_lossy(&script));
}

pub fn write_pages(command: clap::Command, out: &Path) -> Result<(), Failure> {
    Ok(std::fs::create_dir_all(out).and_then(|()| clap_mangen::generate_to(command, out)).writing(out)?)
}
