//! A host whose model is a function, and a workspace to go with it.

mod agent;
mod faults;
mod files;
mod requests;
mod scope;
mod streams;
mod tuning;

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use agentflow_crds::Dialect;
use agentflow_rehearsal::{Message, ToolCall};
use bytes::Bytes;
use futures::StreamExt;
use http::{Request, Response};
use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;

use crate::conversation::Call;
use crate::tools::{self, Scope, Toolbox, Workspace};
use crate::{Agent, Body, History, Host, Settings};

const DIALECTS: [Dialect; 3] = [Dialect::Chat, Dialect::Responses, Dialect::Messages];

type Parts = Response<Vec<Bytes>>;

fn body(parts: Vec<Bytes>) -> Body {
    futures::stream::iter(parts).map(Ok).boxed()
}

fn calling(calls: &[(&str, Value)]) -> Message {
    let calls = calls.iter().map(|(name, input)| ToolCall::new(*name, input.clone())).collect();
    Message { calls, ..Message::default() }
}

fn settings(dialect: Dialect) -> Settings {
    let (model, system, task) = ("m".into(), "SYSTEM".into(), "TASK".into());
    let tuning = agentflow_crds::flow::Tuning::default();
    Settings {
        dialect,
        model,
        context_window: None,
        output_limit: 4096,
        tuning,
        system,
        task,
        has_rounds: false,
    }
}

/// What one run of the loop asked and wrote.
#[derive(Default)]
struct Run {
    requests: Vec<Value>,
    journal: String,
}

struct TestHost<M> {
    model: M,
    run: Mutex<Run>,
}

impl<M: Fn(usize, &Value) -> Parts + Sync> Host for TestHost<M> {
    async fn call(&self, request: Request<Bytes>) -> io::Result<Response<Body>> {
        let (request, mut run) = (serde_json::from_slice(request.body())?, self.run.lock());
        let response = (self.model)(run.requests.len(), &request);
        run.requests.push(request);
        Ok(response.map(body))
    }

    fn record(&self, lines: &[u8]) -> io::Result<()> {
        self.run.lock().journal += str::from_utf8(lines).unwrap();
        Ok(())
    }
}

impl Run {
    /// `model` gets the number of calls before this one, and the request.
    async fn of(
        settings: &Settings,
        tools: &Toolbox<'_>,
        earlier: Option<&str>,
        model: impl Fn(usize, &Value) -> Parts + Sync,
    ) -> Self {
        let host = TestHost { model, run: Mutex::default() };
        let history = earlier.map(|journal| History::read(journal.as_bytes(), |_, _, _| {}).unwrap());
        let answered = Agent::new(&host, settings, tools).run(history).await.unwrap();
        let run = host.run.into_inner();
        assert_eq!(answered, run.end().is_ok());
        run
    }

    fn events(&self, kind: &str) -> Vec<Value> {
        let events = self.journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["type"] == kind).collect()
    }

    fn end(&self) -> Result<String, String> {
        let last: Value = serde_json::from_str(self.journal.lines().last().unwrap()).unwrap();
        let text = |field: &str| last[field].as_str().unwrap().to_owned();
        if last["type"] == "answer" { Ok(text("text")) } else { Err(text("message")) }
    }
}

/// A workspace `work` with a hidden `store` in it, and `artifacts` and a file `secret` beside it.
struct Site {
    root: TempDir,
    workspace: Arc<Workspace>,
    tools: Toolbox<'static>,
}

impl Site {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let at = |path| root.path().join(path);
        fs::create_dir_all(at("work/store")).unwrap();
        fs::create_dir(at("artifacts")).unwrap();
        for file in ["secret", "work/store/key"] {
            fs::write(at(file), "SECRET\n").unwrap();
        }
        Self::in_dir(root, Scope::default())
    }

    fn in_dir(root: TempDir, scope: Scope) -> Self {
        let at = |path| root.path().join(path);
        let workspace = Workspace::open(&at("work"), &at("artifacts"), &[at("work/store")]).unwrap();
        let workspace = Arc::new(workspace.within(scope));
        let mut tools = Toolbox::default();
        tools.add(tools::reading(&workspace).into_iter().chain(tools::writing(&workspace))).unwrap();
        Self { root, workspace, tools }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The result as the model gets it, with room for 1,000 bytes.
    async fn call(&self, name: &str, arguments: Value) -> String {
        let call =
            Call { id: "c".into(), name: name.into(), arguments: arguments.to_string(), extra: Value::Null };
        self.tools.run(&call, 1000).await.output
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
