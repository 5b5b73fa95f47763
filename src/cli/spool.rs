//! `suvnode spool`

use std::path::PathBuf;

use super::terminal::{Bar, say};
use crate::config::Config;
use crate::failure::{AtPath, Failure};
use crate::spool::Spool;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy a spool folder's objects into the configured spool. Run again, it copies only what is new
    Import {
        /// Such as DATA_DIR/spool; it is left as it is
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

pub async fn run(Command::Import { folder }: Command, config: Config) -> Result<(), Failure> {
    // Any other folder would give a success that copied nothing.
    std::fs::read_dir(folder.join("00")).reading(&folder)?;
    let (source, bar) = (Spool::in_folder(&folder), Bar::new());
    let copied =
        source.copy_to(&Spool::open(&config)?, &|stage, done, total| bar.show(stage, done, total)).await?;
    let all = source.list().await?.len();
    bar.above(|| say!("Copied {copied} object(s), of the {all} in {}", folder.display()));
    Ok(())
}
