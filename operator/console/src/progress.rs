//! A run's progress, in updates whose size does not grow with the graph.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use agentflow_crds::Counts;
use agentflow_crds::flow::{FlowStatus, Mission};
use agentflow_fleet::Fleet;
use agentflow_hub::{Run, State};
use agentflow_plan::NodeIx;
use serde::{Deserialize, Serialize};

use crate::streaming::Sink;
use crate::{Reading, Summary};

const PAUSE: Duration = Duration::from_millis(100);
/// In a larger graph, only failed attempts are named. The counts tell the rest.
const NAMED_NODES: u32 = 200;
const MAX_ENDS: usize = 200;

/// What has changed since the last update.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Update {
    /// Pass it as [`Reading::after`] to continue from here.
    pub cursor: usize,
    /// All nodes, by phase.
    pub counts: Counts,
    /// Spend beside its cap, once a model has been called on.
    pub spend: Option<String>,
    /// Where an Agentiflow stands.
    pub flow: Option<FlowStatus>,
    /// The entries of `spec.nodes` around those at work, or a fleet's lead and children.
    pub rows: Vec<Row>,
    /// The attempts at work.
    pub running: Vec<Started>,
    /// Attempts that have ended.
    pub ended: Vec<AttemptEnd>,
    /// In the last update.
    pub summary: Option<Summary>,
}

/// A node, a group or a child.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// Its id.
    pub id: String,
    /// Its nodes, by phase.
    pub counts: Counts,
    /// What it waits for.
    pub after: Vec<String>,
}

/// An attempt at work.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Started {
    /// Its node.
    pub node: String,
    /// Its number.
    pub attempt: u32,
}

/// An attempt that has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptEnd {
    /// Its node.
    pub node: String,
    /// Its number.
    pub attempt: u32,
    /// How long it took.
    pub seconds: f64,
    /// Why it did not succeed.
    pub failure: Option<String>,
}

pub(crate) fn write(run: &Run, reading: &Reading, sink: &mut Sink) -> io::Result<()> {
    let mut follower = run.follow();
    let mut cursor = reading.after.unwrap_or_else(|| run.state().pass.1);
    loop {
        let update = update(run, cursor, reading.rows)?;
        sink.line(&update)?;
        if update.summary.is_some() {
            return Ok(());
        }
        cursor = update.cursor;
        sink.wait(follower.changed(PAUSE))??;
    }
}

fn update(run: &Run, cursor: usize, rows: usize) -> io::Result<Update> {
    let state = run.state();
    let small = run.graph.size() <= NAMED_NODES;
    let named = (cursor..state.history_len()).filter(|position| small || !state.past(*position).1);
    let ended = named.take(MAX_ENDS).map(|position| {
        let attempt = run.past(position)?;
        let (node, seconds) = (run.graph.id(attempt.node).into(), attempt.seconds());
        let failure = attempt.outcome.failure.map(|failure| failure.message);
        Ok(AttemptEnd { node, attempt: attempt.number, seconds, failure })
    });
    let started = |(node, running): (&NodeIx, &agentflow_hub::Running)| Started {
        node: run.graph.id(*node).into(),
        attempt: running.attempt,
    };
    Ok(Update {
        cursor: state.history_len(),
        counts: state.progress.tally().counts(),
        spend: (!state.billing.is_empty()).then(|| run.spend_summary()),
        flow: state.fleet.as_ref().map(|_| run.flow_status()),
        rows: state
            .fleet
            .as_ref()
            .map_or_else(|| window(run, &state, rows), |fleet| roster(&state, fleet, rows)),
        running: state.running.iter().filter(|_| small).map(started).collect(),
        ended: ended.collect::<io::Result<_>>()?,
        summary: state.ended.as_ref().map(|_| Summary::of(run)).transpose()?,
    })
}

/// Up to `rows` of the lead, the children that have not ended and the latest others, in the order of dispatch.
fn roster(state: &State, fleet: &Fleet, rows: usize) -> Vec<Row> {
    let ended = (0..fleet.children.len()).rev().filter(|index| !fleet.live.contains(index));
    let shown: BTreeSet<_> = fleet.live.iter().copied().chain(ended).take(rows.saturating_sub(1)).collect();
    let lead = state.progress.tallies().iter().map(|tally| (Mission::LEAD, tally));
    let child =
        |index: usize| (&*fleet.children[index].dispatch.handle, state.progress.of_graft(index).tally());
    let all = lead.chain(shown.into_iter().map(child)).take(rows);
    all.map(|(id, tally)| Row { id: id.into(), counts: tally.counts(), after: Vec::new() }).collect()
}

/// The node itself, or the one of the run's own whose call has led to it.
fn outermost(run: &Run, node: NodeIx) -> NodeIx {
    std::iter::successors(Some(node), |node| run.graph.graft_of(*node)?.caller).last().unwrap_or(node)
}

/// Up to `rows` declarations, with the first at work in the upper part, or else the latest rounds and edits.
fn window(run: &Run, state: &State, rows: usize) -> Vec<Row> {
    if state.rounds.is_some() {
        let counts = |index| state.progress.of_graft(index).tally().counts();
        let steps = run.graph.grafts().filter(|graft| graft.caller.is_none());
        let mut all: Vec<_> = steps
            .map(|it| Row { id: it.name.clone(), counts: counts(it.index), after: Vec::new() })
            .collect();
        return all.split_off(all.len().saturating_sub(rows));
    }
    let tallies = state.progress.tallies();
    let focus =
        state.running.keys().next().map_or(tallies.len(), |node| run.graph.position(outermost(run, *node)));
    let first = focus.saturating_sub(rows / 4).min(tallies.len().saturating_sub(rows));
    let shown = run.graph.spec().nodes.iter().zip(tallies).skip(first).take(rows);
    let after = |node: &agentflow_crds::Node| node.depends_on.iter().flatten().take(5).cloned().collect();
    shown
        .map(|(node, tally)| Row { id: node.id.clone(), counts: tally.counts(), after: after(node) })
        .collect()
}
