//! What the model can do.

mod bash;
mod facts;
mod files;
mod mcp;
mod read;
mod reads;
mod scope;
mod search;
mod syntax;
mod walk;
mod workspace;
mod write;

use std::borrow::Cow;

use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub use bash::{Ran, Shell, bash};
pub use files::{reading, syntax, writing};
pub use mcp::McpClient;
pub use reads::Reads;
pub use scope::Scope;
pub use walk::ignore_rules;
pub use workspace::Workspace;

use crate::conversation::{Call, ToolResult};

/// The longest name that every API takes.
const NAME_BYTES: usize = 64;

/// A call's arguments.
pub type Arguments = Map<String, Value>;

/// A call's output, or what went wrong. The model reads either.
pub type Outcome = Result<String, String>;

/// Something that the model can call.
pub trait Tool: Send + Sync {
    /// What the model is told of it.
    fn spec(&self) -> &Spec;

    /// An outcome longer than `max_bytes` loses its middle.
    fn call(&self, arguments: Arguments, max_bytes: usize) -> BoxFuture<'_, Outcome>;
}

/// How a tool is offered.
#[derive(Debug)]
pub struct Spec {
    /// At most 64 letters, digits, `_` and `-`.
    pub name: String,
    /// What it does, and when to use it.
    pub description: String,
    /// The JSON Schema of its arguments. Null if it is answered but not offered.
    pub schema: Value,
    /// Whether it changes nothing, and so may run beside other such calls.
    pub only_reads: bool,
}

impl Spec {
    fn new(name: &str, description: &str, properties: &Value, required: &[&str]) -> Self {
        let schema = json!({"type": "object", "properties": properties, "required": required});
        Self { name: name.into(), description: description.into(), schema, only_reads: false }
    }
}

/// An agent's tools, in the order in which they are offered.
#[derive(Default)]
pub struct Toolbox<'a>(Vec<Box<dyn Tool + 'a>>);

impl<'a> Toolbox<'a> {
    /// The error, for people, names a tool that is there already.
    pub fn add(&mut self, tools: impl IntoIterator<Item = Box<dyn Tool + 'a>>) -> Result<(), String> {
        for tool in tools {
            if self.named(&tool.spec().name).is_some() {
                return Err(format!("two tools are called `{}`", tool.spec().name));
            }
            self.0.push(tool);
        }
        Ok(())
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = &Spec> {
        self.0.iter().map(|tool| tool.spec()).filter(|spec| !spec.schema.is_null())
    }

    /// Prompts name a fleet's tools with dots.
    fn named(&self, name: &str) -> Option<&dyn Tool> {
        let name = name.replace('.', "_");
        self.0.iter().find(|tool| tool.spec().name == name).map(|tool| &**tool as _)
    }

    pub(crate) fn only_reads(&self, call: &Call) -> bool {
        self.named(&call.name).is_none_or(|tool| tool.spec().only_reads)
    }

    pub(crate) async fn run(&self, call: &Call, max_bytes: usize) -> ToolResult {
        let outcome = match (self.named(&call.name), call.parsed_arguments()) {
            (Some(tool), Ok(arguments)) => tool.call(arguments, max_bytes).await,
            (Some(_), Err(error)) => Err(format!("the arguments are not a JSON object: {error}")),
            (None, _) => {
                let names: Vec<_> = self.specs().map(|tool| tool.name.as_str()).collect();
                Err(format!("there is no tool `{}`; you have {}", call.name, names.join(", ")))
            }
        };
        let bounded = |text: String| clip(&text, max_bytes).into_owned();
        ToolResult::of(call, outcome.map(bounded).map_err(bounded))
    }
}

fn parse<T: DeserializeOwned>(arguments: Arguments) -> Result<T, String> {
    serde_path_to_error::deserialize(Value::Object(arguments))
        .map_err(|error| format!("bad arguments: {error}"))
}

/// Room that a tool leaves for its remark on what it left out.
const REMARK_BYTES: usize = 200;

fn left_out(bytes: impl std::fmt::Display) -> String {
    format!("\n[{bytes} bytes left out]\n")
}

/// The start and the end of a text that is longer than `max_bytes`.
pub(crate) fn clip(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let half = max_bytes.saturating_sub(left_out(text.len()).len()) / 2;
    let (head, tail) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    [&text[..head], &left_out(tail - head), &text[tail..]].concat().into()
}
