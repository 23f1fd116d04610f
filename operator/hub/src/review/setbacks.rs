//! The work of a review that did not end well.

use std::io;

use agentflow_crds::flow::StopReason;
use agentflow_evidence::{Evidence, Setback};
use agentflow_fleet::{Child, ChildKind, ChildStatus, Fleet, RoundOutcome};
use agentflow_plan::NodeStatus;

use crate::{Run, State};

const ANSWER_BYTES: u64 = 4096;

pub(super) fn of_fleet(fleet: &Fleet) -> Vec<Setback> {
    // Only coverage shows that a silent unit's work was done by another.
    let is_covered = fleet.is_complete() && fleet.mission.coverage.is_some();
    let rounds = fleet.rounds.iter().enumerate().filter_map(|(number, round)| {
        let is_last = number + 1 == fleet.rounds.len();
        let outcome = match round.ended?.0 {
            // A lead's refusal may be only an answer in words.
            RoundOutcome::Yielded if is_last && fleet.stop_reason == Some(StopReason::Stalled) => {
                "added nothing"
            }
            RoundOutcome::Yielded => return None,
            RoundOutcome::TurnBudgetHit => "hit its turn limit",
            RoundOutcome::Interrupted => "interrupted",
            RoundOutcome::Error => "failed",
        };
        let message =
            round.message.clone().or_else(|| Some(round.decision.clone()).filter(|it| !it.is_empty()));
        Some(Setback { name: format!("round {}", number + 1), outcome: outcome.into(), task: None, message })
    });
    let child = |Child { dispatch, ended, message, .. }: &Child| {
        let is_unit = matches!(dispatch.kind, ChildKind::Agent | ChildKind::Subagent);
        let outcome = match ended.map(|(status, _)| status) {
            None => "still at work".into(),
            // So may a unit's.
            Some(ChildStatus::Done)
                if is_unit && !is_covered && !fleet.evidence.has_heard_from(&dispatch.handle) =>
            {
                "recorded nothing".into()
            }
            Some(ChildStatus::Done) => return None,
            Some(status) => status.to_string(),
        };
        let task = if dispatch.kind.is_workflow() { &dispatch.name } else { &dispatch.prompt };
        Some(Setback {
            name: dispatch.handle.clone(),
            outcome,
            task: Some(task.clone()),
            message: message.clone(),
        })
    };
    fleet.children.iter().filter_map(child).chain(rounds).collect()
}

/// The nodes that failed, and those that were to file findings and have not.
pub(super) fn of_pipeline(run: &Run, state: &State, evidence: &Evidence) -> Vec<Setback> {
    let setback = |node| {
        let (task, name) = (run.graph.task(node), run.graph.id(node));
        let outcome = match state.progress.status(node) {
            NodeStatus::Failed => "failed".into(),
            _ if !task.files_findings() => return None,
            // A model may refuse in plain words.
            NodeStatus::Completed if task.agent.calls_model() && !evidence.has_heard_from(&name) => {
                "recorded nothing".into()
            }
            NodeStatus::Completed => return None,
            // Nothing has changed for it, or a condition has left it out.
            NodeStatus::Skipped
                if state.has_completed() && state.progress.tally().of(NodeStatus::Cancelled) == 0 =>
            {
                return None;
            }
            status => status.phase().to_string().to_lowercase(),
        };
        Some(Setback { name: name.into(), outcome, task: task.description.clone(), message: None })
    };
    run.graph.nodes().filter_map(setback).collect()
}

/// Why a node failed, or else the start of what it last answered.
pub(super) fn last_words(run: &Run, node: &str) -> io::Result<Option<String>> {
    let Some(attempt) = run.graph.find(node).map(|node| run.result(node)).transpose()?.flatten() else {
        return Ok(None);
    };
    match &attempt.outcome.failure {
        Some(failure) => Ok(Some(failure.message.clone())),
        None => attempt.output().map(|output| output.head(ANSWER_BYTES).text()).transpose(),
    }
}
