//! The changed files that a run is limited to, and the graph that it has with them.

use std::io;
use std::sync::Arc;

use agentflow_crds::{ChangedFile, Changes};
use agentflow_plan::{Graph, NodeIx, members_for};

use crate::Run;

/// The graph that takes the place of `graph` with these changes, unless it stays.
pub(crate) fn expanded(graph: &Graph, changes: &Changes) -> io::Result<Option<Arc<Graph>>> {
    let members = || changes.lists.iter().map(|(group, list)| (group.clone(), members_for(list))).collect();
    graph.is_awaiting().then(|| graph.expanded(&members())).transpose().map_err(crate::state::refusal)
}

impl Run {
    /// The files that it is limited to, once they are known.
    pub fn changes(&self) -> Option<Arc<Changes>> {
        self.state().changes.clone()
    }

    /// Why it could not go on with these changes.
    pub fn vet_changes(&self, changes: &Changes) -> io::Result<()> {
        expanded(&self.graph, changes).map(drop)
    }

    /// The changed file of a fan-out's member, or those of all the members that a reducer takes.
    pub(crate) fn files_of(&self, node: NodeIx) -> Vec<ChangedFile> {
        let given =
            self.graph.late_members(node).zip(self.changes()).and_then(|((group, indexes), changes)| {
                let files = &changes.lists.get(group)?.files;
                Some(indexes.into_iter().filter_map(|index| files.get(index).cloned()).collect())
            });
        given.unwrap_or_default()
    }
}
