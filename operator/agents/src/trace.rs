//! Every agent's events in one form.

use std::io::{self, BufRead};

use agentflow_crds::Agent;
use serde::Serialize;
use serde_json::Value;

use crate::{builtin, claude, codex, kimi, pi, report};

/// One thing that an agent said or did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TraceEvent {
    /// What sort of thing.
    pub kind: TraceKind,
    /// A tool's name, or a short label.
    pub title: String,
    /// The text, a tool's input, or its output.
    pub content: String,
}

/// The sorts of [`TraceEvent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TraceKind {
    /// The model's words.
    Message,
    /// The model's thinking.
    Reasoning,
    /// A tool was called.
    ToolCall,
    /// A tool answered.
    ToolResult,
    /// Something went wrong, and the run may go on.
    Warning,
    /// The run failed.
    Error,
    /// A line that is no event, such as a script's.
    Stdout,
}

/// What one line of the agent's stdout stands for. Bookkeeping events stand for nothing.
pub fn trace(agent: Agent, line: &[u8]) -> Vec<TraceEvent> {
    let line = String::from_utf8_lossy(line);
    let line = line.trim_end_matches(['\r', '\n']);
    let tag = if agent == Agent::Kimi { "role" } else { "type" };
    let event = || serde_json::from_str::<Value>(line).ok().filter(|event| event[tag].is_string());
    let events = match agent {
        _ if line.is_empty() => Some(Vec::new()),
        Agent::Builtin => event().map(|event| builtin::trace(&event)),
        Agent::Codex => event().map(|event| codex::trace(&event)),
        Agent::Claude => event().map(|event| claude::trace(&event)),
        Agent::Pi => event().map(|event| pi::trace(&event)),
        Agent::Kimi => event().map(|event| kimi::trace(&event)),
        Agent::Shell | Agent::Python | Agent::Sync | Agent::Approval | Agent::Pipeline => None,
    };
    events.unwrap_or_else(|| vec![TraceKind::Stdout.event("stdout", line)])
}

/// The last words of the model in an agent's stdout, whether or not they were its answer.
pub fn last_text(agent: Agent, stdout: impl BufRead) -> io::Result<Option<String>> {
    let mut last = None;
    each_event(agent, stdout, |event| {
        if event.kind == TraceKind::Message && event.title == "assistant" && !event.content.trim().is_empty()
        {
            last = Some(event.content);
        }
    })?;
    Ok(last)
}

pub(crate) fn each_event(
    agent: Agent,
    stdout: impl BufRead,
    mut visit: impl FnMut(TraceEvent),
) -> io::Result<()> {
    report::each_line(stdout, |line, is_whole| {
        if is_whole {
            trace(agent, line).into_iter().for_each(&mut visit);
        }
    })
}

impl TraceKind {
    pub(crate) fn event(self, title: impl Into<String>, content: impl Into<String>) -> TraceEvent {
        TraceEvent { kind: self, title: title.into(), content: content.into() }
    }
}

/// A string as it is, a list of content blocks one to a line, and anything else as JSON.
pub(crate) fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().map(text).collect::<Vec<_>>().join("\n"),
        block if block["type"] == "text" || block["type"] == "input_text" => text(&block["text"]),
        other => other.to_string(),
    }
}
