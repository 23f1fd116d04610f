//! When things happened in a run, and where its journal has them. Texts stay on disk.

use std::collections::HashMap;
use std::io;

use agentflow_crds::Reason;
use agentflow_evidence::Event as Proof;
use agentflow_fleet::Event;
use agentflow_hub::{Call, Calls, Record, Run};
use agentflow_plan::NodeIx;
use jiff::Timestamp;

use super::cards::Written;
use super::events::{EventType, subject};
use super::mail::Mail;

#[derive(Default)]
pub(super) struct Chronicle {
    next: u64,
    pub(super) entries: Vec<Entry>,
    /// By node.
    attempts: Vec<Vec<Span>>,
    pub(super) mail: Mail,
    /// When each finding was filed.
    pub(super) filed: Vec<Timestamp>,

    /// By the file of each generated workflow.
    pub(super) written: HashMap<String, Written>,
    round: u32,

    calls: Calls,
    /// The line that stands for an ended attempt, by the place of its end.
    pub(super) results: HashMap<u64, Option<String>>,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) place: u64,
    pub(super) at: Timestamp,
    pub(super) kind: EventType,
    pub(super) node: Option<NodeIx>,
}

/// One attempt.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) number: u32,
    pub(super) place: u64,
    pub(super) at: Timestamp,
    pub(super) end: Option<End>,
}

#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) place: u64,
    pub(super) at: Timestamp,
    pub(super) failure: Option<Reason>,
}

impl Span {
    /// One that came from the cache, or could not begin, has only an end.
    pub(super) fn was_launched(&self) -> bool {
        self.end.is_none_or(|end| end.place != self.place)
    }
}

impl Chronicle {
    pub(super) fn catch_up(&mut self, run: &Run) -> io::Result<()> {
        self.next = run.records(self.next, |place, at, record| {
            self.take(run, place, at, record);
            Ok(())
        })?;
        run.ledger.catch_up(&mut self.calls)
    }

    fn take(&mut self, run: &Run, place: u64, at: Timestamp, record: Record) {
        let Some(kind) = EventType::of(&record) else {
            if let Record::Fleet { fleet, .. } = record {
                self.take_of_fleet(place, at, *fleet);
            }
            return;
        };
        let node = subject(&record).and_then(|id| run.graph.find(id));
        self.entries.push(Entry { place, at, kind, node });
        match (record, node) {
            (Record::Launched(launched), Some(node)) => {
                self.attempts_mut(node).push(Span { number: launched.which().1, place, at, end: None });
            }
            (Record::Finished(finished) | Record::Refused(finished), Some(node)) => {
                let failure = finished.outcome().failure.as_ref().map(|failure| failure.reason);
                let (number, spans) = (finished.which().1, self.attempts_mut(node));
                let begun = spans.pop_if(|span| span.number == number).unwrap_or(Span {
                    number,
                    place,
                    at,
                    end: None,
                });
                spans.push(Span { end: Some(End { place, at, failure }), ..begun });
            }
            (Record::Fleet { fleet, .. }, _) => self.take_of_fleet(place, at, *fleet),
            _ => {}
        }
    }

    fn take_of_fleet(&mut self, place: u64, at: Timestamp, event: Event) {
        match event {
            Event::Space(event) => self.mail.take(place, at, event),
            Event::Evidence(Proof::Filed(_)) => self.filed.push(at),
            Event::RoundBegan { round, .. } => self.round = round,
            Event::Generated { file, by, .. } => {
                _ = self.written.insert(file, Written { by, round: self.round + 1 });
            }

            _ => {}
        }
    }

    fn attempts_mut(&mut self, node: NodeIx) -> &mut Vec<Span> {
        self.attempts.resize_with(self.attempts.len().max(node.index() + 1), Vec::new);
        &mut self.attempts[node.index()]
    }

    pub(super) fn attempts(&self, node: NodeIx) -> &[Span] {
        self.attempts.get(node.index()).map_or(&[], Vec::as_slice)
    }

    pub(super) fn attempt(&self, node: NodeIx, number: u32) -> Option<&Span> {
        self.attempts(node).get((number as usize).checked_sub(1)?)
    }

    /// What has been charged, with the calls that a crash left unsettled.
    pub(super) fn calls(&self) -> impl Iterator<Item = &Call> {
        let is_lost = |call: &&Call| self.attempt(call.node, call.attempt).is_some_and(|it| it.end.is_some());
        self.calls.charged.iter().chain(self.calls.open.values().filter(is_lost))
    }

    /// When the last thing happened that has been read.
    pub(super) fn latest(&self) -> Option<Timestamp> {
        self.entries.last().map(|entry| entry.at).max(self.calls.charged.last().map(|call| call.at))
    }
}
