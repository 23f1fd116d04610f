//! Attempts that were taken from the cache.

use agentflow_plan::{Event, NodeIx};
use jiff::Timestamp;

use super::{Running, State};

impl State {
    /// Whether the attempt at `position` in the history was.
    pub fn is_cached(&self, position: usize) -> bool {
        self.history[position].cached
    }

    /// How many were.
    pub fn cached_count(&self) -> usize {
        self.history.iter().filter(|past| past.cached).count()
    }

    /// The place in the history of a node's last ended attempt.
    pub fn last_ended(&self, node: NodeIx) -> Option<usize> {
        self.latest[node.index()].map(|position| position as usize)
    }

    /// Its one record stands for its launch too, so that no crash leaves it running.
    pub(super) fn begin_unsent(&mut self, node: NodeIx, at: Timestamp) {
        self.running.insert(node, Running::new(self.progress.attempts(node) + 1, super::HUB, at));
        self.progress.apply(Event::Launched(node));
    }
}
