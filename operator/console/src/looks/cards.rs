//! What a node, a group or a child shows on a map, with the times that a replay needs.

use std::borrow::Cow;
use std::io;

use agentflow_crds::{Agent, Counts, Phase, Reason, Spend};
use agentflow_fleet::{self as fleet, ChildKind, ChildStatus};
use agentflow_hub::Run;
use agentflow_plan::{NodeIx, NodeStatus, Progress, Role};
use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use strum::VariantArray;

use super::chronicle::{Chronicle, End, Span};
use super::events::line;
use super::layout::{Shape, Slot};
use super::{Moment, tuning};

const ATTEMPTS_SHOWN: usize = 20;
const POINTS: usize = 40;
const RESULT_BYTES: u64 = 1 << 10;

/// Where one node stands.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Status(pub(super) NodeStatus);

impl JsonSchema for Status {
    fn schema_name() -> Cow<'static, str> {
        "NodeStatus".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "enum": NodeStatus::VARIANTS})
    }
}

/// A node, a group of nodes or a child.
#[skip_serializing_none]
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Card {
    pub(super) id: String,
    shape: Shape,
    /// A bundle's first and last entry.
    label: Option<String>,
    /// The workflow that it is a part of.
    frame: Option<String>,
    /// The cards that it depends on.
    after: Vec<String>,
    /// The cards that its failure starts again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    restarts: Vec<String>,
    agent: Option<Agent>,
    model: Option<String>,
    status: Status,
    counts: Counts,
    spend: Option<Spend>,
    started_at: Option<Moment>,
    finished_at: Option<Moment>,
    /// The first line of its output, or why it failed.
    result: Option<String>,
    reason: Option<Reason>,
    /// Present while it, or a node in it, waits for a person.
    awaiting_approval: Option<bool>,
    /// Present on a fan-out that has no members yet. Its one node is the one that lists them.
    unlisted: Option<bool>,
    /// Present on the optimizer's round whose result is the run's.
    kept: Option<bool>,
    /// A node's last 20.
    attempts: Vec<Attempt>,
    /// How far the nodes of any other shape had come, from each time on.
    progress: Vec<Point>,
    pub(super) child: Option<Child>,
}

#[skip_serializing_none]
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Attempt {
    number: u32,
    started_at: Moment,
    finished_at: Option<Moment>,
    status: Status,
    reason: Option<Reason>,
    /// Present when its result was taken from the cache.
    cached: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
struct Point {
    at: Moment,
    running: u32,
    completed: u32,
    failed: u32,
    cancelled: u32,
}

/// How an Agentiflow's unit or workflow was dispatched.
#[skip_serializing_none]
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Child {
    kind: ChildKind,
    /// Its agent or workflow in the pool, or the file of a generated workflow.
    name: String,
    parent: String,
    /// 1 for a child of the lead.
    depth: u32,
    /// From 1.
    round: u32,
    /// The start of its prompt.
    task: String,
    dispatched_at: Moment,
    ended_at: Option<Moment>,
    status: ChildStatus,
    /// Why it did not end well.
    message: Option<String>,
    /// How many messages it has sent.
    sent: u32,
    received: u32,
    written: Option<Written>,
}

/// Where a generated workflow came from.
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
pub(super) struct Written {
    pub(super) by: String,
    /// From 1.
    pub(super) round: u32,
}

impl End {
    fn status(self) -> NodeStatus {
        match self.failure {
            None => NodeStatus::Completed,
            Some(Reason::Stopped) => NodeStatus::Cancelled,
            Some(_) => NodeStatus::Failed,
        }
    }
}

impl From<&Span> for Attempt {
    fn from(span: &Span) -> Self {
        Self {
            number: span.number,
            started_at: Moment(span.at),
            finished_at: span.end.map(|end| Moment(end.at)),
            status: Status(span.end.map_or(NodeStatus::Running, End::status)),
            reason: span.end.and_then(|end| end.failure),
            cached: span.end.filter(|end| end.failure.is_none() && !span.was_launched()).map(|_| true),
        }
    }
}

/// Makes cards from a copy of the nodes' statuses, so that the run is not held up.
pub(super) struct Dealer<'a> {
    pub(super) run: &'a Run,
    pub(super) chronicle: &'a mut Chronicle,
    pub(super) statuses: Vec<NodeStatus>,
    gates: Vec<NodeIx>,
}

impl<'a> Dealer<'a> {
    pub(super) fn new(run: &'a Run, chronicle: &'a mut Chronicle) -> Self {
        let state = run.state();
        let statuses = run.graph.nodes().map(|node| state.progress.status(node)).collect();
        Self { run, chronicle, statuses, gates: run.waiting_gates() }
    }

    pub(super) fn card(&mut self, slot: Slot) -> io::Result<Card> {
        let graph = &self.run.graph;
        // The graph may have grown since the statuses were copied.
        let nodes = &slot.nodes[..slot.nodes.partition_point(|node| node.index() < self.statuses.len())];
        let mut counts = Counts::default();
        for node in nodes {
            counts.add(self.statuses[node.index()].phase());
        }
        let only = nodes.first().copied().filter(|_| slot.shape == Shape::Node);
        let status =
            only.map_or_else(|| self.status_of(&slot, nodes, &counts), |node| self.statuses[node.index()]);
        let first = nodes.first().filter(|_| matches!(slot.shape, Shape::Node | Shape::Group));
        let task = first.filter(|it| graph.role(**it) != Role::Lister).map(|it| graph.task(*it));
        let is_unlisted = slot.shape == Shape::Group && first.is_some() && task.is_none();
        let spans = || nodes.iter().flat_map(|node| self.chronicle.attempts(*node));
        let started_at = spans().map(|span| Moment(span.at)).min();
        let last_end = spans().filter_map(|span| span.end).max_by_key(|end| end.place);
        let is_over = status.phase().is_terminal();
        let own = only.map_or(&[][..], |node| self.chronicle.attempts(node));
        let attempts = own[own.len().saturating_sub(ATTEMPTS_SHOWN)..].iter().map(Attempt::from).collect();
        // A group has no one result, while a workflow's is that of the node that ended last.
        let has_result = is_unlisted || matches!(slot.shape, Shape::Node | Shape::Workflow);
        let end = last_end.filter(|end| is_over && has_result && !is_excused(status, *end));
        let result = end.map(|end| self.result(end)).transpose()?.flatten();
        Ok(Card {
            agent: task.as_ref().map(|task| task.agent),
            model: task.and_then(|task| task.model.clone()),
            status: Status(status),
            counts,
            spend: nodes.iter().filter_map(|node| self.run.ledger.spend_of(*node)).reduce(Spend::plus),
            started_at,
            finished_at: last_end.filter(|_| is_over).map(|end| Moment(end.at)),
            reason: end.and_then(|end| end.failure),
            awaiting_approval: self.gates.iter().any(|gate| slot.has(*gate)).then_some(true),
            unlisted: is_unlisted.then_some(true),
            kept: tuning::is_kept(self.run, &slot.id).then_some(true),
            attempts,
            progress: if only.is_some() { Vec::new() } else { self.progress(nodes) },
            result: only.and_then(|node| tuning::fate_of_edit(self.run, node)).or(result),
            child: None,
            id: slot.id,
            shape: slot.shape,
            label: slot.label,
            frame: slot.frame,
            after: slot.after,
            restarts: slot.restarts,
        })
    }

    pub(super) fn child_card(&mut self, slot: Slot, child: fleet::Child) -> io::Result<Card> {
        let (sent, received) = self.chronicle.mail.traffic(&slot.id);
        let card = self.card(slot)?;
        let live = if card.started_at.is_some() { ChildStatus::Running } else { ChildStatus::Pending };
        let child = Child {
            written: self.chronicle.written.get(&child.dispatch.name).cloned(),
            kind: child.dispatch.kind,
            name: child.dispatch.name,
            parent: child.dispatch.parent,
            depth: child.depth,
            round: child.round + 1,
            task: line(&child.dispatch.prompt),
            dispatched_at: Moment(child.at),
            ended_at: child.ended.map(|(_, at)| Moment(at)),
            status: child.ended.map_or(live, |(status, _)| status),
            message: child.message.as_deref().map(line),
            sent,
            received,
        };
        Ok(Card { child: Some(child), ..card })
    }

    /// A workflow or a group may complete although some of its nodes have failed.
    fn status_of(&self, slot: &Slot, nodes: &[NodeIx], counts: &Counts) -> NodeStatus {
        let has_gone_well =
            || match self.run.graph.graft_named(&slot.id).filter(|_| slot.shape == Shape::Workflow) {
                Some(graft) => self.run.state().progress.of_graft(graft.index).has_gone_well(),
                None => counts.completed > 0 && self.is_tolerated(nodes),
            };
        match status_of(counts) {
            NodeStatus::Failed | NodeStatus::Cancelled if has_gone_well() => NodeStatus::Completed,
            status => status,
        }
    }

    /// Whether the pipeline does without those that did not complete. A node that lacks too many is skipped as a fault.
    fn is_tolerated(&self, nodes: &[NodeIx]) -> bool {
        let is_lost = |node: &&NodeIx| {
            matches!(self.statuses[node.index()], NodeStatus::Failed | NodeStatus::Cancelled)
        };
        let is_short =
            |progress: &Progress, _| progress.faults().any(|it| progress.status(it) == NodeStatus::Skipped);
        nodes.iter().filter(is_lost).all(|node| self.run.graph.is_tolerated(*node))
            && nodes.first().is_some_and(|node| !self.run.state().progress.ask(*node, is_short))
    }

    fn result(&mut self, end: End) -> io::Result<Option<String>> {
        if let Some(known) = self.chronicle.results.get(&end.place) {
            return Ok(known.clone());
        }
        let attempt = self.run.attempt_at(end.place)?;
        // A log that was deleted must not take the whole map with it.
        let output = || attempt.output()?.head(RESULT_BYTES).text().ok();
        let text = attempt.outcome.failure.as_ref().map(|failure| failure.message.clone()).or_else(output);
        let has_words = |it: &&str| !it.trim().is_empty() && !it.starts_with("```");
        let result = text.and_then(|text| text.lines().find(has_words).map(line));
        self.chronicle.results.insert(end.place, result.clone());
        Ok(result)
    }

    /// A node counts as what its latest attempt by then was.
    fn progress(&self, nodes: &[NodeIx]) -> Vec<Point> {
        let mut moves: Vec<(u64, Timestamp, Phase, Phase)> = Vec::new();
        for node in nodes {
            let mut was = Phase::Pending;
            for span in self.chronicle.attempts(*node) {
                let end = span.end.map(|end| (end.place, end.at, end.status().phase()));
                for (place, at, phase) in [(span.place, span.at, Phase::Running)].into_iter().chain(end) {
                    moves.push((place, at, std::mem::replace(&mut was, phase), phase));
                }
            }
        }
        moves.sort_unstable_by_key(|(place, ..)| *place);
        let (stride, mut counts, mut points) = (moves.len().div_ceil(POINTS - 2), [0_u32; 6], Vec::new());
        for (index, (_, at, from, to)) in moves.iter().enumerate() {
            counts[*from as usize] = counts[*from as usize].saturating_sub(1);
            counts[*to as usize] += 1;
            if index % stride == 0 || index + 1 == moves.len() {
                let [running, completed, failed, cancelled] =
                    [Phase::Running, Phase::Completed, Phase::Failed, Phase::Cancelled]
                        .map(|it| counts[it as usize]);
                points.push(Point { at: Moment(*at), running, completed, failed, cancelled });
            }
        }
        points
    }
}

fn is_excused(status: NodeStatus, end: End) -> bool {
    status == NodeStatus::Completed && end.failure.is_some()
}

fn status_of(counts: &Counts) -> NodeStatus {
    match counts {
        Counts { total: 1.., pending, .. } if *pending == counts.total => NodeStatus::Pending,
        Counts { running: 1.., .. } | Counts { pending: 1.., .. } => NodeStatus::Running,
        Counts { failed: 1.., .. } => NodeStatus::Failed,
        Counts { cancelled: 1.., .. } => NodeStatus::Cancelled,
        Counts { completed: 0, skipped: 1.., .. } => NodeStatus::Skipped,
        _ => NodeStatus::Completed,
    }
}
