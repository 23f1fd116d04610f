//! Starts a node's program.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use agentflow_agents::{Context, Error, Fleet, Gateway, Launch, Session};
use agentflow_link::Urgency;
use tokio::process::{Child, Command};
use tokio::sync::{Mutex, Semaphore, watch};

use super::{PrivateFiles, Process, create_private_dir, node_environment, working_dir, write_private};
use crate::attempt::{Attempt, Exit, NOT_FOUND};
use crate::port::{MCP_PATH, Pass};
use crate::report::Transcript;

const PROBE_SECONDS: u32 = 60;

/// Each probe that this worker has run, with the shell around it, and whether the sandbox started.
static SANDBOXES: Mutex<BTreeMap<Vec<String>, bool>> = Mutex::const_new(BTreeMap::new());

/// The error is a message for people.
pub(crate) async fn start(
    attempt: &Attempt,
    pass: Option<&Pass>,
    session: Option<&Session>,
    prompt: &[u8],
    cancelled: &watch::Receiver<Option<Urgency>>,
) -> Result<Process, String> {
    let mut program = Program { attempt, pass, session, confined: false };
    if attempt.launch.task.agent.calls_model() {
        program.confined = !Box::pin(program.has_sandbox(cancelled)).await?;
    }
    program.spawn(&program.plan(agentflow_agents::launch)?, prompt).await
}

struct Program<'a> {
    attempt: &'a Attempt,
    pass: Option<&'a Pass>,
    session: Option<&'a Session>,
    confined: bool,
}

impl Program<'_> {
    /// False if the program relies on a sandbox of its own, and that cannot start here. Codex would then fail
    /// every command, and still exit with status 0.
    async fn has_sandbox(&self, cancelled: &watch::Receiver<Option<Urgency>>) -> Result<bool, String> {
        let Some(probe) = self.plan(agentflow_agents::sandbox_probe)? else { return Ok(true) };
        let (mut known, words) = (SANDBOXES.lock().await, self.attempt.in_shell(&probe.command)?);
        if let Some(&starts) = known.get(&words) {
            return Ok(starts);
        }
        let mut aside =
            Attempt { transcript: Arc::new(Transcript::new(&self.attempt.scratch)), ..self.attempt.clone() };
        Arc::make_mut(&mut aside.launch.task).timeout_seconds = PROBE_SECONDS;
        Ok(match self.spawn(&probe, b"").await?.supervise(&aside, cancelled.clone()).await {
            // The launch itself will fail, and say why.
            Exit::Code(NOT_FOUND) | Exit::Cancelled => true,
            Exit::Code(code) => *known.entry(words).or_insert(code == 0),
            _ => false,
        })
    }

    fn plan<T>(&self, make: fn(&Context<'_>) -> Result<T, Error>) -> Result<T, String> {
        let (attempt, launch) = (self.attempt, &self.attempt.launch);
        let (env, dir) = (node_environment(attempt), working_dir(attempt)?);
        let real_dir = launch.task.agent.calls_model().then(|| fs::canonicalize(&dir).ok()).flatten();
        let gateway = self.pass.zip(launch.access.as_ref());
        let member = launch.member.as_ref().filter(|_| launch.task.agent.calls_model());
        let server =
            self.pass.map(|pass| (format!("{}{MCP_PATH}", pass.origin), format!("Bearer {}", pass.token)));
        let context = Context {
            fleet: member.zip(server.as_ref()).map(|(member, (url, authorization))| Fleet {
                member,
                url,
                authorization,
            }),
            session: self.session,
            task: &launch.task,
            gateway: gateway.map(|(pass, access)| Gateway {
                origin: &pass.origin,
                token: &pass.token,
                access,
            }),
            trusted: launch.trusted && !launch.has_guests,
            confined: self.confined,
            env: &|name| env.get(name).cloned().or_else(|| std::env::var_os(name))?.into_string().ok(),
            declared: &env.keys().map(String::as_str).collect::<Vec<_>>(),
            dir: real_dir.as_ref().unwrap_or(&dir),
            runtime_dir: &attempt.runtime_dir(),
            prompt_file: &attempt.prompt_file(),
        };
        make(&context).map_err(|error| error.to_string())
    }

    async fn spawn(&self, launch: &Launch, prompt: &[u8]) -> Result<Process, String> {
        let attempt = self.attempt;
        let has_runtime_dir = attempt.launch.task.agent.calls_model() || !launch.files.is_empty();
        let mut files = PrivateFiles {
            prompt: attempt.prompt_file(),
            runtime_dir: attempt.runtime_dir(),
            has_runtime_dir,
        };
        files
            .fill(launch, prompt)
            .map_err(|error| format!("cannot write in {}: {error}", attempt.scratch.display()))?;
        files.has_runtime_dir &= !attempt.keeps_home();
        let mut command = attempt.command(&launch.command)?;
        for (name, value) in &launch.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if self.confined {
            let agent = attempt.launch.task.agent;
            attempt.confine(&mut command, launch.state_dir.as_deref()).map_err(|cause| {
                format!("{agent}'s own sandbox cannot start here, as it needs user namespaces, and {cause}")
            })?;
        }
        let stdin = if launch.prompt_on_stdin {
            File::open(&files.prompt).map(Stdio::from)
        } else {
            Ok(Stdio::null())
        };
        let (dir, shell) = (working_dir(attempt)?, attempt.shell()?);
        let program = PathBuf::from(command.as_std().get_program());
        let unstarted = |error| self.unstarted(&program, &error, shell.is_some());
        command.stdin(stdin.map_err(unstarted)?);
        let child = spawn_aside(command).await.map_err(unstarted)?;
        Ok(Process { child, dir, mark: attempt.mark(), shell, _files: files })
    }

    fn unstarted(&self, program: &Path, error: &io::Error, is_shell: bool) -> String {
        let program = program.display();
        match error.kind() {
            ErrorKind::NotFound if !is_shell => {
                let place = if self.attempt.launch.guest.is_some() { " in the target's image" } else { "" };
                format!(
                    "`{program}` was not found{place}; {}",
                    agentflow_agents::install_hint(self.attempt.launch.task.agent)
                )
            }
            ErrorKind::ArgumentListTooLong => {
                format!("cannot start `{program}`: an argument or an environment variable is over 128 KiB")
            }
            _ => format!("cannot start `{program}`: {error}"),
        }
    }
}

/// A thread stands still until its child has a processor and has become its program, so a few take turns at that.
async fn spawn_aside(mut command: Command) -> io::Result<Child> {
    static THREADS: Semaphore = Semaphore::const_new(8);
    let _turn = THREADS.acquire().await;
    tokio::task::spawn_blocking(move || command.spawn()).await?
}

impl PrivateFiles {
    fn fill(&self, launch: &Launch, prompt: &[u8]) -> io::Result<()> {
        if self.has_runtime_dir {
            create_private_dir(&self.runtime_dir)?;
        }
        for (name, text) in &launch.files {
            write_private(&self.runtime_dir.join(name), text.as_bytes())?;
        }
        for target in &launch.links {
            let link = self.runtime_dir.join(target.file_name().unwrap_or_default());
            // A lead's earlier round has made it.
            if link.symlink_metadata().is_err() {
                std::os::unix::fs::symlink(target, link)?;
            }
        }
        match &launch.preamble {
            Some(text) => write_private(&self.prompt, &[text.as_bytes(), b"\n\n", prompt].concat()),
            None => write_private(&self.prompt, prompt),
        }
    }
}
