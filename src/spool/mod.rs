//! Durable storage for received objects and results, in a folder or in an S3 bucket. An object's
//! name is a random key, so nothing that a sender wrote reaches a path, and none is overwritten.

mod bucket;
mod folder;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, TryStreamExt, stream};
use tempfile::TempDir;
use tokio::task::block_in_place;
use uuid::Uuid;

pub use folder::{DiskSpace, Draft, check_writable, create_private_dir, sync_dir};

use crate::config::{Config, SpoolUrl};
use crate::failure::{AtPath, Failure, reported_as_failure};
use crate::progress::Progress;
use bucket::Bucket;
use folder::Folder;

/// Objects that are moved at once.
const TRANSFERS: usize = 16;

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum SpoolError {
    #[error("the S3 spool failed: {0}; check storage.url, its keys, the bucket and the network")]
    SpoolUnavailable(String),
}
reported_as_failure!(SpoolError);

impl SpoolError {
    /// Whether `failure` is the bucket's, and so says nothing about the job that met it.
    pub fn caused(failure: &Failure) -> bool {
        failure.code == <&str>::from(Self::SpoolUnavailable(String::new()))
    }
}

#[derive(Clone)]
pub struct Spool {
    /// The spool itself, or with a bucket, where objects lie on their way to it and from it.
    folder: Folder,
    bucket: Option<Bucket>,
}

/// Objects as files, for as long as this is held. The path of one that is missing leads nowhere.
pub struct Files {
    pub paths: Vec<PathBuf>,
    _downloads: Option<TempDir>,
}

impl Spool {
    pub fn open(config: &Config) -> Result<Self, Failure> {
        Ok(match &config.storage.url {
            None => Self::in_folder(&config.data_dir.join("spool")),
            Some(SpoolUrl::Folder(root)) => Self::in_folder(root),
            Some(SpoolUrl::Bucket(url)) => Self {
                bucket: Some(Bucket::open(url, config)?),
                ..Self::in_folder(&config.data_dir.join("scratch"))
            },
        })
    }

    pub fn in_folder(root: &Path) -> Self {
        Self { folder: Folder::at(root), bucket: None }
    }

    /// Makes it ready for writing, and gives what tells it from every other spool.
    pub async fn create(&self) -> Result<String, Failure> {
        let identity = self.folder.create()?;
        self.check().await?;
        Ok(self.bucket.as_ref().map_or(identity, ToString::to_string))
    }

    /// Removes what an earlier run had on its way. The caller must hold the lock on `data_dir`.
    pub fn clear_scratch(&self) {
        self.bucket.iter().for_each(|_| drop(std::fs::remove_dir_all(self.folder.root())));
    }

    /// Whether the bucket answers, if there is one.
    pub async fn check(&self) -> Result<(), Failure> {
        if let Some(bucket) = &self.bucket {
            bucket.holds_objects().await?;
        }
        Ok(())
    }

    /// Whether an object could be stored. It leaves nothing behind.
    pub async fn check_writable(&self) -> Result<(), Failure> {
        check_writable(self.folder.root())?;
        if let Some(bucket) = &self.bucket {
            let key = Uuid::new_v4();
            bucket.upload(key, Path::new("/dev/null")).await?;
            bucket.remove(&[key]).await?;
        }
        Ok(())
    }

    pub async fn holds_objects(&self) -> Result<bool, Failure> {
        match &self.bucket {
            Some(bucket) => Ok(bucket.holds_objects().await?),
            None => Ok(self.folder.list().next().is_some()),
        }
    }

    /// Of the local disk, which objects pass through even on their way to a bucket.
    pub fn space(&self) -> Result<DiskSpace, Failure> {
        Ok(self.folder.space()?)
    }

    pub fn begin(&self) -> Result<Draft, Failure> {
        Ok(self.folder.begin()?)
    }

    /// Does what it can of `keep` while the draft may still be dropped.
    pub async fn prepare(&self, draft: &mut Draft) -> Result<(), Failure> {
        if self.bucket.is_none() {
            draft.sync().await?;
        }
        Ok(())
    }

    /// Returns once the object would survive a power cut, or the loss of this machine.
    pub async fn keep(&self, draft: &mut Draft) -> Result<Uuid, Failure> {
        match &self.bucket {
            Some(bucket) => bucket.upload(draft.key, draft.path()).await?,
            None => draft.keep().await?,
        }
        Ok(draft.key)
    }

    pub async fn put(&self, bytes: &[u8]) -> Result<Uuid, Failure> {
        let mut draft = self.begin()?;
        block_in_place(|| draft.write(bytes))?;
        self.keep(&mut draft).await
    }

    pub async fn files(&self, keys: &[Uuid]) -> Result<Files, Failure> {
        let Some(bucket) = &self.bucket else {
            return Ok(Files {
                paths: keys.iter().map(|key| self.folder.path(*key)).collect(),
                _downloads: None,
            });
        };
        let root = self.folder.root();
        create_private_dir(root)?;
        let downloads = tempfile::tempdir_in(root).writing(root)?;
        let paths: Vec<_> = keys.iter().map(|key| downloads.path().join(key.to_string())).collect();
        let transfers: Vec<_> =
            keys.iter().zip(&paths).map(|(key, path)| bucket.download(*key, path)).collect();
        stream::iter(transfers).buffer_unordered(TRANSFERS).try_collect::<()>().await?;
        Ok(Files { paths, _downloads: Some(downloads) })
    }

    pub async fn read(&self, key: Uuid) -> Result<Vec<u8>, Failure> {
        let files = self.files(&[key]).await?;
        Ok(tokio::fs::read(&files.paths[0]).await.reading(&files.paths[0])?)
    }

    /// Those that are already gone are no error, and one that cannot go does not keep the others.
    pub async fn remove(&self, keys: &[Uuid]) -> Result<(), Failure> {
        match &self.bucket {
            Some(bucket) => Ok(bucket.remove(keys).await?),
            None => Ok(block_in_place(|| {
                keys.iter()
                    .map(|key| self.folder.remove(*key))
                    .collect::<Vec<_>>()
                    .into_iter()
                    .collect::<Result<(), _>>()
            })?),
        }
    }

    /// Each object's size.
    pub async fn list(&self) -> Result<HashMap<Uuid, u64>, Failure> {
        match &self.bucket {
            Some(bucket) => Ok(bucket.list().await?),
            None => Ok(block_in_place(|| self.folder.list().collect::<Result<_, _>>())?),
        }
    }

    /// Gives `target` each object that it lacks or has only a part of. Says how many those were.
    pub async fn copy_to(&self, target: &Spool, progress: Progress<'_>) -> Result<usize, Failure> {
        target.create().await?;
        let (own, theirs) = (self.list().await?, target.list().await?);
        let lacking: Vec<_> =
            own.iter().filter(|(key, size)| theirs.get(key) != Some(size)).map(|(key, _)| *key).collect();
        let copies = stream::iter(lacking.iter().copied()).map(async |key| {
            let files = self.files(&[key]).await?;
            match &target.bucket {
                // A running node discards the repeats that it receives.
                _ if !files.paths[0].exists() => Ok(()),
                Some(bucket) => bucket.upload(key, &files.paths[0]).await,
                None => Ok(target.folder.adopt(key, &files.paths[0]).await?),
            }
        });
        let counted = copies.buffer_unordered(TRANSFERS).try_fold(0, async |done, ()| {
            progress("copying the spool", done + 1, lacking.len());
            Ok(done + 1)
        });
        counted.await
    }
}
