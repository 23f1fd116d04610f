//! What a launch is made from.

use std::path::{Path, PathBuf};

use agentflow_crds::{Provider, RepoInstructions, Task};
use agentflow_link::Access;

use crate::{Error, Fleet, Session};

/// What a launch is made from.
pub struct Context<'a> {
    /// The node.
    pub task: &'a Task,
    /// Where its model calls go. Without it, an agent is left to its own login.
    pub gateway: Option<Gateway<'a>>,
    /// Its part in a fleet.
    pub fleet: Option<Fleet<'a>>,
    /// A conversation that is to go on. `runtime_dir` is that of its last launch.
    pub session: Option<&'a Session>,
    /// Whether the workspace's files may configure the agent.
    pub trusted: bool,
    /// Whether the worker confines the whole program, in place of a sandbox of its own.
    pub confined: bool,
    /// A variable as the program would see it: the node's `env` over the provider's, over `envFrom`, over
    /// the caller's environment. The worker sets all of those itself.
    pub env: &'a dyn Fn(&str) -> Option<String>,
    /// The variables that the manifest sets, unlike those that the program merely inherits.
    pub declared: &'a [&'a str],
    /// Where the program runs, without symbolic links.
    pub dir: &'a Path,
    /// A private directory, mode 0700. It exists only if the launch has files, and ends with the attempt.
    pub runtime_dir: &'a Path,
    /// Holds the rendered prompt or script.
    pub prompt_file: &'a Path,
}

/// The worker's loopback port, as one attempt may use it.
#[derive(Clone, Copy)]
pub struct Gateway<'a> {
    /// Such as `http://127.0.0.1:4000`. Each dialect's path lies below it.
    pub origin: &'a str,
    /// Stands for a key, as a bearer token or in `x-api-key`, until the attempt ends.
    pub token: &'a str,
    /// What the model behind it speaks and takes.
    pub access: &'a Access,
}

impl Gateway<'_> {
    /// The address as OpenAI's clients take it. Anthropic's take the origin.
    pub(crate) fn versioned(&self) -> String {
        format!("{}/v1", self.origin)
    }
}

impl Context<'_> {
    /// Whether the agent loads the repository's instructions and skills.
    pub(crate) fn reads_repository(&self) -> bool {
        self.trusted && self.task.repo_instructions_mode == RepoInstructions::Inherit
    }

    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        (self.env)(name).filter(|value| !value.is_empty())
    }

    pub(crate) fn declares(&self, name: &str) -> bool {
        self.declared.contains(&name) && self.variable(name).is_some()
    }

    /// Refuses a manifest that sets a variable which the launch has to replace.
    pub(crate) fn refuse_declared(&self, name: &'static str) -> Result<(), Error> {
        if self.declares(name) { Err(Error::Conflict(name)) } else { Ok(()) }
    }

    pub(crate) fn user_home(&self) -> Option<PathBuf> {
        self.variable("HOME").map(PathBuf::from)
    }

    /// Where the user keeps a program's settings: the directory that `variable` names, or `usual` in their home.
    pub(crate) fn settings_dir(&self, variable: &str, usual: &str) -> Option<PathBuf> {
        self.variable(variable).map(|dir| self.dir.join(dir)).or_else(|| Some(self.user_home()?.join(usual)))
    }

    /// For a program that has no default model at an address of ours.
    pub(crate) fn required_model(&self) -> Result<&str, Error> {
        let scripted = self.task.provider.as_ref().is_some_and(Provider::is_script).then_some("script");
        self.task.model.as_deref().or(scripted).ok_or(Error::NoModel(self.task.agent))
    }

    /// How long a program waits for a reply to begin. The gateway may hold a call for the whole attempt.
    pub(crate) fn patience_ms(&self) -> u32 {
        self.task.timeout_seconds.saturating_mul(1000).min(i32::MAX.unsigned_abs())
    }
}
