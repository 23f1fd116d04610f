//! Finds programs, and compares their versions with the tested ones.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use agentflow_agents::install_hint;
use agentflow_crds::Agent;
use agentflow_worker::find_program;
use tokio::process::Command;

use super::{Check, State};

const PATIENCE: Duration = Duration::from_mins(1);
/// How the archived Python program starts its version. Given a prompt, it exits 0 and calls no model.
const ARCHIVED_KIMI: &str = "kimi, version";

type Version = [u32; 3];

/// A program that is found on `PATH`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Program {
    pub name: &'static str,
    install: &'static str,
    tested: Option<Version>,
    /// The oldest Node.js that runs it, if it needs one.
    node: Option<Version>,
}

impl Program {
    pub(super) const GIT: Self = Self::plain("git", "install git and put it on PATH");
    const NODE: Self = Self::plain("node", "install Node.js and put node on PATH");

    const fn plain(name: &'static str, install: &'static str) -> Self {
        Self { name, install, tested: None, node: None }
    }

    /// The one that `agent` runs in.
    pub(super) fn of(agent: Agent) -> Option<Self> {
        let (name, tested, node) = match agent {
            Agent::Shell => ("bash", None, None),
            Agent::Python => ("python3", None, None),
            Agent::Codex => ("codex", Some([0, 177, 4]), None),
            Agent::Claude => ("claude", Some([2, 1, 358]), None),
            Agent::Pi => ("pi", Some([1, 11, 0]), Some([22, 19, 0])),
            Agent::Kimi => ("kimi", Some([2, 11, 1]), Some([24, 15, 0])),
            _ => return None,
        };
        Some(Self { name, install: install_hint(agent), tested, node })
    }

    pub(super) async fn check(self) -> Check {
        self.probe()
            .await
            .map_or_else(|why| Check::missing(self.name, &why, self.install), |it| self.judge(&it))
    }

    fn path(self) -> Option<PathBuf> {
        find_program(self.name, &std::env::var_os("PATH").unwrap_or_default(), Path::new(""))
    }

    async fn probe(self) -> Result<Found, String> {
        let path = self.path().ok_or("is not on PATH")?;
        let failed = |why: String| format!("`{} --version` {why}", path.display());
        let output = run(Command::new(&path).arg("--version")).await;
        let output = output.map_err(|error| failed(format!("failed: {error}")))?;
        if !output.status.success() {
            return Err(failed(format!("ended with {}", output.status)));
        }
        let said = String::from_utf8_lossy(&output.stdout);
        if said.starts_with(ARCHIVED_KIMI) {
            return Err(format!(
                "{} is the archived kimi-cli from PyPI, which calls no model; uninstall it, then {}",
                path.display(),
                self.install
            ));
        }
        Ok(Found { version: version_in(&said), path })
    }

    fn judge(self, found: &Found) -> Check {
        let check = Check::ok(self.name, found.to_string());
        match self.tested {
            Some(tested) if found.version != Some(tested) => {
                let tested = spelt(tested);
                let detail = format!("{found}, but agentflow is tested with {tested}");
                Check { detail, ..check }.warning(format!("if its nodes fail, install version {tested}"))
            }
            _ => check,
        }
    }

    /// Whether it would be run by the `node` on `PATH`. One that is not installed yet would be.
    fn uses_node(self) -> bool {
        const SHEBANG: &[u8] = b"#!/usr/bin/env node";
        let mut start = [0; SHEBANG.len()];
        let read = |path| File::open(path).and_then(|mut file| file.read_exact(&mut start));
        self.path().map(read).is_none_or(|read| read.is_ok() && start == SHEBANG)
    }
}

struct Found {
    path: PathBuf,
    version: Option<Version>,
}

impl std::fmt::Display for Found {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} at {}",
            self.version.map_or_else(|| "an unknown version".into(), spelt),
            self.path.display()
        )
    }
}

/// The checks of `programs`, and of Node.js if one of them needs it.
pub(super) async fn checks(programs: &[Program]) -> Vec<Check> {
    let mut checks = futures::future::join_all(programs.iter().map(|program| program.check())).await;
    let needs = programs.iter().filter(|it| it.uses_node()).filter_map(|it| Some((it.node?, it.name)));
    if let Some((oldest, user)) = needs.max() {
        let fix = format!("install Node.js {} or later, and then {user}", spelt(oldest));
        checks.push(match Program::NODE.probe().await {
            Ok(found) if found.version >= Some(oldest) => Check::ok("node", found.to_string()),
            Ok(found) => Check::missing("node", &format!("{found} is too old for {user}"), &fix),
            Err(why) => Check::missing("node", &why, &fix),
        });
    }
    checks
}

pub(super) async fn run(command: &mut Command) -> io::Result<Output> {
    tokio::time::timeout(PATIENCE, command.stdin(Stdio::null()).kill_on_drop(true).output()).await?
}

/// Whether the agent's program is there, and starts.
pub(crate) async fn is_installed(agent: Agent) -> bool {
    let Some(program) = Program::of(agent) else { return true };
    program.check().await.status != State::Missing
}

/// Looks for `name`, or for the program that was `chosen` in its place, and does not run it.
pub(super) fn on_path(name: &str, chosen: Option<&str>, fix: &str) -> Check {
    let wanted = chosen.unwrap_or(name);
    match find_program(wanted, &std::env::var_os("PATH").unwrap_or_default(), Path::new("/")) {
        Some(found) => Check::ok(name, format!("at {}", found.display())),
        None => Check::missing(name, &format!("{wanted} is not on PATH"), fix),
    }
}

/// The first three numbers with dots between them.
fn version_in(text: &str) -> Option<Version> {
    text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
        let mut numbers = word.split('.').map(|number| number.parse().ok());
        Some([numbers.next()??, numbers.next()??, numbers.next()??])
    })
}

fn spelt(version: Version) -> String {
    version.map(|number| number.to_string()).join(".")
}
