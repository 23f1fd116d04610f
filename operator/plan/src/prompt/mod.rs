//! Renders a node's prompt when it is launched.

mod bytes;
mod check;
mod context;
mod expanded;
mod expression;
mod json;
mod paths;
mod pipeline;
mod preview;

use std::sync::Arc;

use agentflow_crds::{Agent, Node};
use agentflow_script::{Language, Piece as ScriptPiece};
use agentflow_template::{Piece, Template};
use strum::{IntoStaticStr, VariantArray};

pub(crate) use self::check::check;
pub use self::check::early_reads;
use self::context::Context;
pub(crate) use self::context::NODE_FIELDS_OF_ITEM;
pub use self::expanded::expanded;
pub use self::expression::Scope;
pub use self::preview::preview;
use crate::graph::Members;
use crate::{Graph, NodeIx, NodeStatus, Tally};

/// The largest output that a template can read.
pub const MAX_VALUE_BYTES: u64 = 64 << 20;

/// What a run has produced so far.
pub trait Results: Send + Sync {
    /// Where a node stands.
    fn status(&self, node: NodeIx) -> NodeStatus;
    /// The counts of the whole group that `member` is in, if they are kept.
    fn tally(&self, _member: NodeIx) -> Option<Tally> {
        None
    }
    /// Whether a node's output is more than white space.
    fn has_output(&self, node: NodeIx) -> bool;
    /// `None` before the node has run. Text past [`MAX_VALUE_BYTES`] is an error.
    fn text(&self, node: NodeIx, text: Text) -> Result<Option<Vec<u8>>, String>;
    /// The answer of the node that templates call `id`, parsed.
    fn json(&self, node: NodeIx, id: &str) -> Result<serde_json::Value, String> {
        json::of(self, node, id)
    }
    /// A node's trace events, as a list.
    fn trace(&self, node: NodeIx) -> Result<serde_json::Value, String>;
    /// The number of a periodic node's tick, from 1, and when it began.
    fn tick(&self, node: NodeIx) -> (u32, String);
    /// Where the launched node will find a file of `node`, or with `None` the directory of them all.
    fn artifact(&self, node: NodeIx, artifact: Option<Artifact>) -> String;
}

/// The texts that a node leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Text {
    /// What `capture` selects.
    Output,
    /// An agent's last answer, or a script's stdout.
    FinalResponse,
    /// Its stdout, without the last newline.
    Stdout,
    /// Its stderr, without the last newline.
    Stderr,
    /// The changes in its private copy.
    Diff,
}

/// The files that a template can name under `artifacts`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "each is named after its file")]
pub enum Artifact {
    StdoutLog,
    StderrLog,
    TraceJsonl,
    OutputTxt,
    ResultJson,
    LaunchJson,
    DiffPatch,
}

impl Artifact {
    /// Each of them.
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Its name in the node's directory.
    pub fn file_name(self) -> String {
        <&str>::from(self).replace('_', ".")
    }
}

/// The prompt of `node`, or for a script the program to run. The error is a message for people.
pub fn render(
    graph: &Arc<Graph>,
    node: NodeIx,
    agent: Agent,
    results: Arc<dyn Results>,
) -> Result<Vec<u8>, String> {
    let pieces = pieces(graph, node, results)?;
    let Some(language) = language(agent) else {
        return Ok(joined(pieces).into());
    };
    let contents: Vec<_> =
        pieces.iter().map(|(Piece::Code(text) | Piece::Value(text))| bytes::from_text(text)).collect();
    let pieces = pieces.iter().zip(&contents).map(|(piece, content)| match piece {
        Piece::Code(_) => str::from_utf8(content).map(ScriptPiece::Code),
        Piece::Value(_) => Ok(ScriptPiece::Value(content)),
    });
    let pieces: Vec<_> = pieces.collect::<Result<_, _>>().map_err(|_| "a `raw` value is not UTF-8")?;
    agentflow_script::assemble(language, &pieces).map_err(|error| error.to_string())
}

fn pieces(graph: &Arc<Graph>, node: NodeIx, results: Arc<dyn Results>) -> Result<Vec<Piece>, String> {
    let template = template(graph, graph.position(node)).map_err(|error| error.to_string())?;
    let context = Context::new(graph.clone(), results);
    let rendered = template.render_within(graph.allowance, context.root(node));
    context.failure().map_or_else(|| rendered.map_err(|error| error.to_string()), Err)
}

/// A model takes only text, so a byte that is not UTF-8 becomes U+FFFD.
fn joined(pieces: Vec<Piece>) -> String {
    let text: String = pieces.into_iter().map(|(Piece::Code(text) | Piece::Value(text))| text).collect();
    String::from_utf8_lossy(&bytes::from_text(&text)).into()
}

fn language(agent: Agent) -> Option<Language> {
    match agent {
        Agent::Shell => Some(Language::Shell),
        Agent::Python => Some(Language::Python),
        _ => None,
    }
}

pub(crate) fn compile(
    node: &Node,
    members: Option<&Members>,
) -> Result<Arc<Template>, agentflow_template::Error> {
    paths::compile(&node.prompt, members).map(Arc::new)
}

/// A compiled template takes kilobytes, so only a group keeps its own.
fn template(graph: &Graph, position: usize) -> Result<Arc<Template>, agentflow_template::Error> {
    let declaration = &graph.declarations()[position];
    declaration
        .template
        .clone()
        .map_or_else(|| compile(&graph.spec().nodes[position], declaration.members.as_deref()), Ok)
}
