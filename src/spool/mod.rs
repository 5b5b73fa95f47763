//! Durable storage for received objects and results. A file's name is a random key, so nothing
//! that a sender wrote reaches a path, and no file is ever overwritten.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use uuid::Uuid;

use crate::failure::{AtPath, FileError};

#[derive(Clone, Debug)]
pub struct Spool {
    root: PathBuf,
}

#[derive(Clone, Copy, Debug)]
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

/// Makes a folder's entries durable.
pub fn sync_dir(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

impl Spool {
    pub fn at(data_dir: &Path) -> Self {
        Self { root: data_dir.join("spool") }
    }

    pub fn create(&self) -> Result<(), FileError> {
        (0..=u8::MAX).try_for_each(|shard| create_private_dir(&self.shard(shard)))?;
        self.root.ancestors().take(2).try_for_each(|folder| sync_dir(folder).writing(folder))
    }

    fn shard(&self, shard: u8) -> PathBuf {
        self.root.join(format!("{shard:02x}"))
    }

    pub fn path(&self, key: Uuid) -> PathBuf {
        self.shard(key.as_bytes()[0]).join(key.to_string())
    }

    pub fn holds_files(&self) -> bool {
        walkdir::WalkDir::new(&self.root).into_iter().flatten().any(|entry| entry.file_type().is_file())
    }

    pub fn space(&self) -> Result<DiskSpace, FileError> {
        let disk = nix::sys::statvfs::statvfs(&self.root).reading(&self.root)?;
        Ok(DiskSpace {
            free: disk.blocks_available() * disk.fragment_size(),
            total: disk.blocks() * disk.fragment_size(),
        })
    }

    pub fn begin(&self) -> Result<Draft, FileError> {
        let key = Uuid::new_v4();
        let path = self.path(key);
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path).writing(&path)?;
        Ok(Draft { key, path, file, kept: false })
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Uuid, FileError> {
        let mut draft = self.begin()?;
        draft.write(bytes)?;
        draft.keep()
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
    key: Uuid,
    path: PathBuf,
    file: File,
    kept: bool,
}

impl Draft {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), FileError> {
        self.file.write_all(bytes).writing(&self.path)
    }

    /// Returns once the file and its name would survive a power cut.
    pub fn keep(&mut self) -> Result<Uuid, FileError> {
        self.file
            .sync_all()
            .and_then(|()| self.path.parent().map_or(Ok(()), sync_dir))
            .writing(&self.path)?;
        self.kept = true;
        Ok(self.key)
    }

    /// Removes the file, kept or not.
    pub fn discard(mut self) {
        self.kept = false;
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.kept {
            drop(fs::remove_file(&self.path));
        }
    }
}
