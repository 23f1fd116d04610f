//! Runs the file tools, which block, off the async thread.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, oneshot};

use super::read::ReadFile;
use super::search::{Glob, Grep};
use super::syntax::AstGrep;
use super::write::{EditFile, WriteFile};
use super::{Arguments, Outcome, REMARK_BYTES, Spec, Tool, Workspace, parse};

/// Hundreds of agents share these, so that they do not cost a thread each.
static THREADS: Semaphore = Semaphore::const_new(16);

/// `read_file`, `grep` and `glob`.
pub fn reading<'a>(workspace: &Arc<Workspace>) -> [Box<dyn Tool + 'a>; 3] {
    [tool::<ReadFile>(workspace), tool::<Grep>(workspace), tool::<Glob>(workspace)]
}

/// `write_file` and `edit_file`.
pub fn writing<'a>(workspace: &Arc<Workspace>) -> [Box<dyn Tool + 'a>; 2] {
    [tool::<WriteFile>(workspace), tool::<EditFile>(workspace)]
}

/// `ast_grep`, with the absolute path of the program that it runs.
pub fn syntax<'a>(workspace: &Arc<Workspace>, program: PathBuf) -> Box<dyn Tool + 'a> {
    Box::new(FileTool { program: Some(program), ..FileTool::of::<AstGrep>(workspace) })
}

/// The arguments of a file tool.
pub(super) trait Operation: DeserializeOwned {
    fn spec() -> Spec;

    fn run(self, job: &Job<'_>) -> io::Result<String>;
}

pub(super) struct Job<'a> {
    pub workspace: &'a Workspace,
    pub program: Option<&'a Path>,
    /// For the output, not counting a closing remark.
    pub room: usize,
    caller: &'a oneshot::Sender<Outcome>,
}

impl Job<'_> {
    /// Long work asks this as it goes, so that it ends with its agent.
    pub(super) fn check_wanted(&self) -> io::Result<()> {
        if self.caller.is_closed() { Err(io::Error::other("the agent has stopped")) } else { Ok(()) }
    }
}

struct FileTool {
    spec: Spec,
    workspace: Arc<Workspace>,
    program: Option<PathBuf>,
    run: fn(Arguments, &Job<'_>) -> Outcome,
}

fn tool<'a, O: Operation>(workspace: &Arc<Workspace>) -> Box<dyn Tool + 'a> {
    Box::new(FileTool::of::<O>(workspace))
}

impl FileTool {
    fn of<O: Operation>(workspace: &Arc<Workspace>) -> Self {
        Self {
            spec: O::spec(),
            workspace: workspace.clone(),
            program: None,
            run: |arguments, job| parse::<O>(arguments)?.run(job).map_err(|error| error.to_string()),
        }
    }
}

impl Tool for FileTool {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn call(&self, arguments: Arguments, max_bytes: usize) -> BoxFuture<'_, Outcome> {
        let (workspace, run, room) =
            (self.workspace.clone(), self.run, max_bytes.saturating_sub(REMARK_BYTES));
        let program = self.program.clone();
        async move {
            let (thread, (caller, outcome)) = (THREADS.acquire().await, oneshot::channel());
            tokio::task::spawn_blocking(move || {
                let program = program.as_deref();
                let outcome = run(arguments, &Job { workspace: &workspace, program, room, caller: &caller });
                _ = caller.send(outcome);
                drop(thread);
            });
            outcome.await.unwrap_or_else(|_| Err("the tool crashed".into()))
        }
        .boxed()
    }
}
