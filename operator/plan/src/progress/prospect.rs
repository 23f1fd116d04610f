//! What its dependencies mean for a node that has not started.

use agentflow_crds::Phase;

use super::waits::Obstacles;
use super::{Halt, NodeStatus, Progress};
use crate::graph::Vertex;
use crate::{NodeIx, Role};

/// Why a node is skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Skip {
    /// A dependency has not completed, or nothing more starts.
    Blocked,
    /// Fewer have completed than its `minCompleted`.
    Short,
    /// Its `when` does not hold.
    Unwanted,
    /// All of its dependencies were left out.
    Orphaned,
}

impl Skip {
    /// Whether the pipeline means it to be left out, so that it is in nobody's way.
    pub(super) fn is_omission(self) -> bool {
        matches!(self, Self::Unwanted | Self::Orphaned)
    }
}

/// How a node's dependencies have ended, a group counting as its members.
#[derive(Default)]
struct Census {
    completed: u32,
    /// Failed, cancelled, or skipped against the pipeline's will.
    missing: u32,
    has_empty_list: bool,
    lacks_list: bool,
}

impl Progress {
    /// The status that a node should have while it has not started.
    pub(super) fn prospect(&self, node: NodeIx) -> Result<NodeStatus, Skip> {
        let obstacles = self.waits.of(node.0);
        let tolerant =
            self.graph.has_tolerant_nodes.then(|| self.graph.declared(node)).filter(|it| it.is_tolerant());
        let runs_always = tolerant.is_some_and(|it| it.always == Some(true));
        let is_halted = self.halt.is_some_and(|halt| !(runs_always && halt == Halt::FailFast));
        let is_blocked = obstacles.absent > 0
            || obstacles.failed > 0 && (tolerant.is_some() || !self.graph.is_in_cycle(node));
        if self.halt == Some(Halt::FailFast) && self.nodes[node.index()].skip == Some(Skip::Short) {
            // It may be the very fault that has halted the run.
            return Err(Skip::Short);
        } else if is_halted || self.graph.spares(node) || is_blocked && tolerant.is_none() {
            return Err(Skip::Blocked);
        } else if obstacles.unsettled > 0 {
            return Ok(NodeStatus::Pending);
        } else if runs_always || !is_blocked && obstacles.omitted == 0 {
            return Ok(NodeStatus::Queued);
        }
        let census = self.census(node);
        let needed = self.needed(node, &census);
        match census {
            Census { lacks_list: true, .. } => Err(Skip::Blocked),
            Census { completed: 0, missing: 0, has_empty_list: false, .. } if needed != Some(0) => {
                Err(Skip::Orphaned)
            }
            Census { completed, missing: 1.., .. } if needed.is_some_and(|it| completed < it) => {
                Err(Skip::Short)
            }
            _ => Ok(NodeStatus::Queued),
        }
    }

    fn needed(&self, node: NodeIx, census: &Census) -> Option<u32> {
        self.graph.declared(node).min_completed.as_ref()?.of((census.completed + census.missing).max(1))
    }

    fn census(&self, node: NodeIx) -> Census {
        let mut census = Census::default();
        for vertex in self.graph.awaited_by(node) {
            let (size, obstacles) = self.ends_of(vertex);
            let missing = obstacles.failed + obstacles.absent;
            if vertex < self.graph.own_size() && self.graph.role(NodeIx(vertex)) == Role::Lister {
                census.lacks_list |= missing > 0;
                census.has_empty_list |= missing + obstacles.omitted == 0;
            } else {
                census.completed += size - missing - obstacles.omitted - obstacles.unsettled;
                census.missing += missing;
            }
        }
        census
    }

    /// How many nodes a vertex stands for, and which of them have not completed.
    fn ends_of(&self, vertex: Vertex) -> (u32, Obstacles) {
        let nodes = self.graph.nodes_of(vertex);
        let is_node = vertex < self.graph.own_size();
        (
            nodes.end - nodes.start,
            if is_node { self.as_obstacle(NodeIx(vertex)) } else { self.waits.of(vertex) },
        )
    }

    /// What a node amounts to as a dependency. Not even a cycle gets past a failed gate or lister.
    pub(super) fn as_obstacle(&self, node: NodeIx) -> Obstacles {
        let state = &self.nodes[node.index()];
        let is_refusal =
            state.status == NodeStatus::Failed && matches!(self.graph.role(node), Role::Gate | Role::Lister);
        Obstacles::of(
            if is_refusal { NodeStatus::Cancelled } else { state.status },
            state.skip.is_some_and(Skip::is_omission),
        )
    }

    /// Why a node is skipped, where its dependencies' statuses do not say it all.
    pub fn why_skipped(&self, node: NodeIx) -> Option<String> {
        Some(match self.nodes[node.index()].skip? {
            Skip::Blocked => return None,
            Skip::Unwanted => "its `when` does not hold".into(),
            Skip::Orphaned => "all of its dependencies were left out".into(),
            Skip::Short => {
                let census = self.census(node);
                let (needed, all) = (self.needed(node, &census)?, census.completed + census.missing);
                format!("{} of its {all} dependencies completed, and it needs {needed}", census.completed)
            }
        })
    }

    /// The nodes that make the run fail: those that failed or lacked dependencies, and that nothing tolerates.
    pub fn faults(&self) -> impl Iterator<Item = NodeIx> {
        self.graph.own_nodes().filter(|node| self.is_fault(*node))
    }

    pub(super) fn is_fault(&self, node: NodeIx) -> bool {
        let state = &self.nodes[node.index()];
        (state.status == NodeStatus::Failed || state.skip == Some(Skip::Short))
            && !self.graph.is_tolerated(node)
    }

    /// Whether it has ended with nothing left undone but what the pipeline allows.
    pub fn has_gone_well(&self) -> bool {
        self.outcome() == Some(Phase::Completed)
            && !(self.halt.is_some() && self.total.of(NodeStatus::Skipped) > 0)
            && self.cut_short() == 0
    }

    /// How many nodes were cancelled without the pipeline's own consent.
    pub fn cut_short(&self) -> usize {
        let is_cut = |node: &NodeIx| {
            let state = &self.nodes[node.index()];
            state.status == NodeStatus::Cancelled && !state.is_dismissed && !self.graph.is_tolerated(*node)
        };
        self.graph.own_nodes().take_while(|_| self.total.of(NodeStatus::Cancelled) > 0).filter(is_cut).count()
    }
}
