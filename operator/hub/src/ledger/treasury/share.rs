//! One live run's part in its namespace's books.

use std::collections::HashMap;
use std::sync::Arc;

use agentflow_crds::{Allowance, Spend};
use agentflow_plan::{Account, Graph};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Treasury;
use super::archive::{Heading, Line as ArchiveLine, Spender};
use super::purse::Purse;
use super::tally::{Charge, Tally, day_of};
use crate::ledger::line::Line;
use crate::{machine, observer};

#[derive(Debug)]
pub(crate) struct Share {
    pub(super) treasury: Arc<Treasury>,
    pub(super) purse: Arc<Mutex<Purse>>,
    pub(super) run: String,
    pub(super) spender: Spender,
    pub(super) graph: Arc<Graph>,
    pub(super) tally: Tally,
    pub(super) held: HashMap<u64, Spend>,
}

impl Share {
    pub(crate) fn allowance(&self) -> Option<Arc<Allowance>> {
        self.purse.lock().allowance.clone()
    }

    pub(crate) fn follow(&self) -> watch::Receiver<()> {
        self.purse.lock().changes.subscribe()
    }

    pub(crate) fn account(&self) -> Account {
        self.purse.lock().account(day_of(machine::now()))
    }

    /// Holds for `call` what `decide` asks for. No other run comes between its look at the account and the hold.
    pub(crate) fn hold<T>(&mut self, call: u64, decide: impl FnOnce(Account) -> (T, Option<Spend>)) -> T {
        let mut purse = self.purse.lock();
        let (decision, worst) = decide(purse.account(day_of(machine::now())));
        if let Some(worst) = worst {
            purse.held.hold(worst);
            self.held.insert(call, worst);
        }
        decision
    }

    /// Follows a line that the run's ledger has taken.
    pub(in crate::ledger) fn note(&mut self, line: &Line) {
        if let Some(charge) = self.tally.take(line) {
            self.charge(charge);
        }
    }

    /// Gives a call's room back. If the ledger has it reserved and not settled, that is charged first.
    pub(crate) fn release(&mut self, call: u64) {
        if let Some(charge) = self.tally.write_off(call) {
            self.charge(charge);
        }
        if let Some(worst) = self.held.remove(&call) {
            let mut purse = self.purse.lock();
            purse.held.release(worst);
            purse.changes.send_replace(());
        }
    }

    fn charge(&self, Charge { day, model, spend }: Charge) {
        let (mut purse, namespace) = (self.purse.lock(), &self.spender.namespace);
        let label = observer::model_label(purse.allowance.as_deref(), &self.graph, model.as_deref());
        observer::count_spend(namespace, label, spend);
        let was_low = purse.standing(day).is_some_and(|it| it.low);
        purse.charge(Heading { day, spender: self.spender.clone(), model }, spend.into());
        drop(purse);
        if !was_low && let Some(warning) = self.warning() {
            tracing::warn!(namespace, "{warning}");
        }
    }

    /// It names no amount, so that it changes no status twice.
    pub(crate) fn warning(&self) -> Option<String> {
        let standing = self.purse.lock().standing(day_of(machine::now())).filter(|it| it.low)?;
        Some(format!(
            "the namespace `{}` has spent 80% or more of its budget of {}, which renews on {} at 00:00 UTC",
            self.spender.namespace, standing.caps, standing.renews
        ))
    }

    /// Hands the run's sums over to the archive. It blocks.
    pub(crate) fn close(mut self) {
        for call in self.held.keys().copied().collect::<Vec<_>>() {
            self.release(call);
        }
        let line = ArchiveLine::Summed { run: Some(self.run), sums: self.tally.into_sums(&self.spender) };
        if let Err(error) = self.treasury.archive.lock().write(line) {
            tracing::warn!(%error, "cannot sum up a run's spend yet");
        }
    }
}
