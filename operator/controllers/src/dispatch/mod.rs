//! One step of a run: take in what happened, launch what is ready, make it durable, and only then tell workers.

mod asks;
mod budget;
mod cache;
mod calls;
mod changes;
mod edits;
mod ending;
mod hiring;
mod launch;
mod lists;
mod optimizer;
mod own;
mod reach;
mod remote;
mod rounds;
mod sharing;
mod silence;
mod turn;
mod workers;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use agentflow_crds::flow::OperatorMessage;
use agentflow_crds::{Approval, Budgets, Control, FindingsSource, Phase, Reason, Request};
use agentflow_fleet::{Event, Wait};
use agentflow_hub::{Environment, Exchange, Exhaustion, LinkEvent, Prompt, Record, Run, Turn, Writer};
use agentflow_link::{AttemptId, ToWorker, Urgency};
use agentflow_plan::NodeIx;
use jiff::{SignedDuration, Timestamp};

use self::workers::{Link, Outgoing};
use crate::News;

/// After a stop, workers have this long to report before they are removed without a word.
const STOP_PATIENCE: SignedDuration = SignedDuration::from_secs(5);

pub(crate) enum Input {
    Wish(Wish),
    References(Result<Arc<Environment>, String>),
    Link(LinkEvent),
    Worker(u32, News),
    Cancel(NodeIx),
    /// A lister's findings are those of this object, whose run has not ended.
    Unended(AttemptId, String),
    /// The findings that a lister has asked for.
    Listed(AttemptId, Result<Vec<serde_json::Value>, String>),
    /// The run's turn may have come, or the administrator's limits have changed.
    Limits,
}

/// What the object wants of its current run.
#[derive(Default)]
pub(crate) struct Wish {
    pub(crate) slots: u32,
    pub(crate) suspended: bool,
    pub(crate) deleted: bool,
    /// Why the run is no longer wanted.
    pub(crate) superseded: Option<String>,
    pub(crate) budgets: Budgets,
    /// For an Agentiflow, until they are logged.
    pub(crate) messages: Vec<(String, OperatorMessage)>,
    /// Answers to gates, by their annotations.
    pub(crate) approvals: BTreeMap<String, Option<Approval>>,
    pub(crate) request: Request,
}

pub(crate) struct Dispatcher {
    writer: Writer,
    exchange: Arc<Exchange>,
    turn: Turn,
    wish: Wish,
    /// `None` until the store has been asked.
    references: Option<Result<Arc<Environment>, String>>,
    caps_are_checked: bool,
    links: BTreeMap<u32, Link>,
    outbox: Vec<(u32, Outgoing)>,
    /// A node's retries get the prompt of its first attempt.
    prompts: HashMap<NodeIx, Prompt>,
    reuse: cache::Reuse,
    /// Where workers keep artifacts.
    files_dir: String,
    /// How many workers in a row have gone before they dialled.
    stillborn: u32,
    /// What keeps each worker from starting.
    waiting: BTreeMap<u32, String>,
    silent_since: BTreeMap<u32, Timestamp>,
    /// Each `shared` machine that a worker holds, with a node that may yet use it.
    sharing: BTreeMap<String, NodeIx>,
    /// Why the run fails once its running attempts have ended.
    doom: Option<(Reason, String)>,
    stop_deadline: Option<Timestamp>,
    /// The tool calls that wait for children, by node and number.
    waits: BTreeMap<(NodeIx, u64), Wait>,
    /// The worker that was asked for the changed files, or for the scope's.
    surveyor: Option<u32>,
    /// The files with open findings, once a node has needed them.
    watched: Option<Vec<String>>,
    /// The listers that wait for an answer.
    asked: BTreeMap<NodeIx, lists::Asked>,
    lookups: Vec<(AttemptId, FindingsSource)>,
    /// The place of the first round whose files are out of date.
    unwritten_rounds: Option<usize>,
    children_are_checked: bool,
    next_round_at: Option<Timestamp>,
    now: Timestamp,
}

impl Dispatcher {
    pub(crate) fn new(writer: Writer, (exchange, turn): (Arc<Exchange>, Turn), files_dir: String) -> Self {
        let exhausted = writer.run().state().exhausted.as_ref().map(Exhaustion::shortage);
        writer.run().ledger.reconsider(exhausted);
        Self {
            doom: ending::lost_workspace(writer.run()),
            reuse: cache::Reuse::new(writer.run()),
            writer: writer.observed_by(exchange.observer.clone()),
            exchange,
            turn,
            caps_are_checked: false,
            files_dir,
            waiting: BTreeMap::new(),
            silent_since: BTreeMap::new(),
            sharing: BTreeMap::new(),
            wish: Wish::default(),
            references: None,
            links: BTreeMap::new(),
            outbox: Vec::new(),
            prompts: HashMap::new(),
            stillborn: 0,
            stop_deadline: None,
            waits: BTreeMap::new(),
            surveyor: None,
            watched: None,
            asked: BTreeMap::new(),
            lookups: Vec::new(),
            unwritten_rounds: Some(0),
            children_are_checked: false,
            next_round_at: None,
            now: Timestamp::UNIX_EPOCH,
        }
    }

    fn run(&self) -> &Run {
        self.writer.run()
    }

    fn environment(&self) -> Option<&Arc<Environment>> {
        self.references.as_ref()?.as_ref().ok()
    }

    /// Returns the nodes whose status changed. It blocks on the disk.
    pub(crate) fn step(&mut self, inputs: Vec<Input>, now: Timestamp) -> io::Result<Vec<NodeIx>> {
        let began = std::time::Instant::now();
        self.now = now;
        for input in inputs {
            match input {
                Input::Wish(wish) => self.take_wish(wish)?,
                Input::References(references) => self.references = Some(references),
                Input::Link(event) => self.hear(event)?,
                Input::Worker(number, news) => self.take_news(number, news)?,
                Input::Cancel(node) => self.cancel(node)?,
                Input::Unended(id, from) => self.note_unended(&id, from),
                Input::Listed(id, values) => self.take_list(&id, values)?,
                Input::Limits => self.caps_are_checked = false,
            }
        }
        self.note_silence();
        self.yield_to_edit()?;
        self.enforce_stop()?;
        self.enforce_budgets()?;
        self.take_turn()?;
        // Calls wait for this, and so go only under the budgets that the object has now.
        self.environment().into_iter().for_each(|environment| self.exchange.supply(environment.clone()));
        self.ask_for_changes();
        // A launch that fails at once has consequences too.
        let mut recorded = None;
        while recorded.replace(self.run().state().journal_len) != recorded {
            self.tend_own()?;
            self.tend_fleet()?;
            self.tend_rounds()?;
            self.launch_ready()?;
        }
        self.release_machines();
        match self.ending()? {
            Some(mut ending) => {
                if let Some(why) = self.wish.superseded.clone().filter(|_| ending.phase == Phase::Cancelled) {
                    (ending.reason, ending.message) = (Some(Reason::Superseded), Some(why));
                }
                self.writer.record(Record::Ended(ending), now)?;
                self.turn.end();
                self.outbox.extend(self.links.keys().map(|number| (*number, ToWorker::Shutdown.into())));
            }
            None => self.hire()?,
        }
        let changed = self.writer.commit()?;
        self.deliver();
        self.exchange.observer.stepped(began.elapsed());
        Ok(changed)
    }

    /// When to step even if nothing happens.
    pub(crate) fn wake_at(&self) -> Option<Timestamp> {
        let retry = self.run().state().progress.wake_at().filter(|due| self.next_launch(*due).is_some());
        let waits = self.waits.values().map(|wait| wait.deadline).filter(|deadline| *deadline > self.now);
        retry
            .into_iter()
            .chain(waits)
            .chain(self.next_round_at)
            .chain(self.run().state().progress.next_tick(self.now))
            .chain(self.own_timeout())
            .chain(self.stop_deadline)
            .chain(self.silence_grows_at())
            .chain(self.budget_ends_at())
            .min()
    }

    /// Why nothing is being launched.
    pub(crate) fn obstacle(&self) -> Option<(Reason, String)> {
        match &self.references {
            _ if self.wish.suspended => Some((Reason::Suspended, "`suspend` holds new launches".into())),
            Some(Err(missing)) => Some((Reason::MissingReference, missing.clone())),
            _ if let Some(wait) = self.wait_for_turn() => Some(wait),
            _ => self
                .waiting
                .values()
                .next()
                .cloned()
                .or_else(|| self.silence())
                .map(|cause| (Reason::WorkerUnavailable, cause)),
        }
    }

    /// How many nodes may be at work, those that wait for children included.
    fn slots(&self) -> u32 {
        self.wish.slots.saturating_add(self.parked())
    }

    fn may_launch(&self) -> bool {
        self.turn.is_held() && self.is_unhindered()
    }

    fn is_unhindered(&self) -> bool {
        !self.wish.suspended
            && self.run().state().exhausted.is_none()
            && self.doom.is_none()
            && self.environment().is_some()
    }

    fn take_wish(&mut self, wish: Wish) -> io::Result<()> {
        let (asked, stopping, over) = {
            let state = self.run().state();
            let asked =
                [(Control::StopNow, Urgency::Now), (Control::Stop, Urgency::Graceful)].into_iter().find_map(
                    |(control, urgency)| wish.request.is_new(control, &state.request).then_some(urgency),
                );
            (asked, state.stop.is_some(), state.progress.outcome().is_some())
        };
        let is_unwanted = wish.deleted || wish.superseded.is_some();
        if let Some(urgency) =
            asked.or((is_unwanted && !stopping).then_some(Urgency::Graceful)).filter(|_| !over)
        {
            // An Agentiflow's round is waited for, unless nobody wants it.
            if urgency == Urgency::Graceful && !is_unwanted && self.run().graph.mission().is_some() {
                self.record_fleet([Event::StopAsked { request: wish.request.clone() }])?;
            } else {
                self.stop(urgency, wish.request.clone())?;
            }
        }
        self.take_budgets(&wish)?;
        self.hold_calls(wish.suspended)?;
        self.wish = wish;
        Ok(())
    }

    fn stop(&mut self, urgency: Urgency, request: Request) -> io::Result<()> {
        self.writer.record(Record::Stopped { urgency, request }, self.now)?;
        self.running_where(|_| true).into_iter().try_for_each(|node| self.pass_on_cancel(node))
    }

    /// An edit is how a wrong image or Secret is mended, so it does not wait behind the run that they block.
    fn yield_to_edit(&mut self) -> io::Result<()> {
        let yields = {
            let state = self.run().state();
            let at_work = || {
                state
                    .running
                    .values()
                    .any(|running| state.workers.get(&running.worker).is_some_and(|it| it.joined))
            };
            self.wish.request.supersedes(&state.request)
                && self.obstacle().is_some_and(|(reason, _)| reason != Reason::Suspended)
                && state.stop.is_none()
                && state.progress.outcome().is_none()
                && !at_work()
        };
        if yields { self.stop(Urgency::Graceful, self.wish.request.clone()) } else { Ok(()) }
    }

    fn cancel(&mut self, node: NodeIx) -> io::Result<()> {
        if !self.run().state().progress.status(node).phase().is_terminal() {
            self.writer.record(Record::Cancelled { node: self.run().graph.id(node).into() }, self.now)?;
            self.pass_on_cancel(node)?;
        }
        Ok(())
    }

    fn enforce_stop(&mut self) -> io::Result<()> {
        if !self.run().state().is_stopping() {
            return Ok(());
        }
        if self.now >= *self.stop_deadline.get_or_insert(self.now + STOP_PATIENCE) {
            self.write_off(|_| true, Reason::Stopped, "was stopped, and its worker did not answer")?;
        }
        Ok(())
    }
}
