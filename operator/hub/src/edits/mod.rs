//! The patches of a run. Each node's diff is cumulative: it holds the edits that the node started from too.

mod change;
mod lines;
mod merge;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use agentflow_plan::{Graft, NodeIx, NodeStatus, Role};

use self::merge::{Lineage, merged};
use crate::{Excerpt, Run};

impl Run {
    /// The edits of a node's `startFrom`, as one patch. Here and below, the error is for people.
    pub fn starting_patch(&self, node: NodeIx) -> Result<Excerpt, String> {
        self.patch_of(self.graph.starts_from(node))
    }

    /// The diff of one node however it ended, or else what is kept of a group, a workflow or a call.
    pub fn selected_patch(&self, id: &str, nodes: Vec<NodeIx>) -> Result<Excerpt, String> {
        let single =
            nodes.first().filter(|node| self.graph.id(**node) == id || self.graph.result_id(**node) == id);
        match single.map(|node| (*node, self.graph.role(*node))) {
            Some((_, Role::Lister)) => Ok(Excerpt::default()),
            Some((node, Role::Work | Role::Periodic)) if self.graph.task(node).use_worktree => {
                let status = self.state().progress.status(node).name();
                self.diff_of(node)?.ok_or_else(|| format!("`{id}` has no patch: it is {status}"))
            }
            _ => {
                self.kept_of(nodes)?.ok_or_else(|| format!("`{id}` has no patch, as it has no `useWorktree`"))
            }
        }
    }

    /// What is kept of the whole run.
    pub fn patch(&self) -> Result<Excerpt, String> {
        let is_called = |node: &NodeIx| self.graph.graft_of(*node).is_some_and(|it| it.caller.is_some());
        let patch = self.kept_of(self.graph.result_nodes().filter(|node| !is_called(node)).collect())?;
        let patch = patch.or_else(|| self.graph.spec().may_have_patch().then(Excerpt::default));
        patch.ok_or_else(|| "the run has no patch, as no node has `useWorktree`".into())
    }

    /// The edits of those of `nodes` that have completed, and of their calls. Those that another starts from count
    /// only through that. `None` if no node has a copy.
    fn kept_of(&self, mut nodes: Vec<NodeIx>) -> Result<Option<Excerpt>, String> {
        let mut kept = BTreeSet::new();
        while let Some(node) = nodes.pop() {
            let called = self.state().progress.called_by(node).map(Graft::nodes);
            nodes.extend(called.filter(|_| self.has_completed(node)).into_iter().flatten());
            kept.extend(self.graph.task(node).use_worktree.then_some(node));
        }
        if kept.is_empty() {
            return Ok(None);
        }
        for node in kept.clone() {
            let is_done = self.has_completed(node);
            for source in if is_done { self.parents(node) } else { self.graph.starts_from(node) } {
                kept.remove(&source);
            }
        }
        self.patch_of(kept.into_iter().collect()).map(Some)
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
