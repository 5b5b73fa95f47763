//! Starts a node, sends it images and reads its jobs, as users do.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use suvnode::config::Config;
use suvnode::dicom::{DataSet, DicomFile, Syntax, tags};
use suvnode::dimse::{Association, Client, DimseError, Peer, Proposal, Status};
use suvnode::jobs::Database;
use tempfile::TempDir;

use crate::fixtures::{SUVNODE, stderr, suvnode, uid};

pub const QUICK: &str = "[timing]\nquiet = '300ms'\nquiet_if_unsure = '1s'\nwait_for_missing = '2s'\n";
const PATIENCE: Duration = Duration::from_mins(2);

/// A port that stays free while its server is down, since the kernel hands out only higher ones.
pub fn reserve_port() -> u16 {
    use std::sync::atomic::{AtomicU16, Ordering};
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 12_000 + (std::process::id() % 100) as u16 * 200;
    let mut ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub async fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub async fn pause(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
}

pub fn signal(pid: u32, signal: Signal) {
    _ = kill(Pid::from_raw(pid as i32), signal);
}

pub struct Node {
    pub dir: TempDir,
    pub peer: Peer,
    process: Option<Child>,
}

impl Node {
    /// `settings` follow the `[dicom]` table's own keys.
    pub async fn start(settings: &str) -> Self {
        let peer = format!("SUVNODE@127.0.0.1:{}", reserve_port()).parse().unwrap();
        let mut node = Self { dir: TempDir::new().unwrap(), peer, process: None };
        node.restart(settings).await;
        node
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub async fn restart(&mut self, settings: &str) {
        self.stop(Signal::SIGTERM);
        let config =
            format!("data_dir = 'data'\n[dicom]\nlisten = '127.0.0.1:{}'\n{settings}", self.peer.port);
        fs::write(self.path("suvnode.toml"), config).unwrap();
        let starts = self.log().matches("ready: DICOM").count();
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut process = Command::new(SUVNODE)
            .arg("serve")
            .arg("--config")
            .arg(self.path("suvnode.toml"))
            .stderr(log)
            .spawn()
            .unwrap();
        let ended = until("the node", || match process.try_wait().unwrap() {
            None => (self.log().matches("ready: DICOM").count() > starts).then_some(None),
            ended => Some(ended),
        });
        let ended = ended.await;
        self.process = Some(process);
        assert_eq!(ended, None, "{}", self.log());
    }

    pub fn stop(&mut self, how: Signal) {
        if let Some(mut process) = self.process.take() {
            signal(process.id(), how);
            process.wait().unwrap();
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub fn postgres_pid(&self) -> Option<u32> {
        fs::read_to_string(self.path("data/postgres/data/postmaster.pid")).ok()?.lines().next()?.parse().ok()
    }

    pub fn worker_pid(&self) -> Option<u32> {
        let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let mut workers = processes.filter(|process| {
            fs::read(process.join("cmdline")).is_ok_and(|line| line.ends_with(b"\0worker\0"))
        });
        let own = workers.find(|process| status_field(process, "PPid") == Some(self.pid().into()))?;
        own.file_name()?.to_str()?.parse().ok()
    }

    pub fn peak_memory_mib(&self) -> u64 {
        status_field(Path::new(&format!("/proc/{}", self.pid())), "VmHWM").unwrap() / 1024
    }

    pub async fn database(&self) -> Database {
        Database::connect(&Config::load(Some(&self.path("suvnode.toml"))).unwrap()).await.unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Output {
        suvnode(&[arguments, &["--config", self.path("suvnode.toml").to_str().unwrap()]].concat())
    }

    pub fn json(&self, arguments: &[&str]) -> Value {
        let output = self.command(&[arguments, &["--json"]].concat());
        assert!(output.status.success(), "{}", stderr(&output));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// The newest first; none while the database is away.
    pub fn jobs(&self) -> Vec<Value> {
        serde_json::from_slice(&self.command(&["jobs", "list", "--json"]).stdout).unwrap_or_default()
    }

    pub fn states(&self) -> Vec<String> {
        self.jobs().iter().map(|job| job["state"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits until the jobs, the newest first, are in these states, and shows the newest.
    pub async fn reaches(&self, states: &[&str]) -> Value {
        until(&format!("{states:?}"), || (self.states() == states).then_some(())).await;
        self.json(&["jobs", "show", &self.jobs()[0]["id"].to_string()])
    }

    pub async fn send(&self, images: &[DataSet]) {
        send_and_keep_open(&self.peer, images).await.release().await;
    }

    pub async fn status_of(&self, image: &DataSet) -> Status {
        let file = DicomFile::new(image, Syntax::Explicit);
        let mut association = open(&self.peer, std::slice::from_ref(&file)).await.unwrap();
        let status = association.store(&file).await.unwrap();
        association.release().await;
        status
    }

    pub fn spool_files(&self) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.path("data/spool")).min_depth(2).into_iter().flatten();
        entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
    }

    pub fn spooled(&self) -> Vec<(PathBuf, DicomFile)> {
        let read =
            |path: PathBuf| Some((DicomFile::read(&path).ok()?.ok()?, path)).map(|(file, path)| (path, file));
        self.spool_files().into_iter().filter_map(read).collect()
    }

    /// Makes whatever opens this image's file hang, as a dead disk would.
    pub fn jam(&self, image: &DataSet) {
        let (path, _) = self
            .spooled()
            .into_iter()
            .find(|(_, file)| file.meta.sop_uid == uid(image, tags::SOP_INSTANCE_UID))
            .unwrap();
        fs::remove_file(&path).unwrap();
        nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}\n{:#?}",
                self.log(),
                self.jobs().iter().take(5).map(Value::to_string).collect::<Vec<_>>()
            );
        }
        self.stop(Signal::SIGTERM);
    }
}

pub fn status_field(process: &Path, name: &str) -> Option<u64> {
    let status = fs::read_to_string(process.join("status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().nth(1)?.parse().ok())
}

pub fn files(images: &[DataSet]) -> Vec<DicomFile> {
    images.iter().map(|image| DicomFile::new(image, Syntax::Explicit)).collect()
}

pub async fn open(peer: &Peer, files: &[DicomFile]) -> Result<Association, DimseError> {
    Client::default().open(peer, &Proposal::for_files(files.iter().map(|file| &file.meta))).await
}

pub async fn send_and_keep_open(peer: &Peer, images: &[DataSet]) -> Association {
    let files = files(images);
    let mut association = open(peer, &files).await.unwrap();
    for file in &files {
        assert_eq!(association.store(file).await.unwrap(), Status::SUCCESS);
    }
    association
}
