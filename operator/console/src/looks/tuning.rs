//! What the cards of a Pipeline with `nRun` say about its rounds and the edits between them.

use agentflow_hub::Run;
use agentflow_plan::{Graft, Graph, NodeIx};

use super::events::line;

/// Whether this card is the best of the rounds that have ended.
pub(super) fn is_kept(run: &Run, card: &str) -> bool {
    run.graph.kept().is_some_and(|round| round.name == card)
        && run.optimization().is_some_and(|it| it.best.is_some())
}

/// What became of the answer of `node`, if that is an attempt of the optimizer and has been read.
pub(super) fn fate_of_edit(run: &Run, node: NodeIx) -> Option<String> {
    let (state, graft) = (run.state(), run.graph.graft_of(node)?);
    let rounds = state.rounds.as_ref()?;
    let (round, attempt) = rounds.place_of_try(graft.index)?;
    Some(line(&match &rounds.all[round].tries[attempt].refusal {
        Some(why) => format!("Refused: {why}"),
        None => rounds.all.get(round + 1)?.edit.as_ref()?.reason.clone()?,
    }))
}

/// The rounds and the optimizer's attempts, which run one after another. Other runs have none.
pub(super) fn stages(graph: &Graph) -> Vec<&Graft> {
    graph.grafts().filter(|graft| graph.applied().is_some() && graft.caller.is_none()).collect()
}
