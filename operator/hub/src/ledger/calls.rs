//! A ledger's calls one by one, for readers.

use std::collections::HashMap;
use std::io;

use agentflow_crds::Spend;
use agentflow_plan::NodeIx;
use jiff::Timestamp;

use super::line::{Event, Line};
use super::{Ledger, model_name};
use crate::journal;
use crate::state::find;

/// A model call, or an attempt on a subscription.
#[derive(Clone, Debug)]
pub struct Call {
    /// When it was charged.
    pub at: Timestamp,
    /// Who made it.
    pub node: NodeIx,
    /// In which attempt.
    pub attempt: u32,
    /// Absent when a subscription's agent chose its own.
    pub model: Option<String>,
    /// What it was charged.
    pub spend: Spend,
}

/// The calls of a ledger, as far as it has been read.
#[derive(Debug, Default)]
pub struct Calls {
    /// In the order of their ends.
    pub charged: Vec<Call>,
    /// At their worst, which is what one costs that outlives its attempt.
    pub open: HashMap<u64, Call>,
    next: u64,
}

impl Ledger {
    pub(crate) fn written(&self) -> u64 {
        self.inner.lock().len
    }

    /// Reads what `calls` does not have yet. It blocks.
    pub fn catch_up(&self, calls: &mut Calls) -> io::Result<()> {
        let end = self.written();
        if calls.next == end {
            return Ok(());
        }
        journal::Reader::open(&self.path)?.scan(calls.next, end, |Line { at, event }, _| {
            match event {
                Event::Reserved { call, node, attempt, model, worst } => {
                    let (node, model) = (find(&self.graph, &node)?, Some(model_name(&model).into()));
                    calls.open.insert(call, Call { at, node, attempt, model, spend: worst });
                }
                Event::Settled { call, spend, .. } => {
                    calls.charged.extend(calls.open.remove(&call).map(|open| Call { at, spend, ..open }));
                }
                Event::Reported { node, attempt, model, spend } => {
                    calls.charged.push(Call { at, node: find(&self.graph, &node)?, attempt, model, spend });
                }
                Event::Starved { .. } | Event::Warned { .. } => {}
            }
            Ok(())
        })?;
        calls.next = end;
        Ok(())
    }
}
