//! The books of one namespace, which all of its runs draw on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agentflow_crds::{Allowance, NamespaceBudget, Period, Spend};
use agentflow_plan::Account;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::archive::{Heading, Sums};
use super::tally::Amount;

/// Sums are kept from the start of last month.
pub(super) fn oldest_kept(today: Date) -> Date {
    today.first_of_month().yesterday().unwrap_or(today).first_of_month()
}

/// What may be dropped ends here. A clock that is set ahead may come back, so `today` alone does not decide.
pub(super) fn oldest_needed(today: Date, charged: impl Iterator<Item = Date>) -> Date {
    let months: BTreeSet<_> = charged.chain([today]).map(Date::first_of_month).collect();
    months.into_iter().nth_back(2).map_or(Date::MIN, |third| third.min(oldest_kept(today)))
}

#[derive(Debug, Default)]
pub(crate) struct Purse {
    pub(super) allowance: Option<Arc<Allowance>>,
    /// The calls in flight, and no charges.
    pub(super) held: Account,
    /// Changes whenever there may be more room.
    pub(super) changes: watch::Sender<()>,
    days: BTreeMap<Date, Amount>,
    sums: Sums,
}

/// What a namespace has spent.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SpendReport {
    /// Whose it is.
    pub namespace: String,
    /// Where its budget stands, if it has one.
    pub budget: Option<BudgetStanding>,
    /// The first day of what follows.
    pub since: Date,
    /// All of `items`.
    pub total: Amount,
    /// One for each resource, repository and model that go together.
    pub items: Vec<SpendItem>,
}

/// A namespace's budget in its present period.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BudgetStanding {
    /// Its caps.
    #[serde(flatten)]
    pub caps: NamespaceBudget,
    /// What counts against them.
    pub spent: Amount,
    /// Whether 80% of a cap is spent.
    pub low: bool,
    /// The day at whose start, in UTC, it is whole again.
    pub renews: Date,
}

/// What one resource has spent on one repository with one model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpendItem {
    /// Such as `pipeline/review`. It may be gone.
    pub resource: String,
    /// Absent without a git workspace.
    pub repository: Option<String>,
    /// Absent when it is not known.
    pub model: Option<String>,
    /// How much.
    #[serde(flatten)]
    pub amount: Amount,
}

impl Purse {
    pub(super) fn charge(&mut self, heading: Heading, amount: Amount) {
        if !self.days.contains_key(&heading.day) {
            let oldest = oldest_needed(heading.day, self.days.keys().copied());
            self.days.retain(|day, _| *day >= oldest);
            self.sums.retain(|heading, _| heading.day >= oldest);
        }
        *self.days.entry(heading.day).or_default() += amount;
        *self.sums.entry(heading).or_default() += amount;
    }

    fn period(&self) -> Period {
        self.allowance.as_ref().map(|it| it.budget.period()).unwrap_or_default()
    }

    /// In the period that `today` is in. Later days count too, in case the clock was set back.
    pub(super) fn spent(&self, today: Date) -> Amount {
        let mut sum = Amount::default();
        self.days.range(self.period().start(today)..).for_each(|(_, amount)| sum += *amount);
        sum
    }

    /// A call in flight over midnight holds room in both periods, and is charged to the one in which it ends.
    pub(super) fn account(&self, today: Date) -> Account {
        let (Amount { spend, known, .. }, mut account) = (self.spent(today), self.held);
        account.charge(known);
        account.charge(Spend { usd: spend.usd.and(Spend::NONE.usd), tokens: spend.tokens.and(Some(0)) });
        account
    }

    pub(super) fn standing(&self, today: Date) -> Option<BudgetStanding> {
        let (caps, spent) = (self.allowance.as_ref()?.budget, self.spent(today));
        let usd = spent.known.usd.zip(caps.usd).map(|(spent, cap)| (spent.nanos(), cap.nanos()));
        let tokens = spent.known.tokens.zip(caps.tokens).map(|(spent, cap)| (spent.into(), cap.into()));
        let low = usd.into_iter().chain(tokens).any(|(spent, cap)| spent * 5 >= cap * 4);
        let caps = NamespaceBudget { per: Some(caps.period()), ..caps };
        Some(BudgetStanding { caps, spent, low, renews: caps.period().next(today) })
    }

    pub(super) fn report(&self, namespace: &str, since: Option<Date>, today: Date) -> SpendReport {
        let since = since.unwrap_or(self.period().start(today));
        let (mut total, mut merged) = (Amount::default(), BTreeMap::<_, Amount>::new());
        for (Heading { spender, model, .. }, amount) in self.sums.iter().filter(|(it, _)| it.day >= since) {
            total += *amount;
            *merged
                .entry((spender.resource.clone(), spender.repository.clone(), model.clone()))
                .or_default() += *amount;
        }
        let item =
            |((resource, repository, model), amount)| SpendItem { resource, repository, model, amount };
        let items = merged.into_iter().map(item).collect();
        SpendReport { namespace: namespace.into(), budget: self.standing(today), since, total, items }
    }
}
