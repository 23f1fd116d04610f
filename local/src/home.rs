//! The layout of the file store.

use std::path::{Path, PathBuf};
use std::{env, io};

use agentflow_hub::{RunId, Runs};

/// The directory of the file store.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl From<PathBuf> for Home {
    fn from(path: PathBuf) -> Self {
        Self(path)
    }
}

impl Home {
    /// `AGENTFLOW_HOME`, or else `agentflow` in the user's state directory. A later release's is refused.
    pub fn from_env() -> io::Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let state = || variable("XDG_STATE_HOME").or_else(|| Some(env::home_dir()?.join(".local/state")));
        let path = variable("AGENTFLOW_HOME").or_else(|| Some(state()?.join("agentflow")));
        let path = std::path::absolute(
            path.ok_or_else(|| io::Error::other("there is no home directory; set AGENTFLOW_HOME"))?,
        )?;
        Runs::check_format(&path).map(|()| Self(path))
    }

    /// The directory itself.
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn limits_file(&self) -> PathBuf {
        self.0.join("limits.json")
    }

    pub(crate) fn resources(&self) -> PathBuf {
        self.0.join("resources")
    }

    /// The workspaces of an object's runs, each under its sequence number.
    pub(crate) fn workspaces(&self, uid: &str) -> PathBuf {
        self.0.join("workspaces").join(uid)
    }

    /// The environments of requests that have not had their answer.
    pub(crate) fn callers(&self) -> PathBuf {
        self.0.join("callers")
    }

    pub(crate) fn agendas(&self) -> PathBuf {
        self.0.join("agendas")
    }

    /// What the runs of a triggered object keep of the environment that applied it.
    pub(crate) fn standing_caller(&self, uid: &str) -> PathBuf {
        self.agendas().join(format!("{uid}.caller"))
    }

    /// Says where the host listens for webhooks.
    pub(crate) fn webhook_address(&self) -> PathBuf {
        self.0.join("webhook-address")
    }

    /// The records of what ended runs could not remove from AWS.
    pub(crate) fn machines(&self) -> PathBuf {
        self.0.join("machines")
    }

    /// The scratch space and worker logs of a live run.
    pub(crate) fn workers(&self, run: &RunId) -> PathBuf {
        self.0.join("workers").join(run.to_string())
    }

    /// Private, because whoever reaches a socket can run commands as the user.
    pub(crate) fn host(&self) -> PathBuf {
        self.0.join("host")
    }

    pub(crate) fn host_lock(&self) -> PathBuf {
        self.host().join("lock")
    }

    pub(crate) fn host_log(&self) -> PathBuf {
        self.host().join("log")
    }

    /// A host that stops in order removes it, so it also tells of a crash.
    pub(crate) fn api_socket(&self) -> PathBuf {
        self.host().join("api.sock")
    }

    pub(crate) fn link_socket(&self) -> PathBuf {
        self.host().join("link.sock")
    }
}
