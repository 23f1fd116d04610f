//! How the rounds of a Pipeline with an optimizer went.

use agentflow_crds::Status;

use super::{counts, seconds, spend};

/// A line for each round.
pub(crate) fn rounds(status: &Status) -> Option<String> {
    let optimization = status.optimization.as_ref()?;
    let lines = optimization.rounds.iter().map(|it| {
        let end = if it.success { "succeeded" } else { "failed" };
        let mark = if optimization.best == Some(it.round) { " (best)" } else { "" };
        let (took, nodes, cost) = (seconds(it.seconds), counts(&it.units), spend(&it.spend, &[]));
        format!("round {} {end} in {took}: {nodes}; {cost}{mark}", it.round)
    });
    lines.reduce(|first, next| format!("{first}\n{next}"))
}
