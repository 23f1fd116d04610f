//! What prompts read from a run, and the files that they name.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::Arc;

use agentflow_crds::Agent;
use agentflow_link::Stream;
use agentflow_plan::{Artifact, MAX_VALUE_BYTES, NodeIx, NodeStatus, Progress, Results, Scope, Text};
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::json;

use crate::{Attempt, Excerpt, Run};

/// Files of other nodes that a launch needs beside it.
pub type Artifacts = BTreeSet<(NodeIx, Artifact)>;

/// A rendered prompt.
#[derive(Clone, Debug)]
pub struct Prompt {
    /// What the agent or interpreter is given.
    pub bytes: Bytes,
    /// The files whose paths it holds.
    pub artifacts: Artifacts,
}

impl Run {
    /// Renders a node's prompt for a worker that keeps artifacts in `files_dir`. The error is for people.
    pub fn prompt(self: &Arc<Self>, node: NodeIx, agent: Agent, files_dir: &str) -> Result<Prompt, String> {
        if let Some(text) = self.state().fleet.as_ref().and_then(|fleet| fleet.prompt(&self.graph, node)) {
            return Ok(Prompt { bytes: text.into(), artifacts: Artifacts::new() });
        }
        if let Some(brief) = self.brief(node, files_dir).map_err(|error| error.to_string())? {
            return Ok(brief);
        }
        let (Scope { graph, node, results }, reading) = self.scope_with(node, files_dir);
        let bytes = agentflow_plan::render(&graph, node, agent, results)?.into();
        Ok(Prompt { bytes, artifacts: std::mem::take(&mut reading.named.lock()) })
    }

    /// What a node's condition, list or inputs can read.
    pub fn scope(self: &Arc<Self>, node: NodeIx) -> Scope {
        self.scope_with(node, "").0
    }

    fn scope_with(self: &Arc<Self>, node: NodeIx, files_dir: &str) -> (Scope, Arc<Reading>) {
        let graft = self.graph.graft_of(node);
        let (graph, inner) = graft.map_or((&self.graph, node), |graft| (&graft.graph, graft.inner(node)));
        let reading = Arc::new(Reading {
            run: self.clone(),
            graft: graft.map(|it| it.index),
            files_dir: files_dir.into(),
            named: Mutex::default(),
        });
        (Scope { graph: Arc::clone(graph), node: inner, results: reading.clone() }, reading)
    }

    /// An artifact's path below a worker's `files_dir`.
    pub fn artifact_path(&self, node: NodeIx, artifact: Artifact) -> String {
        format!("{}/{}", self.graph.id(node), artifact.file_name())
    }

    /// An artifact's content now. A node that has not run has empty ones.
    pub fn artifact(&self, node: NodeIx, artifact: Artifact) -> io::Result<Excerpt> {
        let mut made = Vec::new();
        match (artifact, self.current(node)?) {
            (Artifact::ResultJson, _) => self.write_node_json(node, MAX_VALUE_BYTES, &mut made)?,
            (Artifact::LaunchJson, _) => {
                let task = self.graph.task(node);
                let (agent, model, cwd) = (task.agent, &task.model, &task.target.cwd);
                let (attempt, env) =
                    (self.state().progress.attempts(node), task.env.keys().collect::<Vec<_>>());
                let launch =
                    json!({"attempt": attempt, "agent": agent, "model": model, "cwd": cwd, "env": env});
                serde_json::to_writer(&mut made, &launch)?;
            }
            (_, None) => {}
            (Artifact::StdoutLog, Some(attempt)) => return Ok(attempt.stream(Stream::Stdout).clone()),
            (Artifact::StderrLog, Some(attempt)) => return Ok(attempt.stream(Stream::Stderr).clone()),
            (Artifact::OutputTxt, Some(attempt)) => return Ok(attempt.output().unwrap_or_default()),
            (Artifact::DiffPatch, Some(attempt)) => return Ok(attempt.diff().unwrap_or_default()),
            (Artifact::TraceJsonl, Some(attempt)) => {
                self.events(&attempt)?.iter().try_for_each(|event| writeln!(made, "{event}"))?;
            }
        }
        Ok(made.into())
    }

    /// Writes a node's result as a JSON object, with up to `limit` bytes of its output.
    pub fn write_node_json(&self, node: NodeIx, limit: u64, out: &mut dyn Write) -> io::Result<()> {
        let (status, attempts, why_skipped) = {
            let progress = &self.state().progress;
            (progress.status(node), progress.attempts(node), progress.ask(node, Progress::why_skipped))
        };
        let result = self.result(node)?;
        let outcome = result.as_ref().map(|attempt| &attempt.outcome);
        let failure = outcome.and_then(|outcome| outcome.failure.as_ref());
        let mut depends_on: Vec<_> =
            self.graph.dependencies(node).into_iter().map(|it| self.graph.result_id(it)).collect();
        depends_on.sort_unstable();
        let mut rest = json!({
            "depends_on": depends_on,
            "attempts": attempts,
            "exit_code": outcome.and_then(|outcome| outcome.exit_code),
            "reason": failure.map(|failure| failure.reason),
            "message": failure.map(|failure| &failure.message).or(why_skipped.as_ref()),
        });
        if let Some(billing) = result.as_ref().and_then(|attempt| attempt.billing) {
            rest["auth"] = json!(billing);
            rest["spend"] = json!(self.ledger.spend_of(node).unwrap_or_default());
        }
        if result.as_ref().is_some_and(|attempt| attempt.cached) {
            rest["cached"] = true.into();
        }
        write!(out, r#"{{"status":"{}","output":"#, status.name())?;
        match result.as_ref().and_then(Attempt::output) {
            Some(output) => output.head(limit).write_json(out)?,
            None => out.write_all(b"null")?,
        }
        if let Some(json) = result.as_ref().map(Attempt::json).transpose()?.flatten() {
            write!(out, r#","json":{json}"#)?;
        }
        if let Some(diff) = result.as_ref().and_then(Attempt::diff) {
            out.write_all(br#","diff":"#)?;
            diff.head(limit).write_json(out)?;
        }
        write!(out, ",{}", &rest.to_string()[1..])
    }

    fn events(&self, attempt: &Attempt) -> io::Result<Vec<serde_json::Value>> {
        let (agent, mut events) = (self.graph.task(attempt.node).agent, Vec::new());
        if agent.calls_model() {
            attempt.trace(agent, 0, |event| {
                events.push(serde_json::to_value(event)?);
                Ok(())
            })?;
        }
        Ok(events)
    }
}

struct Reading {
    run: Arc<Run>,
    /// The workflow whose templates ask.
    graft: Option<usize>,
    files_dir: String,
    named: Mutex<Artifacts>,
}

impl Reading {
    fn outer(&self, node: NodeIx) -> NodeIx {
        self.graft.and_then(|index| self.run.graph.graft_at(index)).map_or(node, |graft| graft.outer(node))
    }

    fn read(&self, node: NodeIx, text: Text) -> io::Result<Option<Vec<u8>>> {
        let Some(attempt) = self.run.result(node)? else { return Ok(None) };
        let excerpt = match text {
            Text::FinalResponse if self.run.graph.task(node).agent.calls_model() => {
                Some(attempt.stream(Stream::Answer).clone())
            }
            Text::Output | Text::FinalResponse => attempt.output(),
            Text::Stdout => Some(attempt.stream(Stream::Stdout).clone()),
            Text::Stderr => Some(attempt.stream(Stream::Stderr).clone()),
            Text::Diff => attempt.diff(),
        };
        let Some(excerpt) = excerpt else { return Ok(None) };
        if excerpt.len() > MAX_VALUE_BYTES {
            let (id, len) = (self.run.graph.id(node), excerpt.len());
            return Err(io::Error::other(format!(
                "`{id}` wrote {len} bytes, and the limit for a template is {MAX_VALUE_BYTES}; \
                 read the file `nodes.{id}.artifacts.output_txt` instead"
            )));
        }
        let mut bytes = excerpt.read()?;
        bytes.pop_if(|last| *last == b'\n' && matches!(text, Text::Stdout | Text::Stderr));
        Ok(Some(bytes))
    }
}

impl Results for Reading {
    fn status(&self, node: NodeIx) -> NodeStatus {
        self.run.state().progress.status(self.outer(node))
    }

    fn tally(&self, member: NodeIx) -> Option<agentflow_plan::Tally> {
        Some(self.run.state().progress.ask(self.outer(member), Progress::tally_of))
    }

    fn has_output(&self, node: NodeIx) -> bool {
        self.run.state().has_output(self.outer(node))
    }

    fn text(&self, node: NodeIx, text: Text) -> Result<Option<Vec<u8>>, String> {
        self.read(self.outer(node), text).map_err(|error| error.to_string())
    }

    fn trace(&self, node: NodeIx) -> Result<serde_json::Value, String> {
        let events = self
            .run
            .current(self.outer(node))
            .and_then(|attempt| attempt.map(|it| self.run.events(&it)).transpose());
        events.map(|events| events.unwrap_or_default().into()).map_err(|error| error.to_string())
    }

    fn tick(&self, node: NodeIx) -> (u32, String) {
        let (node, state) = (self.outer(node), self.run.state());
        let began = state.running.get(&node).map_or_else(jiff::Timestamp::now, |running| running.since);
        (state.progress.ask(node, Progress::ticks) + 1, began.to_string())
    }

    fn artifact(&self, node: NodeIx, artifact: Option<Artifact>) -> String {
        let node = self.outer(node);
        let wanted = Artifact::ALL.iter().filter(|each| artifact.is_none_or(|one| one == **each));
        self.named.lock().extend(wanted.map(|each| (node, *each)));
        let below =
            artifact.map_or_else(|| self.run.graph.id(node).into(), |one| self.run.artifact_path(node, one));
        format!("{}/{below}", self.files_dir)
    }
}
