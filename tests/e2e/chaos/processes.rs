//! The processes of one lab's store, or of the tests' own cluster, and no others.

use std::fs;
use std::os::fd::OwnedFd;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::support::{Lab, PROGRAM, eventually, is_alive};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Command,
    /// The host or the operator.
    Hub,
    Keeper,
    Worker,
    Node,
}

#[derive(Debug)]
pub(super) struct Process {
    pub(super) pid: i32,
    pub(super) role: Role,
    /// The run that it works for.
    pub(super) run: Option<String>,
    /// A signal sent through this cannot reach a later process with the same pid.
    handle: OwnedFd,
}

impl Process {
    fn read(lab: &Lab, pid: i32) -> Option<Self> {
        let handle = pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?;
        let read = |file| {
            String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into()
        };
        let (line, environment): (String, String) = (read("cmdline"), read("environ"));
        let variable = |name| environment.split('\0').find_map(|entry| entry.strip_prefix(name));
        let (words, home): (Vec<_>, _) = (line.split('\0').collect(), lab.home());
        let is_own = variable("AGENTFLOW_HOME=") == home.to_str();
        // `hack/cluster` has a pid namespace of its own, and a lab that is disturbed is alone in it.
        let in_cluster = lab.tenant.is_some();
        let (role, worker) = match words[..] {
            [_, "local", "host", path, ..] if Some(path) == home.to_str() => (Role::Hub, None),
            [_, "local", "keeper", _, id, ..] if is_own => (Role::Keeper, Some(id)),
            [_, "local", "worker", _, id, ..] if is_own => (Role::Worker, Some(id)),
            ["agentflow", "operator", ..] if in_cluster => (Role::Hub, None),
            ["agentflow", "pod", "keeper", id, ..] if in_cluster => (Role::Keeper, id.strip_prefix("--id=")),
            ["agentflow", "pod", "worker", id, ..] if in_cluster => (Role::Worker, id.strip_prefix("--id=")),
            [PROGRAM, ..] if is_own => (Role::Command, None),
            _ if is_own || in_cluster => (Role::Node, Some(variable("AGENTFLOW_ATTEMPT=")?)),
            _ => return None,
        };
        Some(Self { pid, role, run: worker.map(|id| run_of(id).into()), handle })
    }

    /// False if it had ended by itself.
    pub(super) fn kill(&self) -> bool {
        pidfd_send_signal(&self.handle, Signal::KILL).is_ok()
    }
}

/// The run in a worker's id, or in an attempt's mark.
pub(super) fn run_of(mark: &str) -> &str {
    mark.split_once("-w").unwrap().0
}

pub(super) fn all(lab: &Lab) -> Vec<Process> {
    pids().filter_map(|pid| Process::read(lab, pid)).collect()
}

pub(super) fn pids() -> impl Iterator<Item = i32> {
    fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// The one host or operator.
pub(super) fn hub(lab: &Lab) -> Process {
    let mut hubs = Vec::new();
    eventually("one hub", || {
        hubs = all(lab).into_iter().filter(|process| process.role == Role::Hub).collect();
        hubs.len() == 1
    });
    hubs.remove(0)
}

pub(super) fn kill_hub(lab: &Lab) {
    let hub = hub(lab);
    hub.kill();
    eventually("the hub to die", || !is_alive(hub.pid));
}
