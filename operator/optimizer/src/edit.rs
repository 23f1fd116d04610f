//! What an optimizer answers. It has a field for each thing that may change, and none for anything else.

use std::collections::BTreeMap;
use std::sync::Arc;

use agentflow_crds::{Node, PipelineSpec, Settings, Templated, Tools};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// The changes from one round's pipeline to the next one's. This is a stored format.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Edit {
    /// What its writer expects of it.
    pub reason: Option<String>,
    pub(crate) nodes: Vec<Change>,
    /// Nodes that an earlier edit added.
    pub(crate) remove: Option<Vec<String>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Change {
    pub(crate) id: String,
    /// Makes it a new node, with the settings of this one.
    pub(crate) like: Option<String>,
    pub(crate) prompt: Option<String>,
    pub(crate) depends_on: Option<Vec<String>>,
    pub(crate) model: Option<String>,
    pub(crate) tools: Option<Tools>,
    pub(crate) retries: Option<u32>,
    pub(crate) timeout_seconds: Option<u32>,
}

/// A pipeline as edits have left it. The nodes that were applied keep their places, and added ones follow.
#[derive(Clone, Debug)]
pub struct Draft {
    /// It has no rounds of its own.
    pub spec: PipelineSpec,
    /// The applied node that each added one is like.
    pub(crate) added: BTreeMap<String, String>,
}

impl Draft {
    pub(crate) fn of(applied: &PipelineSpec) -> Self {
        Self { spec: applied.without_rounds(), added: BTreeMap::new() }
    }

    pub(crate) fn node(&self, id: &str) -> Option<&Node> {
        self.spec.nodes.iter().find(|node| node.id == id)
    }

    /// The applied node whose limits hold for this one.
    pub(crate) fn origin<'a>(&'a self, id: &'a str) -> &'a str {
        self.added.get(id).map_or(id, String::as_str)
    }

    /// It asks no rule, so that a journal opens whatever a later release allows.
    #[must_use]
    pub fn edited(&self, edit: &Edit) -> Self {
        let mut next = self.clone();
        let nodes = Arc::make_mut(&mut next.spec.nodes);
        for id in edit.remove.iter().flatten() {
            next.added.remove(id);
            nodes.retain(|node| node.id != *id);
        }
        for change in &edit.nodes {
            if let Some(model) = change.like.as_ref().and_then(|like| self.node(like)) {
                // It is held to nothing, and publishes nothing in its model's place.
                let (success_criteria, output_key) = (Some(Vec::new()), Some(String::new()));
                let settings =
                    Settings { success_criteria, output_key, ..Settings::clone(&model.settings) }.into();
                nodes.push(Node { id: change.id.clone(), settings, ..model.clone() });
                next.added.insert(change.id.clone(), self.origin(&model.id).into());
            }
            nodes.iter_mut().filter(|node| node.id == change.id).for_each(|node| change.lay_over(node));
        }
        next
    }
}

impl Change {
    fn lay_over(&self, node: &mut Node) {
        let (Self { id: _, like: _, prompt, depends_on, model, tools, retries, timeout_seconds }, it) =
            (self.clone(), Arc::make_mut(&mut node.settings));
        node.prompt = prompt.unwrap_or_else(|| node.prompt.clone());
        node.depends_on = depends_on.or(node.depends_on.take());
        it.model = model.or(it.model.take());
        it.tools = tools.map(Templated::Value).or(it.tools.take());
        it.retries = retries.map(Templated::Value).or(it.retries.take());
        it.timeout_seconds = timeout_seconds.map(Templated::Value).or(it.timeout_seconds.take());
    }
}
