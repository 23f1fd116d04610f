//! What budgets have stopped, what a new one continues, and how much time is left.

use agentflow_crds::flow::StopReason;
use agentflow_crds::{Budgets, Reason};
use agentflow_plan::{Event, Graph, NodeIx};
use jiff::{SignedDuration, Timestamp};

use super::State;
use crate::Shortage;

/// At a cap on spend, how long an agent has to hand in what it has already paid for.
const LAST_WORDS: SignedDuration = SignedDuration::from_secs(2);

/// Why a run's budget lets nothing more start.
#[derive(Clone, Debug)]
pub struct Exhaustion {
    /// For programs.
    pub reason: Reason,
    /// The cap that is reached, unless some cap cannot be kept.
    pub cap: Option<StopReason>,
    /// For people.
    pub message: String,
    /// Since when.
    pub at: Timestamp,
}

/// Time at work. The time that a run spends ended or queued does not count.
#[derive(Debug)]
pub(super) struct Clock {
    earlier_passes: SignedDuration,
    /// Of each node's ended attempts.
    millis: Vec<u32>,
}

impl Clock {
    pub(super) fn new(graph: &Graph) -> Self {
        Self { earlier_passes: SignedDuration::ZERO, millis: vec![0; graph.nodes().len()] }
    }

    pub(super) fn grow(&mut self, nodes: usize) {
        self.millis.resize(nodes, 0);
    }

    pub(super) fn add(&mut self, node: NodeIx, time: SignedDuration) {
        let more = time.as_millis().max(0).try_into().unwrap_or(u32::MAX);
        self.millis[node.index()] = self.millis[node.index()].saturating_add(more);
    }
}

impl Exhaustion {
    /// As the ledger knows it.
    pub fn shortage(&self) -> Shortage {
        Shortage { cap: self.cap, message: self.message.clone() }
    }
}

impl State {
    /// Whether `budgets` would let something go on that the present ones have stopped.
    pub fn continues_with(&self, graph: &Graph, budgets: &Budgets) -> bool {
        let is_funded = |node| self.progress.is_unfunded(node) && self.raises(graph, budgets, node);
        self.stop.is_none()
            && !self.has_completed()
            && match self.fleet.as_ref().and_then(|fleet| fleet.stop_reason) {
                _ if self.exhausted.is_some() => self.refunds(budgets),
                Some(StopReason::Usd | StopReason::Tokens | StopReason::Rounds | StopReason::WallClock) => {
                    budgets.raises(&self.budgets)
                }
                Some(_) => false,
                None => graph.nodes().any(is_funded),
            }
    }

    /// Any edit may be what makes a cap enforceable.
    fn refunds(&self, budgets: &Budgets) -> bool {
        self.exhausted.as_ref().is_some_and(|exhausted| {
            budgets.run.raises(&self.budgets.run)
                || exhausted.reason == Reason::BudgetUnenforceable && *budgets != self.budgets
        })
    }

    fn raises(&self, graph: &Graph, budgets: &Budgets, node: NodeIx) -> bool {
        budgets.raises(&self.budgets)
            || graph.budget_of(node, budgets).raises(&graph.budget_of(node, &self.budgets))
    }

    pub(super) fn rebudget(&mut self, graph: &Graph, budgets: Budgets, at: Timestamp) {
        let is_refunded = self.refunds(&budgets);
        let has_room = |node: &NodeIx| is_refunded || self.raises(graph, &budgets, *node);
        let running: Vec<_> = self.running.keys().copied().filter(has_room).collect();
        if self.continues_with(graph, &budgets) {
            let funded: Vec<_> =
                graph.nodes().filter(|node| self.progress.is_unfunded(*node)).filter(has_room).collect();
            for node in funded {
                self.progress.apply(Event::Fund(node));
            }
            self.progress.apply(Event::Refund);
            self.exhausted = None;
            self.reopen(at);
        }
        for node in running {
            self.running.entry(node).and_modify(|running| running.was_refunded = true);
        }
        self.budgets = budgets;
    }

    pub(super) fn stop_clock(&mut self, at: Timestamp, is_queued: bool) {
        self.clock.earlier_passes = self.time_used(at);
        self.is_queued = is_queued;
    }

    /// Whether it has begun this pass, and so has its place among the concurrent runs.
    pub(crate) fn is_at_work(&self) -> bool {
        self.ended.is_none()
            && !self.is_queued
            && (!self.workers.is_empty() || self.history_len() > self.pass.1)
    }

    /// How long the run has been at work.
    pub fn time_used(&self, now: Timestamp) -> SignedDuration {
        let this_pass = if self.ended.is_some() || self.is_queued {
            SignedDuration::ZERO
        } else {
            now.duration_since(self.pass.0)
        };
        self.clock.earlier_passes + this_pass
    }

    /// When the run's `wallClock` is used up.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.pass
            .0
            .checked_add(self.budgets.run.time()? - self.clock.earlier_passes)
            .ok()
            .filter(|_| !self.is_queued)
    }

    /// When a budget ends a node's running attempt.
    pub fn deadline_of(&self, graph: &Graph, node: NodeIx) -> Option<Timestamp> {
        let (running, agent) = (self.running.get(&node)?, graph.task(node).agent);
        let used = SignedDuration::from_millis(self.clock.millis[node.index()].into());
        let own = graph.budget_of(node, &self.budgets).time();
        let own = own.and_then(|time| running.since.checked_add(time - used).ok());
        let starved = self.exhausted.as_ref().filter(|_| agent.calls_model()).map(|it| it.at + LAST_WORDS);
        [own, starved, self.deadline()].into_iter().flatten().min()
    }
}
