//! A run's report, and the artifacts of its findings.

use std::fs::File;
use std::io;

use agentflow_evidence::{ReportHead, Review, Setback, Tracked, Unreviewed};
use agentflow_hub::Run;
use serde::{Deserialize, Serialize};

use crate::streaming::{Sink, bad_input};

/// One line of a [`Review`]. They come in this order. Dismissals are on the object, and the reader applies them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportLine {
    /// How far the report can be relied on.
    Head(ReportHead),
    /// A finding that is new or still open, the most severe first.
    Finding(Tracked),
    /// One that was open before this run.
    Gone(Tracked),
    /// One that a verifier has refuted.
    Disputed(Tracked),
    /// Something in the scope that was not reviewed.
    Unreviewed(Unreviewed),
    /// Work that did not end well.
    Setback(Setback),
}

impl ReportLine {
    /// Puts it in its place.
    pub fn add_to(self, review: &mut Review) {
        match self {
            Self::Head(head) => review.head = head,
            Self::Finding(it) => review.findings.push(it),
            Self::Gone(it) => review.gone.push(it),
            Self::Disputed(it) => review.disputed.push(it),
            Self::Unreviewed(it) => review.unreviewed.push(it),
            Self::Setback(it) => review.setbacks.push(it),
        }
    }
}

pub(crate) fn write_report(run: &Run, sink: &mut Sink) -> io::Result<()> {
    let review = run.review()?.ok_or_else(|| bad_input("no node of this run has `findings: true`"))?;
    // Read one at a time, as each may be large.
    let whole = |tracked| run.in_full(tracked);
    sink.line(&ReportLine::Head(review.head))?;
    review.findings.into_iter().try_for_each(|it| sink.line(&ReportLine::Finding(whole(it)?)))?;
    review.gone.into_iter().try_for_each(|it| sink.line(&ReportLine::Gone(it)))?;
    review.disputed.into_iter().try_for_each(|it| sink.line(&ReportLine::Disputed(whole(it)?)))?;
    review.unreviewed.into_iter().try_for_each(|it| sink.line(&ReportLine::Unreviewed(it)))?;
    review.setbacks.into_iter().try_for_each(|it| sink.line(&ReportLine::Setback(it)))
}

pub(crate) fn write_artifact(run: &Run, sha256: Option<&str>, sink: &mut Sink) -> io::Result<()> {
    let sha256 = sha256.ok_or_else(|| bad_input("name an `artifact`"))?;
    let missing = || bad_input(format!("the run has stored no artifact with the digest `{sha256}`"));
    let path = run.stored_artifact(sha256).ok_or_else(missing)?;
    io::copy(&mut File::open(path)?, sink).map(drop)
}
