//! The gates at which a run waits, and answering one.

use std::collections::HashSet;
use std::io;
use std::time::Duration;

use agentflow_crds::{Approval, Key, Reason};
pub use agentflow_hub::Gate;
use agentflow_hub::Run;
use agentflow_link::Failure;
use agentflow_plan::NodeIx;
use futures::TryStreamExt;

use crate::streaming::{Sink, bad_input, json_lines};
use crate::{Backend, Reading, View};

/// The gates of a run that wait, or those of one node or group.
pub async fn waiting(
    backend: &impl Backend,
    key: &Key,
    run: &str,
    node: Option<String>,
) -> io::Result<Vec<Gate>> {
    let reading = Reading { view: View::Gates, node, ..Reading::default() };
    json_lines(backend.read(key, run, &reading).await?).try_collect().await
}

/// Answers a gate, and returns once the run has taken that answer. It is an error if the gate has ended otherwise.
pub async fn decide(
    backend: &impl Backend,
    key: &Key,
    run: &str,
    gate: &Gate,
    answer: &Approval,
) -> io::Result<()> {
    if answer.comment.len() > Approval::MAX_COMMENT_BYTES {
        return Err(bad_input(format!("a comment has at most {} bytes", Approval::MAX_COMMENT_BYTES)));
    }
    backend.annotate(key, &gate.annotation, Some(&answer.to_string())).await?;
    let (node, after) = (Some(gate.node.clone()), Some(gate.attempt as usize));
    let reading = Reading { view: View::Decision, node, after, ..Reading::default() };
    // An answer that is left behind stays good for this asking, and for no other.
    let ending = json_lines::<Option<Failure>>(backend.read(key, run, &reading).await?).try_next().await?;
    let ending = ending.ok_or_else(|| io::Error::other("the hub did not say what became of the gate"))?;
    backend.annotate(key, &gate.annotation, None).await?;
    match ending {
        None if answer.approved => Ok(()),
        Some(failure) if failure.reason == Reason::Rejected && !answer.approved => Ok(()),
        other => {
            let how = other.map_or_else(|| "was approved".into(), |failure| failure.message);
            Err(io::Error::other(format!("the answer came too late: `{}` {how}", gate.node)))
        }
    }
}

pub(crate) fn write_gates(run: &Run, nodes: Option<Vec<NodeIx>>, sink: &mut Sink) -> io::Result<()> {
    let chosen: Option<HashSet<_>> = nodes.map(HashSet::from_iter);
    // A call stands for the gates within it.
    let callers = |node| std::iter::successors(Some(node), |node| run.graph.graft_of(*node)?.caller);
    let is_chosen =
        |gate: &NodeIx| chosen.as_ref().is_none_or(|all| callers(*gate).any(|it| all.contains(&it)));
    let mut gates =
        run.waiting_gates().into_iter().filter(is_chosen).filter_map(|node| run.gate(node).transpose());
    gates.try_for_each(|gate| sink.line(&gate?))
}

pub(crate) fn write_decision(
    run: &Run,
    nodes: Option<&[NodeIx]>,
    attempt: Option<usize>,
    sink: &mut Sink,
) -> io::Result<()> {
    let (Some(&[node]), Some(attempt)) = (nodes, attempt) else {
        return Err(bad_input("name one `node`, and its attempt as `after`"));
    };
    let mut follower = run.follow();
    while run.state().running.get(&node).is_some_and(|running| running.attempt as usize == attempt) {
        sink.wait(follower.changed(Duration::ZERO))??;
    }
    let position = {
        let state = run.state();
        (0..state.history_len()).filter(|at| state.past(*at).0 == node).nth(attempt.wrapping_sub(1))
    };
    sink.line(
        &run.past(position.ok_or_else(|| bad_input("the node has had no such attempt"))?)?.outcome.failure,
    )
}
