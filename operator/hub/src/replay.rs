//! A run's journal by place, for readers that keep an index of it.

use std::io;

use agentflow_link::Outcome;
use jiff::Timestamp;

use crate::record::{Entry, Finished, Launched, Record};
use crate::{Attempt, Excerpt, Run};

impl Launched {
    /// Its node and its number.
    pub fn which(&self) -> (&str, u32) {
        (&self.node, self.attempt)
    }
}

impl Finished {
    /// Its node and its number.
    pub fn which(&self) -> (&str, u32) {
        (&self.node, self.attempt)
    }

    /// How it ended.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }
}

impl Run {
    /// Differs whenever the run has recorded, spent or printed more.
    pub fn cursor(&self) -> String {
        let state = self.state();
        let printed: u64 =
            state.running.values().flat_map(|it| &it.streams).map(crate::blob::Blob::len).sum();
        format!("{}.{}.{}.{printed}", self.id.sequence, state.journal_len, self.ledger.written())
    }

    /// Visits each record from this place on, with its place and time, and returns where the next will be.
    pub fn records(
        &self,
        from: u64,
        mut visit: impl FnMut(u64, Timestamp, Record) -> io::Result<()>,
    ) -> io::Result<u64> {
        let end = self.state().journal_len;
        self.journal.scan(from, end, |entry: Entry, place| visit(place, entry.at, entry.record))?;
        Ok(end.max(from))
    }

    /// The record at a place that [`records`](Self::records) has named.
    pub fn record_at(&self, place: u64) -> io::Result<Record> {
        let mut found = None;
        self.journal.scan(place, place + 1, |entry: Entry, _| {
            found = Some(entry.record);
            Ok(())
        })?;
        found.ok_or_else(changed)
    }

    /// The attempt whose end is recorded at this place.
    pub fn attempt_at(&self, place: u64) -> io::Result<Attempt> {
        let position = self.state().history.binary_search_by_key(&place, |past| past.extent.start());
        self.past(position.map_err(|_| changed())?)
    }

    /// What a model was asked by the launch at this place. A script's is not kept.
    pub fn prompt_at(&self, place: u64) -> io::Result<Excerpt> {
        match self.record_at(place)? {
            Record::Launched(launched) => Ok(launched.prompt.into_excerpt(&self.dir)),
            _ => Err(changed()),
        }
    }
}

pub(crate) fn changed() -> io::Error {
    io::Error::other("the journal was changed while open")
}
