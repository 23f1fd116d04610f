//! What each namespace has spent, over all of its runs and beyond their removal.

mod archive;
#[cfg(test)]
mod format_tests;
mod purse;
mod share;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::Path;
use std::sync::Arc;

use agentflow_crds::{Limits, Spend};
use agentflow_plan::Graph;
use agentflow_telemetry::Metrics;
use jiff::civil::Date;
use parking_lot::Mutex;

pub(crate) use self::archive::Spender;
use self::archive::{Archive, Line};
pub use self::purse::{BudgetStanding, SpendItem, SpendReport};
use self::purse::{Purse, oldest_kept};
pub(super) use self::share::Share;
pub use self::tally::Amount;
use self::tally::Tally;
pub(crate) use self::tally::{day_of, model_name};
use crate::{RunId, Runs, machine, observer};

#[derive(Debug)]
pub(crate) struct Treasury {
    archive: Mutex<Archive>,
    purses: Mutex<Purses>,
}

#[derive(Debug, Default)]
struct Purses {
    limits: Arc<Limits>,
    by_namespace: BTreeMap<String, Arc<Mutex<Purse>>>,
}

impl Purses {
    fn empty(limits: &Limits, namespace: &str) -> Purse {
        let mut purse = Purse::default();
        purse.allowance = limits.allowance(namespace).map(Arc::new);
        purse
    }

    fn of(&mut self, namespace: &str) -> Arc<Mutex<Purse>> {
        let new = || Arc::new(Mutex::new(Self::empty(&self.limits, namespace)));
        self.by_namespace.entry(namespace.into()).or_insert_with(new).clone()
    }
}

impl Treasury {
    /// It must come before any run is opened for calls or removed. It blocks.
    pub(crate) fn load(root: &Path, runs: &Runs) -> io::Result<Self> {
        let (archive, sums) = Archive::load(root, runs, day_of(machine::now()))?;
        let mut purses = Purses::default();
        for (heading, amount) in sums {
            purses.of(&heading.spender.namespace).lock().charge(heading, amount);
        }
        Ok(Self { archive: Mutex::new(archive), purses: Mutex::new(purses) })
    }

    pub(crate) fn set_limits(&self, limits: &Arc<Limits>) {
        let mut purses = self.purses.lock();
        purses.limits = limits.clone();
        for namespace in limits.namespaces.iter().flat_map(BTreeMap::keys) {
            purses.of(namespace);
        }
        for (namespace, purse) in &purses.by_namespace {
            let mut purse = purse.lock();
            purse.allowance = limits.allowance(namespace).map(Arc::new);
            purse.changes.send_replace(());
        }
    }

    /// Counts the run's ledger from the byte `from` on. It blocks.
    pub(super) fn share(
        self: &Arc<Self>,
        (run, from): (&RunId, u64),
        spender: Spender,
        graph: Arc<Graph>,
    ) -> io::Result<Share> {
        let run = run.to_string();
        self.archive.lock().write(Line::Opened { run: run.clone(), from, spender: spender.clone() })?;
        let purse = self.purses.lock().of(&spender.namespace);
        Ok(Share {
            treasury: self.clone(),
            purse,
            run,
            spender,
            graph,
            tally: Tally::default(),
            held: HashMap::new(),
        })
    }

    pub(crate) fn knows(&self, namespace: &str) -> bool {
        self.purses.lock().by_namespace.contains_key(namespace)
    }

    pub(crate) fn report(&self, namespace: &str, since: Option<Date>) -> Result<SpendReport, String> {
        let (purses, today) = (self.purses.lock(), day_of(machine::now()));
        if since.is_some_and(|since| since < oldest_kept(today)) {
            return Err(format!("spend is kept only since {}", oldest_kept(today)));
        }
        Ok(match purses.by_namespace.get(namespace) {
            Some(purse) => purse.lock().report(namespace, since, today),
            None => Purses::empty(&purses.limits, namespace).report(namespace, since, today),
        })
    }

    pub(crate) fn show(&self, metrics: &Metrics) {
        let today = day_of(machine::now());
        for (namespace, purse) in &self.purses.lock().by_namespace {
            let (purse, labels) = (purse.lock(), &[namespace.as_str()]);
            let mut shown = vec![(
                [&metrics.namespace_spent_usd, &metrics.namespace_spent_tokens],
                purse.spent(today).known,
            )];
            if let Some(BudgetStanding { caps, low, .. }) = purse.standing(today) {
                let caps = Spend { usd: caps.usd, tokens: caps.tokens };
                shown.push(([&metrics.namespace_budget_usd, &metrics.namespace_budget_tokens], caps));
                metrics.namespace_budget_low.show(labels, u8::from(low).into());
            }
            for (gauge, amount) in
                shown.into_iter().flat_map(|(it, spend)| it.into_iter().zip(observer::numbers(spend)))
            {
                if let Some(amount) = amount {
                    gauge.show(labels, amount);
                }
            }
        }
    }
}
