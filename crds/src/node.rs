//! A node, and the settings that defaults can supply.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_with::skip_serializing_none;
use strum::{Display, VariantArray};

use crate::{Auth, Budget, Call, Criterion, Fanout, Provider, Quorum, Target, Templated};

/// One step of a pipeline, or with `fanout` a group of them.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    /// The name that other nodes and templates use.
    pub id: String,
    /// A Jinja template: an agent's task, the script of a `shell` or `python` node, or a gate's question.
    #[serde(default)]
    #[schemars(!default, with = "Option<String>")]
    pub prompt: String,
    /// Nodes or groups that must complete first.
    pub depends_on: Option<Vec<String>>,
    /// Runs the node when this many of its dependencies, or a share such as `80%`, have completed. It excuses the others.
    pub min_completed: Option<Quorum>,
    /// True runs the node however its dependencies have ended. Their failure still fails the run.
    pub always: Option<bool>,
    /// A Jinja expression. The node is skipped unless it holds.
    pub when: Option<String>,
    /// The Pipeline that a node with `agent: pipeline` runs.
    pub pipeline: Option<Box<Call>>,
    /// Makes this node a group with one member for each item.
    pub fanout: Option<Box<Fanout>>,
    /// What defaults can also set.
    #[serde(flatten)]
    pub settings: Arc<Settings>,
}

/// Nodes as they are read. Those near each other share equal settings, which are most of a node's size.
#[derive(Default)]
pub(crate) struct Nodes(pub(crate) Vec<Node>);

impl Nodes {
    const NEAR: usize = 8;

    pub(crate) fn push(&mut self, mut node: Node) {
        if let Some(twin) = self.0.iter().rev().take(Self::NEAR).find(|it| it.settings == node.settings) {
            node.settings = twin.settings.clone();
        }
        self.0.push(node);
    }

    pub(crate) fn read<'de, D: Deserializer<'de>>(list: D) -> Result<Arc<Vec<Node>>, D::Error> {
        list.deserialize_seq(Self::default()).map(Arc::new)
    }
}

impl<'de> Visitor<'de> for Nodes {
    type Value = Vec<Node>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Vec<Node>, A::Error> {
        while let Some(node) = list.next_element()? {
            self.push(node);
        }
        Ok(self.0)
    }
}

/// How a node runs. Absent fields come from the pipeline's defaults.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// What runs the prompt: `codex`, `claude`, `pi`, `kimi`, `builtin`, `shell`, `python`, `sync`, `approval` or `pipeline`.
    pub agent: Option<Templated<Agent>>,
    /// What the node is for.
    pub description: Option<String>,
    /// The model's name. Empty means the agent's own choice.
    pub model: Option<String>,
    /// Where the model is served.
    pub provider: Option<Box<Provider>>,
    /// `api_key` or `subscription`. Defaults to `api_key` when there is a provider or its key is set.
    pub auth: Option<Auth>,
    /// Caps for all attempts of the node, or of each member of a group.
    pub budget: Option<Box<Budget>>,
    /// The agent's program, when it is not the usual one on `PATH`.
    pub executable: Option<String>,
    /// What the agent may do: `read_only`, the default, or `read_write`.
    pub tools: Option<Templated<Tools>>,
    /// What becomes the node's output: `final`, the default, or `trace`, which is all of stdout.
    pub capture: Option<Templated<Capture>>,
    /// Whether the agent reads the repository's instruction files. Defaults to `inherit`.
    pub repo_instructions_mode: Option<RepoInstructions>,
    /// Environment variables, laid over `envFrom` and the provider's.
    pub env: Option<BTreeMap<String, String>>,
    /// Secrets and ConfigMaps whose keys become environment variables. Later ones win.
    pub env_from: Option<Vec<EnvSource>>,
    /// More arguments for the agent's program.
    pub extra_args: Option<Vec<String>>,
    /// Skill files to place before the prompt.
    pub skills: Option<Vec<String>>,
    /// MCP servers for the agent.
    pub mcps: Option<Vec<McpServer>>,
    /// True lets an agent file findings with tools, and takes a script's stdout as SARIF or as findings in JSON.
    pub findings: Option<bool>,
    /// True gives each attempt a private copy of the working directory, and keeps its changes as a patch.
    pub use_worktree: Option<bool>,
    /// Entries of `dependsOn` whose edits its private copy starts with.
    pub start_from: Option<Vec<String>>,
    /// A JSON Schema that the output must fit. An agent is told it, and is asked again when its answer does not.
    pub output_schema: Option<crate::OutputSchema>,
    /// Publishes the output under this name in the `outputs` of `--output json`.
    pub output_key: Option<String>,
    /// True takes the result of an earlier run that had the same launch and `cacheFiles`, if there is one.
    pub cache: Option<bool>,
    /// The files, directories and globs, relative to `workingDir`, on which a cached result depends.
    pub cache_files: Option<Vec<String>>,
    /// Checks that must all pass, besides exit status 0.
    pub success_criteria: Option<Vec<Criterion>>,
    /// How long one attempt may take. Defaults to 1800.
    #[schemars(extend("minimum" = 1))]
    pub timeout_seconds: Option<Templated<u32>>,
    /// How many more attempts follow a failed one. Defaults to 0.
    pub retries: Option<Templated<u32>>,
    /// The wait before the first retry. Defaults to 1.
    #[schemars(range(min = 0))]
    pub retry_backoff_seconds: Option<f64>,
    /// The longest exponential wait. Defaults to 300.
    #[schemars(range(min = 0))]
    pub retry_backoff_max_seconds: Option<f64>,
    /// How the wait grows. Defaults to `exponential`.
    pub retry_backoff_strategy: Option<Backoff>,
    /// Nodes or groups that run again, with what follows them, when this node fails.
    pub on_failure_restart: Option<Vec<String>>,
    /// Where the node runs. Defaults to the run's worker.
    pub target: Option<Box<Target>>,
    /// Runs the node again and again while a group is at work.
    pub schedule: Option<Schedule>,
}

/// What runs a prompt.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "the names are the programs' own")]
pub enum Agent {
    Codex,
    Claude,
    Kimi,
    Pi,
    Builtin,
    Shell,
    Python,
    Sync,
    Approval,
    Pipeline,
}

impl Agent {
    /// Whether the node's prompt goes to a model, and so costs something.
    pub fn calls_model(self) -> bool {
        !matches!(self, Self::Shell | Self::Python | Self::Sync) && !self.needs_no_worker()
    }

    /// Whether the controller sees to the node itself.
    pub fn needs_no_worker(self) -> bool {
        matches!(self, Self::Approval | Self::Pipeline)
    }
}

/// What an agent may do.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Tools {
    /// Read and search.
    #[default]
    ReadOnly,
    /// Also edit files and run commands.
    ReadWrite,
}

/// What becomes a node's output.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Capture {
    /// An agent's last answer, or a script's stdout.
    #[default]
    Final,
    /// Everything on stdout: for an agent, its event stream.
    Trace,
}

/// Whether an agent reads the repository's instruction files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RepoInstructions {
    /// It does.
    #[default]
    Inherit,
    /// It does not.
    Ignore,
}

/// How the wait between attempts grows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Backoff {
    /// It doubles, up to `retryBackoffMaxSeconds`.
    #[default]
    Exponential,
    /// It grows by `retryBackoffSeconds`.
    Linear,
}

/// A Secret or ConfigMap whose keys become environment variables.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnvSource {
    /// A Secret in the same namespace.
    pub secret_ref: Option<Reference>,
    /// A ConfigMap in the same namespace.
    pub config_map_ref: Option<Reference>,
    /// Put before each variable's name.
    pub prefix: Option<String>,
}

/// An object in the same namespace.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    /// Its name.
    pub name: String,
    /// True lets the node run without it.
    pub optional: Option<bool>,
}

/// An MCP server.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct McpServer {
    /// Unique within the node.
    pub name: String,
    /// Defaults to `stdio`.
    pub transport: Option<McpTransport>,
    /// The program of a `stdio` server.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Option<Vec<String>>,
    /// Its environment.
    pub env: Option<BTreeMap<String, String>>,
    /// The address of a `streamable_http` server.
    pub url: Option<String>,
    /// Headers to send to it.
    pub headers: Option<BTreeMap<String, String>>,
}

/// How an MCP server is reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum McpTransport {
    /// As a child process.
    #[default]
    Stdio,
    /// Over HTTP.
    StreamableHttp,
}

/// When a periodic node runs.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    /// From the start of one tick to the start of the next.
    #[schemars(range(min = 1))]
    pub every_seconds: u32,
    /// The group whose end stops the ticks.
    pub until_fanout_settles_from: String,
    /// Whether the node's output steers the group. Defaults to `none`.
    pub actuation: Option<Actuation>,
}

/// Whether a periodic node steers the group that it watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Actuation {
    /// It only watches.
    None,
    /// Its output is a JSON envelope of actions.
    OutputJson,
}
