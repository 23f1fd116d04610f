//! The agents of a pool.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Agent, Auth, Budget, EnvSource, McpServer, Provider, RepoInstructions, Target};

/// An agent that a flow can start.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentDefinition {
    /// What the pool calls it.
    pub name: String,
    /// What the lead is told that it is for.
    pub description: Option<String>,
    /// Its standing instructions. It is plain text, but for `{{ inputs.NAME }}`.
    pub prompt: Option<String>,
    /// Tools by name, as `ns.*`, or `*`.
    pub tools: Option<Vec<String>>,
    /// The pool agents that it may start, or `*`. Defaults to all.
    pub dispatchable_agents: Option<Vec<String>>,
    /// The pool workflows that it may start, or `*`. Defaults to all.
    pub dispatchable_workflows: Option<Vec<String>>,
    /// What `agentDefaults` can also set.
    #[serde(flatten)]
    pub settings: AgentSettings,
}

/// How an agent runs.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentSettings {
    /// `builtin`, the default, or `claude`, `codex`, `pi` or `kimi`.
    pub agent: Option<Agent>,
    /// The model's name.
    pub model: Option<String>,
    /// Where the model is served.
    pub provider: Option<Box<Provider>>,
    /// `api_key` or `subscription`.
    pub auth: Option<Auth>,
    /// Caps for each unit of this agent, or for all rounds of the lead.
    pub budget: Option<Box<Budget>>,
    /// How it uses its model.
    #[serde(flatten)]
    pub tuning: super::Tuning,
    /// The most model calls of one unit. Defaults to 50.
    #[schemars(range(min = 1))]
    pub max_turns: Option<u32>,
    /// `readonly` withdraws tools that write, from it and from all that it starts.
    pub permission_mode: Option<PermissionMode>,
    /// The form that its findings must have. By default it may use either.
    pub findings_profile: Option<FindingsProfile>,
    /// A JSON Schema that the answer of each of its units must fit. The lead's rounds are not held to it.
    pub output_schema: Option<crate::OutputSchema>,
    /// False withdraws the board and messages.
    pub messaging: Option<bool>,
    /// How long one unit or round may take. Defaults to 1800 for a unit, and to no limit for the lead.
    #[schemars(range(min = 1))]
    pub timeout_seconds: Option<u32>,
    /// The agent's program, when it is not the usual one on `PATH`.
    pub executable: Option<String>,
    /// More arguments for that program.
    pub extra_args: Option<Vec<String>>,
    /// Environment variables, laid over `envFrom`.
    pub env: Option<BTreeMap<String, String>>,
    /// Secrets and ConfigMaps whose keys become environment variables.
    pub env_from: Option<Vec<EnvSource>>,
    /// Skill files to place before its task.
    pub skills: Option<Vec<String>>,
    /// MCP servers for it.
    pub mcps: Option<Vec<McpServer>>,
    /// Whether it reads the repository's instruction files. Defaults to `inherit`.
    pub repo_instructions_mode: Option<RepoInstructions>,
    /// Where it runs, in a flow without `target`.
    pub target: Option<Box<Target>>,
}

/// What an agent's tools may do, from the least to the most.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum PermissionMode {
    /// Read, and record evidence and messages.
    Readonly,
    /// Nobody is there to ask, so this is `bypass` with a notice.
    Ask,
    /// Whatever its tools can.
    #[default]
    Bypass,
}

/// The form of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingsProfile {
    /// A sentence, a severity and the reasoning.
    Summary,
    /// A whole report.
    Full,
}
