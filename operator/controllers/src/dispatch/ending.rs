//! Whether a run is over, and why.

use std::io;

use agentflow_crds::{Phase, Reason};
use agentflow_hub::{Ending, Run, State};
use agentflow_plan::{Forest, Graft, NodeStatus};

use super::Dispatcher;

impl Dispatcher {
    pub(super) fn ending(&self) -> io::Result<Option<Ending>> {
        if self.run().graph.mission().is_some() {
            return Ok(self.fleet_ending());
        } else if self.run().graph.applied().is_some() {
            return self.ending_of_rounds();
        }
        let state = self.run().state();
        let (phase, why) = match state.progress.outcome() {
            Some(Phase::Failed) if self.doom.is_some() => (Phase::Failed, self.doom.clone()),
            Some(Phase::Failed) => match state.exhausted.clone() {
                Some(exhausted) => (Phase::Failed, Some((exhausted.reason, exhausted.message))),
                None => (Phase::Failed, Some(first_failure(self.run(), None)?)),
            },
            Some(Phase::Cancelled) => {
                (Phase::Cancelled, Some((Reason::Stopped, "stopped by request".into())))
            }
            // What nobody did must not pass for done.
            Some(phase) if let cancelled @ 1.. = state.progress.own().cut_short() => {
                let message =
                    format!("{cancelled} of its nodes did not finish; `retry` runs what was cancelled");
                (phase, Some((Reason::Incomplete, message)))
            }
            Some(phase) => (phase, None),
            None if self.doom.is_some() && state.running.is_empty() => (Phase::Failed, self.doom.clone()),
            None => return Ok(None),
        };
        let (reason, message) = why.unzip();
        let message = message.or_else(|| {
            let of_changes = self.run().changes().and_then(|it| self.note_on_changes(it.is_empty()));
            of_changes.or_else(|| note_on_losses(&state))
        });
        let rejections = state.rejections.as_ref().map(|(count, last)| match count {
            1 => format!("an action was rejected: {last}"),
            _ => format!("{count} actions were rejected, the last: {last}"),
        });
        let message = message.into_iter().chain(rejections).reduce(|first, next| format!("{first}; {next}"));
        Ok(Some(Ending { phase, reason, message }))
    }
}

/// What a run that has completed says of the nodes that it has done without.
fn note_on_losses(state: &State) -> Option<String> {
    let counts = state.progress.own().tally().counts();
    let losses =
        [(counts.failed, "failed"), (counts.cancelled, "cancelled")].into_iter().filter(|it| it.0 > 0);
    let losses = losses
        .map(|(count, how)| format!("{count} {how}"))
        .reduce(|one, other| format!("{one} and {other}"))?;
    Some(format!("{losses}, as the pipeline allows"))
}

/// Why the run's own nodes have failed, or those of a `graft`.
pub(super) fn first_failure(run: &Run, graft: Option<&Graft>) -> io::Result<(Reason, String)> {
    let state = run.state();
    let progress = graft.map_or(state.progress.own(), |graft| state.progress.of_graft(graft.index));
    let outer = |node| graft.map_or(node, |graft| graft.outer(node));
    let (short, faults): (Vec<_>, Vec<_>) =
        progress.faults().partition(|it| progress.status(*it) == NodeStatus::Skipped);
    let nodes = graft.map_or(&run.graph, |graft| &graft.graph).own_nodes();
    let failed: Vec<_> = nodes.filter(|node| progress.status(*node) == NodeStatus::Failed).collect();
    // After a raised budget, a node may have failed in an earlier pass.
    let first = (if faults.is_empty() { &failed } else { &faults }).iter().min_by_key(|node| {
        let position = state.last_ended(outer(**node)).unwrap_or(usize::MAX);
        (position < state.pass.1, position)
    });
    let attempt = first.map(|node| run.result(outer(*node))).transpose()?.flatten();
    let is_unfunded = attempt.as_ref().is_some_and(|attempt| state.progress.is_unfunded(attempt.node));
    let cause = attempt.map(|attempt| {
        let others =
            if failed.len() > 1 { format!(" (and {} more failed)", failed.len() - 1) } else { String::new() };
        let cause = attempt.outcome.failure.map(|failure| failure.message).unwrap_or_default();
        format!("{}: {cause}{others}", run.graph.id(attempt.node))
    });
    let short = short
        .first()
        .and_then(|node| Some(format!("{}: {}", run.graph.id(outer(*node)), progress.why_skipped(*node)?)));
    let message = short.into_iter().chain(cause).collect::<Vec<_>>().join("; ");
    Ok((if is_unfunded { Reason::BudgetExhausted } else { Reason::NodeFailed }, message))
}

/// Why the run cannot go on, if a node that has not completed follows one whose files went with a worker.
pub(super) fn lost_workspace(run: &Run) -> Option<(Reason, String)> {
    let (graph, state) = (&run.graph, run.state());
    let mut lost = graph.nodes().filter(|node| state.has_lost_edits(*node));
    let (writer, reader) = match graph.mission() {
        Some(_) => (lost.next()?, Forest::LEAD),
        None => graph.first_dependent(lost, &|node| state.progress.status(node) != NodeStatus::Completed)?,
    };
    let message = format!(
        "the files that `{}` left for `{}` went with its worker; `rerun` starts afresh, and a claim would keep them",
        graph.id(writer),
        graph.id(reader)
    );
    Some((Reason::WorkspaceLost, message))
}
