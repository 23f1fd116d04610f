//! Whether the machines of `ssh` targets let us in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agentflow_crds::{NonLocal, TargetKind, Task};
use agentflow_hub::Environment;
use futures::{StreamExt, stream};

use super::Check;

const AT_ONCE: usize = 8;

#[derive(PartialEq)]
pub(super) struct Host {
    target: NonLocal,
    secret: BTreeMap<String, Vec<u8>>,
    dir: PathBuf,
}

impl Host {
    /// `dir` is the pipeline's, if that exists yet.
    pub(super) fn of(task: &Task, environment: &Environment, dir: Option<&Path>) -> Option<Self> {
        let target =
            task.target.non_local.as_deref().filter(|_| task.target.kind == Some(TargetKind::Ssh))?;
        Some(Self {
            target: NonLocal { remote_workdir: None, forward_credentials: None, ..target.clone() },
            secret: environment.target_secret(task),
            dir: dir.unwrap_or("/".as_ref()).into(),
        })
    }

    async fn check(&self) -> Check {
        match agentflow_worker::probe_ssh(&self.target, &self.secret, &self.dir).await {
            Ok(found) => Check::ok("ssh", found),
            Err(why) => Check::missing("ssh", &why, "see that `ssh` logs in there without asking anything"),
        }
    }
}

pub(super) async fn checks(hosts: &[Host]) -> Vec<Check> {
    stream::iter(hosts).map(Host::check).buffered(AT_ONCE).collect().await
}
