//! What a journal amounts to. Output stays on disk: only its place is kept here.

mod attempts;
mod budget;
mod cache;
mod fleet;
mod growth;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::sync::Arc;

use agentflow_crds::{Billing, Budgets, Changes, Phase, Reason, Request};
use agentflow_evidence::Evidence;
use agentflow_fleet::Fleet;
use agentflow_link::{Stream, Urgency};
use agentflow_optimizer::Rounds;
use agentflow_plan::{Event, Forest, Graph, NodeIx};
use jiff::Timestamp;

use self::budget::Clock;
pub use self::budget::Exhaustion;
pub(crate) use self::growth::refusal;
use crate::blob::Blob;
use crate::journal::Extent;
use crate::record::{Ending, Entry, Record};
use crate::scratchboard::Scratchboard;

/// Stands for the worker of an attempt that the hub sees to itself. Workers count from 1.
pub const HUB: u32 = 0;

/// The state of one run.
#[derive(Debug)]
pub struct State {
    /// Where each node stands.
    pub progress: Forest,
    /// What only an Agentiflow's run has.
    pub fleet: Option<Fleet>,
    /// What only a Pipeline with an optimizer has.
    pub rounds: Option<Box<Rounds>>,
    /// What only a Pipeline whose nodes file findings has.
    pub(crate) filed: Option<Box<Evidence>>,
    /// What the run answers.
    pub request: Request,
    /// When it was created.
    pub started_at: Timestamp,
    /// The time on its journal's last line.
    pub last_line_at: Timestamp,
    /// When it was created or last retried, and how many attempts had ended by then.
    pub pass: (Timestamp, usize),
    /// Whether it waits for its turn. That time is no part of the pass, which begins anew after it.
    pub is_queued: bool,
    /// Since when `suspend` holds its calls.
    pub suspended_at: Option<Timestamp>,
    /// How and when it ended.
    pub ended: Option<(Ending, Timestamp)>,
    /// The most urgent stop that was asked for.
    pub stop: Option<Urgency>,
    /// The caps as they are now.
    pub budgets: Budgets,
    /// Why the run's budget lets nothing more start.
    pub exhausted: Option<Exhaustion>,
    /// Each way in which attempts have been paid for.
    pub billing: BTreeSet<Billing>,
    clock: Clock,
    /// The workers that may be alive.
    pub workers: BTreeMap<u32, Worker>,
    /// The commit that every checkout of the run gets, or else the one whose changes were listed.
    pub commit: Option<String>,
    pub(crate) changes: Option<Arc<Changes>>,
    /// The highest worker number so far.
    pub hired: u32,
    /// The attempts that were sent and have not ended.
    pub running: BTreeMap<NodeIx, Running>,
    /// What its nodes have noted for each other.
    pub scratchboard: Scratchboard,
    /// How many of its periodic nodes' actions were rejected, and the last of them.
    pub rejections: Option<(usize, String)>,
    calls: HashMap<NodeIx, growth::Call>,
    /// Whether any attempt has left edits with a worker.
    has_edits: bool,
    /// It grows with every record.
    pub journal_len: u64,
    /// Every ended attempt, in the journal's order.
    pub(crate) history: Vec<Past>,
    /// Each node's last place in `history`.
    pub(crate) latest: Vec<Option<u32>>,
}

/// A worker that may be alive.
#[derive(Clone, Copy, Debug)]
pub struct Worker {
    /// The node that it is for, when it is not for all.
    pub node: Option<NodeIx>,
    /// Whether it has ever dialled.
    pub joined: bool,
    /// The process that did.
    pub instance: u32,
}

/// An attempt at work.
#[derive(Clone, Debug)]
pub struct Running {
    /// Its number.
    pub attempt: u32,
    /// Its worker.
    pub worker: u32,
    /// When it was launched.
    pub since: Timestamp,
    /// How its model calls are paid for.
    pub billing: Option<Billing>,
    /// Whether a cap on it has been raised since.
    was_refunded: bool,
    /// What its latest tool calls came to, by their numbers.
    replies: BTreeMap<u64, fleet::KeptReply>,
    pub(crate) streams: [Blob; Stream::ALL.len()],
    /// What a gate asks.
    pub(crate) question: Blob,
}

impl Running {
    fn new(attempt: u32, worker: u32, since: Timestamp) -> Self {
        let (replies, streams, question) = Default::default();
        Self { attempt, worker, since, billing: None, was_refunded: false, replies, streams, question }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Past {
    pub(crate) node: NodeIx,
    pub(crate) extent: Extent,
    pub(crate) succeeded: bool,
    pub(crate) has_output: bool,
    cached: bool,
    pub(crate) billing: Option<Billing>,
    /// The worker whose workspace holds its edits.
    edited_on: Option<u32>,
}

impl State {
    pub(crate) fn new(graph: &Arc<Graph>, request: Request, at: Timestamp, first_line: Extent) -> Self {
        Self {
            progress: Forest::new(graph.clone()),
            fleet: graph.mission().cloned().map(Fleet::new),
            rounds: None,
            filed: graph.files_findings().then(|| Evidence::of_pipeline().into()),
            request,
            started_at: at,
            last_line_at: at,
            pass: (at, 0),
            is_queued: false,
            suspended_at: None,
            ended: None,
            stop: None,
            budgets: graph
                .mission()
                .map_or_else(|| Budgets::of(graph.spec()), |it| Budgets::of_flow(&it.spec)),
            exhausted: None,
            billing: BTreeSet::new(),
            clock: Clock::new(graph),
            workers: BTreeMap::new(),
            commit: None,
            changes: None,
            hired: 0,
            running: BTreeMap::new(),
            scratchboard: Scratchboard::default(),
            rejections: None,
            has_edits: false,
            calls: HashMap::new(),
            journal_len: first_line.end(),
            history: Vec::new(),
            latest: vec![None; graph.nodes().len()],
        }
    }

    /// Whether it ended well, so that it can never continue.
    pub fn has_completed(&self) -> bool {
        self.ended
            .as_ref()
            .is_some_and(|(ending, _)| ending.phase == Phase::Completed && ending.reason.is_none())
    }

    /// Whether every node has completed.
    pub fn has_done_all(&self) -> bool {
        self.progress.outcome() == Some(Phase::Completed)
    }

    /// How many attempts have ended.
    pub fn history_len(&self) -> usize {
        self.history.len()
    }

    /// The node of the attempt at `position` in the history, and whether it succeeded.
    pub fn past(&self, position: usize) -> (NodeIx, bool) {
        (self.history[position].node, self.history[position].succeeded)
    }

    /// Whether a node's output is more than white space.
    pub fn has_output(&self, node: NodeIx) -> bool {
        self.result(node).is_some_and(|past| past.has_output)
    }

    /// Whether a node completed in a changed workspace that has since gone with its worker.
    pub fn has_lost_edits(&self, node: NodeIx) -> bool {
        self.result(node)
            .and_then(|past| past.edited_on)
            .is_some_and(|worker| !self.workers.contains_key(&worker))
    }

    /// The attempt that counts as the node's result.
    pub(crate) fn result(&self, node: NodeIx) -> Option<Past> {
        self.latest[node.index()]
            .filter(|_| self.progress.has_result(node))
            .map(|at| self.history[at as usize])
    }

    pub(crate) fn apply(
        &mut self,
        graph: &Graph,
        Entry { at, record }: Entry,
        extent: Extent,
    ) -> io::Result<()> {
        let find = |id: &str| find(graph, id);
        self.last_line_at = at;
        match record {
            Record::Created { .. } => return Err(io::Error::other("the run is created twice")),
            Record::Queued => self.stop_clock(at, true),
            Record::Admitted => (self.pass.0, self.is_queued) = (at, false),
            Record::Suspended => self.suspended_at = Some(at),
            Record::Resumed => self.resume_calls(at),
            Record::Hired { worker, node } => {
                self.hired = self.hired.max(worker);
                self.workers.insert(
                    worker,
                    Worker { node: node.as_deref().map(find).transpose()?, joined: false, instance: 0 },
                );
            }
            Record::Joined { worker, instance, commit } => {
                self.workers
                    .entry(worker)
                    .and_modify(|worker| (worker.joined, worker.instance) = (true, instance));
                self.commit = self.commit.take().or(commit);
            }
            Record::Retired { worker, .. } => _ = self.workers.remove(&worker),
            Record::Compared(changes) => self.limit_to(graph, changes.into())?,
            Record::Omitted { node } => self.progress.apply(Event::Omit(find(&node)?)),
            Record::Listed { node, values } => self.take_list(graph, find(&node)?, &values)?,
            Record::Called { node, inputs, resumes } => {
                self.take_call(graph, find(&node)?, inputs, resumes)?;
            }
            Record::Launched(launched) => {
                let node = find(&launched.node)?;
                let (attempt, worker, billing) = (launched.attempt, launched.worker, launched.billing);
                if attempt != self.progress.attempts(node) + 1 || self.running.contains_key(&node) {
                    return Err(io::Error::other("the attempt is out of order"));
                }
                let question = Some(launched.prompt).filter(|_| worker == HUB).unwrap_or_default();
                self.running.insert(node, Running { billing, question, ..Running::new(attempt, worker, at) });
                self.billing.extend(billing);
                self.scratchboard.open_for(graph, node);
                self.progress.apply(Event::Launched(node));
            }
            Record::Finished(finished) => self.finish(graph, &finished, at, extent)?,
            Record::Refused(finished) => {
                self.begin_unsent(find(&finished.node)?, at);
                self.finish(graph, &finished, at, extent)?;
            }
            Record::Cancelled { node } => self.progress.apply(Event::Cancel(find(&node)?)),
            Record::Stopped { urgency, request } => {
                self.stop = self.stop.max(Some(urgency));
                self.request.absorb(&request);
                self.progress.apply(Event::Stop);
            }
            Record::Budgeted { budgets, request } => {
                self.request.absorb_budgets(&request);
                self.rebudget(graph, *budgets, at);
            }
            Record::Fleet { fleet, call } => {
                self.apply_to_fleet(graph, &fleet, at, extent.start())?;
                call.map(|call| self.remember(graph, &call)).transpose()?;
            }
            Record::Optimized { optimized } => self.apply_to_rounds(graph, &optimized)?,
            Record::Exhausted { cap, message } => {
                let reason =
                    if cap.is_some() { Reason::BudgetExhausted } else { Reason::BudgetUnenforceable };
                self.exhausted = Some(Exhaustion { reason, cap, message, at });
                self.progress.apply(Event::Starve);
            }
            Record::Ended(ending) => {
                self.stop_clock(at, false);
                if self.fleet.is_some() {
                    self.close_fleet(ending.phase);
                } else if self.progress.outcome().is_none() {
                    self.progress.apply(Event::Abandon);
                }
                self.ended = Some((ending, at));
                self.workers.clear();
            }
            Record::Unended { fault } => self.ended.iter_mut().for_each(|(it, _)| it.add_unended(&fault)),
            Record::Retried { request, followers } => {
                self.reopen(at);
                (self.stop, self.exhausted) = (None, None);
                self.request.absorb(&request);
                self.progress.apply(if followers { Event::Retry } else { Event::RetryUnfinished });
                self.rounds.iter_mut().filter_map(|it| it.retry()).for_each(|it| self.progress.retry(it));
            }
        }
        self.journal_len = extent.end();
        Ok(())
    }

    fn limit_to(&mut self, graph: &Graph, changes: Arc<Changes>) -> io::Result<()> {
        if let Some(expanded) = crate::changes::expanded(graph, &changes)? {
            self.progress = Forest::new(expanded.clone());
            self.grow();
            graph.give_way_to(expanded);
        }
        self.commit = self.commit.take().or_else(|| changes.commit.clone());
        self.fleet.iter_mut().for_each(|fleet| fleet.changes = Some(changes.clone()));
        self.changes = Some(changes);
        Ok(())
    }

    fn reopen(&mut self, at: Timestamp) {
        if self.ended.take().is_some() {
            self.pass = (at, self.history.len());
            self.fleet.iter_mut().for_each(Fleet::reopen);
        }
    }
}

pub(crate) fn find(graph: &Graph, id: &str) -> io::Result<NodeIx> {
    graph.find(id).ok_or_else(|| io::Error::other(format!("there is no node `{id}`")))
}
