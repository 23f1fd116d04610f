//! The runs that an object still has.

use std::io;

use agentflow_crds::{Origin, Phase, Reason, Spend};
use agentflow_hub::{Run, RunId, Runs};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::streaming::Sink;

/// One run of an object.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PastRun {
    /// Its place among the object's runs.
    pub number: u32,
    /// Its id.
    pub id: String,
    /// Where it stands.
    pub phase: Phase,
    /// Why it did not complete.
    pub reason: Option<Reason>,
    /// The same, for people.
    pub message: Option<String>,
    /// Why it began, with the commit that it checked out.
    #[serde(flatten)]
    pub origin: Origin,
    /// What it has spent.
    pub spend: Option<Spend>,
    /// The same beside its cap, for people.
    pub spend_summary: Option<String>,
    /// When it was created.
    #[schemars(with = "Option<crate::looks::Moment>")]
    pub started_at: Option<Timestamp>,
    /// When it ended.
    #[schemars(with = "Option<crate::looks::Moment>")]
    pub finished_at: Option<Timestamp>,
}

impl PastRun {
    pub(crate) fn of(run: &Run) -> Self {
        let state = run.state();
        let (ending, finished_at) = state.ended.clone().unzip();
        let at_work =
            if state.history_len() + state.running.len() == 0 { Phase::Pending } else { Phase::Running };
        Self {
            phase: ending.as_ref().map_or(at_work, |ending| ending.phase),
            reason: ending.as_ref().and_then(|ending| ending.reason),
            message: ending.and_then(|ending| ending.message),
            origin: Origin {
                commit: state.commit.clone().or(run.origin.commit.clone()),
                ..run.origin.clone()
            },
            spend: Some(run.ledger.spend()),
            spend_summary: Some(run.spend_summary()),
            started_at: Some(state.started_at),
            finished_at,
            ..Self::default()
        }
    }
}

/// Oldest first. `known` is any run of the object, or the one numbered 0.
pub(crate) fn write(runs: &Runs, known: RunId, sink: &mut Sink) -> io::Result<()> {
    for id in runs.kept(&runs.latest(known)) {
        let line = match runs.open(&id) {
            Ok(run) => PastRun::of(&run),
            Err(_) if !runs.has(&id) => continue,
            Err(error) => PastRun {
                phase: Phase::Failed,
                reason: Some(Reason::StateLost),
                message: Some(error.to_string()),
                ..PastRun::default()
            },
        };
        sink.line(&PastRun { number: id.sequence, id: id.to_string(), ..line })?;
    }
    Ok(())
}
