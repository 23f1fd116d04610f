//! The progress of a whole run: that of its own graph, and of each graph grafted on.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use agentflow_crds::Phase;
use jiff::Timestamp;

use super::{Event, NodeStatus, Progress, Tally};
use crate::{Current, Graft, Graph, NodeIx};

/// The state of every node of a run.
#[derive(Clone, Debug)]
pub struct Forest {
    graph: Current,
    own: Progress,
    grafts: Vec<Progress>,
    /// The grafts with a node that waits for a slot, and those with one that waits for a time or for nothing.
    queued: BTreeSet<usize>,
    eager: BTreeSet<usize>,
    /// The latest graft of each node that has called a Pipeline.
    calls: HashMap<NodeIx, usize>,
    /// How many nodes of grafts hold a slot.
    held: u32,
    total: Tally,
    changed: Vec<NodeIx>,
}

impl Forest {
    /// The lead of an Agentiflow.
    pub const LEAD: NodeIx = NodeIx(0);

    /// A run in which nothing has happened. A lead waits for its first round.
    pub fn new(graph: Arc<Graph>) -> Self {
        let mut own = Progress::new(graph.clone());
        if graph.mission().is_some() {
            own.apply(Event::Put(Self::LEAD, NodeStatus::Pending));
        }
        let (grafts, queued, eager, calls, changed) = Default::default();
        Self { graph: Current(graph), total: own.total, own, grafts, queued, eager, calls, held: 0, changed }
    }

    /// Takes on the grafts that the graph has gained.
    pub fn grow(&mut self) {
        while let Some(graft) = self.graph.graft_at(self.grafts.len()) {
            self.grafts.push(Progress::new(Arc::clone(&graft.graph)));
            self.calls.extend(graft.caller.map(|caller| (caller, graft.index)));
            self.note(graft.index, &Tally::default(), 0);
        }
    }

    /// Takes on the members that `lister` has listed.
    pub fn expand(&mut self, lister: NodeIx) {
        if let Some((index, graph)) = self.graph.graft_of(lister).map(|it| (it.index, Arc::clone(&it.graph)))
        {
            return self.change(index, |progress| progress.follow(graph));
        }
        let before = self.own.total;
        self.own.follow(Arc::clone(&self.graph));
        self.total.replace(&before, &self.own.total);
    }

    /// How many nodes the run has.
    pub fn size(&self) -> usize {
        self.graph.nodes().len()
    }

    /// The latest graft that a node has called.
    pub fn called_by(&self, node: NodeIx) -> Option<&Graft> {
        self.graph.graft_at(*self.calls.get(&node)?)
    }

    /// Continues the latest call of a node from what did not complete.
    pub fn resume(&mut self, caller: NodeIx) {
        self.calls.get(&caller).copied().into_iter().for_each(|graft| self.apply_to(graft, Event::Retry));
    }

    /// Continues a graft that no node has called from what did not complete.
    pub fn retry(&mut self, graft: usize) {
        self.apply_to(graft, Event::Retry);
    }

    /// Whether a graft is one that nobody waits for, so that nothing in it may start.
    fn is_closed(&self, graft: usize) -> bool {
        let caller = self.graph.graft_at(graft).and_then(|graft| graft.caller);
        caller.is_some_and(|it| self.status(it) != NodeStatus::Running || self.calls.get(&it) != Some(&graft))
    }

    /// Takes in one event. A retry leaves grafts as they ended: the lead or their caller decides what to do again.
    pub fn apply(&mut self, event: Event) {
        let node = match event {
            Event::Launched(node)
            | Event::Finished(node, ..)
            | Event::Cancel(node)
            | Event::Omit(node)
            | Event::Dismiss(node)
            | Event::Rerun(node)
            | Event::Fund(node)
            | Event::Put(node, _) => Some(node),
            Event::Stop
            | Event::Abandon
            | Event::Starve
            | Event::Refund
            | Event::GiveUp
            | Event::Retry
            | Event::RetryUnfinished => None,
        };
        if let Event::Finished(caller, ..) = event
            && let Some(&graft) = self.calls.get(&caller).filter(|it| self.grafts[**it].outcome().is_none())
        {
            self.apply_to(graft, Event::Abandon);
        }
        if let Some((graft, node)) =
            node.and_then(|node| self.graph.graft_of(node).map(|it| (it.index, it.inner(node))))
        {
            return self.apply_to(graft, event.about(node));
        }
        let is_flow = self.graph.mission().is_some();
        if !is_flow || node.is_some() || event == Event::Stop {
            let before = self.own.total;
            self.own.apply(event);
            self.total.replace(&before, &self.own.total);
            self.pass_on_giving_up(None);
        }
        let is_for_all = node.is_none() && !matches!(event, Event::Retry | Event::RetryUnfinished);
        for graft in (0..self.grafts.len()).take_while(|_| is_for_all) {
            if event == Event::Refund || self.grafts[graft].outcome().is_none() {
                self.apply_to(graft, event);
            }
        }
    }

    fn apply_to(&mut self, graft: usize, event: Event) {
        if !(matches!(event, Event::Refund | Event::Fund(_)) && self.is_closed(graft)) {
            self.change(graft, |progress| progress.apply(event));
        }
    }

    fn change(&mut self, graft: usize, change: impl FnOnce(&mut Progress)) {
        let (before, held) = (self.grafts[graft].total, self.grafts[graft].held);
        change(&mut self.grafts[graft]);
        self.note(graft, &before, held);
        self.pass_on_giving_up(Some(graft));
    }

    /// Once the run's own graph or a `graft` has failed fast, nothing more starts in the Pipelines that it has called.
    fn pass_on_giving_up(&mut self, graft: Option<usize>) {
        let progress = graft.map_or(&mut self.own, |index| &mut self.grafts[index]);
        if !std::mem::take(&mut progress.has_just_given_up) {
            return;
        }
        let is_called_here = |caller: NodeIx| self.graph.graft_of(caller).map(|it| it.index) == graft;
        let calls = self
            .calls
            .iter()
            .filter(|(caller, _)| is_called_here(**caller) && self.ask(**caller, Progress::has_given_up_on));
        let mut called: Vec<_> =
            calls.map(|(_, index)| *index).filter(|it| self.grafts[*it].outcome().is_none()).collect();
        called.sort_unstable();
        for index in called {
            self.apply_to(index, Event::GiveUp);
        }
    }

    fn note(&mut self, index: usize, before: &Tally, held: u32) {
        let progress = &mut self.grafts[index];
        self.total.replace(before, &progress.total);
        self.held = self.held + progress.held - held;
        let is_eager = progress.wake_at().or(progress.next_tick()).is_some() || progress.needs_no_slot();
        for (set, belongs) in [(&mut self.queued, !progress.queued.is_empty()), (&mut self.eager, is_eager)] {
            _ = if belongs { set.insert(index) } else { set.remove(&index) };
        }
        let graft = self.graph.graft_at(index);
        self.changed.extend(progress.take_changed().into_iter().filter_map(|node| Some(graft?.outer(node))));
    }

    /// The node to launch at `now`, when up to `slots` may be at work. A lead needs no slot.
    pub fn next(&self, now: Timestamp, slots: u32) -> Option<NodeIx> {
        let in_graft = |has_slot: bool, index: &usize| {
            let graft = self.graph.graft_at(*index)?;
            let most = if self.graph.stands_in(graft) { slots } else { graft.graph.spec().slots() };
            let own_slots = if has_slot { most } else { 0 };
            self.grafts[*index].next(now, own_slots).map(|node| graft.outer(node))
        };
        if self.graph.mission().is_some() {
            let has_slot = self.held < slots;
            let mut waiting = self.eager.iter().chain(self.queued.iter().take_while(|_| has_slot));
            return self.own.next(now, slots).or_else(|| waiting.find_map(|it| in_graft(has_slot, it)));
        }
        // A call that has begun goes before the next, so that its time is not spent waiting for slots.
        let has_slot = self.held + self.own.held < slots;
        let mut waiting = self.eager.iter().chain(self.queued.iter().rev().take_while(|_| has_slot));
        waiting
            .find_map(|it| in_graft(has_slot, it))
            .or_else(|| self.own.next(now, if has_slot { slots } else { 0 }))
    }

    /// How many nodes of grafts hold a slot.
    pub fn busy(&self) -> u32 {
        self.held
    }

    /// When [`next`](Self::next) will have something new without any event.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.eager_ones().filter_map(Progress::wake_at).min()
    }

    /// When the first tick after `now` is due.
    pub fn next_tick(&self, now: Timestamp) -> Option<Timestamp> {
        self.eager_ones().flat_map(|it| &it.ticking).map(|(due, _)| *due).filter(|due| *due > now).min()
    }

    fn eager_ones(&self) -> impl Iterator<Item = &Progress> {
        self.eager.iter().map(|index| &self.grafts[*index]).chain([&self.own])
    }

    /// The progress of the run's own graph.
    pub fn own(&self) -> &Progress {
        &self.own
    }

    /// How a Pipeline ended, once every node has. An Agentiflow is ended by its envelope, and rounds by their best.
    pub fn outcome(&self) -> Option<Phase> {
        self.own.outcome().filter(|_| self.graph.mission().is_none() && self.graph.applied().is_none())
    }

    /// The progress of the graft at this place, in which nodes have their inner places.
    pub fn of_graft(&self, index: usize) -> &Progress {
        &self.grafts[index]
    }

    /// Puts a question about a node to the progress of the graph that declares it.
    pub fn ask<T>(&self, node: NodeIx, question: impl Fn(&Progress, NodeIx) -> T) -> T {
        match self.graph.graft_of(node) {
            Some(graft) => question(&self.grafts[graft.index], graft.inner(node)),
            None => question(&self.own, node),
        }
    }

    /// Where a node stands.
    pub fn status(&self, node: NodeIx) -> NodeStatus {
        self.ask(node, Progress::status)
    }

    /// How often a node was launched.
    pub fn attempts(&self, node: NodeIx) -> u32 {
        self.ask(node, Progress::attempts)
    }

    /// Whether a node's last attempt still counts as its result.
    pub fn has_result(&self, node: NodeIx) -> bool {
        self.ask(node, Progress::has_result)
    }

    /// Whether a node has failed only because a budget let it go no further.
    pub fn is_unfunded(&self, node: NodeIx) -> bool {
        self.ask(node, Progress::is_unfunded)
    }

    /// Whether a running node is to be stopped.
    pub fn is_cancelling(&self, node: NodeIx) -> bool {
        self.ask(node, Progress::is_cancelling)
    }

    /// Counts for the whole run.
    pub fn tally(&self) -> &Tally {
        &self.total
    }

    /// Counts for each of [`Graph::declarations`].
    pub fn tallies(&self) -> &[Tally] {
        self.own.tallies()
    }

    /// The nodes whose status has changed since the last call.
    pub fn take_changed(&mut self) -> Vec<NodeIx> {
        let mut changed = self.own.take_changed();
        changed.append(&mut self.changed);
        changed
    }
}

impl Event {
    /// The same, about another node.
    fn about(self, node: NodeIx) -> Self {
        match self {
            Self::Launched(_) => Self::Launched(node),
            Self::Finished(_, verdict, at) => Self::Finished(node, verdict, at),
            Self::Cancel(_) => Self::Cancel(node),
            Self::Omit(_) => Self::Omit(node),
            Self::Dismiss(_) => Self::Dismiss(node),
            Self::Rerun(_) => Self::Rerun(node),
            Self::Fund(_) => Self::Fund(node),
            Self::Put(_, status) => Self::Put(node, status),
            other => other,
        }
    }
}
