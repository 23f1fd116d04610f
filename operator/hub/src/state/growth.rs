//! How a run's graph grows: by the members of a list, by the Pipelines that its nodes call, and by rounds.

use std::collections::HashSet;
use std::io;

use agentflow_crds::{InputValues, Problem};
use agentflow_optimizer::{Event, Rounds};
use agentflow_plan::{Graph, NodeIx};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::State;

/// A node's latest call.
#[derive(Debug)]
pub(super) struct Call {
    attempt: u32,
    inputs: InputValues,
    /// Whether a periodic node wants it to begin afresh.
    pub(super) is_void: bool,
    /// How long `suspend` has held it.
    held_for: SignedDuration,
}

/// `problems` as one error.
pub(crate) fn refusal(problems: Vec<Problem>) -> io::Error {
    io::Error::other(problems.into_iter().map(|it| it.to_string()).collect::<Vec<_>>().join("; "))
}

impl State {
    /// Makes room for the nodes that the graph has gained.
    pub(crate) fn grow(&mut self) {
        self.progress.grow();
        let size = self.progress.size();
        self.latest.resize(size, None);
        self.clock.grow(size);
    }

    /// Begins the first round, in a run that has rounds.
    pub(crate) fn begin_rounds(&mut self, graph: &Graph) -> io::Result<()> {
        self.rounds = Rounds::begin(graph).map_err(refusal)?.map(Box::new);
        self.grow();
        Ok(())
    }

    pub(super) fn apply_to_rounds(&mut self, graph: &Graph, event: &Event) -> io::Result<()> {
        let rounds = self.rounds.as_mut().ok_or_else(|| io::Error::other("the run has no rounds"))?;
        rounds.apply(graph, event).map_err(refusal)?;
        self.grow();
        Ok(())
    }

    pub(super) fn take_list(&mut self, graph: &Graph, lister: NodeIx, values: &[Value]) -> io::Result<()> {
        graph.adopt(graph.with_list(lister, values).map_err(refusal)?);
        self.progress.expand(lister);
        self.grow();
        Ok(())
    }

    /// Whether the running attempt of a node has started its Pipeline.
    pub fn has_called(&self, node: NodeIx) -> bool {
        self.calls.get(&node).is_some_and(|call| call.attempt == self.progress.attempts(node))
    }

    pub(super) fn resume_calls(&mut self, at: Timestamp) {
        let held_for = at.duration_since(self.suspended_at.take().unwrap_or(at));
        self.calls.values_mut().for_each(|call| call.held_for += held_for);
    }

    /// What `suspend` makes of the time at which a node's running attempt is `due`. Only a call's is put off.
    pub(crate) fn put_off(&self, node: NodeIx, due: Timestamp) -> Option<Timestamp> {
        let Some(call) = self.calls.get(&node).filter(|_| self.has_called(node)) else { return Some(due) };
        due.checked_add(call.held_for).ok().filter(|due| self.suspended_at.is_none_or(|at| *due <= at))
    }

    /// Whether a call with these `inputs` is the very work that the node's last one left unfinished.
    pub fn may_resume(&self, graph: &Graph, node: NodeIx, inputs: &InputValues) -> bool {
        let last = self.latest[node.index()];
        self.calls.get(&node).is_some_and(|call| call.inputs == *inputs && !call.is_void)
            && last.is_some_and(|at| !self.history[at as usize].succeeded)
            && self.last_input(graph, node) < self.last_ended(node)
    }

    /// The place in the history of the last attempt that `node` has waited for, also through nodes that have not run.
    pub fn last_input(&self, graph: &Graph, node: NodeIx) -> Option<usize> {
        let (mut pending, mut seen, mut last) = (vec![node], HashSet::new(), None);
        while let Some(node) = pending.pop() {
            for dependency in graph.dependencies(node).into_iter().filter(|it| seen.insert(*it)) {
                last = last.max(self.last_ended(dependency));
                pending.extend(self.result(dependency).is_none().then_some(dependency));
            }
        }
        last
    }

    pub(super) fn take_call(
        &mut self,
        graph: &Graph,
        node: NodeIx,
        inputs: InputValues,
        resumes: bool,
    ) -> io::Result<()> {
        let attempt = self.progress.attempts(node);
        if resumes {
            self.progress.resume(node);
        } else {
            let callee = graph.callee(node, &inputs).map_err(refusal)?;
            graph
                .graft(format!("{}#{attempt}", graph.id(node)), &callee, true, Some(node))
                .map_err(refusal)?;
            self.grow();
        }
        self.calls.insert(node, Call { attempt, inputs, is_void: false, held_for: SignedDuration::ZERO });
        Ok(())
    }

    /// The worker that holds what a node without one has passed on: its dependencies' edits, and those of its call.
    pub(super) fn edits_behind(&self, graph: &Graph, node: NodeIx) -> Option<u32> {
        let called = self.progress.called_by(node).into_iter().flat_map(agentflow_plan::Graft::nodes);
        called.chain(graph.dependencies(node)).find_map(|it| self.result(it)?.edited_on)
    }
}
