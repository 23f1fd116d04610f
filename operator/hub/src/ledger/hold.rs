//! Room under the caps for one call.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::{Spend, Usage};
use agentflow_gateway::Caps;
use agentflow_plan::{Account, Bound, Cap, Fit};

use super::books::{LastCall, OpenCall, Scope, Shortage};
use super::line::Event;
use super::treasury::Share;
use super::{Inner, Ledger, Payer};
use crate::machine;

/// A refusal stops the whole run, so smaller calls get this long to use what is left.
const LAST_ORDERS: Duration = Duration::from_millis(250);

/// Dropping it unsettled charges the call's worst case, once that has been recorded.
#[derive(Debug)]
pub(crate) struct Hold {
    /// The output limit that the room is for.
    pub(crate) output: u64,
    /// The budgets that it was granted under.
    pub(crate) caps: Caps,
    ledger: Arc<Ledger>,
    call: u64,
    payer: Payer,
    /// Whose budget lowered the output limit.
    lowered_by: Option<(Scope, Cap)>,
}

impl Inner {
    /// Whether a call fits under all budgets, and whose decides that. The namespace holds room for one that goes.
    fn admit(
        &mut self,
        payer: Payer,
        (bound, worst): (Bound<'_>, impl Fn(Bound<'_>) -> Spend),
        caps: &Caps,
    ) -> (Fit, Scope) {
        let (call, books) = (self.books.last_call + 1, &mut self.books);
        let mut decide = |shared| {
            books.shared = shared;
            let (fit, scope) = books.fit(payer.node, &bound, caps);
            let held =
                if let Fit::Goes(output) = fit { Some(worst(Bound { output, ..bound })) } else { None };
            ((fit, scope), held)
        };
        match &mut self.share {
            Some(share) => share.hold(call, decide),
            None => decide(Account::default()).0,
        }
    }
}

impl Ledger {
    /// Waits for room for a call. `None` when `caps`, which is asked anew after each wait, gives up on it.
    pub(crate) async fn hold(
        self: &Arc<Self>,
        payer: Payer,
        (bound, worst): (Bound<'_>, impl Fn(Bound<'_>) -> Spend),
        caps: impl Fn() -> Option<Caps>,
    ) -> Option<Result<Hold, String>> {
        let (mut changes, mut quiet_since) = (self.follow(), None);
        let mut shared_changes =
            self.inner.lock().share.as_ref().map_or_else(|| self.follow(), Share::follow);
        loop {
            machine::turn().await;
            let caps = caps()?;
            let gives_way = {
                let inner = &mut *self.inner.lock();
                if inner.books.attempt(payer).is_none_or(|attempt| attempt.ended.is_cancelled()) {
                    return Some(Err("the attempt has ended".into()));
                } else if let Some(message) = inner.books.exhausted.clone() {
                    return Some(Err(self.starve(inner, payer, Scope::Run, message)));
                }
                match inner.admit(payer, (bound, &worst), &caps) {
                    (Fit::Goes(output), scope) => {
                        let (account, budget) = inner.books.scoped(scope, payer.node, &caps);
                        let lowered_by = account.obstacle(&bound, budget).map(|cap| (scope, cap));
                        let (call, worst) = (inner.books.last_call + 1, worst(Bound { output, ..bound }));
                        inner.books.open(call, OpenCall { payer, worst, is_recorded: false });
                        return Some(Ok(Hold {
                            output,
                            caps,
                            ledger: self.clone(),
                            call,
                            payer,
                            lowered_by,
                        }));
                    }
                    (Fit::Refused(_), Scope::Run | Scope::Namespace)
                        if quiet_since.replace(inner.books.last_call) != Some(inner.books.last_call) =>
                    {
                        true
                    }
                    (Fit::Refused(cap), scope) => {
                        let (account, _) = inner.books.scoped(scope, payer.node, &caps);
                        let message =
                            inner.books.explain(&account, (scope, &caps), cap, Some(bound.least().worst()));
                        return Some(Err(self.starve(inner, payer, scope, message)));
                    }
                    (Fit::Waits, _) => {
                        let waits = "its call was waiting for others to leave room in the budget";
                        inner
                            .books
                            .attempt(payer)
                            .into_iter()
                            .for_each(|it| it.last_call = LastCall::Trouble(waits.into()));
                        false
                    }
                }
            };
            if gives_way {
                tokio::time::sleep(LAST_ORDERS).await;
            } else {
                tokio::select! {
                    biased;
                    _ = changes.changed() => {}
                    Ok(()) = shared_changes.changed() => {}
                }
            }
        }
    }
}

impl Hold {
    /// Returns once the reservation would survive a crash.
    pub(crate) async fn record(&self, model: &str) -> io::Result<()> {
        {
            let inner = &mut *self.ledger.inner.lock();
            let open = inner
                .books
                .open
                .get_mut(&self.call)
                .ok_or_else(|| io::Error::other("the attempt has ended"))?;
            let (call, attempt, worst) = (self.call, self.payer.attempt, open.worst);
            let node = self.ledger.graph.id(self.payer.node).into();
            inner.write(Event::Reserved { call, node, attempt, model: model.into(), worst })?;
            inner.books.open.entry(call).and_modify(|open| open.is_recorded = true);
        }
        let ledger = self.ledger.clone();
        machine::blocking(move || ledger.sync()).await
    }

    /// The provider turned the call away, or never got it.
    pub(crate) fn waive(self) {
        self.ledger.change(|inner| inner.settle(self.call, Some(Spend::NONE), None));
    }

    /// An answer that ran into a lowered limit is not the answer that was asked for, so it starves its attempt.
    pub(crate) fn settle(self, used: Option<(Usage, Spend)>, is_cut_short: bool, caps: &Caps) {
        self.ledger.change(|inner| {
            let (usage, spend) = used.unzip();
            let worst = inner.books.open.get(&self.call).map(|open| open.worst);
            let is_beyond = spend.zip(worst).is_some_and(|(it, worst)| it.usd > worst.usd || it.tokens > worst.tokens);
            inner.settle(self.call, spend, usage);
            let is_cut_short = is_cut_short || usage.is_some_and(|usage| usage.all_output() >= self.output);
            let cut = self.lowered_by.filter(|_| is_cut_short).map(|it| (it, "an answer was cut short to fit the budget"));
            let overdrawn = [Scope::Namespace, Scope::Run, Scope::Node].into_iter().find_map(|scope| {
                let (account, budget) = inner.books.scoped(scope, self.payer.node, caps);
                let why = "the budget is passed, as the provider reports more than a call's size and output limit allow";
                account.overdrawn(budget).filter(|_| is_beyond).map(|cap| ((scope, cap), why))
            });
            if let Some(((scope, cap), why)) = overdrawn.or(cut) {
                let shortage = caps.namespace.as_ref().filter(|_| scope == Scope::Namespace).map_or_else(
                    || Shortage::new(cap, format!("{why}; raise `budget` to continue{}", inner.books.doubt(scope))),
                    |allowance| Shortage::of_namespace(allowance, &format!("and {why}"), "raised it"),
                );
                self.ledger.starve(inner, self.payer, scope, shortage);
            }
        });
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut inner = self.ledger.inner.lock();
        if inner.books.open.contains_key(&self.call) {
            inner.settle(self.call, None, None);
            self.ledger.changes.send_replace(());
        }
    }
}
