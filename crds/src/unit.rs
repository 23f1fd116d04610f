//! The `Unit` resource.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Node, PipelineSpec, Price, Settings, Status, Workers, Workspace};

/// One node. Applied by hand, it is a run of that node alone.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "agentflow.dev", version = "v1alpha1", kind = "Unit", namespaced)]
#[kube(status = "Status", derive = "PartialEq", doc = "One node of a run, or a run of one node.")]
#[serde(rename_all = "camelCase")]
pub struct UnitSpec {
    /// The node's id. Defaults to `main`.
    pub id: Option<String>,
    /// A Jinja template: an agent's task, or a script. A Pipeline's Units keep theirs in the run directory.
    pub prompt: Option<String>,
    /// Where the node runs, relative to `workspace` or, without one, to the manifest.
    pub working_dir: Option<String>,
    /// The files that the node works on. Without it, a cluster starts from an empty directory.
    pub workspace: Option<Workspace>,
    /// The Pods that do the work in a cluster.
    pub workers: Option<Workers>,
    /// Models' prices, which replace those that agentflow comes with.
    pub pricing: Option<Vec<Price>>,
    /// The fields that a Pipeline's node has too.
    #[serde(flatten)]
    pub settings: Settings,
}

impl UnitSpec {
    /// The pipeline of this one node.
    pub fn pipeline(&self) -> PipelineSpec {
        let node = Node {
            id: self.id.clone().unwrap_or_else(|| "main".into()),
            prompt: self.prompt.clone().unwrap_or_default(),
            settings: Settings { budget: None, ..self.settings.clone() }.into(),
            ..Node::default()
        };
        PipelineSpec {
            working_dir: self.working_dir.clone(),
            workspace: self.workspace.clone(),
            workers: self.workers.clone(),
            budget: self.settings.budget.as_deref().cloned(),
            pricing: self.pricing.clone(),
            nodes: vec![node].into(),
            ..PipelineSpec::default()
        }
    }
}
