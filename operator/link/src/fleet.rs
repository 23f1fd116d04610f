//! What passes between the hub and the agents of a fleet.

use std::collections::{BTreeMap, BTreeSet};

use agentflow_crds::flow::{Root, Tool, Tuning};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::AttemptId;
pub use crate::anchor::Anchor;
pub use crate::quote::misquoted;

/// What an attempt is in its fleet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// Its standing instructions. The launch's prompt is its task, or what is new in this round.
    pub instructions: String,
    /// The tools that it runs itself. Absent for a workflow's node, which has those of its `tools`.
    pub core_tools: Option<BTreeSet<Tool>>,
    /// The tools that the hub runs for it.
    pub tools: Vec<ToolSpec>,
    /// Whether it gets [`Mail`].
    pub has_mail: bool,
    /// The attempt ends as `TurnLimit` instead of making more model calls than this.
    pub max_turns: Option<u32>,
    /// The roots that have a `path`. Its file tools stay inside them.
    pub roots: Vec<Root>,
    /// Whether it is the lead, whose attempts are one conversation. With `resume`, the prompt is the next message in it.
    pub is_lead: bool,
    /// Files with open findings. If it succeeds, it [says](Request::Checked) which of them do not exist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub watched: Vec<String>,
    /// How the built-in agent uses its model.
    #[serde(default, skip_serializing_if = "Tuning::is_empty")]
    pub tuning: Tuning,
}

/// A tool as a model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// With underscores.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON schema of its arguments. Null for an older name, which is answered but not offered.
    pub parameters: Value,
}

/// A request of one attempt. Until it is answered, it is sent again on each connection under the same number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    /// Tells the worker's requests apart.
    pub number: u64,
    /// Who asks.
    pub attempt: AttemptId,
    /// For what.
    pub request: Request,
}

/// What an attempt can ask of the hub.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Runs a tool. The answer is [`Answer::Result`] or [`Answer::Look`].
    Tool {
        /// As in [`ToolSpec`].
        name: String,
        /// As the model gave them.
        arguments: Value,
        /// What the worker found for earlier [`Answer::Look`]s at this call. An agent has no say in them.
        facts: Facts,
    },
    /// Asks, before a model call, for what has come since the message with this mark. The answer is [`Answer::Mail`].
    Mail(u64),
    /// A model has seen everything up to this mark. The answer is [`Answer::Done`].
    Seen(u64),
    /// The attempt has succeeded. The answer is [`Answer::Done`].
    Checked {
        /// The files that a script has been through.
        reviewed: Vec<String>,
        /// Those of [`Member::watched`] that do not exist.
        missing: Vec<String>,
    },
    /// The frame's body is part of an artifact. The answer is [`Answer::Done`], or a failed [`Answer::Result`].
    Upload {
        /// Of the whole content, in hexadecimal.
        sha256: String,
        /// Where the part begins.
        offset: u64,
        /// Whether the content ends with it.
        last: bool,
    },
}

/// What the hub answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// For the model.
    Result {
        /// Usually JSON.
        text: String,
        /// Whether the call failed.
        failed: bool,
    },
    /// Only the worker can see the workspace. It calls again, under a new number, with these added to its facts.
    Look(Vec<Question>),
    /// What to tell the model.
    Mail(Mail),
    /// It is noted.
    Done,
}

/// What the hub needs to know of one file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    /// As the agent wrote it.
    pub path: String,
    /// Whether to [upload](Request::Upload) its content first.
    pub store: bool,
    /// The lines whose [`Anchor`] is wanted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lines: Option<[u64; 2]>,
    /// Code that the file is said to have.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub quoted: String,
}

/// For each [`Question::path`], the file or why there is no such regular file in the working directory.
pub type Facts = BTreeMap<String, Result<FileFact, String>>;

/// A file of the workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileFact {
    /// Relative to the working directory, with no `.`, `..` or symlink in it.
    pub path: String,
    /// Whether a root holds it, whatever `include`, `exclude` and `.gitignore` say.
    pub is_under_root: bool,
    /// How many lines it has.
    pub lines: u64,
    /// The first line, from 1, that none of this unit's tool results has held.
    pub first_unread: Option<u64>,
    /// Its size.
    pub bytes: u64,
    /// Its digest, if it was to be stored. One of over [`MAX_STORED_BYTES`] is not uploaded.
    pub sha256: Option<String>,
    /// Of [`Question::lines`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub anchor: Option<Anchor>,
    /// The first piece of [`Question::quoted`] that it does not have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub misquoted: Option<String>,
}

/// A larger artifact is only referred to.
pub const MAX_STORED_BYTES: u64 = 500 << 20;

/// What a participant is told before a model call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mail {
    /// New messages, which stay in the conversation.
    pub messages: Option<String>,
    /// What stands now, which follows the conversation in this call alone.
    pub standing: Option<String>,
    /// The mark of the last message.
    pub through: u64,
}

/// The files that a scope holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    /// Text files, relative to the working directory and sorted.
    pub files: Vec<String>,
    /// What cannot be read as text, each with the cause.
    pub unreadable: BTreeMap<String, String>,
    /// Those of `files` that have no line. Absent where that is not known of all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub empty: Option<BTreeSet<String>>,
}

/// Who calls a tool. The hub works it out from the attempt, and takes none of it from the call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// Its node's id, which is also its address: `lead`, `reviewer#2`, or `deep-review#1.step`.
    pub unit: String,
    /// Its agent in the pool, or its workflow.
    pub agent: String,
    /// Its model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

/// A tool call that was in order: what it adds to the journal, and what the model is told.
#[derive(Clone, Debug, PartialEq)]
pub struct Effect<E> {
    /// To be recorded, and then applied.
    pub events: Vec<E>,
    /// For the model.
    pub reply: Value,
    /// Whether the model is told that the call failed, although it left a record.
    pub failed: bool,
}

/// A tool call that changes nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Denial {
    /// It is wrong, and the model is told all that is wrong with it.
    Invalid(String),
    /// It cannot be judged without these.
    Look(Vec<Question>),
}

impl From<String> for Denial {
    fn from(message: String) -> Self {
        Self::Invalid(message)
    }
}

impl<E> Effect<E> {
    /// A call that succeeds.
    pub fn new(events: impl IntoIterator<Item = E>, reply: Value) -> Self {
        Self { events: events.into_iter().collect(), reply, failed: false }
    }
}

impl ToolSpec {
    /// Describes `tool`, whose arguments are read as `A`.
    pub fn of<A: schemars::JsonSchema>(tool: Tool, description: impl Into<String>) -> Self {
        let settings = schemars::generate::SchemaSettings::draft07().with(|settings| {
            (settings.inline_subschemas, settings.meta_schema) = (true, None);
        });
        let mut schema = settings
            .with_transform(schemars::transform::RecursiveTransform(plain))
            .into_generator()
            .into_root_schema_for::<A>();
        schema.remove("description");
        schema.ensure_object().entry("properties").or_insert_with(|| serde_json::json!({}));
        Self { name: tool.wire_name(), description: description.into(), parameters: schema.into() }
    }
}

/// Leaves out what costs tokens in every call and tells a model nothing, or what some providers refuse.
fn plain(schema: &mut schemars::Schema) {
    for key in ["title", "format", "default", "additionalProperties"] {
        if key != "additionalProperties" || schema.get(key) == Some(&false.into()) {
            schema.remove(key);
        }
    }
    for key in ["type", "enum", "anyOf"] {
        if let Some(Value::Array(choices)) = schema.get_mut(key) {
            choices.retain(|choice| !choice.is_null() && choice != "null" && choice["type"] != "null");
        }
    }
    if let Some([only]) = schema.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        schema.insert("type".into(), only.clone());
    }
}

/// Reads a tool's arguments. The error names the field, for the model.
pub fn arguments<A: serde::de::DeserializeOwned>(arguments: &Value) -> Result<A, Denial> {
    let empty = Value::Object(serde_json::Map::new());
    serde_path_to_error::deserialize(if arguments.is_null() { &empty } else { arguments })
        .map_err(|error| Denial::Invalid(format!("invalid arguments: {error}")))
}
