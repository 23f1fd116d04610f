//! The `local` target: a child process of the worker.

mod command;
mod program;
mod search_path;
mod supervise;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use agentflow_crds::ShellWrapper;
use tokio::process::Child;

pub(crate) use self::program::start;
pub use self::search_path::find_program;
use crate::attempt::Attempt;

/// A started program.
pub(crate) struct Process {
    child: Child,
    /// Its working directory.
    pub(crate) dir: PathBuf,
    /// The value of [`ATTEMPT_VARIABLE`](crate::processes::ATTEMPT_VARIABLE), by which its orphans are known.
    mark: String,
    shell: Option<ShellWrapper>,
    _files: PrivateFiles,
}

/// The prompt and the agent's settings, which last as long as the attempt.
struct PrivateFiles {
    prompt: PathBuf,
    runtime_dir: PathBuf,
    has_runtime_dir: bool,
}

impl Drop for PrivateFiles {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.prompt);
        if self.has_runtime_dir {
            _ = fs::remove_dir_all(&self.runtime_dir);
        }
    }
}

pub(crate) fn expand_home(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

pub(crate) fn working_dir(attempt: &Attempt) -> Result<PathBuf, String> {
    let cwd = attempt.launch.task.target.cwd.as_deref().unwrap_or(".");
    let dir: PathBuf = attempt.pipeline_dir().join(expand_home(cwd)).components().collect();
    let dir = attempt.copy.as_ref().map_or(Ok(dir), |copy| copy.counterpart(&expand_home(cwd)))?;
    let ready = attempt.suspect().create_dir_all(&dir);
    ready
        .and_then(|()| std::path::absolute(&dir))
        .map_err(|error| format!("cannot use {}: {error}", dir.display()))
}

/// What the node adds to the worker's environment.
pub(crate) fn node_environment(attempt: &Attempt) -> BTreeMap<String, OsString> {
    let task = &attempt.launch.task;
    let provider =
        task.provider.iter().filter(|_| task.agent.calls_model()).flat_map(|it| it.env.iter().flatten());
    let written = provider.chain(&task.env).map(|(name, value)| (name.clone(), value.into()));
    let referenced =
        attempt.launch.env_from.iter().map(|(name, value)| (name.clone(), OsString::from_vec(value.clone())));
    let mut all: BTreeMap<_, _> = referenced.chain(written).collect();
    all.extend(attempt.scratchboard().map(|path| (crate::scratchboard::VARIABLE.into(), path.into())));
    // That is where the bash is for an image that has none.
    if let Some((path, guest)) = all.get_mut("PATH").zip(attempt.launch.guest.as_ref()) {
        path.push(format!(":{}/bin", guest.app_dir));
    }
    all
}

pub(crate) fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

pub(crate) fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let create = || OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
    let mut file = create().or_else(|error| match (error.kind(), path.parent()) {
        (ErrorKind::NotFound, Some(dir)) => create_private_dir(dir).and_then(|()| create()),
        _ => Err(error),
    })?;
    file.write_all(bytes)
}
