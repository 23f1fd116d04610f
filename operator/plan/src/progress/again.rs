//! What runs again: after a failure in a cycle, and on request.

use std::collections::HashSet;

use agentflow_crds::Task;

use super::prospect::Skip;
use super::{Afterwards, NodeStatus, Progress};
use crate::NodeIx;

impl Progress {
    pub(super) fn fail(&mut self, node: NodeIx, task: &Task) {
        let state = &mut self.nodes[node.index()];
        let may_restart = self.halt.is_none() && state.restarts + 1 < self.graph.spec().iterations();
        if task.on_failure_restart.is_empty() || !may_restart {
            return self.give_up(node);
        }
        state.restarts += 1;
        self.start_over(self.graph.restarted_by(node));
        self.reset(node);
        // Its output is the feedback that the next pass reads.
        self.nodes[node.index()].has_result = true;
    }

    /// Has nodes whose inputs have changed run again.
    pub(super) fn start_over(&mut self, nodes: Vec<NodeIx>) {
        for node in nodes {
            let state = &mut self.nodes[node.index()];
            match state.status {
                NodeStatus::Running => _ = state.afterwards.get_or_insert(Afterwards::RunAgain),
                NodeStatus::Completed | NodeStatus::Failed | NodeStatus::Retrying => self.reset(node),
                _ if state.skip == Some(Skip::Unwanted) => self.reset(node),
                _ => {}
            }
        }
    }

    /// What has not completed runs again and, `with_followers`, so does what had to do without it.
    pub(super) fn retry(&mut self, with_followers: bool) {
        self.halt = None;
        let is_unfinished = |node: &NodeIx| {
            let state = &self.nodes[node.index()];
            !matches!(state.status, NodeStatus::Completed | NodeStatus::Running)
                && !state.skip.is_some_and(Skip::is_omission)
        };
        let mut unfinished: Vec<_> = self.graph.own_nodes().filter(is_unfinished).collect();
        // What they found now could no longer get into a list that was made without them.
        let excused = unfinished.iter().copied().filter(|node| self.graph.is_tolerated(*node)).collect();
        let too_late: HashSet<_> = self.graph.leading_to_lists(excused).collect();
        unfinished.retain(|node| !too_late.contains(node));
        if with_followers {
            self.start_over(self.graph.with_followers(&unfinished));
        }
        for node in unfinished {
            self.nodes[node.index()].restarts = 0;
            self.reset(node);
        }
    }
}
