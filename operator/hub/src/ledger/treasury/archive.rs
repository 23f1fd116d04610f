//! `spend.jsonl`, which outlasts runs. This is a stored format.
//!
//! A call is written only to its run's ledger. This file says which ledgers are open, and takes over each one's sums
//! when it closes. So a call needs no second sync, and a run's directory can go at any time after that.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use agentflow_crds::Spend;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::purse::oldest_needed;
use super::tally::{Amount, Charge, Tally};
use crate::durable::{self, At};
use crate::journal::{Appender, Reader};
use crate::ledger::{LEDGER, line};
use crate::{RunId, Runs};

const FILE: &str = "spend.jsonl";

/// Whom a run's spend is put down to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Spender {
    pub(crate) namespace: String,
    /// By kind and name, so that one made anew carries on.
    pub(crate) resource: String,
    pub(crate) repository: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Heading {
    pub(super) day: Date,
    pub(super) spender: Spender,
    pub(super) model: Option<String>,
}

pub(super) type Sums = BTreeMap<Heading, Amount>;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum Line {
    /// What follows the byte `from` of the run's ledger is not summed up yet.
    Opened { run: String, from: u64, spender: Spender },
    /// These sums count, and stand for all of `run`'s ledger since it was opened.
    Summed { run: Option<String>, sums: Vec<(Heading, Amount)> },
}

impl Tally {
    pub(super) fn into_sums(self, spender: &Spender) -> Vec<(Heading, Amount)> {
        let heading = |(day, model)| Heading { day, spender: spender.clone(), model };
        self.charged.into_iter().map(|(key, amount)| (heading(key), amount)).collect()
    }
}

#[derive(Debug)]
pub(super) struct Archive {
    path: PathBuf,
    len: u64,
    /// Sums that could not be written. They go before any later line.
    backlog: Vec<Line>,
}

impl Archive {
    /// Sums up the ledgers that an earlier process left open, and drops what is too old.
    pub(super) fn load(root: &Path, runs: &Runs, today: Date) -> io::Result<(Self, Sums)> {
        let (path, mut sums) = (root.join(FILE), Sums::new());
        if !path.try_exists().at(&path)? {
            return Ok((Self { path, len: 0, backlog: Vec::new() }, sums));
        }
        let mut add = |more: Vec<(Heading, Amount)>| {
            for (heading, amount) in more {
                *sums.entry(heading).or_default() += amount;
            }
        };
        let (mut open, mut lines, mut len) = (BTreeMap::new(), 0, 0);
        Reader::open(&path)?.replay(|line, extent| {
            (lines, len) = (lines + 1, extent.end());
            match line {
                Line::Opened { run, from, spender } => {
                    open.insert(run.parse::<RunId>().map_err(io::Error::other)?, (from, spender));
                }
                Line::Summed { run, sums } => {
                    run.and_then(|run| open.remove(&run.parse().ok()?));
                    add(sums);
                }
            }
            Ok(())
        })?;
        if lines > 1 || !open.is_empty() {
            for (run, (from, spender)) in open {
                add(recount(&runs.path(&run).join(LEDGER), from, today)?.into_sums(&spender));
            }
            let oldest = oldest_needed(today, sums.keys().map(|heading| heading.day));
            sums.retain(|heading, _| heading.day >= oldest);
            durable::write_json(
                &path,
                &Line::Summed { run: None, sums: sums.clone().into_iter().collect() },
            )?;
            len = path.metadata().at(&path)?.len();
        }
        Ok((Self { path, len, backlog: Vec::new() }, sums))
    }

    /// Returns once the line is durable. Sums are kept after a failure, and written with the next line.
    pub(super) fn write(&mut self, line: Line) -> io::Result<()> {
        self.backlog.push(line);
        let written = self.flush();
        self.backlog.retain(|line| written.is_err() && matches!(line, Line::Summed { .. }));
        written
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.len == 0 {
            durable::private().create(true).append(true).open(&self.path).at(&self.path)?;
            self.path.parent().map_or(Ok(()), durable::sync)?;
        }
        let (mut file, mut len) = (Appender::open(&self.path, self.len)?, self.len);
        for line in &self.backlog {
            len = file.append(line)?.end();
        }
        file.commit()?;
        self.len = len;
        Ok(())
    }
}

/// What a ledger that is gone or damaged may have held is unknown.
fn recount(ledger: &Path, from: u64, today: Date) -> io::Result<Tally> {
    let mut tally = Tally::default();
    let read = Reader::open(ledger).and_then(|reader| {
        reader.replay(|line: line::Line, extent| {
            if extent.start() >= from {
                tally.take(&line);
            }
            Ok(())
        })
    });
    match read {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidData) => {
            tracing::warn!(%error, "what a run has spent is lost");
            tally.charge(Charge { day: today, model: None, spend: Spend::UNKNOWN });
        }
        read => read?,
    }
    tally.write_off_all();
    Ok(tally)
}
