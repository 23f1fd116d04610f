//! The `Pipeline` resource.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Agent, Budget, Inputs, Node, Price, Problem, Settings, Status, Target, Workers, Workspace};

/// A graph of agent nodes, with fan-out and merge.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "agentflow.dev", version = "v1alpha1", kind = "Pipeline", namespaced)]
#[kube(status = "Status", derive = "PartialEq", doc = "A graph of agent nodes, with fan-out and merge.")]
#[serde(rename_all = "camelCase")]
pub struct PipelineSpec {
    /// What templates see as `pipeline.name`. Defaults to `metadata.name`.
    pub title: Option<String>,
    /// What the pipeline is for.
    pub description: Option<String>,
    /// Typed values that prompts and the workspace's `url` and `ref` read as `{{ inputs.NAME }}`.
    pub inputs: Option<Inputs>,
    /// Where nodes run, relative to `workspace` or, without one, to the manifest.
    pub working_dir: Option<String>,
    /// The files that nodes work on. Without it, local mode works in `workingDir` and a cluster starts empty.
    pub workspace: Option<Workspace>,
    /// The Pods that do the work in a cluster.
    pub workers: Option<Workers>,
    /// How many nodes run at once. Defaults to 4. An edit takes effect in the current run.
    #[schemars(range(min = 1))]
    pub concurrency: Option<u32>,
    /// Hard caps for the whole run. An edit takes effect in the current run, and raising a cap continues it.
    pub budget: Option<Budget>,
    /// Models' prices, which replace those that agentflow comes with.
    pub pricing: Option<Vec<Price>>,
    /// True makes it a workflow for an Agentiflow or another Pipeline to start. It never runs by itself.
    pub template: Option<bool>,
    /// Holds new launches and lets running nodes finish. An edit takes effect in the current run.
    pub suspend: Option<bool>,
    /// What starts runs. With it, applying starts none, and an edit counts from the next run on.
    pub trigger: Option<Box<crate::Trigger>>,
    /// How many ended runs are kept, for each repository. Defaults to 10 with a `trigger`, and else to all.
    #[schemars(range(min = 1))]
    pub history_limit: Option<u32>,
    /// Skips every node that has not started once one has failed.
    pub fail_fast: Option<bool>,
    /// How often a node with `onFailureRestart` may run. Defaults to 10.
    #[schemars(range(min = 1))]
    pub max_iterations: Option<u32>,
    /// Gives each attempt a private copy of the working directory, and keeps its changes as a patch.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub use_worktree: bool,
    /// Collects lines of output that begin with `SCRATCHBOARD:` in a file that every node can read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scratchboard: bool,
    /// The agent that edits the graph between rounds. Its settings come from the defaults.
    pub optimizer: Option<crate::Optimizer>,
    /// How many rounds run the graph. The best one's result is the run's. Defaults to 1.
    #[schemars(range(min = 1, max = 100))]
    pub n_run: Option<u32>,
    /// The nodes that the optimizer may change. Defaults to those that call a model, so scripts are fixed.
    #[schemars(length(min = 1))]
    pub optimize_nodes: Option<Vec<String>>,
    /// Posts each run's results to its commit and pull request. An edit starts no run.
    pub report: Option<Box<crate::Reporting>>,
    /// Posts a signed summary when a run ends. An edit starts no run.
    pub notify: Option<Box<crate::Notify>>,
    /// Settings for every node.
    pub node_defaults: Option<Settings>,
    /// Settings for the nodes of one agent, laid over `nodeDefaults`.
    #[schemars(with = "Option<BTreeMap<String, Settings>>")]
    pub agent_defaults: Option<BTreeMap<Agent, Settings>>,
    /// Fills the fields that a local target leaves out.
    pub local_target_defaults: Option<Target>,
    /// The graph.
    #[serde(deserialize_with = "crate::node::Nodes::read")]
    #[schemars(length(min = 1))]
    pub nodes: Arc<Vec<Node>>,
}

impl PipelineSpec {
    /// `concurrency`, or its default.
    pub fn slots(&self) -> u32 {
        self.concurrency.unwrap_or(4)
    }

    /// Whether agents may be configured by the files that they work on.
    pub fn trusts_workspace(&self) -> bool {
        self.workspace.as_ref().is_none_or(Workspace::is_trusted)
    }

    /// Whether a node or a default says `findings: true`.
    pub fn files_findings(&self) -> bool {
        self.any_settings(|it| it.findings == Some(true))
    }

    /// Whether the settings of a node or a default pass `test`.
    pub fn any_settings(&self, test: impl Fn(&Settings) -> bool) -> bool {
        let defaults = self.node_defaults.iter().chain(self.agent_defaults.iter().flat_map(BTreeMap::values));
        defaults.chain(self.nodes.iter().map(|node| &*node.settings)).any(test)
    }

    /// Whether it, a node or a default says `useWorktree: true`, or a Pipeline that it calls may.
    pub fn may_have_patch(&self) -> bool {
        self.use_worktree
            || self.any_settings(|it| it.use_worktree == Some(true))
            || self.nodes.iter().any(|node| node.pipeline.is_some())
    }

    /// `maxIterations`, or its default.
    pub fn iterations(&self) -> u32 {
        self.max_iterations.unwrap_or(10)
    }

    /// The fields that it sets, of those that only a run of its own can honour.
    pub(crate) fn frame_fields(&self) -> impl Iterator<Item = &'static str> {
        let fields = [
            ("budget", self.budget.is_some()),
            ("workspace", self.workspace.is_some()),
            ("workers", self.workers.is_some()),
            ("workingDir", self.working_dir.is_some()),
            ("trigger", self.trigger.is_some()),
            ("historyLimit", self.history_limit.is_some()),
            ("report", self.report.is_some()),
            ("notify", self.notify.is_some()),
            ("suspend", self.suspend == Some(true)),
        ];
        fields.into_iter().filter_map(|(key, is_set)| is_set.then_some(key))
    }

    /// What is wrong before any node is expanded. [`crate::Task::resolve`] checks each node's settings.
    pub fn check(&self) -> Vec<Problem> {
        crate::check::pipeline(self)
    }
}
