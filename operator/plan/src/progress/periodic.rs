//! Nodes that run again and again while a group is at work, and what they may do to its members.

use jiff::Timestamp;

use super::{Afterwards, NodeStatus, Progress};
use crate::{NodeIx, Role};

impl Progress {
    /// How many ticks of a periodic node have ended well.
    pub fn ticks(&self, node: NodeIx) -> u32 {
        self.nodes[node.index()].ticks
    }

    /// When the next tick is due.
    pub fn next_tick(&self) -> Option<Timestamp> {
        self.ticking.first().map(|(due, _)| *due)
    }

    pub(super) fn rest(&mut self, node: NodeIx, due: Timestamp) {
        self.set(node, NodeStatus::Ready);
        let state = &mut self.nodes[node.index()];
        (state.ticks, state.failures, state.next_attempt) = (state.ticks + 1, 0, Some(due));
        self.ticking.insert((due, node));
    }

    /// Ends each periodic node whose group has settled, and wakes each whose group is at work again.
    pub(super) fn follow_watched_groups(&mut self) {
        let graph = self.graph.clone();
        for &(node, position) in &graph.watchers {
            let lister = graph.declarations()[position].lister();
            let counts = self.by_declaration[position].counts();
            let is_settled = counts.pending + counts.running == 0
                && lister.is_none_or(|lister| self.status(lister).phase().is_terminal());
            match self.status(node) {
                // Its condition is yet to be asked.
                NodeStatus::Queued if graph.declared(node).when.is_some() => {}
                NodeStatus::Queued | NodeStatus::Ready if is_settled => self.set(node, NodeStatus::Completed),
                NodeStatus::Completed if !is_settled && self.halt.is_none() => self.reset(node),
                _ => {}
            }
        }
    }

    pub(super) fn dismiss(&mut self, node: NodeIx) {
        self.nodes[node.index()].is_dismissed = !self.status(node).phase().is_terminal();
        self.cancel(node);
        if !self.is_steering() {
            self.dismissed.clear();
        }
        self.dismissed.push(node);
    }

    /// Whether a cancelled member is still ending. A tick that saw it would act on it a second time.
    pub(super) fn is_steering(&self) -> bool {
        self.dismissed.iter().any(|member| self.is_cancelling(*member))
    }

    /// Whether anything may still start.
    pub fn may_rerun(&self) -> bool {
        self.halt.is_none()
    }

    /// Runs a member once more, and what has read its result.
    pub(super) fn rerun(&mut self, node: NodeIx) {
        if !self.may_rerun() {
            return;
        } else if self.is_cancelling(node) {
            self.nodes[node.index()].afterwards = Some(Afterwards::Restart);
        } else if self.status(node) == NodeStatus::Cancelled {
            self.reset(node);
        }
        let mut readers = self.graph.with_followers(&[node]);
        // A tick that ran again would ask for this again.
        readers.retain(|reader| self.graph.role(*reader) != Role::Periodic);
        self.start_over(readers);
    }
}
