//! One run, as its readers see it.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::{Origin, Reason};
use agentflow_gateway::Caps;
use agentflow_link::{Outcome, Stream};
use agentflow_plan::{Current, Graph, NodeIx};

use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::watch;

use crate::blob::Blob;
use crate::durable::At;
use crate::ledger::LEDGER;
use crate::record::{Entry, Record};
use crate::state::{Past, Running, State};
use crate::work::Work;
use crate::{Attempt, Excerpt, Ledger, RunId, journal};

pub(crate) const JOURNAL: &str = "journal.jsonl";

/// A run directory, open.
#[derive(Debug)]
pub struct Run {
    /// Its id.
    pub id: RunId,
    /// What it executes, as it is now.
    pub graph: Current,
    /// Why it began.
    pub origin: Origin,
    /// What it has spent.
    pub ledger: Arc<Ledger>,
    pub(crate) dir: PathBuf,
    pub(crate) namespace: String,
    pub(crate) journal: journal::Reader,
    pub(crate) state: RwLock<State>,
    pub(crate) changes: watch::Sender<()>,
    pub(crate) liveness: watch::Sender<Liveness>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Liveness {
    Live,
    Ended,
    /// This copy no longer follows the directory, which must be opened again.
    Abandoned,
}

impl Run {
    /// Replays the journal in `dir`. `graph` saves building that again when the caller has it.
    pub(crate) fn load(id: RunId, dir: PathBuf, graph: Option<Arc<Graph>>) -> io::Result<Self> {
        let path = dir.join(JOURNAL);
        let journal = journal::Reader::open(&path)?;
        let mut loaded: Option<(Current, State)> = None;
        let (mut origin, mut namespace) = (Origin::default(), String::new());
        let mut work = Some(graph.map_or_else(|| Work::read(&dir), |graph| Ok(Work::Built(graph)))?);
        journal.replay(|entry: Entry, extent| match (&mut loaded, entry.record) {
            (Some((graph, state)), record) => state.apply(graph, Entry { record, ..entry }, extent),
            (None, Record::Created { name, request, origin: created_for, namespace: created_in })
                if let Some(work) = work.take() =>
            {
                (origin, namespace) = (*created_for, created_in);
                let graph = work.build(&name, &dir)?;
                let graph = Current(graph.at_start().map_err(crate::state::refusal)?);
                let mut state = State::new(&graph, request, entry.at, extent);
                state.begin_rounds(&graph)?;
                loaded = Some((graph, state));
                Ok(())
            }
            (None, _) => Err(io::Error::other("the run was never created")),
        })?;
        let (graph, state) =
            loaded.ok_or_else(|| io::Error::new(ErrorKind::InvalidData, "it is empty")).at(&path)?;
        let liveness =
            watch::Sender::new(if state.ended.is_some() { Liveness::Ended } else { Liveness::Live });
        Ok(Self {
            id,
            ledger: Ledger::load(dir.join(LEDGER), Arc::clone(&graph))?.into(),
            graph,
            origin,
            dir,
            namespace,
            journal,
            state: RwLock::new(state),
            changes: watch::Sender::new(()),
            liveness,
        })
    }

    /// Its state now. The run cannot advance while this is held.
    pub fn state(&self) -> RwLockReadGuard<'_, State> {
        self.state.read_recursive()
    }

    /// The ended attempt that counts as a node's result.
    pub fn result(&self, node: NodeIx) -> io::Result<Option<Attempt>> {
        let past = self.state().result(node);
        past.map(|past| self.read(past)).transpose()
    }

    /// Its spend beside its cap, for people.
    pub fn spend_summary(&self) -> String {
        let (spend, state) = (self.ledger.spend(), self.state());
        spend.summary(&state.budgets.run, &state.billing.iter().copied().collect::<Vec<_>>())
    }

    /// The budgets that a node is under now.
    pub fn caps(&self, node: NodeIx) -> Caps {
        let namespace = self.ledger.allowance();
        let budgets = &self.state().budgets;
        Caps { namespace, ..Caps::new(budgets, self.graph.budget_of(node, budgets)) }
    }

    /// The stdout of the attempt that a node's next one continues: the last to say anything before it was cut off.
    pub(crate) fn interrupted(&self, node: NodeIx) -> io::Result<Option<Excerpt>> {
        let state = self.state();
        let Some(latest) = state.latest[node.index()] else { return Ok(None) };
        // A cycle that has run a dependency again has changed the task.
        let inputs =
            self.graph.dependencies(node).into_iter().filter_map(|it| state.latest[it.index()]).max();
        let since = inputs.map_or(0, |position| position as usize);
        let history = state.history.get(since..=latest as usize).unwrap_or_default();
        for past in history.iter().rev().filter(|past| past.node == node) {
            let attempt = self.read(*past)?;
            let reason = attempt.outcome.failure.as_ref().map(|failure| failure.reason);
            if !matches!(reason, Some(Reason::Lost | Reason::BudgetExhausted)) {
                break;
            } else if !attempt.stream(Stream::Stdout).is_empty() {
                return Ok(Some(attempt.stream(Stream::Stdout).clone()));
            }
        }
        Ok(None)
    }

    /// A node's running attempt, or else its result.
    pub fn current(&self, node: NodeIx) -> io::Result<Option<Attempt>> {
        let running = self.state().running.get(&node).map(|running| self.so_far(node, running));
        running.map_or_else(|| self.result(node), |running| Ok(Some(running)))
    }

    /// The ended attempt at `position` in the history.
    pub fn past(&self, position: usize) -> io::Result<Attempt> {
        let past = self.state().history[position];
        self.read(past)
    }

    /// What a running attempt has written so far.
    pub fn so_far(&self, node: NodeIx, running: &Running) -> Attempt {
        let streams = running.streams.clone().map(|blob| blob.into_excerpt(&self.dir));
        Attempt {
            node,
            number: running.attempt,
            billing: running.billing,
            started_at: running.since,
            finished_at: None,
            outcome: Outcome::default(),
            cached: false,
            streams,
        }
    }

    /// An agent's answer, or a script's stdout.
    pub(crate) fn said(&self, node: NodeIx, streams: &[Blob]) -> Excerpt {
        let stream = if self.graph.task(node).agent.calls_model() { Stream::Answer } else { Stream::Stdout };
        streams[stream as usize].clone().into_excerpt(&self.dir)
    }

    fn read(&self, past: Past) -> io::Result<Attempt> {
        let entry: Entry = self.journal.read(past.extent)?;
        let (Record::Finished(finished) | Record::Refused(finished)) = entry.record else {
            return Err(crate::replay::changed()).at(&self.dir.join(JOURNAL));
        };
        Ok(Attempt {
            node: past.node,
            number: finished.attempt,
            billing: past.billing,
            started_at: finished.started_at,
            finished_at: Some(entry.at),
            outcome: finished.outcome,
            cached: finished.cached,
            streams: [finished.stdout, finished.stderr, finished.answer, finished.diff]
                .map(|blob| blob.into_excerpt(&self.dir)),
        })
    }

    /// A way to wait for changes from now on.
    pub fn follow(&self) -> Follower {
        Follower { changes: self.changes.subscribe(), liveness: self.liveness.subscribe() }
    }
}

/// Waits for a run to change.
#[derive(Debug)]
pub struct Follower {
    changes: watch::Receiver<()>,
    liveness: watch::Receiver<Liveness>,
}

impl Follower {
    /// Returns when the run has changed and `pause` has passed, or at once when it has ended.
    pub async fn changed(&mut self, pause: Duration) -> io::Result<()> {
        let changed = async {
            tokio::time::sleep(pause).await;
            self.changes.changed().await
        };
        tokio::select! {
            Ok(()) = changed => Ok(()),
            liveness = self.liveness.wait_for(|liveness| *liveness != Liveness::Live) => match liveness.as_deref() {
                Ok(Liveness::Ended) => Ok(()),
                _ => Err(io::Error::other("the run was closed")),
            },
        }
    }
}
