//! The node's own Postgres: the system's programs, run as a supervised child in `data_dir`.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};
use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, PgConnection};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::programs::{self, OLDEST_MAJOR};
use crate::failure::{AtPath, Failure, FileError, reported_as_failure};
use crate::spool::{Spool, create_private_dir, sync_dir};

pub(super) const ROLE: &str = "suvnode";
/// Recovery after a crash replays the log, which can take this long on a slow disk.
const START_TIMEOUT: Duration = Duration::from_mins(5);
const POLL: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum EmbeddedError {
    #[error(
        "no PostgreSQL server, {OLDEST_MAJOR} or newer, is installed; install one (`apt install postgresql`), or set database.url"
    )]
    PostgresMissing,
    #[error(
        "the database in {0} belongs to PostgreSQL {1}, which is not installed; install that version, and see docs/install.md for moving to a newer one"
    )]
    PostgresVersionMismatch(PathBuf, String),
    #[error(
        "the spool holds files and {0} holds no database; restore it, or move the spool aside to start afresh"
    )]
    DatabaseLost(PathBuf),
    #[error("Postgres did not start: {0}; see {1}")]
    PostgresFailed(String, PathBuf),
}
reported_as_failure!(EmbeddedError);

/// The folder `data_dir/postgres`, held open and named through its descriptor.
///
/// That name is short enough for a Unix socket however deep `data_dir` lies. And when the node is
/// root, the unprivileged server can use it without being let into the folders above.
#[derive(Clone)]
pub struct ClusterDir {
    path: PathBuf,
    descriptor: Arc<OwnedFd>,
}

impl ClusterDir {
    fn path(data_dir: &Path) -> PathBuf {
        data_dir.join("postgres")
    }

    pub(super) fn open(data_dir: &Path) -> Result<Option<Self>, FileError> {
        let path = Self::path(data_dir);
        match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            // A duplicate stays open across exec.
            folder => Ok(Some(Self {
                descriptor: nix::unistd::dup(folder.reading(&path)?).reading(&path)?.into(),
                path,
            })),
        }
    }

    pub(super) fn short_path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.descriptor.as_raw_fd()).into()
    }

    pub(super) fn connect_options(&self) -> PgConnectOptions {
        let options = PgConnectOptions::new_without_pgpass().socket(self.short_path()).port(5432);
        options.username(ROLE).database("postgres").ssl_mode(sqlx::postgres::PgSslMode::Disable)
    }
}

pub struct EmbeddedServer {
    cluster: ClusterDir,
    programs: PathBuf,
    /// Postgres refuses to run as root.
    user: Option<User>,
    child: Option<Child>,
}

impl EmbeddedServer {
    /// The cluster's major version, if there is one, and the folder of the programs that would run it.
    pub fn find(data_dir: &Path) -> Result<(Option<String>, PathBuf), EmbeddedError> {
        let path = ClusterDir::path(data_dir);
        let version =
            fs::read_to_string(path.join("data/PG_VERSION")).ok().map(|version| version.trim().to_owned());
        match (programs::find("initdb", version.as_deref()), version) {
            (Some(programs), version) => Ok((version, programs)),
            (None, Some(version)) => Err(EmbeddedError::PostgresVersionMismatch(path, version)),
            (None, None) => Err(EmbeddedError::PostgresMissing),
        }
    }

    /// The caller must hold the lock on `data_dir`. No new database is made beside a `spool` in use.
    pub async fn start(data_dir: &Path, spool: Option<&Spool>) -> Result<Self, Failure> {
        let (path, (version, programs)) = (ClusterDir::path(data_dir), Self::find(data_dir)?);
        if let (None, Some(spool)) = (&version, spool)
            && spool.holds_objects().await?
        {
            return Err(EmbeddedError::DatabaseLost(path).into());
        }
        create_private_dir(&path)?;
        let user = unprivileged_user(&path)?;
        let cluster = ClusterDir::open(data_dir)?.ok_or(EmbeddedError::DatabaseLost(path))?;
        let mut server = Self { cluster, programs, user, child: None };
        if version.is_none() {
            server.create_cluster().await?;
        }
        server.launch().await?;
        Ok(server)
    }

    fn log_path(&self) -> PathBuf {
        self.cluster.path.join("server.log")
    }

    fn failed(&self, why: impl ToString) -> Failure {
        EmbeddedError::PostgresFailed(why.to_string(), self.log_path()).into()
    }

    fn command(&self, program: &str) -> Result<Command, FileError> {
        let path = self.log_path();
        let log = File::options().create(true).append(true).open(&path).writing(&path)?;
        let mut command = Command::new(self.programs.join(program));
        command.env_clear().current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        // In its own group, it outlasts a Ctrl-C until the node has finished with it.
        command.process_group(0);
        if let Some(user) = &self.user {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        Ok(command)
    }

    /// Builds the cluster under another name, so that a crash cannot leave half of one.
    async fn create_cluster(&self) -> Result<(), Failure> {
        let name = format!("new-{}", uuid::Uuid::new_v4());
        let mut initdb = self.command("initdb")?;
        initdb.args(["--username", ROLE, "--auth=trust", "--encoding=UTF8", "--no-locale", "--pgdata"]);
        let status = initdb
            .arg(self.cluster.short_path().join(&name))
            .status()
            .await
            .map_err(|error| self.failed(error))?;
        if !status.success() {
            return Err(self.failed(format!("initdb ended with {status}")));
        }
        let folder = &self.cluster.path;
        Ok(fs::rename(folder.join(name), folder.join("data"))
            .and_then(|()| sync_dir(folder))
            .writing(folder)?)
    }

    async fn launch(&mut self) -> Result<(), Failure> {
        let deadline = Instant::now() + START_TIMEOUT;
        self.stop_orphans(deadline).await?;
        let folder = self.cluster.short_path();
        let mut postgres = self.command("postgres")?;
        postgres.arg("-D").arg(folder.join("data")).arg("-k").arg(&folder);
        // Terse, since the details of an error quote rows, and rows name patients.
        for setting in [
            "listen_addresses=",
            "port=5432",
            "fsync=on",
            "jit=off",
            "log_error_verbosity=terse",
            "log_min_error_statement=panic",
            "log_checkpoints=off",
        ] {
            postgres.args(["-c", setting]);
        }
        let mut child = postgres.spawn().map_err(|error| self.failed(error))?;
        loop {
            match (PgConnection::connect_with(&self.cluster.connect_options()).await, child.try_wait()) {
                (Ok(connection), _) => break drop(connection.close().await),
                (_, Ok(Some(status))) => return Err(self.failed(format!("it ended with {status}"))),
                (Err(error), _) if Instant::now() > deadline => return Err(self.failed(error)),
                _ => sleep(POLL).await,
            }
        }
        self.child = Some(child);
        Ok(())
    }

    /// A killed node leaves its server running, and a killed server leaves its backends. They are
    /// known by their program and working folder, since a recorded PID may be another's by now.
    async fn stop_orphans(&self, deadline: Instant) -> Result<(), Failure> {
        let data = self.cluster.path.join("data");
        let identity = |path: &Path| fs::metadata(path).ok().map(|folder| (folder.dev(), folder.ino()));
        let is_ours = |process: &Path| {
            fs::read_to_string(process.join("comm")).is_ok_and(|name| name.trim() == "postgres")
                && identity(&process.join("cwd")).is_some_and(|folder| Some(folder) == identity(&data))
        };
        loop {
            let processes = fs::read_dir("/proc")
                .reading(Path::new("/proc"))?
                .flatten()
                .filter(|entry| is_ours(&entry.path()));
            let orphans: Vec<_> = processes
                .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
                .map(Pid::from_raw)
                .collect();
            if orphans.is_empty() {
                break;
            }
            if Instant::now() > deadline {
                return Err(self.failed("an earlier server will not stop"));
            }
            // An immediate shutdown: what was committed is in the log.
            orphans.into_iter().for_each(|pid| _ = kill(pid, Signal::SIGQUIT));
            sleep(5 * POLL).await;
        }
        for stale in [data.join("postmaster.pid"), self.cluster.path.join(".s.PGSQL.5432.lock")] {
            drop(fs::remove_file(stale));
        }
        Ok(())
    }

    /// Restarts the server whenever it ends, and shuts it down cleanly on `stop`.
    pub async fn supervise(mut self, stop: CancellationToken) {
        loop {
            if let Some(child) = &mut self.child {
                if stop.run_until_cancelled(child.wait()).await.is_none() {
                    if let Some(pid) = child.id() {
                        _ = kill(Pid::from_raw(pid as i32), Signal::SIGINT);
                    }
                    return drop(child.wait().await);
                }
                tracing::error!("Postgres ended; starting it again");
                self.child = None;
            }
            if let Err(failure) = self.launch().await {
                tracing::error!("{failure}");
                if stop.run_until_cancelled(sleep(Duration::from_secs(2))).await.is_none() {
                    return;
                }
            }
        }
    }
}

/// For root, the user that owns the cluster's folder, which is first given to one if need be.
fn unprivileged_user(folder: &Path) -> Result<Option<User>, FileError> {
    if !Uid::effective().is_root() {
        return Ok(None);
    }
    let owner = Uid::from_raw(fs::metadata(folder).reading(folder)?.uid());
    let user = match owner.is_root() {
        true => ["suvnode", "postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok()?),
        false => User::from_uid(owner).ok().flatten(),
    };
    let user =
        user.ok_or_else(|| io::Error::other("there is no unprivileged user to own it")).writing(folder)?;
    nix::unistd::chown(folder, Some(user.uid), Some(user.gid)).writing(folder)?;
    Ok(Some(user))
}
