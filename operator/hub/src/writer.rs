//! Changes a run: first its journal, then its state.

use std::io;
use std::sync::Arc;

use agentflow_crds::{Agent, Billing, Reason, Spend};
use agentflow_gateway::{model_of, price_of};
use agentflow_link::{AttemptId, Failure, Outcome, Stream};
use agentflow_plan::{NodeIx, cost};
use jiff::Timestamp;

use crate::blob::Blob;
use crate::journal::Appender;
use crate::ledger::{LastCall, Payer};
use crate::record::{Entry, Finished, Launched, Record};
use crate::run::{JOURNAL, Liveness};
use crate::views::Views;
use crate::{Observer, Run, Running};

/// The one writer of a run. Every method blocks. After an error, forget the run and open it again.
#[derive(Debug)]
pub struct Writer {
    run: Arc<Run>,
    journal: Appender,
    views: Option<Views>,
    /// How much of the scratchboard is in its file.
    noted: usize,
    observer: Option<Arc<Observer>>,
}

impl Writer {
    /// Opens the journal of `run` for appending.
    pub fn new(run: Arc<Run>) -> io::Result<Self> {
        let journal = Appender::open(&run.dir.join(JOURNAL), run.state().journal_len)?;
        Ok(Self { views: Views::open(&run)?, noted: 0, run, journal, observer: None })
    }

    /// Shows `observer` all that is recorded from here on.
    #[must_use]
    pub fn observed_by(self, observer: Arc<Observer>) -> Self {
        Self { observer: Some(observer), ..self }
    }

    /// The run.
    pub fn run(&self) -> &Arc<Run> {
        &self.run
    }

    /// Records something. Nobody may be told of it before [`commit`](Self::commit).
    pub fn record(&mut self, record: Record, at: Timestamp) -> io::Result<()> {
        let entry = Entry { at, record };
        let extent = self.journal.append(&entry)?;
        if let (Some(views), Record::Fleet { fleet, .. }) = (&mut self.views, &entry.record) {
            views.add(&self.run, at, fleet)?;
        }
        self.observer.iter().for_each(|observer| observer.note(&self.run, &entry));
        self.run.state.write().apply(&self.run.graph, entry, extent)
    }

    /// Records a node's next attempt, with the `prompt` that is worth keeping.
    pub fn launch(
        &mut self,
        node: NodeIx,
        (worker, billing): (u32, Option<Billing>),
        prompt: &[u8],
        at: Timestamp,
    ) -> io::Result<()> {
        let (id, attempt) =
            (self.run.graph.id(node).into_owned(), self.run.state().progress.attempts(node) + 1);
        let mut kept = Blob::default();
        kept.append(prompt, &self.run.dir, || format!("{id}.{attempt}.prompt"), true)?;
        kept.sync(&self.run.dir)?;
        self.record(Record::Launched(Launched { node: id, attempt, worker, billing, prompt: kept }), at)
    }

    /// Records that a node's next attempt cannot begin.
    pub fn refuse(&mut self, node: NodeIx, outcome: Outcome, at: Timestamp) -> io::Result<()> {
        let (node, attempt) = (self.run.graph.id(node).into(), self.run.state().progress.attempts(node) + 1);
        self.record(
            Record::Refused(Finished { node, attempt, started_at: at, outcome, ..Finished::default() }),
            at,
        )
    }

    /// The node of an attempt that `worker` is running.
    pub fn running(&self, id: &AttemptId, worker: u32) -> Option<NodeIx> {
        let node = self.run.graph.find(&id.node)?;
        self.run
            .state()
            .running
            .get(&node)
            .filter(|it| (it.attempt, it.worker) == (id.attempt, worker))
            .map(|_| node)
    }

    /// Keeps the part of `bytes` that is new to a running attempt's stream.
    pub fn output(&mut self, node: NodeIx, stream: Stream, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.run.state.write();
        let Some(running) = state.running.get_mut(&node) else { return Ok(()) };
        let blob = &mut running.streams[stream as usize];
        let known = blob.len().checked_sub(offset).and_then(|known| usize::try_from(known).ok());
        let name = || log_name(&self.run, node, running.attempt, stream);
        // The built-in agent's conversation must outlive a hub and a worker that die together.
        let is_conversation = running.billing.is_some()
            && stream == Stream::Stdout
            && self.run.graph.task(node).agent == Agent::Builtin;
        match known.and_then(|known| bytes.get(known..)) {
            Some(new) => blob.append(new, &self.run.dir, name, !is_conversation),
            None => Ok(()),
        }
    }

    /// Records the end of a running attempt, with what it wrote.
    pub fn finish(&mut self, node: NodeIx, mut outcome: Outcome, at: Timestamp) -> io::Result<()> {
        let Some(mut running) = self.run.state().running.get(&node).cloned() else { return Ok(()) };
        if outcome.output.is_none() {
            for (stream, blob) in Stream::ALL.into_iter().zip(&mut running.streams) {
                blob.recover(&self.run.dir, &log_name(&self.run, node, running.attempt, stream));
            }
        }
        self.account_for(node, &running, &mut outcome)?;
        let steering = self.run.steering(node, &mut running, &mut outcome)?;
        running.streams.iter().try_for_each(|blob| blob.sync(&self.run.dir))?;
        let notes = self.run.notes_of(node, &running.streams)?;
        let [stdout, stderr, answer, diff] = running.streams;
        let (node, attempt, started_at) = (self.run.graph.id(node).into(), running.attempt, running.since);
        self.record(
            Record::Finished(Finished {
                node,
                attempt,
                started_at,
                outcome,
                stdout,
                stderr,
                answer,
                steering,
                cached: false,
                diff,
                notes,
            }),
            at,
        )
    }

    /// Only an attempt outside the gateway is believed about its spend. One that a cap starved has not succeeded.
    fn account_for(&self, node: NodeIx, running: &Running, outcome: &mut Outcome) -> io::Result<()> {
        let (claimed, usage) = (outcome.spend.take(), outcome.usage.take());
        let reported = match running.billing {
            None | Some(Billing::Scripted) => return Ok(()),
            Some(Billing::ApiKey) => None,
            Some(Billing::Subscription) => claimed.map(|claimed| {
                let price = || price_of(self.run.graph.spec(), model_of(&self.run.graph.task(node))?);
                Spend { usd: claimed.usd.or_else(|| cost(price().as_ref(), &usage?).usd), ..claimed }
            }),
        };
        let statement = self.run.ledger.end(Payer { node, attempt: running.attempt }, reported)?;
        outcome.spend = Some(statement.spend);
        let reason = outcome.failure.as_ref().map(|failure| failure.reason);
        let said = outcome.failure.as_ref().map(|failure| failure.message.clone()).unwrap_or_default();
        let (reason, message) = match (statement.starved, statement.last_call, reason) {
            (_, _, Some(Reason::Stopped)) => return Ok(()),
            (Some(message), ..) => (Reason::BudgetExhausted, message),
            (_, LastCall::Unauthorized, Some(Reason::AgentError)) => (Reason::Unauthorized, said),
            (_, LastCall::Trouble(trouble), Some(Reason::Timeout)) => {
                (Reason::Timeout, format!("{said}; {trouble}"))
            }
            (_, LastCall::CutShort, None) if self.run.graph.task(node).agent.calls_model() => {
                (Reason::AgentError, "its last answer was cut off by the output limit".into())
            }
            _ => return Ok(()),
        };
        outcome.failure = Some(Failure { reason, message });
        Ok(())
    }

    /// Makes everything recorded so far durable, and returns the nodes whose status it changed.
    pub fn commit(&mut self) -> io::Result<Vec<NodeIx>> {
        self.run.ledger.sync()?;
        self.journal.commit()?;
        if self.run.state().ended.is_some() {
            // Closing syncs, which is better done here than when the run's line is dropped.
            self.run.ledger.close();
        }
        self.views.iter_mut().try_for_each(|views| views.flush(&self.run))?;
        self.noted = self.run.write_scratchboard(self.noted)?;
        let mut state = self.run.state.write();
        let now = if state.ended.is_some() { Liveness::Ended } else { Liveness::Live };
        self.run.liveness.send_if_modified(|liveness| std::mem::replace(liveness, now) != now);
        self.run.changes.send_replace(());
        Ok(state.progress.take_changed())
    }
}

pub(crate) fn log_name(run: &Run, node: NodeIx, attempt: u32, stream: Stream) -> String {
    format!("{}.{attempt}.{}", run.graph.id(node), stream.name())
}
