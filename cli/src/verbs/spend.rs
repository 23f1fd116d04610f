//! `spend`: what a namespace has spent, and on what.

use std::collections::BTreeMap;
use std::io::Write;

use agentflow_console::streaming::json_lines;
use agentflow_console::{Backend, SpendQuery};
use agentflow_crds::Usd;
use agentflow_hub::{Amount, BudgetStanding, SpendItem, SpendReport};
use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use futures::TryStreamExt;
use jiff::civil::Date;

use super::Verbs;
use crate::args::{Detail, Output};
use crate::terminal::{one_line, stdout};
use crate::view::aligned;

#[derive(Args)]
pub(crate) struct Spending {
    /// One table with these columns, instead of a table for each. Put commas between them
    #[arg(long, value_enum, value_delimiter = ',', value_name = "COLUMNS", conflicts_with = "detail")]
    by: Vec<Column>,
    /// From this day in UTC, such as 2027-01-31 [default: the start of the budget's period, or of this month]
    #[arg(long, value_name = "DATE")]
    since: Option<Date>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum Column {
    Resource,
    Repository,
    Model,
}

impl Column {
    fn cell(self, item: &SpendItem) -> String {
        one_line(match self {
            Self::Resource => &item.resource,
            Self::Repository => item.repository.as_deref().unwrap_or("<none>"),
            Self::Model => item.model.as_deref().unwrap_or("<unknown>"),
        })
    }

    fn head(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_uppercase()).unwrap_or_default()
    }
}

impl<B: Backend> Verbs<B> {
    pub(super) async fn spend(&self, Spending { by, since, output }: Spending) -> Result<()> {
        let mut answer =
            json_lines::<SpendReport>(self.backend.spend(self.namespace(), SpendQuery { since }).await?);
        let (report, mut out) = (answer.try_next().await?.context("the hub gave no answer")?, stdout());
        if output.detail == Detail::Json {
            writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?;
            return Ok(out.flush()?);
        }
        let [usd, tokens] = amounts(&report.total);
        writeln!(out, "Namespace: {}", report.namespace)?;
        writeln!(out, "Budget:    {}", report.budget.as_ref().map_or_else(|| "none".into(), standing))?;
        writeln!(out, "Spent:     {usd} and {tokens} tokens since {}", report.since)?;
        let tables: Vec<_> =
            if by.is_empty() { Column::value_variants().chunks(1).collect() } else { vec![&by] };
        for columns in tables.into_iter().filter(|_| !report.items.is_empty()) {
            writeln!(out, "\n{}", table(&report.items, columns).join("\n"))?;
        }
        Ok(out.flush()?)
    }
}

/// Dollars and tokens. Of an amount that is partly unknown, the known part is shown as such.
fn amounts(Amount { spend, known, .. }: &Amount) -> [String; 2] {
    let shown = |is_whole: bool, known: String| if is_whole { known } else { format!("{known}+unknown") };
    [
        shown(spend.usd.is_some(), known.usd.map(Usd::rounded).unwrap_or_default()),
        shown(spend.tokens.is_some(), known.tokens.unwrap_or_default().to_string()),
    ]
}

fn standing(BudgetStanding { caps, spent, low, renews }: &BudgetStanding) -> String {
    let usd =
        caps.usd.map(|cap| spent.spend.usd.map(|spent| cap.checked_sub(spent).unwrap_or_default().rounded()));
    let tokens = caps
        .tokens
        .map(|cap| spent.spend.tokens.map(|spent| format!("{} tokens", cap.saturating_sub(spent))));
    let left: Option<Vec<_>> = usd.into_iter().chain(tokens).collect();
    let left = left.map_or_else(|| "an unknown amount".into(), |left| left.join(" and "));
    format!("{caps}, {left} left{}; it renews on {renews} at 00:00 UTC", if *low { " (low)" } else { "" })
}

/// The dearest first.
fn table(items: &[SpendItem], columns: &[Column]) -> Vec<String> {
    let mut sums = BTreeMap::<Vec<String>, Amount>::new();
    for item in items {
        *sums.entry(columns.iter().map(|column| column.cell(item)).collect()).or_default() += item.amount;
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, amount)| std::cmp::Reverse((amount.known.usd, amount.known.tokens)));
    let heads =
        columns.iter().map(|column| column.head()).chain(["USD", "TOKENS", "CALLS"].map(String::from));
    let rows =
        sums.into_iter().map(|(cells, it)| [cells, amounts(&it).into(), vec![it.calls.to_string()]].concat());
    aligned(&[heads.collect()].into_iter().chain(rows).collect::<Vec<_>>(), &mut vec![0; columns.len() + 3])
}
