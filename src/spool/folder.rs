//! Objects as files, in 256 subfolders.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tokio::task::{block_in_place, spawn_blocking};
use uuid::Uuid;

use crate::failure::{AtPath, FileError};

#[derive(Clone, Debug)]
pub struct Folder {
    root: PathBuf,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct DiskSpace {
    pub free: u64,
    pub total: u64,
}

impl DiskSpace {
    /// Whether to warn, and to stop fetching: well before `reserve` is reached. A tenth of a very
    /// large disk is still ample, so that share is capped.
    pub fn is_low(&self, reserve: u64) -> bool {
        self.free < reserve.saturating_mul(4).max((self.total / 10).min(50 << 30))
    }
}

/// Makes a folder, and any above it, that only this user can enter.
pub fn create_private_dir(path: &Path) -> Result<(), FileError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).writing(path)
}

/// Whether files could be made in `folder`, which need not exist yet.
pub fn check_writable(folder: &Path) -> Result<(), FileError> {
    let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder);
    tempfile::tempfile_in(nearest).map(drop).writing(folder)
}

/// Makes a folder's entries durable.
pub fn sync_dir(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

impl Folder {
    pub fn at(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Gives the folder's identity, which is the same under whatever path a machine mounts it.
    pub fn create(&self) -> Result<String, FileError> {
        (0..=u8::MAX).try_for_each(|shard| create_private_dir(&self.shard(shard)))?;
        let path = self.root.join("identity");
        if !path.exists() {
            let mut file = tempfile::NamedTempFile::new_in(&self.root).writing(&path)?;
            write!(file, "{}", Uuid::new_v4()).and_then(|()| file.as_file().sync_all()).writing(&path)?;
            // Of processes that start together, the first decides.
            drop(file.persist_noclobber(&path));
        }
        self.root.ancestors().take(2).try_for_each(|folder| sync_dir(folder).writing(folder))?;
        Ok(format!("folder {}", fs::read_to_string(&path).reading(&path)?))
    }

    fn shard(&self, shard: u8) -> PathBuf {
        self.root.join(format!("{shard:02x}"))
    }

    pub fn path(&self, key: Uuid) -> PathBuf {
        self.shard(key.as_bytes()[0]).join(key.to_string())
    }

    /// Each object's key and size.
    pub fn list(&self) -> impl Iterator<Item = Result<(Uuid, u64), FileError>> {
        let entries = walkdir::WalkDir::new(&self.root).min_depth(2).into_iter();
        entries.filter_map(|entry| match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
            Ok((file, entry)) => Some(Ok((entry.file_name().to_str()?.parse().ok()?, file.len()))),
            Err(error) if error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound) => {
                None
            }
            Err(error) => Some(Err(error).reading(&self.root)),
        })
    }

    pub fn space(&self) -> Result<DiskSpace, FileError> {
        let disk = nix::sys::statvfs::statvfs(
            self.root.ancestors().find(|folder| folder.exists()).unwrap_or(&self.root),
        )
        .reading(&self.root)?;
        Ok(DiskSpace {
            free: disk.blocks_available() * disk.fragment_size(),
            total: disk.blocks() * disk.fragment_size(),
        })
    }

    pub fn begin(&self) -> Result<Draft, FileError> {
        self.draft(Uuid::new_v4())
    }

    fn draft(&self, key: Uuid) -> Result<Draft, FileError> {
        let path = self.path(key);
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path).writing(&path)?;
        Ok(Draft { key, path, file, synced: false, kept: false })
    }

    /// Copies another spool's file in, under its own key.
    pub async fn adopt(&self, key: Uuid, source: &Path) -> Result<(), FileError> {
        self.remove(key)?;
        let (mut source, mut draft) = (File::open(source).reading(source)?, self.draft(key)?);
        block_in_place(|| io::copy(&mut source, &mut draft.file)).writing(&draft.path)?;
        draft.keep().await
    }

    pub fn remove(&self, key: Uuid) -> Result<(), FileError> {
        let path = self.path(key);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome.writing(&path),
        }
    }
}

/// A file being written. Unless it is kept, it is removed.
pub struct Draft {
    pub(super) key: Uuid,
    path: PathBuf,
    file: File,
    synced: bool,
    kept: bool,
}

impl Draft {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), FileError> {
        self.synced = false;
        self.file.write_all(bytes).writing(&self.path)
    }

    /// Returns once the file and its name would survive a power cut. The two are synced together,
    /// so that a journalling file system commits once.
    pub(super) async fn sync(&mut self) -> Result<(), FileError> {
        let (folder, file) = (self.path.with_file_name(""), self.file.try_clone().writing(&self.path)?);
        let (content, name) =
            tokio::join!(spawn_blocking(move || file.sync_all()), spawn_blocking(move || sync_dir(&folder)));
        [content, name].into_iter().try_for_each(|synced| synced?).writing(&self.path)?;
        self.synced = true;
        Ok(())
    }

    pub(super) async fn keep(&mut self) -> Result<(), FileError> {
        if !self.synced {
            self.sync().await?;
        }
        self.kept = true;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.kept {
            drop(fs::remove_file(&self.path));
        }
    }
}
