//! The patches of a run. Each node's diff is cumulative: it holds the edits that the node started from too.

mod change;
mod lines;
mod merge;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use agentflow_plan::{NodeIx, NodeStatus};

use self::merge::{Lineage, merged};
use crate::{Excerpt, Run};

impl Run {
    /// The edits of a node's `startFrom`, as one patch. Here and below, the error is for people.
    pub fn starting_patch(&self, node: NodeIx) -> Result<Excerpt, String> {
        self.patch_of(self.graph.starts_from(node))
    }

    /// The diff of one node however it ended, or else the edits of the completed members of a group.
    pub fn selected_patch(&self, id: &str, nodes: Vec<NodeIx>) -> Result<Excerpt, String> {
        match nodes[..] {
            [_, ..] if !nodes.iter().any(|node| self.graph.task(*node).use_worktree) => {
                Err(format!("`{id}` has no patch, as it has no `useWorktree`"))
            }
            [node] if self.graph.id(node) == id => self.diff_of(node)?.ok_or_else(|| {
                format!("`{id}` has no patch: it is {}", self.state().progress.status(node).name())
            }),
            _ => self.patch_of(nodes),
        }
    }

    /// The edits of the completed nodes. Those that a node starts from count only through that node.
    pub fn patch(&self) -> Result<Excerpt, String> {
        let copying = self.graph.nodes().filter(|node| self.graph.task(*node).use_worktree);
        let mut kept: BTreeSet<_> = copying.collect();
        if kept.is_empty() && !self.graph.spec().uses_worktrees() {
            return Err("the run has no patch, as no node has `useWorktree`".into());
        }
        for node in kept.clone() {
            let is_done = self.has_completed(node);
            for source in if is_done { self.parents(node) } else { self.graph.starts_from(node) } {
                kept.remove(&source);
            }
        }
        self.patch_of(kept.into_iter().collect())
    }

    fn patch_of(&self, mut nodes: Vec<NodeIx>) -> Result<Excerpt, String> {
        nodes.retain(|node| self.has_completed(*node));
        merged(self, &nodes)
    }

    fn has_completed(&self, node: NodeIx) -> bool {
        self.state().progress.status(node) == NodeStatus::Completed
    }

    fn diff_of(&self, node: NodeIx) -> Result<Option<Excerpt>, String> {
        Ok(self.result(node).map_err(|error| error.to_string())?.and_then(|attempt| attempt.diff()))
    }
}

impl Lineage for Run {
    type Node = NodeIx;

    /// A source that completed only in a later `retry` is not among them.
    fn parents(&self, node: NodeIx) -> Vec<NodeIx> {
        let (mut sources, state) = (self.graph.starts_from(node), self.state());
        sources.retain(|it| self.has_completed(*it) && state.latest[it.index()] < state.latest[node.index()]);
        sources
    }

    fn edits(&self, node: NodeIx) -> Result<Excerpt, String> {
        self.diff_of(node).map(Option::unwrap_or_default)
    }

    fn name(&self, node: NodeIx) -> String {
        self.graph.id(node).into()
    }
}
