//! `builtin` nodes: our own agent loop, as a task of this process.

mod fleet;
mod servers;
mod shell;

use std::fs::File;
use std::io::{self, BufReader};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentflow_builtin::tools::{self, Tool, Toolbox, Workspace};
use agentflow_builtin::{Agent, Body, History, Host, Settings, Turn, system_prompt};
use agentflow_crds::{Reason, RepoInstructions, Tools, flow};
use agentflow_link::fleet::Mail;
use agentflow_link::{Failure, Stream, Urgency};
use bytes::Bytes;
use futures::StreamExt;
use http::{Request, Response};
use tokio::sync::watch;

use self::servers::Servers;
use self::shell::Shell;
use crate::attempt::{Attempt, Exit};
use crate::fleet::Seat;
use crate::local;
use crate::model::Model;

/// How the agent ended and where it ran, or why it did not start.
pub(crate) async fn run(
    attempt: &Attempt,
    prompt: Bytes,
    mut cancelled: watch::Receiver<Option<Urgency>>,
) -> Result<(Exit, PathBuf), String> {
    let dir = local::working_dir(attempt)?;
    let (shell, mut servers) = (Shell::new(attempt), Servers::default());
    let limit = Duration::from_secs(attempt.launch.task.timeout_seconds.into());
    let exit = tokio::select! {
        biased;
        Ok(_) = cancelled.wait_for(Option::is_some) => Ok(Exit::Cancelled),
        exit = Box::pin(work(attempt, prompt, &shell, &mut servers)) => exit,
        () = tokio::time::sleep(limit) => Ok(Exit::TimedOut),
    };
    // As after a program that ends by itself, what runs in the background stays for later nodes.
    let is_interrupted = !matches!(exit, Ok(Exit::Code(_)));
    tokio::join!(shell.close(is_interrupted, &cancelled), servers.close(&cancelled));
    Ok((exit?, dir))
}

async fn work(
    attempt: &Attempt,
    prompt: Bytes,
    shell: &Shell<'_>,
    servers: &mut Servers,
) -> Result<Exit, String> {
    let seat = attempt.seat()?;
    let workspace = match &seat {
        Some(seat) => seat.workspace.clone(),
        None => Arc::new(attempt.files()?),
    };
    let settings = settings(attempt, &workspace, prompt)?;
    let host = Worker { model: attempt.model()?, attempt, seat: seat.as_ref() };
    let history = history(attempt, seat.as_ref()).await?;

    let mut toolbox = Toolbox::default();
    toolbox.add(core_tools(attempt, &workspace, shell)?)?;
    if let (Some(seat), Some(member)) = (&seat, &attempt.launch.member) {
        toolbox.add(member.tools.iter().map(|spec| fleet::tool(seat, spec)))?;
    }
    for server in &attempt.launch.task.mcps {
        let client = Box::pin(servers.connect(attempt, server)).await;
        client
            .and_then(|client| toolbox.add(client.tools(&server.name)))
            .map_err(|cause| format!("cannot use the MCP server `{}`: {cause}", server.name))?;
    }
    Ok(match Agent::new(&host, &settings, &toolbox).run(history).await {
        Ok(answered) => Exit::Code((!answered).into()),
        Err(error) => {
            let message = format!("cannot keep the conversation: {error}");
            Exit::Cut(Failure { reason: Reason::StorageFailed, message })
        }
    })
}

fn core_tools<'a>(
    attempt: &Attempt,
    workspace: &Arc<Workspace>,
    shell: &'a Shell<'_>,
) -> Result<Vec<Box<dyn Tool + 'a>>, String> {
    let granted = agentflow_agents::core_tools(&attempt.launch.task, attempt.launch.member.as_ref());
    if granted.contains(&flow::Tool::Bash) {
        shell.check()?;
    }
    let syntax = granted.contains(&flow::Tool::AstGrep).then(|| ast_grep(attempt)).transpose()?;
    let all =
        tools::reading(workspace).into_iter().chain(tools::writing(workspace)).chain([tools::bash(shell)]);
    Ok(all
        .chain(syntax.map(|program| tools::syntax(workspace, program)))
        .filter(|tool| flow::Tool::called(&tool.spec().name).is_some_and(|it| granted.contains(&it)))
        .collect())
}

/// A relative entry of `PATH` would let the workspace supply the program.
fn ast_grep(attempt: &Attempt) -> Result<PathBuf, String> {
    let path = attempt.launch.task.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
    let path = path.unwrap_or_default();
    let mut programs = std::env::split_paths(&path).map(|dir| dir.join("ast-grep"));
    programs.find(|it| it.is_absolute() && it.is_file()).ok_or_else(|| {
        "the tool `ast_grep` needs `ast-grep` on PATH; install it with `pip install ast-grep-cli`".into()
    })
}

fn settings(attempt: &Attempt, workspace: &Workspace, prompt: Bytes) -> Result<Settings, String> {
    let (launch, task) = (&attempt.launch, &attempt.launch.task);
    let access =
        launch.access.as_ref().ok_or("the built-in agent has no model; give the node a `provider`")?;
    let inherits = launch.trusted && task.repo_instructions_mode == RepoInstructions::Inherit;
    let instructions = launch.member.as_ref().map(|member| member.instructions.as_str());
    Ok(Settings {
        dialect: access.dialect,
        model: task.model.clone().unwrap_or_else(|| "script".into()),
        context_window: access.context_window,
        output_limit: access.output_limit,
        tuning: launch.member.as_ref().map(|member| member.tuning.clone()).unwrap_or_default(),
        system: system_prompt(workspace, task.tools == Tools::ReadWrite, inherits, instructions)?,
        task: String::from_utf8(prompt.into()).map_err(|_| "the prompt is not UTF-8")?,
        has_rounds: launch.member.as_ref().is_some_and(|member| member.is_lead),
    })
}

async fn history(attempt: &Attempt, seat: Option<&Seat>) -> Result<Option<History>, String> {
    let Some(name) = &attempt.launch.resume else { return Ok(None) };
    let path = attempt.files_dir.join(name);
    let reads = seat.map(|seat| seat.reads.clone());
    let note = move |tool: &str, arguments: &str, output: &str| {
        if let Some(reads) = &reads {
            reads.note(tool, arguments, output);
        }
    };
    let read = tokio::task::spawn_blocking(|| History::read(BufReader::new(File::open(path)?), note)).await;
    let history = read.unwrap_or_else(|error| Err(error.into()));
    history.map(Some).map_err(|error| format!("cannot continue the conversation in {name}: {error}"))
}

struct Worker<'a> {
    model: Model,
    attempt: &'a Attempt,
    seat: Option<&'a Seat>,
}

impl Host for Worker<'_> {
    /// No tool runs until the whole reply has been read.
    async fn call(&self, request: Request<Bytes>) -> io::Result<Response<Body>> {
        let is_turn = request.extensions().get::<Turn>().is_some();
        let thinking = self.model.begin(is_turn).await;
        let response =
            if is_turn { self.model.counted(request).await } else { self.model.call(request).await };
        Ok(response?.map(|body| body.inspect(move |_| _ = &thinking).boxed()))
    }

    fn record(&self, lines: &[u8]) -> io::Result<()> {
        self.attempt.transcript.append(Stream::Stdout, lines)
    }

    fn objection(&self, answer: &str, so_far: u32) -> Option<String> {
        crate::corrections::objection(self.attempt, answer, so_far)
    }

    fn note(&self, tool: &str, arguments: &str, output: &str) {
        if let Some(seat) = self.seat {
            seat.reads.note(tool, arguments, output);
        }
    }

    async fn mail(&self, since: u64) -> Mail {
        let Some(seat) = self.seat else { return Mail::default() };
        seat.mail(since).await
    }

    async fn seen(&self, through: u64) {
        if let Some(seat) = self.seat {
            seat.seen(through).await;
        }
    }
}
