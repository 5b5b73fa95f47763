//! `suvnode backup` and `suvnode restore`

use std::path::PathBuf;

use super::options::actor;
use super::terminal::{Bar, say};
use crate::admin::backup;
use crate::config::Config;
use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Args {
    /// The backup's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub async fn back_up(args: Args, config: Config) -> Result<(), Failure> {
    let bar = Bar::new();
    let copied =
        backup::back_up(&config, &actor(), &args.folder, &|stage, done, total| bar.show(stage, done, total))
            .await?;
    bar.above(|| say!("The backup is in {}, with {copied} new object(s)", args.folder.display()));
    Ok(())
}

pub async fn restore(args: Args, config: Config) -> Result<(), Failure> {
    let bar = Bar::new();
    let copied =
        backup::restore(&config, &args.folder, &|stage, done, total| bar.show(stage, done, total)).await?;
    bar.above(|| say!("The database and {copied} object(s) are restored; start the node"));
    Ok(())
}
