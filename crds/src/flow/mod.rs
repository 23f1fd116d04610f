//! The `Agentiflow` resource: a lead agent that steers a fleet toward goals, inside a budget.

mod catalog;
mod dismissal;
mod goal;
mod message;
mod mission;
mod profile;
mod resolve;
mod role;
mod scope;
mod shipped;
mod standing;
mod tool;
mod tuning;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub use self::catalog::{Catalog, Workflows};
pub use self::dismissal::Dismissal;
pub use self::goal::{AssetMatch, CoverageTarget, FindingMatch, Goal, GoalTarget, Severity, VerifyCheck};
pub use self::message::OperatorMessage;
pub use self::mission::{AssetClass, Mission};
pub use self::profile::{AssetKind, Completeness, Predicate, Profile, ProfileCoverage};
pub use self::role::{AgentDefinition, AgentSettings, FindingsProfile, PermissionMode};
pub use self::scope::{Root, Scope};
pub use self::standing::{FlowStatus, GoalStatus, StopReason};
pub use self::tool::Tool;
pub use self::tuning::{ContextWindow, Effort, Fallback, OutputFormat, ThinkingDisplay, Tuning};
use crate::{Budget, Inputs, Price, Status, Target, Workers, Workspace};

/// A lead agent that steers a fleet toward measurable goals, inside a budget.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "agentflow.dev", version = "v1alpha1", kind = "Agentiflow", namespaced)]
#[kube(status = "Status", derive = "PartialEq")]
#[kube(doc = "A lead agent that steers a fleet toward measurable goals, inside a budget.")]
#[serde(rename_all = "camelCase")]
pub struct AgentiflowSpec {
    /// What the flow is for.
    pub description: Option<String>,
    /// Typed values that prompts, objectives and the workspace's `url` and `ref` read as `{{ inputs.NAME }}`.
    pub inputs: Option<Inputs>,
    /// The pool agent that plans each round. Defaults to `lead`.
    pub lead: Option<String>,
    /// The profiles that define kinds of asset and their depths. Defaults to `code`.
    pub engagement_profiles: Option<Vec<String>>,
    /// Profiles of your own. One replaces the shipped profile with its id.
    pub profiles: Option<Vec<Profile>>,
    /// What the evidence must show. Without goals and `coverage`: the whole scope reviewed, and a verdict on every finding.
    pub goals: Option<Vec<Goal>>,
    /// How much of the scope must be reviewed.
    pub coverage: Option<CoverageTarget>,
    /// Hard caps for the lead and all descendants. An edit takes effect in the current run.
    pub budget: Option<FlowBudget>,
    /// Models' prices, which replace those that agentflow comes with.
    pub pricing: Option<Vec<Price>>,
    /// What the fleet may look at.
    pub scope: Scope,
    /// What the lead may start. Defaults to `lead`, `reviewer`, `verifier` and the agents defined here.
    pub pool: Option<Pool>,
    /// Agents defined here. Other names in the pool are ConfigMaps, or agents that agentflow comes with.
    pub agents: Option<Vec<AgentDefinition>>,
    /// Settings for every agent of the pool.
    pub agent_defaults: Option<AgentSettings>,
    /// Limits of rounds.
    pub round: Option<Round>,
    /// False withdraws the board and messages from agents.
    pub messaging: Option<bool>,
    /// How many descendants are at work at once. Defaults to 8. An edit takes effect in the current run.
    #[schemars(range(min = 1))]
    pub concurrency: Option<u32>,
    /// Holds new launches and rounds. An edit takes effect in the current run.
    pub suspend: Option<bool>,
    /// What starts runs. With it, applying starts none, and an edit counts from the next run on.
    pub trigger: Option<Box<crate::Trigger>>,
    /// How many ended runs are kept, for each repository. Defaults to 10 with a `trigger`, and else to all.
    #[schemars(range(min = 1))]
    pub history_limit: Option<u32>,
    /// Posts each run's results to its commit and pull request. An edit starts no run.
    pub report: Option<Box<crate::Reporting>>,
    /// Posts a signed summary when a run ends. An edit starts no run.
    pub notify: Option<Box<crate::Notify>>,
    /// Where the lead and every descendant run.
    pub target: Option<Box<Target>>,
    /// Where agents work, relative to `workspace` or, without one, to the current directory.
    pub working_dir: Option<String>,
    /// The files that agents work on. Without it, local mode works in `workingDir` and a cluster starts empty.
    pub workspace: Option<Workspace>,
    /// The Pods that do the work in a cluster.
    pub workers: Option<Workers>,
}

/// Hard caps of an Agentiflow.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlowBudget {
    /// Those that a Pipeline has too.
    #[serde(flatten)]
    pub caps: Budget,
    /// The most rounds.
    pub rounds: Option<u32>,
    /// The fraction of any cap from which the lead is told to wrap up. Defaults to 0.8.
    #[schemars(range(min = 0, max = 1))]
    pub soft_at: Option<f64>,
}

/// What a lead may start.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pool {
    /// Agents by name, the lead among them.
    pub agents: Option<Vec<String>>,
    /// Pipelines with `template: true` in the same namespace, or `*` for all of them.
    pub workflows: Option<Vec<String>>,
}

/// Limits of rounds.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Round {
    /// The most model calls of the lead in one round. Defaults to 50.
    #[schemars(range(min = 1))]
    pub lead_max_turns: Option<u32>,
    /// Ends the run between two rounds, with no warning to the lead.
    pub ceiling: Option<Ceiling>,
}

/// A last resort.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ceiling {
    /// The most rounds.
    pub rounds: Option<u32>,
    /// The time after which no round starts, such as `3h`.
    pub wall_clock: Option<String>,
}

impl Ceiling {
    /// `wallClock`, if it is valid.
    pub fn time(&self) -> Option<crate::jiff::SignedDuration> {
        crate::budget::parse_cap(self.wall_clock.as_deref()?)
    }
}
