//! A prompt before anything has run.

use std::sync::Arc;

use super::{Artifact, Results, Text, joined, pieces};
use crate::{Graph, NodeIx, NodeStatus};

/// The prompt of `node` with a label for each result, or its template when labels will not do.
pub fn preview(graph: &Arc<Graph>, node: NodeIx) -> String {
    pieces(graph, node, Arc::new(StandIns(graph.clone())))
        .map_or_else(|_| graph.declared(node).prompt.clone(), joined)
}

/// Results as if every node had completed.
pub(super) struct StandIns(pub(super) Arc<Graph>);

impl Results for StandIns {
    fn status(&self, _: NodeIx) -> NodeStatus {
        NodeStatus::Completed
    }

    fn has_output(&self, _: NodeIx) -> bool {
        true
    }

    fn text(&self, node: NodeIx, text: Text) -> Result<Option<Vec<u8>>, String> {
        let what = match text {
            Text::Stderr => "stderr",
            Text::Diff => "diff",
            _ => "output",
        };
        Ok(Some(format!("<{what} of {}>", self.0.id(node)).into()))
    }

    fn json(&self, _: NodeIx, id: &str) -> Result<serde_json::Value, String> {
        Ok(format!("<JSON of {id}>").into())
    }

    fn trace(&self, _: NodeIx) -> Result<serde_json::Value, String> {
        Ok(serde_json::json!([]))
    }

    fn tick(&self, _: NodeIx) -> (u32, String) {
        (1, "<start of the tick>".into())
    }

    fn artifact(&self, node: NodeIx, artifact: Option<Artifact>) -> String {
        format!("<artifacts>/{}/{}", self.0.id(node), artifact.map(Artifact::file_name).unwrap_or_default())
    }
}
