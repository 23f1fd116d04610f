//! How runs and objects look to people.

mod account;
mod ending;
mod flow;
mod messages;
mod progress;
mod rounds;
mod table;

use agentflow_console::Row;
use agentflow_crds::{Billing, Budget, Counts, Spend, Templated, Unit, Usd};
pub(crate) use agentflow_evidence::plural;

pub(crate) use self::account::Account;
pub(crate) use self::ending::{ending, failure, outputs};
pub(crate) use self::messages::{heard, participants};
pub(crate) use self::progress::Progress;
pub(crate) use self::rounds::rounds;
pub(crate) use self::table::{Table, aligned};

pub(crate) fn seconds(seconds: f64) -> String {
    match seconds {
        ..0.9995 => format!("{:.0}ms", seconds * 1000.0),
        ..59.95 => format!("{seconds:.1}s"),
        ..3599.5 => format!("{}m{:02}s", (seconds.round() / 60.0).floor(), seconds.round() % 60.0),
        _ => format!(
            "{}h{:02}m",
            (seconds.round() / 3600.0).floor(),
            (seconds.round() % 3600.0 / 60.0).floor()
        ),
    }
}

/// Such as "3 completed, 1 failed".
pub(crate) fn counts(counts: &Counts) -> String {
    let Counts { completed, running, failed, skipped, cancelled, pending, .. } = *counts;
    let phases = [completed, running, failed, skipped, cancelled, pending];
    let named = phases.into_iter().zip(["completed", "running", "failed", "skipped", "cancelled", "pending"]);
    named
        .filter(|(count, _)| *count > 0)
        .map(|(count, phase)| format!("{count} {phase}"))
        .reduce(|all, next| format!("{all}, {next}"))
        .unwrap_or_else(|| "no nodes".into())
}

pub(crate) fn row_state(row: &Row) -> String {
    let state = counts(&row.counts);
    let state = if row.counts.total == 1 { state.trim_start_matches("1 ") } else { &state };
    if row.counts.pending == row.counts.total && !row.after.is_empty() {
        format!("{state}, after {}", row.after.join(", "))
    } else {
        state.into()
    }
}

/// Such as "$0.25, 1200 tokens, by API key".
pub(crate) fn spend(spend: &Spend, auth: &[Billing]) -> String {
    let cost = spend.usd.map_or("cost unknown".into(), Usd::rounded);
    let tokens = spend.tokens.map_or("tokens unknown".into(), |tokens| plural(tokens, "token"));
    let ways = auth.iter().map(|billing| match billing {
        Billing::ApiKey => "by API key",
        Billing::Subscription => "on a subscription, as the agent reports it",
        Billing::Scripted => "with scripted replies",
    });
    let ways = ways.collect::<Vec<_>>().join(" and ");
    [cost, tokens, ways].join(", ").trim_end_matches(", ").into()
}

/// Such as "$5, 30m". Absent when nothing is capped.
pub(crate) fn budget(budget: &Budget) -> Option<String> {
    let tokens = budget.tokens.map(|tokens| plural(tokens, "token"));
    let caps = [budget.usd.map(|usd| usd.to_string()), tokens, budget.wall_clock.clone()];
    caps.into_iter().flatten().reduce(|all, cap| format!("{all}, {cap}"))
}

pub(crate) fn agent(unit: &Unit) -> Option<String> {
    unit.spec.settings.agent.as_ref().map(|agent| match agent {
        Templated::Value(agent) => agent.to_string(),
        Templated::Text(text) => text.clone(),
    })
}

pub(crate) fn delivery(delivery: &agentflow_crds::Delivery) -> String {
    use agentflow_crds::DeliveryState::{Delivered, Failed, Pending};
    match (delivery.to, delivery.state, &delivery.message) {
        (to, Delivered, _) => format!("{to}: delivered"),
        (to, Pending, None) => format!("{to}: pending"),
        (to, Pending, Some(why)) => format!("{to}: will be tried again: {why}"),
        (to, Failed, why) => format!("{to}: given up: {}", why.as_deref().unwrap_or_default()),
    }
}
