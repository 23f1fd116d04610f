//! Node in, launch out.

use std::path::{Path, PathBuf};

use agentflow_crds::{Agent, ShellWrapper, Task};

use crate::{Context, Error, claude, codex, environment, kimi, pi, python, shell};

/// How to start one attempt. It has no `Debug`, because `env` and `files` hold secrets.
#[derive(Clone, Default)]
pub struct Launch {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Laid over the environment of [`Context::env`]. `None` removes a variable.
    pub env: Vec<(String, Option<String>)>,
    /// Files to write, mode 0600, directly in [`Context::runtime_dir`].
    pub files: Vec<(PathBuf, String)>,
    /// Files of the user's, each to be linked to from [`Context::runtime_dir`] under its own name.
    pub links: Vec<PathBuf>,
    /// A directory of the user's that the program must be able to write, even when it is confined.
    pub state_dir: Option<PathBuf>,
    /// Goes before the prompt, for a program that takes no addition to its system prompt.
    pub preamble: Option<String>,
    /// Whether stdin is the prompt file. Otherwise it is empty.
    pub prompt_on_stdin: bool,
}

/// How to start the node's agent.
pub fn launch(context: &Context<'_>) -> Result<Launch, Error> {
    let mut launch = match context.task.agent {
        Agent::Shell => shell::launch(context),
        Agent::Python => python::launch(context),
        Agent::Codex => codex::launch(context),
        Agent::Claude => claude::launch(context),
        Agent::Pi => pi::launch(context),
        Agent::Kimi => kimi::launch(context),
        other @ (Agent::Builtin | Agent::Sync | Agent::Approval | Agent::Pipeline) => {
            Err(Error::NoProgram(other))
        }
    }?;
    environment::complete(&mut launch, context);
    launch.past_startup_files(context)
}

/// What to do when the agent's program is missing.
pub fn install_hint(agent: Agent) -> &'static str {
    match agent {
        Agent::Shell => "install bash and put it on PATH",
        Agent::Python => "install Python 3 and put python3 on PATH",
        Agent::Codex => "install Codex with `npm install -g @openai/codex`, or set `executable`",
        Agent::Claude => {
            "install Claude Code with `npm install -g @anthropic-ai/claude-code`, or set `executable`"
        }
        Agent::Pi => {
            "install Pi with `npm install -g @earendil-works/pi-coding-agent` on Node.js 22.19 or later, \
             or set `executable`"
        }
        Agent::Kimi => {
            "install Kimi Code with `npm install -g @moonshot-ai/kimi-code` on Node.js 24.15 or later, \
             or set `executable`"
        }
        Agent::Builtin | Agent::Sync | Agent::Approval | Agent::Pipeline => "it needs no program",
    }
}

impl Launch {
    /// The start of every model agent's launch: its program, and `arguments`.
    pub(crate) fn of_model_agent(task: &Task, arguments: &[&str]) -> Self {
        let program = task.executable.clone().unwrap_or_else(|| task.agent.to_string());
        let mut launch = Self { command: vec![program], prompt_on_stdin: true, ..Self::default() };
        launch.push(arguments);
        launch
    }

    /// A target's shell reads files that often export keys, addresses and proxies. Setting `env` after it has
    /// started keeps those from replacing ours.
    fn past_startup_files(mut self, context: &Context<'_>) -> Result<Self, Error> {
        if self.env.is_empty() || matches!(ShellWrapper::of(&context.task.target), Ok(None)) {
            return Ok(self);
        }
        let script = environment::script(&std::mem::take(&mut self.env))?;
        let file = self.write(context, "environment", script)?;
        self.command
            .splice(..0, ["sh", "-c", r#". "$1" && shift && exec "$@""#, "sh", &file].map(Into::into));
        Ok(self)
    }

    pub(crate) fn push(&mut self, arguments: &[&str]) {
        self.command.extend(arguments.iter().map(|&argument| argument.into()));
    }

    pub(crate) fn push_model(&mut self, task: &Task) {
        self.command.extend(task.model.iter().map(|model| format!("--model={model}")));
    }

    pub(crate) fn set(&mut self, variable: &str, value: impl Into<String>) {
        self.env.push((variable.into(), Some(value.into())));
    }

    /// Sets a variable that the manifest leaves alone.
    pub(crate) fn suggest(&mut self, context: &Context<'_>, variable: &str, value: Option<u32>) {
        if let Some(value) = value.filter(|_| !context.declares(variable)) {
            self.set(variable, value.to_string());
        }
    }

    pub(crate) fn unset(&mut self, variables: &[&str]) {
        self.env.extend(variables.iter().map(|&variable| (variable.into(), None)));
    }

    /// Adds a file, and returns its path.
    pub(crate) fn write(&mut self, context: &Context<'_>, name: &str, text: String) -> Result<String, Error> {
        self.files.push((name.into(), text));
        path_text(&context.runtime_dir.join(name)).map(Into::into)
    }

    /// Adds links to those of `names` that `dir` has.
    pub(crate) fn link(&mut self, dir: Option<&Path>, names: &[&str]) {
        self.links.extend(names.iter().filter_map(|name| Some(dir?.join(name))).filter(|path| path.exists()));
    }
}

pub(crate) fn path_text(path: &Path) -> Result<&str, Error> {
    path.to_str().ok_or_else(|| Error::BadPath(path.into()))
}
