//! What a person wants to know when a run has ended.

use std::io;

use agentflow_crds::flow::{FlowStatus, StopReason};
use agentflow_crds::{Billing, Counts, Reason, Spend};
use agentflow_hub::{Attempt, Ending, Run};
use agentflow_link::Stream;
use agentflow_plan::{Forest, NodeIx, NodeStatus, Progress};
use serde::{Deserialize, Serialize};

const FAILURES_SHOWN: usize = 5;
const OUTPUTS_SHOWN: usize = 10;
const OUTPUT_BYTES: u64 = 16 << 10;
const TAIL_BYTES: u64 = 2 << 10;
const TAIL_LINES: usize = 10;

/// A run in brief, of bounded size.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// Absent while it runs.
    pub ending: Option<Ending>,
    /// With the values that this run was given.
    pub inputs: Option<agentflow_crds::Inputs>,
    /// Its nodes, by phase.
    pub counts: Counts,
    /// How many results were taken from the cache.
    #[serde(default)]
    pub cached: usize,
    /// What it has used.
    pub spend: Spend,
    /// How that was paid for.
    pub auth: Vec<Billing>,
    /// From its start or last retry to its end.
    pub seconds: Option<f64>,
    /// The first nodes that failed.
    pub failures: Vec<FailedNode>,
    /// How many more did.
    pub more_failures: usize,
    /// The run's own cap that has stopped it. The nodes that this ended are no failures of their own.
    pub exhausted: Option<StopReason>,
    /// That the namespace's budget is low, unless it has stopped the run.
    pub warning: Option<String>,
    /// The output of the first completed nodes that no other depends on, or a lead's last answer.
    pub outputs: Vec<FinalOutput>,
    /// How many more such nodes there are.
    pub more_outputs: usize,
    /// How an optimizer's rounds have gone.
    pub optimization: Option<agentflow_crds::Optimization>,
    /// Where an Agentiflow stands.
    pub flow: Option<FlowStatus>,
}

/// A node that failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedNode {
    /// Its id.
    pub node: String,
    /// Why, for programs.
    pub reason: Reason,
    /// Why, for people.
    pub message: String,
    /// How often it was launched.
    pub attempts: u32,
    /// The end of its stderr or, when that is empty, of its output.
    pub tail: String,
}

/// The output of a final node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinalOutput {
    /// Its id.
    pub node: String,
    /// The start of its output.
    pub text: String,
    /// How many bytes are left out.
    pub cut: u64,
}

impl Summary {
    pub(crate) fn of(run: &Run) -> io::Result<Self> {
        let state = run.state();
        let with = |status| {
            run.graph.result_nodes().filter(move |node| run.state().progress.status(*node) == status)
        };
        let kept = run.graph.kept().map(|round| state.progress.of_graft(round.index));
        let is_flow = state.fleet.is_some();
        let mut finals = with(NodeStatus::Completed)
            .filter(|node| !is_flow && run.graph.is_final(*node) && state.has_output(*node));
        let outputs = finals.by_ref().take(OUTPUTS_SHOWN).filter_map(|node| run.result(node).transpose());
        let outputs = outputs
            .chain(last_answer(run).transpose())
            .filter_map(|attempt| attempt.and_then(|it| output(run, &it)).transpose());
        let (is_exhausted, cap) = (state.exhausted.is_some(), state.exhausted.as_ref().and_then(|it| it.cap));
        let mut failed =
            with(NodeStatus::Failed).filter(|node| !(is_exhausted && state.progress.is_unfunded(*node)));
        let failures = failed.by_ref().take(FAILURES_SHOWN).filter_map(|node| failure(run, node).transpose());
        Ok(Self {
            ending: state.ended.as_ref().map(|(ending, _)| ending.clone()),
            inputs: run.graph.spec().inputs.clone(),
            counts: kept.map_or(state.progress.tally(), Progress::tally).counts(),
            cached: state.cached_count(),
            spend: run.ledger.spend(),
            auth: state.billing.iter().copied().collect(),
            seconds: state.ended.as_ref().map(|(_, at)| at.duration_since(state.pass.0).as_secs_f64()),
            failures: failures.collect::<io::Result<_>>()?,
            more_failures: failed.count(),
            exhausted: cap,
            warning: run.ledger.warning().filter(|_| cap != Some(StopReason::Namespace)),
            outputs: outputs.collect::<io::Result<_>>()?,
            more_outputs: finals.count(),
            optimization: run.optimization(),
            flow: is_flow.then(|| run.flow_status()),
        })
    }
}

/// The last round of a flow in which the lead answered.
pub(crate) fn last_answer(run: &Run) -> io::Result<Option<Attempt>> {
    let state = run.state();
    let history = (0..state.history_len()).rev().take_while(|_| state.fleet.is_some());
    let mut rounds =
        history.filter(|position| state.past(*position).0 == Forest::LEAD).map(|it| run.past(it));
    let has_answer =
        |round: &Attempt| round.outcome.failure.is_none() && round.output().is_some_and(|it| !it.is_empty());
    rounds.find(|round| round.as_ref().map_or(true, has_answer)).transpose()
}

pub(crate) fn output(run: &Run, attempt: &Attempt) -> io::Result<Option<FinalOutput>> {
    let Some(output) = attempt.output() else { return Ok(None) };
    let (text, cut) = (output.head(OUTPUT_BYTES).text()?, output.after(OUTPUT_BYTES).len());
    Ok(Some(FinalOutput { node: run.graph.result_id(attempt.node), text, cut }))
}

fn failure(run: &Run, node: NodeIx) -> io::Result<Option<FailedNode>> {
    let Some(attempt) = run.result(node)? else { return Ok(None) };
    let stderr = Some(attempt.stream(Stream::Stderr).clone()).filter(|stderr| !stderr.is_empty());
    let tail = stderr.or_else(|| attempt.output()).unwrap_or_default().tail(TAIL_BYTES).text()?;
    let lines: Vec<_> = tail.trim_end().lines().collect();
    Ok(attempt.outcome.failure.map(|failure| FailedNode {
        node: run.graph.id(node).into(),
        reason: failure.reason,
        message: failure.message,
        attempts: attempt.number,
        tail: lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"),
    }))
}
