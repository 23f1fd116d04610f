//! What each vertex is waiting for, kept as counts so that one change costs only its own edges.

use crate::graph::Vertex;
use crate::{Graph, NodeIx, NodeStatus};

/// How many dependencies stand in the way, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Obstacles {
    pub(super) unsettled: u32,
    pub(super) failed: u32,
    /// Skipped or cancelled.
    pub(super) absent: u32,
    /// Left out by a condition, and so in nobody's way.
    pub(super) omitted: u32,
}

impl Obstacles {
    /// What one dependency with this status amounts to.
    pub(super) fn of(status: NodeStatus, is_omitted: bool) -> Self {
        Self {
            unsettled: (!status.phase().is_terminal()).into(),
            failed: (status == NodeStatus::Failed).into(),
            absent: (matches!(status, NodeStatus::Skipped | NodeStatus::Cancelled) && !is_omitted).into(),
            omitted: is_omitted.into(),
        }
    }

    /// What a group with these members amounts to, as one dependency.
    fn as_one(self) -> Self {
        let [unsettled, failed, absent, omitted] =
            [self.unsettled, self.failed, self.absent, self.omitted].map(|count| count.min(1));
        Self { unsettled, failed, absent, omitted }
    }

    fn swap(&mut self, old: Self, new: Self) {
        self.unsettled = self.unsettled + new.unsettled - old.unsettled;
        self.failed = self.failed + new.failed - old.failed;
        self.absent = self.absent + new.absent - old.absent;
        self.omitted = self.omitted + new.omitted - old.omitted;
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Waits(Vec<Obstacles>);

impl Waits {
    /// The state in which every node is pending.
    pub(super) fn new(graph: &Graph) -> Self {
        let waits = graph.edges.in_degrees().into_iter();
        Self(waits.map(|unsettled| Obstacles { unsettled, ..Obstacles::default() }).collect())
    }

    pub(super) fn of(&self, vertex: Vertex) -> Obstacles {
        self.0[vertex as usize]
    }

    /// Records that `from` has changed as a dependency, and adds the nodes that this concerns to `affected`.
    pub(super) fn spread(
        &mut self,
        graph: &Graph,
        from: Vertex,
        (old, new): (Obstacles, Obstacles),
        affected: &mut Vec<NodeIx>,
    ) {
        if old == new {
            return;
        }
        for &dependent in graph.edges.dependents(from) {
            let obstacles = &mut self.0[dependent as usize];
            let before = obstacles.as_one();
            obstacles.swap(old, new);
            let after = obstacles.as_one();
            if dependent >= graph.own_size() {
                // Only nodes depend on a group, so this goes one level deep.
                self.spread(graph, dependent, (before, after), affected);
            } else if before != after {
                affected.push(NodeIx(dependent));
            }
        }
    }
}
