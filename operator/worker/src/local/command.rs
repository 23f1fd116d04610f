//! The commands of an attempt, and those that the built-in agent runs.

use std::fs::File;
use std::process::Stdio;

use agentflow_crds::ShellWrapper;
use tokio::process::Command;

use super::{PrivateFiles, Process, find_program, node_environment, working_dir, write_private};
use crate::TOKEN_VARIABLE;
use crate::attempt::Attempt;
use crate::processes::{ATTEMPT_VARIABLE, Family};

/// The script comes on stdin, so that it has no size limit and is in no argument list.
const BASH: [&str; 3] = ["bash", "-c", r#"read -rd ''; exec </dev/null 2>&1; eval -- "$REPLY""#];

const GIT_COUNT: &str = "GIT_CONFIG_COUNT";
/// A run that a git hook has started has these, and they would lead out of a private copy.
const GIT_PLACES: [&str; 5] =
    ["GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"];

impl Attempt {
    /// The value of [`ATTEMPT_VARIABLE`] in its processes.
    pub(crate) fn mark(&self) -> String {
        format!("{}/{}/{}", self.worker, self.launch.id.node, self.launch.id.attempt)
    }

    /// `words` in the node's directory, environment and shell, with piped output.
    pub(crate) fn command(&self, words: &[String]) -> Result<Command, String> {
        let words = self.in_shell(words)?;
        let (program, arguments) = words.split_first().ok_or("there is no program to run")?;
        let (dir, variables) = (working_dir(self)?, node_environment(self));
        let search_path = variables.get("PATH").cloned().or_else(|| std::env::var_os("PATH"));
        // The child would search too, but an `exec` that fails costs far more than a look.
        let found = search_path.and_then(|path| find_program(program, &path, &dir));
        let mut command = Command::new(found.unwrap_or_else(|| program.into()));
        command.arg0(program);
        self.copy.iter().flat_map(|_| GIT_PLACES).for_each(|name| _ = command.env_remove(name));
        command.args(arguments).env_remove(TOKEN_VARIABLE).envs(variables);
        command.env(ATTEMPT_VARIABLE, self.mark()).env("PWD", &dir).current_dir(dir).process_group(0);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(command)
    }

    pub(super) fn in_shell(&self, words: &[String]) -> Result<Vec<String>, String> {
        Ok(self.shell()?.map_or_else(|| words.to_vec(), |shell| shell.wrap(words)))
    }

    pub(super) fn shell(&self) -> Result<Option<ShellWrapper>, String> {
        ShellWrapper::of(&self.launch.task.target).map_err(|_| "the target's shell is not valid".into())
    }
}

impl Process {
    /// A bash script under the attempt's confinement, whose stderr goes to its stdout.
    pub(crate) fn confined(attempt: &Attempt, script: &str) -> Result<Self, String> {
        let mut command = attempt.command(&BASH.map(Into::into))?;
        attempt.confine(&mut command, None)?;
        if !attempt.launch.trusted {
            let count = node_environment(attempt).remove(GIT_COUNT).or_else(|| std::env::var_os(GIT_COUNT));
            command.envs(agentflow_agents::distrustful_git(count.as_ref().and_then(|it| it.to_str())));
        }
        let prompt = attempt.prompt_file();
        let files = PrivateFiles { prompt, runtime_dir: attempt.runtime_dir(), has_runtime_dir: false };
        let (dir, shell) = (working_dir(attempt)?, attempt.shell()?);
        let child = write_private(&files.prompt, script.as_bytes())
            .and_then(|()| command.stdin(File::open(&files.prompt)?).spawn())
            .map_err(|error| format!("cannot start bash: {error}"))?;
        Ok(Self { child, dir, mark: attempt.mark(), shell, _files: files })
    }

    pub(crate) fn family(&self) -> Family {
        Family::new(self.child.id(), &self.mark)
    }
}
