//! Why a run fell short, for everyone who sees its commit. So it quotes no provider, node or tool, as a run's message may.

use agentflow_crds::{Phase, Reason};
use agentflow_evidence::{Review, plural};
use agentflow_hub::{Ending, Run};

pub(super) const UNREADABLE: &str = "its findings cannot be read";

/// `None` if the ending's reason says all. It blocks.
pub(super) fn of(run: &Run, ending: &Ending, review: Option<&Review>) -> Option<String> {
    match ending.reason {
        Some(Reason::LaunchFailed) => ending.message.as_deref().and_then(of_launch),
        Some(Reason::NodeFailed) => of_nodes(run, Phase::Failed),
        None | Some(Reason::Incomplete) => {
            review.and_then(of_review).or_else(|| of_nodes(run, Phase::Cancelled))
        }
        Some(Reason::BudgetExhausted) => {
            review?.head.stop_reason.map(|reason| format!("stopped as {reason}"))
        }
        Some(_) => None,
    }
}

/// What a review has not covered, as even a complete one may.
pub(super) fn gap(review: &Review) -> Option<String> {
    let files = review.unreviewed.iter().filter(|it| it.asset.is_none()).count();
    let unreadable = (files > 0).then(|| format!("{} not reviewed", plural(files, "unreadable file")));
    let (covered, total) = (review.head.covered, review.head.total);
    let uncovered = (covered < total).then(|| format!("only {covered} of {total} reviewed"));
    uncovered.into_iter().chain(unreadable).reduce(|first, next| format!("{first}; {next}"))
}

/// Our own words are those before the first colon, and those that count the changed files.
fn of_launch(message: &str) -> Option<String> {
    let (step, detail) = (message.split_once(": ")?.0, message.rsplit_once(": ")?.1);
    let is_count = detail.starts_with(|c: char| c.is_ascii_digit()) && detail.contains(", and `limit` is ");
    Some(if is_count { detail } else { step }.into())
}

fn of_nodes(run: &Run, phase: Phase) -> Option<String> {
    let node = run.graph.result_nodes().find(|node| run.state().progress.status(*node).phase() == phase)?;
    let reason = run.result(node).ok().flatten().and_then(|it| Some(it.outcome.failure.as_ref()?.reason));
    let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    Some(format!("{}: {}{reason}", run.graph.id(node), phase.to_string().to_lowercase()))
}

fn of_review(review: &Review) -> Option<String> {
    let head = &review.head;
    let Some(reason) = head.stop_reason else {
        let setback = review.setbacks.first().map(|it| format!("{}: {}", it.name, it.outcome));
        return setback
            .or_else(|| gap(review))
            .or_else(|| head.message.clone().filter(|it| it == UNREADABLE));
    };
    let stopped = (!reason.is_success()).then(|| format!("stopped as {reason}"));
    let unjudged =
        (head.unjudged > 0).then(|| format!("{} without a verdict", plural(head.unjudged, "finding")));
    stopped.into_iter().chain(gap(review)).chain(unjudged).reduce(|first, next| format!("{first}; {next}"))
}

#[cfg(test)]
mod tests {
    use agentflow_crds::flow::StopReason;
    use agentflow_evidence::ReportHead;

    use super::*;

    #[test]
    fn a_cause_is_named_without_what_others_have_said() {
        let of_changes =
            |detail: &str| of_launch(&format!("cannot take the changed files: `changed`: {detail}"));
        let count = "3 files have changed, and `limit` is 1";
        assert_eq!(of_changes(count).unwrap(), count);
        assert_eq!(of_changes("fatal: secret").unwrap(), "cannot take the changed files");
        assert_eq!(of_launch("secret"), None);

        let (stop_reason, message) = (Some(StopReason::Stalled), Some("secret".into()));
        let head = ReportHead { stop_reason, message, covered: 1, total: 4, ..ReportHead::default() };
        let cause = of_review(&Review { head, ..Review::default() });
        assert_eq!(cause.unwrap(), "stopped as stalled; only 1 of 4 reviewed");
    }
}
