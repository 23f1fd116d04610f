//! A run's findings in brief, and one in full. Dismissals are on the object, so the reader applies them.

use std::io;
use std::sync::Arc;

use agentflow_crds::flow::Severity;
use agentflow_evidence::{Review, Standing, Tracked, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use super::events::line;
use super::{Moment, Question, Study};
use crate::streaming::missing;

const SETBACKS: usize = 100;

#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Report {
    #[serde(flatten)]
    pub(crate) reliance: Reliance,
    /// The most severe first, and then those that are gone or disputed.
    pub(crate) items: Vec<FindingRow>,
}

/// How far a review can be relied on.
#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reliance {
    /// Whether the review has ended with nothing left undone.
    complete: bool,
    ended: bool,
    message: Option<String>,
    /// The run whose findings these are compared with.
    compared_with: Option<String>,
    /// How many assets are reviewed.
    covered: u32,
    /// How many assets there are.
    total: u32,
    /// How many findings have no verdict.
    unjudged: usize,
    /// The first 100 pieces of work that did not end well.
    setbacks: Vec<Setback>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
struct Setback {
    name: String,
    outcome: String,
    task: Option<String>,
    message: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FindingStatus {
    New,
    Open,
    Gone,
    Dismissed,
    Disputed,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct FindingRow {
    /// The same in every run that has the flaw.
    pub(crate) fingerprint: String,
    id: String,
    pub(crate) status: FindingStatus,
    pub(crate) severity: Severity,
    pub(crate) summary: String,
    pub(crate) location: String,
    file: Option<String>,
    pub(crate) classifications: Vec<String>,
    tags: Vec<String>,
    verdict: Option<Verdict>,
    /// Who filed it.
    by: String,
    at: Moment,
    artifacts: usize,
    duplicates: usize,
}

impl FindingRow {
    fn of(tracked: &Tracked) -> Self {
        let (finding, dossier) = (tracked.finding(), &tracked.dossier);
        Self {
            fingerprint: tracked.fingerprint.clone(),
            id: finding.id.clone(),
            status: match tracked.status {
                _ if dossier.is_disputed() => FindingStatus::Disputed,
                Standing::New => FindingStatus::New,
                Standing::Open => FindingStatus::Open,
                Standing::Gone => FindingStatus::Gone,
            },
            severity: finding.severity,
            summary: line(&finding.summary),
            location: finding.location(),
            file: finding.file_path.clone(),
            classifications: finding.classifications.iter().map(|class| class.id.clone()).collect(),
            tags: finding.tags.clone(),
            verdict: dossier.verdict,
            by: finding.declared_by.unit.clone(),
            at: Moment(dossier.filing.declared_at),
            artifacts: dossier.artifacts().count(),
            duplicates: dossier.duplicates.len(),
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        matches!(self.status, FindingStatus::New | FindingStatus::Open)
    }
}

pub(super) fn no_findings() -> io::Error {
    missing("no node of this run has `findings: true`")
}

fn review(study: &Study) -> io::Result<Arc<Review>> {
    study.review()?.ok_or_else(no_findings)
}

impl Question for Listing {
    type Answer = Report;

    fn answer(self, study: &Study) -> io::Result<Report> {
        let review = review(study)?;
        let (items, head) = (review.all().map(FindingRow::of).collect(), review.head.clone());
        let setbacks = review.setbacks.iter().take(SETBACKS).cloned();
        let setbacks = setbacks.map(|it| Setback {
            name: it.name,
            outcome: it.outcome,
            task: it.task,
            message: it.message,
        });
        let reliance = Reliance {
            complete: head.complete,
            ended: head.ended,
            message: head.message,
            compared_with: head.compared_with,
            covered: head.covered,
            total: head.total,
            unjudged: head.unjudged,
            setbacks: setbacks.collect(),
        };
        Ok(Report { reliance, items })
    }
}

/// Gives one finding with its full report, its verdicts and its artifacts.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct OneFinding {
    fingerprint: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Finding {
    pub(crate) finding: FindingRow,
    /// As `findings --output json` prints it.
    pub(crate) record: Map<String, Value>,
}

impl Question for OneFinding {
    type Answer = Finding;

    fn answer(self, study: &Study) -> io::Result<Finding> {
        let found = review(study)?.all().find(|it| it.fingerprint == self.fingerprint).cloned();
        let brief = found.ok_or_else(|| missing(format!("the run has no finding `{}`", self.fingerprint)))?;
        let tracked = study.run.in_full(brief)?;
        let record = serde_json::from_value(serde_json::to_value(&tracked)?)?;
        Ok(Finding { finding: FindingRow::of(&tracked), record })
    }
}
