//! A backup is a folder with a dump of the database, and every object that the dump refers to.

use std::fs::{self, File};
use std::path::Path;

use itertools::Itertools;

use crate::config::Config;
use crate::failure::{AtPath, Failure, FileError};
use crate::jobs::{Actor, Database};
use crate::node::data_dir::DataDir;
use crate::progress::Progress;
use crate::spool::{Spool, create_private_dir, sync_dir};

const DUMP: &str = "database.dump";
const SPOOL: &str = "spool";

/// Works while the node does. An earlier backup in `folder` is brought up to date, and stays whole
/// until this one is. Gives the number of objects copied.
pub async fn back_up(
    config: &Config,
    actor: &Actor,
    folder: &Path,
    progress: Progress<'_>,
) -> Result<usize, Failure> {
    let (database, spool, copy) =
        (Database::connect(config).await?, Spool::open(config)?, Spool::in_folder(&folder.join(SPOOL)));
    if spool.create().await? == copy.create().await? {
        return Err(FileError::CannotWrite(
            folder.to_owned(),
            std::io::Error::other("it holds the node's own spool"),
        )
        .into());
    }
    if database.is_migrated().await? {
        database.audit(actor, "backup", None, &folder.display().to_string(), false).await?;
    }
    create_private_dir(folder)?;
    let _deletions = database.hold_deletions().await?;
    let partial = tempfile::NamedTempFile::new_in(folder).writing(folder)?;
    progress("dumping the database", 0, 0);
    database.dump(config, partial.path()).await?;
    let copied = spool.copy_to(&copy, progress).await?;
    let dump = folder.join(DUMP);
    partial.persist(&dump).writing(&dump)?.sync_all().and_then(|()| sync_dir(folder)).writing(&dump)?;
    let current = spool.list().await?;
    copy.remove(&copy.list().await?.into_keys().filter(|key| !current.contains_key(key)).collect_vec())
        .await?;
    Ok(copied)
}

/// Into an empty database, with the node stopped. One that was interrupted can be run again.
pub async fn restore(config: &Config, folder: &Path, progress: Progress<'_>) -> Result<usize, Failure> {
    let (dump, objects) = (folder.join(DUMP), folder.join(SPOOL));
    File::open(&dump).reading(&dump)?;
    fs::read_dir(&objects).reading(&objects)?;
    let mut data_dir = DataDir::lock(&config.data_dir)?;
    let restoring = async {
        let database = data_dir.open_database(config, None).await?;
        database.require_empty().await?;
        let copied = Spool::in_folder(&objects).copy_to(&Spool::open(config)?, progress).await?;
        progress("loading the database", 0, 0);
        database.load_dump(config, &dump).await?;
        Ok(copied)
    };
    let outcome = restoring.await;
    data_dir.close().await;
    outcome
}
