//! Whose edits a node starts from, and whether it shares notes.

use std::collections::BTreeSet;

use super::{Graph, NodeIx};

impl Graph {
    /// The dependencies that `startFrom` names, by their own ids or their group's. An empty group stands for what
    /// its members would have started from.
    pub fn starts_from(&self, node: NodeIx) -> Vec<NodeIx> {
        if self.declared(node).settings.start_from.is_none() {
            return Vec::new();
        }
        if let Some(graft) = self.graft_of(node) {
            return graft
                .graph
                .starts_from(graft.inner(node))
                .into_iter()
                .map(|it| graft.outer(it))
                .collect();
        }
        let (task, mut found) = (self.task(node), self.dependencies(node));
        found.retain(|dependency| {
            let (id, group) = (self.id(*dependency), &self.declared(*dependency).id);
            task.start_from.iter().any(|name| *name == id || name == group)
        });
        found.extend(self.behind_empty_groups(&task.start_from));
        found
    }

    fn behind_empty_groups(&self, names: &[String]) -> Vec<NodeIx> {
        let sources_if_empty = |name: &String| {
            let position = self.by_id.get(name).filter(|it| self.declarations[**it].range.is_empty());
            position.and_then(|it| self.spec.nodes[*it].settings.start_from.as_deref()).unwrap_or_default()
        };
        let (mut pending, mut seen) =
            (names.iter().flat_map(sources_if_empty).collect::<Vec<_>>(), BTreeSet::new());
        while let Some(name) = pending.pop() {
            if seen.insert(name) {
                pending.extend(sources_if_empty(name));
            }
        }
        seen.into_iter().flat_map(|name| self.select(name).unwrap_or_default()).collect()
    }

    /// Whether the spec that declares a node has `scratchboard`.
    pub fn has_scratchboard(&self, node: NodeIx) -> bool {
        self.locate(node).0.spec.scratchboard
    }
}
