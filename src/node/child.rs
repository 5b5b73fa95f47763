//! The node's side of its child processes. Whatever runs native code runs in one, so that a crash
//! costs a try and never the listener.
//!
//! The worker talks over a socket on its standard input, where no library prints: frames of a
//! 64-bit length and JSON. A job gets progress frames, its reply, and after a success one frame for
//! each result file.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use super::NodeError;
use crate::config;
use crate::failure::Failure;
use crate::inference::ProviderReport;
use crate::jobs::JobProgress;
use crate::results::{Report, ResultFile, Revision};
use crate::scan::suv::Corrections;
use crate::study::{Choice, StudyFile};

#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub inference: config::Inference,
    pub results: config::Results,
    pub models_dir: PathBuf,
    /// Each rule's recipes.
    pub recipes: Vec<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub files: Vec<StudyFile>,
    pub choice: Choice,
    pub corrections: Corrections,
    pub revision: Revision,
}

pub type Reply = Result<(Report, Vec<ResultFile>), Failure>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Ready {
    pub provider: ProviderReport,
    pub models: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    Progress(JobProgress),
    Reply(Box<Reply>),
}

/// The node's handle on a worker, which is killed when this is dropped.
pub struct Process {
    pub setup: Setup,
    pub ready: Ready,
    link: Link,
}

struct Link {
    child: Child,
    socket: tokio::net::UnixStream,
}

fn this_program(subcommand: &str) -> Command {
    // After an upgrade the path leads to another version; the kernel still has this one.
    let path = std::env::current_exe().ok().filter(|path| path.exists());
    let mut command = Command::new(path.unwrap_or_else(|| PathBuf::from("/proc/self/exe")));
    command.arg(subcommand).process_group(0).kill_on_drop(true);
    command
}

fn crashed(why: impl ToString) -> NodeError {
    NodeError::WorkerCrashed(why.to_string())
}

impl Process {
    /// Returns once the worker has checked every recipe and warmed up its models.
    pub async fn start(setup: Setup) -> Result<Self, Failure> {
        let mut link = Link::spawn().map_err(crashed)?;
        match async { link.send(&setup).await.and(link.receive::<Result<_, Failure>>().await) }.await {
            Ok(ready) => Ok(Self { setup, ready: ready?, link }),
            Err(error) => Err(link.post_mortem(error).await.into()),
        }
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.link.child.try_wait(), Ok(None))
    }

    pub async fn run(
        &mut self,
        request: &Request,
        on_progress: impl Fn(JobProgress),
    ) -> Result<Reply, NodeError> {
        let link = &mut self.link;
        let running = async {
            link.send(request).await?;
            let mut reply = loop {
                match link.receive().await? {
                    Message::Progress(progress) => on_progress(progress),
                    Message::Reply(reply) => break *reply,
                }
            };
            for file in reply.iter_mut().flat_map(|(_, files)| files) {
                file.bytes = link.read_frame().await?;
            }
            Ok(reply)
        };
        match running.await {
            Ok(reply) => Ok(reply),
            Err(error) => Err(link.post_mortem(error).await),
        }
    }
}

impl Link {
    fn spawn() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let child = this_program("worker").stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).spawn()?;
        Ok(Self { child, socket: tokio::net::UnixStream::from_std(socket)? })
    }

    async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.socket.write_all(&frame(&serde_json::to_vec(message)?)).await
    }

    async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.read_frame().await?)?)
    }

    async fn read_frame(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.socket.read_u64().await? as usize];
        self.socket.read_exact(&mut bytes).await?;
        Ok(bytes)
    }

    async fn post_mortem(&mut self, error: io::Error) -> NodeError {
        match tokio::time::timeout(std::time::Duration::from_secs(2), self.child.wait()).await {
            Ok(Ok(status)) => crashed(status),
            _ => crashed(error),
        }
    }
}

pub fn frame(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u64).to_be_bytes(), bytes].concat()
}

/// How two files with one UID differ, if they do. A file that crashes its decoder differs.
pub async fn compare(uid: &str, first: &Path, second: &Path) -> Result<Option<Failure>, NodeError> {
    let output =
        this_program("compare").arg("--").arg(uid).args([first, second]).output().await.map_err(crashed)?;
    Ok(serde_json::from_slice(&output.stdout).unwrap_or_else(|_| Some(crashed(output.status).into())))
}
