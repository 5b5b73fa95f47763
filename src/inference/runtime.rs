//! Installs and finds ONNX Runtime. The library comes from its makers' Python wheels, fetched by
//! `pip` so that a site's mirror and proxy apply, and pinned by digest.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};

use crate::config::user_dir;
use crate::failure::{AtPath, Failure, reported_as_failure};
use crate::progress::Progress;

pub const VERSION: &str = "1.24.1";

/// A build of the library. Each also holds the plain CPU provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Flavour {
    Cpu,
    Openvino,
    Cuda,
}

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum InstallError {
    #[error(
        "pip could not fetch {0}: {1}; install python3-pip, or fetch the wheel elsewhere and give it with --from"
    )]
    DownloadFailed(String, String),
    #[error(
        "{path} has SHA-256 {found}; the pinned wheel is {wanted} {VERSION} for cp311 on x86_64 Linux, with {pinned}"
    )]
    RuntimeDigestMismatch { path: PathBuf, found: String, wanted: &'static str, pinned: &'static str },
    #[error(
        "the pinned runtimes are for x86_64 Linux; see docs/inference.md for putting another build in place"
    )]
    UnsupportedPlatform,
}
reported_as_failure!(InstallError);

impl Flavour {
    /// The wheel's project and SHA-256.
    fn wheel(self) -> (&'static str, &'static str) {
        match self {
            Self::Cpu => ("onnxruntime", "1cabe71ca14dcfbf812d312aab0a704507ac909c137ee6e89e4908755d0fc60e"),
            Self::Openvino => {
                ("onnxruntime-openvino", "3007c803634cc69c6d52af1dea7ce729d9bb62b9a11070fd2f959119199007a8")
            }
            Self::Cuda => {
                ("onnxruntime-gpu", "ac4bfc90c376516b13d709764ab257e4e3d78639bf6a2ccfc826e9db4a5c7ddf")
            }
        }
    }

    fn folder(self, root: &Path) -> PathBuf {
        root.join(format!("{self}-{VERSION}"))
    }

    /// The library in `configured`, or else beside the program or in the user's folder.
    pub fn find(self, configured: Option<&Path>) -> Option<PathBuf> {
        let beside_program = std::env::current_exe().ok().map(|program| program.with_file_name("runtime"));
        let roots = match configured {
            Some(root) => vec![root.to_owned()],
            None => beside_program.into_iter().chain([default_root()]).collect(),
        };
        let library = |root: PathBuf| self.folder(&root).join(format!("libonnxruntime.so.{VERSION}"));
        roots.into_iter().map(library).find(|path| path.exists())
    }
}

pub fn default_root() -> PathBuf {
    user_dir().join("runtime")
}

/// Installs whole or not at all, and returns the folder. One that is there already is kept.
pub fn install(
    flavour: Flavour,
    wheel: Option<&Path>,
    root: &Path,
    progress: Progress,
) -> Result<PathBuf, Failure> {
    let folder = flavour.folder(root);
    if flavour.find(Some(root)).is_some() {
        return Ok(folder);
    }
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        return Err(InstallError::UnsupportedPlatform.into());
    }
    fs::create_dir_all(root).writing(root)?;
    let scratch = tempfile::tempdir_in(root).writing(root)?;
    progress("downloading", 0, 0);
    let wheel = wheel.map_or_else(|| download(flavour, scratch.path()), |wheel| Ok(wheel.to_owned()))?;
    let bytes = fs::read(&wheel).reading(&wheel)?;
    let ((wanted, pinned), found) = (flavour.wheel(), hex::encode(Sha256::digest(&bytes)));
    if found != pinned {
        return Err(InstallError::RuntimeDigestMismatch { path: wheel, found, wanted, pinned }.into());
    }
    let staged = scratch.path().join("unpacked");
    unpack(&bytes, &staged, progress).writing(&folder)?;
    fs::rename(staged, &folder).writing(&folder)?;
    Ok(folder)
}

fn download(flavour: Flavour, folder: &Path) -> Result<PathBuf, Failure> {
    let requirement = format!("{}=={VERSION}", flavour.wheel().0);
    let failed = |why: String| InstallError::DownloadFailed(requirement.clone(), why);
    // The libraries are the same for every Python, so one wheel is asked for whatever is here.
    let output = Command::new("python3")
        .args(["-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"])
        .args(["--python-version=3.11", "--implementation=cp", "--platform=manylinux_2_28_x86_64", "--dest"])
        .arg(folder)
        .arg(&requirement)
        .output()
        .map_err(|error| failed(format!("python3: {error}")))?;
    let wheel = fs::read_dir(folder).reading(folder)?.flatten().next().filter(|_| output.status.success());
    let last_line = || String::from_utf8_lossy(&output.stderr).lines().last().unwrap_or_default().to_owned();
    Ok(wheel.ok_or_else(|| failed(last_line()))?.path())
}

fn unpack(wheel: &[u8], folder: &Path, progress: Progress) -> io::Result<()> {
    fs::create_dir(folder)?;
    let mut archive = zip::ZipArchive::new(io::Cursor::new(wheel))?;
    let entries = archive.len();
    for index in 0..entries {
        progress("unpacking", index, entries);
        let mut entry = archive.by_index(index)?;
        let path = entry.enclosed_name().unwrap_or_default();
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_library = name.starts_with("lib") && name.contains(".so");
        if is_library || ["LICENSE", "ThirdPartyNotices.txt"].contains(&name) {
            let mut file = File::create(folder.join(name))?;
            io::copy(entry.by_ref(), &mut file)?;
            file.sync_all()?;
        }
    }
    Ok(())
}
