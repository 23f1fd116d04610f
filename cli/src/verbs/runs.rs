//! `runs`, `--run`, and following an object that has a trigger.

use std::io::Write;

use agentflow_console::streaming::json_lines;
use agentflow_console::{Backend, PastRun, Reading, View};
use agentflow_crds::{Key, Phase, Reason, Status};
use anyhow::{Context, Result};
use clap::Args;
use futures::TryStreamExt;
use jiff::Timestamp;

use super::Verbs;
use super::wait::persist;
use crate::args::{Detail, Output};
use crate::exit::{Ended, refuse};
use crate::terminal::{note, one_line, stdout};
use crate::view::{self, aligned};

#[derive(Args)]
pub(crate) struct Listing {
    /// A Pipeline, an Agentiflow or a Unit
    #[arg(required = true, num_args = 1..=2, value_name = "KIND/NAME")]
    words: Vec<String>,
    /// Only those of this repository, such as acme/ledger, or pull request, such as acme/ledger#12
    #[arg(long, value_name = "NAME")]
    repository: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Args, Default)]
pub(crate) struct WhichRun {
    /// A run's number or id, or a repository or pull request (acme/ledger#12) for its newest [default: the newest]
    #[arg(long)]
    pub(crate) run: Option<String>,
}

/// Whether `name` is the run's repository or its lane.
fn is_about(run: &PastRun, name: &str) -> bool {
    run.origin.repository.as_deref() == Some(name) || run.origin.lane().to_string() == name
}

fn went_well(run: &PastRun) -> bool {
    run.reason == Some(Reason::Superseded) || run.phase == Phase::Completed && run.reason.is_none()
}

fn table<'a>(runs: impl IntoIterator<Item = &'a PastRun>) -> Vec<String> {
    let heads = ["RUN", "PHASE", "CAUSE", "REPOSITORY", "COMMIT", "SPEND", "STARTED", "TOOK", "REASON"];
    let row = |run: &PastRun| {
        let took = run.started_at.map(|at| run.finished_at.unwrap_or_else(Timestamp::now).duration_since(at));
        let cells = [
            run.number.to_string(),
            run.phase.to_string(),
            run.origin.cause.to_string(),
            run.origin.lane().to_string(),
            run.origin.commit.iter().flat_map(|commit| commit.chars().take(8)).collect(),
            run.spend_summary.clone().unwrap_or_default(),
            run.started_at.map(|at| at.strftime("%FT%TZ").to_string()).unwrap_or_default(),
            took.map(|time| view::seconds(time.as_secs_f64())).unwrap_or_default(),
            run.reason.map(|reason| reason.to_string()).unwrap_or_default(),
        ];
        cells.iter().map(|cell| one_line(cell)).collect()
    };
    let rows: Vec<_> =
        [heads.map(String::from).to_vec()].into_iter().chain(runs.into_iter().map(row)).collect();
    aligned(&rows, &mut vec![0; heads.len()])
}

impl<B: Backend> Verbs<B> {
    pub(super) async fn runs(&self, asked: Listing) -> Result<()> {
        let key = self.runnable(&asked.words).await?.remove(0);
        self.require_unowned(&key).await?;
        let mut runs = self.history(&key).await?;
        runs.retain(|run| asked.repository.as_ref().is_none_or(|name| is_about(run, name)));
        let mut out = stdout();
        match asked.output.detail {
            Detail::Json => writeln!(out, "{:#}", serde_json::json!({"items": runs}))?,
            Detail::Summary if runs.is_empty() => note(format_args!("{key} has no runs.")),
            Detail::Summary => table(&runs).iter().try_for_each(|line| writeln!(out, "{line}"))?,
        }
        Ok(out.flush()?)
    }

    /// Oldest first.
    pub(super) async fn history(&self, key: &Key) -> Result<Vec<PastRun>> {
        let Some(newest) = self.taken_up(key).await?.status.run else { return Ok(Vec::new()) };
        let reading = Reading { view: View::History, ..Reading::default() };
        Ok(persist(async || json_lines(self.backend.read(key, &newest, &reading).await?).try_collect().await)
            .await?)
    }

    pub(super) async fn run_of(&self, key: &Key, which: &WhichRun) -> Result<String> {
        let Some(name) = &which.run else {
            let status = self.taken_up(key).await?.status;
            let run = status.readable_run().map(String::from);
            return run.with_context(|| format!("{key} has no run: {}", status.message.unwrap_or_default()));
        };
        Ok(self.past_run(key, name).await?.id)
    }

    pub(super) async fn past_run(&self, key: &Key, name: &str) -> Result<PastRun> {
        let fits = |run: &PastRun| run.id == name || run.number.to_string() == name || is_about(run, name);
        let found = self.history(key).await?.into_iter().rfind(fits);
        let hint = self.hint("runs", key);
        found.ok_or_else(|| {
            refuse(format!("{key} has no run `{}`; `{hint}` lists those that are kept", one_line(name)))
        })
    }

    /// The number of the first run that is at work or yet to start, for [`follow_trigger`](Self::follow_trigger).
    pub(super) async fn first_unended(&self, key: &Key) -> Result<u32> {
        let runs = self.history(key).await?;
        let live = runs.iter().find(|run| !run.phase.is_terminal()).map(|run| run.number);
        Ok(live.unwrap_or_else(|| runs.last().map_or(1, |run| run.number + 1)))
    }

    /// Waits until no run is at work or queued. It went well if the runs from `first` on did, and the trigger works.
    pub(super) async fn follow_trigger(&self, key: &Key, first: u32) -> Result<Ended> {
        let Status { trigger, .. } = self.until(key, agentflow_console::Standing::is_settled).await?.status;
        let mut runs = self.history(key).await?;
        runs.retain(|run| run.number >= first);
        let fault = trigger.as_ref().and_then(|it| it.fault.as_ref());
        match (fault, trigger.as_ref().and_then(|it| it.last_skip.as_ref())) {
            (Some(fault), _) => note(format_args!("{key}: {}", one_line(fault))),
            _ if !runs.is_empty() => note(table(&runs).join("\n")),
            (_, Some(skip)) => {
                note(format_args!("{key} waits for its trigger. Last skipped: {}", one_line(skip)));
            }
            _ => note(format_args!("{key} waits for its trigger.")),
        }
        Ok(if fault.is_none() && runs.iter().all(went_well) { Ended::Well } else { Ended::Badly })
    }

    pub(super) async fn is_triggered(&self, key: &Key) -> Result<bool> {
        Ok(self.find(key).await?.is_some_and(|object| object.trigger().is_some()))
    }
}
