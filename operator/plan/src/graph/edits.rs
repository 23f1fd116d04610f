//! Whose edits a node starts from, and whether it shares notes.

use super::{Graph, NodeIx};

impl Graph {
    /// The dependencies that `startFrom` names, by their own ids or their group's.
    pub fn starts_from(&self, node: NodeIx) -> Vec<NodeIx> {
        if self.declared(node).settings.start_from.is_none() {
            return Vec::new();
        }
        let (task, mut found) = (self.task(node), self.dependencies(node));
        found.retain(|dependency| {
            let (graph, inner) = self.locate(*dependency);
            let (id, group) = (graph.id(inner), &graph.declared(inner).id);
            task.start_from.iter().any(|name| *name == id || name == group)
        });
        found
    }

    /// Whether the spec that declares a node has `scratchboard`.
    pub fn has_scratchboard(&self, node: NodeIx) -> bool {
        self.locate(node).0.spec.scratchboard
    }
}
