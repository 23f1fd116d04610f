//! A local worker's two processes.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use agentflow_hub::WorkerId;
use agentflow_hub::durable::{self, At};
use agentflow_worker::{Config, Dial};
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;

use crate::caller::Limits;
use crate::{Home, socket};

/// The keeper's last line starts with this, once it has cleaned up.
pub(crate) const FAREWELL: &str = "the worker ended with";

/// What the host tells a worker that it starts.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub(crate) limits: Limits,
    /// The run's own directory, when the spec has a `workspace`.
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) checkout: Option<Checkout>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Checkout {
    pub(crate) url: String,
    pub(crate) reference: Option<String>,
    /// A directory of the Secret's keys, which the worker removes before any node runs.
    pub(crate) credentials: Option<PathBuf>,
}

impl Assignment {
    pub(crate) fn path(home: &Home, worker: &WorkerId) -> PathBuf {
        home.workers(&worker.run).join(format!("{worker}.json"))
    }

    /// Makes the workspace the current directory, and returns its commit.
    fn enter(self) -> io::Result<Option<String>> {
        let Some(dir) = self.workspace else { return Ok(None) };
        durable::create_dir(dir.parent().filter(|_| self.checkout.is_some()).unwrap_or(&dir))?;
        let commit = self.checkout.map(|Checkout { url, reference, credentials }| {
            let commit = agentflow_worker::checkout(&url, reference.as_deref(), credentials.as_deref(), &dir);
            credentials.map(fs::remove_dir_all).transpose()?;
            commit.map_err(io::Error::other)
        });
        let commit = commit.transpose()?;
        std::env::set_current_dir(&dir).at(&dir).map(|()| commit)
    }
}

/// Runs the worker as its child.
pub fn run_keeper(home: &Home, worker: &WorkerId) -> io::Result<()> {
    _ = rustix::process::setsid();
    let mut command = crate::own_program();
    let status =
        agentflow_worker::keep(command.args(["local", "worker"]).arg(home.path()).arg(worker.to_string()))?;
    agentflow_worker::remove_containers_of(&worker.to_string(), &home.workers(&worker.run));
    agentflow_worker::disarm_repositories(&home.workers(&worker.run));
    agentflow_worker::remove_machines_of(&worker.to_string(), &home.workers(&worker.run));
    writeln!(io::stdout(), "{FAREWELL} {status}")
}

/// Works for whichever host serves `home`.
pub async fn run_worker(home: Home, worker: &WorkerId) -> io::Result<()> {
    let assignment: Assignment = durable::read_json(&Assignment::path(&home, worker))?;
    assignment.limits.adopt();
    let (scratch, commit) = (home.workers(&worker.run), assignment.enter()?);
    let machine = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let config = Config {
        id: worker.to_string(),
        scratch: scratch.clone(),
        private_dir: Some(home.path().into()),
        token: None,
        commit,
        ephemeral_workspace: false,
        installation: format!("{}:{}", machine.trim(), home.path().display()),
        pod: None,
    };
    agentflow_worker::serve(config, Host { home, scratch }).await
}

struct Host {
    home: Home,
    scratch: PathBuf,
}

impl Dial for Host {
    type Io = UnixStream;

    async fn dial(&self) -> io::Result<Option<UnixStream>> {
        if !self.scratch.exists() {
            return Err(io::Error::other("the store was deleted"));
        }
        Ok(socket::connect(&self.home.link_socket()).await.ok())
    }
}
