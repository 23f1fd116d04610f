//! Why nothing new starts, and when that ends.

use super::{NodeStatus, Progress};
use crate::NodeIx;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Halt {
    FailFast,
    Abandoned,
    Starved,
    Stopped,
}

impl Progress {
    /// Whether `failFast` has made it pointless for a node to start, or to go on waiting.
    pub fn has_given_up_on(&self, node: NodeIx) -> bool {
        self.halt == Some(Halt::FailFast) && self.graph.declared(node).always != Some(true)
    }

    pub(super) fn give_up(&mut self, node: NodeIx) {
        self.set(node, NodeStatus::Failed);
        self.fail_fast(node);
    }

    pub(super) fn fail_fast(&mut self, node: NodeIx) {
        if self.halt.is_none() && self.graph.spec().fail_fast == Some(true) && self.is_fault(node) {
            self.give_up_all();
        }
    }

    pub(super) fn give_up_all(&mut self) {
        self.has_just_given_up = true;
        self.halt_for(Some(Halt::FailFast));
    }

    pub(super) fn starve(&mut self, node: NodeIx) {
        self.nodes[node.index()].is_unfunded = true;
        self.give_up(node);
    }

    /// Skips every node that has not started or, with `None`, looks at each again.
    pub(super) fn halt_for(&mut self, halt: Option<Halt>) {
        self.halt = halt;
        self.affected.extend(self.graph.own_nodes());
    }

    pub(super) fn lift_halt(&mut self) {
        // A node that is still short of dependencies halts the run again by itself.
        let has_failed = self.faults().any(|node| self.status(node) == NodeStatus::Failed);
        if self.graph.spec().fail_fast == Some(true) && has_failed {
            self.halt_for(Some(Halt::FailFast));
        } else {
            self.halt_for(None);
        }
    }
}
