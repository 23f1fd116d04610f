//! The provider's bill stays under every cap, and no status shows less than it.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::story::{Object, Run};
use crate::tests::history::{Bill, Wish};
use crate::tests::provider::NAMESPACES;
use crate::tests::simulation::work::Work;

#[derive(Clone, Copy, Debug)]
struct Sum {
    tokens: u64,
    nanodollars: u64,
}

impl Sum {
    fn of<'a>(bills: impl Iterator<Item = &'a (usize, &'a Bill)>) -> Self {
        bills.fold(Self { tokens: 0, nanodollars: 0 }, |sum, (_, bill)| Self {
            tokens: sum.tokens + bill.tokens,
            nanodollars: sum.nanodollars + bill.nanodollars,
        })
    }

    /// What `amount` leaves out or has as null is unknown, or has no limit.
    #[expect(clippy::cast_precision_loss, reason = "the sums are small")]
    fn is_within(self, amount: &Value) -> bool {
        amount["tokens"].as_u64().is_none_or(|tokens| self.tokens <= tokens)
            && amount["usd"].as_f64().is_none_or(|usd| self.nanodollars as f64 <= (usd * 1e9).round())
    }
}

pub(super) fn in_run(object: &Object<'_>, run: &Run<'_>) -> Result<()> {
    for (count, (at, bill)) in run.bills.iter().enumerate() {
        let so_far = || run.bills[..=count].iter();
        let reserved =
            run.ledger.iter().filter(|(when, line)| when < at && line["event"] == "reserved").count();
        ensure!(count < reserved, "a call of {} was sent before its reservation was durable", bill.node);

        // An edit takes a while to arrive, so each cap that there has been may be the one in force.
        let edited = object.wishes.iter().filter(|(when, _)| when < at);
        let edited =
            edited.filter_map(|(_, wish)| if let Wish::Budget(cap) = wish { Some(cap) } else { None });
        let caps: Vec<_> = edited.chain([&object.spec["budget"]]).collect();
        let sum = Sum::of(so_far());
        ensure!(caps.iter().any(|cap| sum.is_within(cap)), "{sum:?} is above {}", json!(caps));

        let of_node = Sum::of(so_far().filter(|(_, it)| it.node == bill.node));
        let cap = object.declaration(&bill.node).map_or(&Value::Null, |node| &node["budget"]);
        ensure!(of_node.is_within(cap), "{of_node:?} of {} is above {cap}", bill.node);
    }
    for (_, status) in object.statuses_of(run).filter(|(_, status)| status.finished_at.is_some()) {
        // A late status may be that of an earlier end.
        let first_end = run.lines("ended").next().map_or(0, |(at, _)| at);
        let is_last =
            object.statuses.last().is_some_and(|it| std::ptr::eq(it.1, status)) && object.released.is_none();
        let sum = Sum::of(run.bills.iter().filter(|(at, _)| is_last || *at < first_end));
        ensure!(sum.is_within(&json!(status.spend)), "{sum:?} is shown as {:?}", status.spend);
    }
    Ok(())
}

pub(super) fn in_namespaces(work: &Work, objects: &[Object<'_>]) -> Result<()> {
    let cap = &json!(work.limits.default)["budget"];
    for namespace in NAMESPACES {
        let runs = objects.iter().filter(|it| it.namespace == namespace).flat_map(|it| &it.runs);
        let sum = Sum::of(runs.flat_map(|run| &run.bills));
        ensure!(sum.is_within(cap), "{sum:?} of the namespace {namespace} is above {cap}");
    }
    Ok(())
}
