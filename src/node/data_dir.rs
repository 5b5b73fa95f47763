//! One process's hold on its `data_dir`, and on the Postgres that it may run there.

use std::fs::File;
use std::path::Path;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::NodeError;
use crate::config::Config;
use crate::failure::{AtPath, Failure};
use crate::jobs::{Database, EmbeddedServer};
use crate::spool::{Spool, create_private_dir};

pub struct DataDir {
    _lock: File,
    stop: CancellationToken,
    supervisor: Option<JoinHandle<()>>,
}

impl DataDir {
    pub fn lock(path: &Path) -> Result<Self, Failure> {
        create_private_dir(path)?;
        let lock = path.join("lock");
        let file = File::create(&lock).writing(&lock)?;
        file.try_lock().map_err(|_| NodeError::DataDirInUse(path.to_owned()))?;
        Ok(Self { _lock: file, stop: CancellationToken::new(), supervisor: None })
    }

    /// Starts the node's own server, unless there is a `database.url`. It makes no new database
    /// beside a `spool` that holds objects.
    pub async fn open_database(
        &mut self,
        config: &Config,
        spool: Option<&Spool>,
    ) -> Result<Database, Failure> {
        if config.database.url.is_none() {
            let server = EmbeddedServer::start(&config.data_dir, spool).await?;
            self.supervisor = Some(tokio::spawn(server.supervise(self.stop.clone())));
        }
        Database::connect(config).await
    }

    pub async fn close(self) {
        self.stop.cancel();
        if let Some(supervisor) = self.supervisor {
            drop(supervisor.await);
        }
    }
}
