//! Which node runs next. The state is a fold of events, so replaying a journal rebuilds it.

mod again;
mod event;
mod forest;
#[cfg(test)]
mod growth_tests;
mod halts;
mod periodic;
mod prospect;
mod status;
#[cfg(test)]
mod tests;
mod waits;

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;

use agentflow_crds::{Backoff, Phase, Task};
use jiff::{SignedDuration, Timestamp};

pub use self::event::{Event, Verdict};
pub use self::forest::Forest;
use self::halts::Halt;
use self::prospect::Skip;
pub use self::status::{NodeStatus, Tally};
use self::waits::{Obstacles, Waits};
use crate::{Graph, NodeIx, Role};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct NodeState {
    status: NodeStatus,
    attempts: u32,
    /// Failed attempts since the node last became pending.
    failures: u32,
    /// Cycles that its failures have started.
    restarts: u32,
    ticks: u32,
    has_result: bool,
    skip: Option<Skip>,
    /// Whether a periodic node has cancelled it.
    is_dismissed: bool,
    /// Whether it has failed only because a budget let it go no further.
    is_unfunded: bool,
    /// What to do when the running attempt ends, whatever its verdict.
    afterwards: Option<Afterwards>,
    next_attempt: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Afterwards {
    /// A cycle has changed its inputs.
    RunAgain,
    /// It was cancelled.
    NoRetry,
    /// It was cancelled, to begin afresh.
    Restart,
}

/// The state of every node of a run.
#[derive(Clone, Debug)]
pub struct Progress {
    graph: Arc<Graph>,
    nodes: Vec<NodeState>,
    waits: Waits,
    /// In the order in which they start.
    queued: BTreeSet<(Role, NodeIx)>,
    retrying: BTreeSet<(Timestamp, NodeIx)>,
    ticking: BTreeSet<(Timestamp, NodeIx)>,
    /// Ticks take turns with other nodes, or a slow one would keep the only slot from its own group.
    has_just_ticked: bool,
    /// The members that ticks have lately cancelled.
    dismissed: Vec<NodeIx>,
    /// How many nodes hold a slot.
    held: u32,
    /// How many wait for a Pipeline that they have called. They count against `concurrency` here, but hold no slot of the run.
    calling: u32,
    /// Whether the Pipelines that it has called are yet to hear that it has failed fast.
    has_just_given_up: bool,
    total: Tally,
    by_declaration: Vec<Tally>,
    halt: Option<Halt>,
    /// Nodes whose obstacles have changed.
    affected: Vec<NodeIx>,
    changed: Vec<NodeIx>,
}

impl Progress {
    /// A run in which nothing has happened.
    pub fn new(graph: Arc<Graph>) -> Self {
        let mut progress = Self {
            nodes: Vec::new(),
            waits: Waits::default(),
            queued: BTreeSet::new(),
            retrying: BTreeSet::new(),
            ticking: BTreeSet::new(),
            has_just_ticked: false,
            dismissed: Vec::new(),
            held: 0,
            calling: 0,
            has_just_given_up: false,
            total: Tally::default(),
            by_declaration: Vec::new(),
            halt: None,
            affected: Vec::new(),
            changed: Vec::new(),
            graph: graph.clone(),
        };
        progress.follow(graph);
        progress
    }

    /// Goes on with a graph that has all the nodes of its present one, in their places.
    fn follow(&mut self, graph: Arc<Graph>) {
        self.nodes.resize(graph.own_size() as usize, NodeState::default());
        let tally = |nodes: &mut dyn Iterator<Item = NodeIx>| {
            nodes.map(|node| self.nodes[node.index()].status).collect()
        };
        let of_declaration =
            |(position, declaration): (usize, &crate::Declaration)| match declaration.nodes().len() {
                0 => tally(&mut graph.own_lister(position).into_iter()),
                _ => tally(&mut declaration.nodes()),
            };
        self.by_declaration = graph.declarations().iter().enumerate().map(of_declaration).collect();
        (self.total, self.waits) = (tally(&mut graph.own_nodes()), Waits::new(&graph));
        for node in graph.own_nodes() {
            let change = (Obstacles::of(NodeStatus::Pending, false), self.as_obstacle(node));
            self.waits.spread(&graph, node.0, change, &mut self.affected);
        }
        (self.affected, self.graph) = (graph.own_nodes().collect(), graph);
        self.settle();
    }

    /// Takes in one event.
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Launched(node) => {
                self.nodes[node.index()].attempts += 1;
                self.has_just_ticked = self.graph.watchers.iter().any(|(watcher, _)| *watcher == node);
                self.set(node, NodeStatus::Running);
            }
            Event::Finished(node, verdict, at) => self.finish(node, verdict, at),
            Event::Cancel(node) => self.cancel(node),
            Event::Omit(node) => self.skip(node, Skip::Unwanted),
            Event::Dismiss(node) => self.dismiss(node),
            Event::Rerun(node) => self.rerun(node),
            Event::Stop => {
                self.halt = Some(Halt::Stopped);
                self.graph.own_nodes().for_each(|node| self.cancel(node));
            }
            Event::Abandon => {
                while let Some((_, node)) = self.retrying.first() {
                    self.set(*node, NodeStatus::Failed);
                }
                self.halt_for(Some(Halt::Abandoned));
            }
            Event::Starve if self.halt != Some(Halt::Stopped) => {
                while let Some((_, node)) = self.retrying.first() {
                    self.starve(*node);
                }
                self.halt_for(Some(Halt::Starved));
            }
            Event::Refund if self.halt == Some(Halt::Starved) => self.lift_halt(),
            Event::Fund(node) if self.is_unfunded(node) && self.halt != Some(Halt::Stopped) => {
                self.reset(node);
                if matches!(self.halt, Some(Halt::FailFast | Halt::Abandoned)) {
                    self.lift_halt();
                }
            }
            Event::GiveUp if self.halt.is_none() => self.give_up_all(),
            Event::Starve | Event::Refund | Event::Fund(_) | Event::GiveUp => {}
            Event::Put(node, status) => {
                (self.halt, self.nodes[node.index()].is_unfunded) = (None, false);
                self.set(node, status);
            }
            Event::Retry | Event::RetryUnfinished => self.retry(event == Event::Retry),
        }
        self.settle();
    }

    /// The node to launch at `now`, when up to `slots` may be at work.
    pub fn next(&self, now: Timestamp, slots: u32) -> Option<NodeIx> {
        let due = self.retrying.first().filter(|(at, _)| *at <= now).map(|(_, node)| *node);
        let (first, has_slot) = (self.queued.first(), self.held + self.calling < slots);
        let tick = self.ticking.first().filter(|(at, _)| *at <= now && has_slot && !self.is_steering());
        let tick = tick.filter(|_| first.is_none() || !self.has_just_ticked).map(|(_, node)| *node);
        due.or(tick).or_else(|| first.filter(|_| has_slot || self.needs_no_slot()).map(|(_, node)| *node))
    }

    /// Whether the first queued node starts without a free slot. A call waits for one, and leaves it to its nodes.
    fn needs_no_slot(&self) -> bool {
        self.queued.first().is_some_and(|(role, _)| matches!(role, Role::Gate | Role::Lister))
    }

    /// When [`next`](Self::next) will have something new without any event.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.retrying.first().map(|(at, _)| *at)
    }

    /// How the run ended, once every node has.
    pub fn outcome(&self) -> Option<Phase> {
        let counts = self.total.counts();
        (counts.pending + counts.running == 0).then_some(match self.halt {
            Some(Halt::Stopped) => Phase::Cancelled,
            halt if self.graph.is_awaiting() => halt.map(|_| Phase::Failed)?,
            Some(Halt::Starved) if counts.skipped > 0 => Phase::Failed,
            None | Some(Halt::FailFast) if self.graph.tolerates_any() => {
                self.faults().next().map_or(Phase::Completed, |_| Phase::Failed)
            }
            _ if counts.failed > 0 => Phase::Failed,
            _ => Phase::Completed,
        })
    }

    /// Where a node stands.
    pub fn status(&self, node: NodeIx) -> NodeStatus {
        self.nodes[node.index()].status
    }

    /// How often a node was launched.
    pub fn attempts(&self, node: NodeIx) -> u32 {
        self.nodes[node.index()].attempts
    }

    /// Whether a node's last attempt still counts as its result.
    pub fn has_result(&self, node: NodeIx) -> bool {
        self.nodes[node.index()].has_result
    }

    /// Whether a node has failed only because a budget let it go no further.
    pub fn is_unfunded(&self, node: NodeIx) -> bool {
        self.nodes[node.index()].is_unfunded
    }

    /// Whether a running node is to be stopped.
    pub fn is_cancelling(&self, node: NodeIx) -> bool {
        matches!(self.nodes[node.index()].afterwards, Some(Afterwards::NoRetry | Afterwards::Restart))
    }

    /// Counts for the whole run.
    pub fn tally(&self) -> &Tally {
        &self.total
    }

    /// Counts for the entry of `nodes` that a node comes from.
    pub fn tally_of(&self, node: NodeIx) -> Tally {
        self.by_declaration[self.graph.position(node)]
    }

    /// Counts for each of [`Graph::declarations`].
    pub fn tallies(&self) -> &[Tally] {
        &self.by_declaration
    }

    /// The nodes whose status has changed since the last call.
    pub fn take_changed(&mut self) -> Vec<NodeIx> {
        take(&mut self.changed)
    }

    fn finish(&mut self, node: NodeIx, verdict: Verdict, at: Timestamp) {
        let state = &mut self.nodes[node.index()];
        state.has_result = true;
        match (verdict, state.afterwards.take()) {
            (_, Some(Afterwards::RunAgain | Afterwards::Restart)) => self.reset(node),
            (Verdict::Ticked(due), None) => self.rest(node, due),
            (Verdict::Succeeded | Verdict::Ticked(_), _) => self.set(node, NodeStatus::Completed),
            (Verdict::Cancelled, _) | (_, Some(Afterwards::NoRetry)) => self.set(node, NodeStatus::Cancelled),
            (Verdict::Unfunded, None) => self.starve(node),
            (Verdict::Failed | Verdict::Hopeless, None) => {
                let task = self.graph.task(node);
                state.failures += 1;
                let may_retry = verdict == Verdict::Failed && state.failures <= task.retries;
                if self.halt == Some(Halt::Starved) && (may_retry || !task.on_failure_restart.is_empty()) {
                    self.starve(node);
                } else if may_retry {
                    let due = at.saturating_add(backoff(&task, state.failures)).unwrap_or(Timestamp::MAX);
                    self.set(node, NodeStatus::Retrying);
                    self.nodes[node.index()].next_attempt = Some(due);
                    self.retrying.insert((due, node));
                } else {
                    self.fail(node, &task);
                }
            }
        }
    }

    fn cancel(&mut self, node: NodeIx) {
        match self.status(node) {
            NodeStatus::Running => self.nodes[node.index()].afterwards = Some(Afterwards::NoRetry),
            status if status.phase().is_terminal() => {}
            _ => self.set(node, NodeStatus::Cancelled),
        }
    }

    fn reset(&mut self, node: NodeIx) {
        self.set(node, NodeStatus::Pending);
        let state = &mut self.nodes[node.index()];
        (state.failures, state.has_result, state.is_unfunded, state.is_dismissed) = (0, false, false, false);
        self.affected.push(node);
    }

    /// Brings every node that has not started into line with its dependencies.
    fn settle(&mut self) {
        loop {
            let mut short = Vec::new();
            while let Some(node) = self.affected.pop() {
                let NodeState { status, skip, .. } = self.nodes[node.index()];
                let is_open =
                    matches!(status, NodeStatus::Pending | NodeStatus::Queued | NodeStatus::Skipped);
                match (is_open && skip != Some(Skip::Unwanted)).then(|| self.prospect(node)) {
                    Some(Ok(status)) => self.set(node, status),
                    Some(Err(skip)) => {
                        short.extend((skip == Skip::Short).then_some(node));
                        self.skip(node, skip);
                    }
                    None => {}
                }
            }
            // Only now is it sure that no dependency is about to come back.
            for node in short {
                self.fail_fast(node);
            }
            self.follow_watched_groups();
            if self.affected.is_empty() {
                return self.affected.shrink_to(1024);
            }
        }
    }

    fn skip(&mut self, node: NodeIx, why: Skip) {
        self.nodes[node.index()].has_result = false;
        self.put(node, NodeStatus::Skipped, Some(why));
    }

    fn set(&mut self, node: NodeIx, new: NodeStatus) {
        self.put(node, new, None);
    }

    fn put(&mut self, node: NodeIx, new: NodeStatus, skip: Option<Skip>) {
        let (old, before) = (self.status(node), self.as_obstacle(node));
        let state = &mut self.nodes[node.index()];
        (state.status, state.skip) = (new, skip);
        if let Some(due) = state.next_attempt.take() {
            self.retrying.remove(&(due, node));
            self.ticking.remove(&(due, node));
        }
        let after = self.as_obstacle(node);
        self.waits.spread(&self.graph, node.0, (before, after), &mut self.affected);
        if old == new {
            return;
        }
        let (role, position) = (self.graph.role(node), self.graph.position(node));
        // Calls take their turn among the other nodes.
        let place = (role.min(Role::Work), node);
        if old == NodeStatus::Queued {
            self.queued.remove(&place);
        } else if new == NodeStatus::Queued {
            self.queued.insert(place);
        }
        let is_busy = |status| u32::from(matches!(status, NodeStatus::Running | NodeStatus::Retrying));
        if role.needs_worker() {
            self.held = self.held + is_busy(new) - is_busy(old);
        } else if role == Role::Call {
            self.calling = self.calling + is_busy(new) - is_busy(old);
        }
        self.total.shift(old, new);
        // A group's lister stands for it only while it has no members.
        if role != Role::Lister || self.graph.declarations()[position].nodes().len() == 0 {
            self.by_declaration[position].shift(old, new);
        }
        self.changed.push(node);
    }
}

/// The wait after the `failures`th failed attempt.
fn backoff(task: &Task, failures: u32) -> SignedDuration {
    let base = task.retry_backoff_seconds;
    let seconds = match task.retry_backoff_strategy {
        Backoff::Linear => base * f64::from(failures),
        Backoff::Exponential => {
            (base * f64::from(failures.min(1000) - 1).exp2()).min(task.retry_backoff_max_seconds)
        }
    };
    SignedDuration::try_from_secs_f64(seconds).unwrap_or(SignedDuration::MAX)
}
