//! A run's report: how far it can be relied on, and its findings beside those of earlier runs.

mod markdown;
mod page;
mod sarif;

use std::path::Path;

use agentflow_crds::ObjectMeta;
use agentflow_crds::flow::{Dismissal, GoalStatus, Severity, StopReason};
use serde::{Deserialize, Serialize};

pub use self::markdown::{fenced as markdown_block, inline as markdown_inline};
use crate::{Standing, Tracked, Unreviewed, locator};

/// A run's report. Each list of findings has the most severe first.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Review {
    /// How far it can be relied on.
    #[serde(flatten)]
    pub head: ReportHead,
    /// What is new or still open.
    pub findings: Vec<Tracked>,
    /// What would be, had nobody dismissed it.
    pub dismissed: Vec<Tracked>,
    /// What was open before this run.
    pub gone: Vec<Tracked>,
    /// What a verifier has refuted.
    pub disputed: Vec<Tracked>,
    /// What the scope holds that was not reviewed.
    pub unreviewed: Vec<Unreviewed>,
    /// Work that did not end well.
    pub setbacks: Vec<Setback>,
}

/// How far a report can be relied on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReportHead {
    /// Whether the review has ended with nothing that it was asked for left undone.
    pub complete: bool,
    /// Whether the run has ended.
    pub ended: bool,
    /// Why an Agentiflow has stopped.
    pub stop_reason: Option<StopReason>,
    /// What cut it short.
    pub message: Option<String>,
    /// The run's id.
    pub run: String,
    /// The id of the run that it is compared with.
    pub compared_with: Option<String>,
    /// The working directory within the repository, which paths are relative to, if it is not the top.
    pub directory: Option<String>,
    /// Where each goal stands.
    pub goals: Vec<GoalStatus>,
    /// How many measured assets are reviewed.
    pub covered: u32,
    /// How many the scope holds.
    pub total: u32,
    /// How many of an Agentiflow's findings have no verdict.
    pub unjudged: usize,
}

/// A node, a unit, a workflow or a round that did not end well.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setback {
    /// Such as `reviewer#2` or `round 1`.
    pub name: String,
    /// How it ended.
    pub outcome: String,
    /// What it was to do.
    pub task: Option<String>,
    /// Why it ended so, or else what it answered.
    pub message: Option<String>,
}

impl Review {
    /// Sets aside the findings that are dismissed on the run's object.
    pub fn dismiss(&mut self, object: &ObjectMeta) {
        let mut dismissals = Dismissal::all_of(object);
        for tracked in self.findings.iter_mut().chain(&mut self.gone) {
            tracked.dismissal = dismissals.remove(&tracked.fingerprint);
        }
        self.dismissed.extend(self.findings.extract_if(.., |it| it.dismissal.is_some()));
    }

    /// The findings of every list.
    pub fn all(&self) -> impl Iterator<Item = &Tracked> {
        [&self.findings, &self.dismissed, &self.gone, &self.disputed].into_iter().flatten()
    }

    /// Passes a review that is complete, and has nothing open at `level` or above but what it has inherited.
    pub fn gate(&self, level: Severity) -> Result<(), String> {
        match self.findings.iter().filter(|it| it.finding().severity >= level && !it.inherited).count() {
            _ if !self.head.complete => Err(format!("the review is incomplete: {}", self.head.shortfall())),
            0 => Ok(()),
            count => Err(format!("{} at {level} or above", crate::plural(count, "open finding"))),
        }
    }

    /// Such as `2 new, 1 still open, 0 gone`.
    pub fn tally(&self) -> String {
        let new = self.findings.iter().filter(|it| it.status == Standing::New).count();
        let dismissed = Some(self.dismissed.len()).filter(|count| *count > 0);
        let dismissed = dismissed.map_or(String::new(), |count| format!(", {count} dismissed"));
        format!("{new} new, {} still open, {} gone{dismissed}", self.findings.len() - new, self.gone.len())
    }

    /// A finding's file, from the top of the repository.
    pub fn path_of(&self, tracked: &Tracked) -> Option<String> {
        let path = Path::new(self.head.directory.as_deref().unwrap_or("."))
            .join(tracked.finding().file_path.as_ref()?);
        Some(locator::canonical("path", &path.to_string_lossy()))
    }
}

impl ReportHead {
    fn shortfall(&self) -> &str {
        let otherwise = if self.ended { "it stopped before all was reviewed" } else { "it is still running" };
        self.message.as_deref().unwrap_or(otherwise)
    }
}
