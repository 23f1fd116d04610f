//! All that is drawn of a run of either kind. Everything has its times, so that any moment can be replayed from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use agentflow_crds::Spend;
use agentflow_crds::flow::GoalStatus;
use agentflow_fleet::{self as fleet, RoundOutcome};
use agentflow_hub::Run;
use agentflow_plan::{Forest, Graft, NodeIx};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::cards::{Card, Dealer};
use super::chronicle::{Chronicle, End};
use super::head::Head;
use super::layout::{Shape, Slot, slots};
use super::paging::Buckets;
use super::{Moment, Question, Study, tuning};

const ENTRIES: usize = 200;
const CHILDREN: usize = 500;
/// For the entries of all workflows together.
const FRAMED_ENTRIES: usize = 2000;
const TICKS: u64 = 240;
const STEPS: usize = 200;

/// Shows a run: its phase, spend and goals, and a card for each node, fan-out and child, with its status and result.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Overview {}

/// A run, in a size that does not grow with it.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Scene {
    /// Stands for all that had happened. It stays good when the hub restarts.
    pub(super) cursor: String,
    /// Whether `cards` has all of them. In a stream it may have only those that changed.
    full: bool,
    pub(super) head: Head,
    /// A frame or a parent comes before what is in it.
    pub(super) cards: Vec<Card>,
    /// How many of the children that ended first have no card.
    more_children: usize,
    rounds: Vec<Round>,
    ticks: Ticks,
    /// The end of the chain of nodes that decided how long a Pipeline took.
    critical_path: Vec<Step>,
}

#[skip_serializing_none]
#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Round {
    /// From 1.
    number: u32,
    started_at: Moment,
    finished_at: Option<Moment>,
    outcome: Option<RoundOutcome>,
    /// The start of the lead's last answer.
    decision: String,
    message: Option<String>,
    /// The lead's attempts, whose traces are the round's transcript.
    attempts: Vec<u32>,
    /// The whole fleet's, until the next round began.
    spend: Spend,
    children: usize,
    findings: usize,
    /// As they stood at its end.
    goals: Option<Vec<GoalStatus>>,
}

/// How many messages of each kind, and how many findings, each step of time had.
#[derive(Clone, Serialize, JsonSchema)]
struct Ticks {
    #[serde(flatten)]
    buckets: Buckets,
    series: BTreeMap<String, Vec<u32>>,
}

#[skip_serializing_none]
#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Step {
    node: String,
    card: String,
    started_at: Moment,
    finished_at: Option<Moment>,
}

impl Question for Overview {
    type Answer = Scene;

    fn answer(self, study: &Study) -> io::Result<Scene> {
        let scene = study.scene(false)?.0;
        Ok(scene.with(&study.run, scene.cards.clone(), true))
    }
}

impl Scene {
    pub(super) fn of(run: &Run, chronicle: &mut Chronicle, cursor: String) -> io::Result<Self> {
        let head = Head::of(run, chronicle.mail.letters.len());
        let (rounds, (grafts, more_children)) = (rounds(run, chronicle), grafts(run));
        let mut placed = slots(&run.graph, None, ENTRIES);
        let ticks = ticks(chronicle, head.started_at.0);
        let workflows = grafts.iter().filter(|(graft, _)| graft.is_workflow).count();
        let mut children = HashMap::new();
        for (graft, child) in grafts {
            let caller = graft.caller.and_then(|caller| placed.iter().rfind(|slot| slot.has(caller)));
            let after = caller.map(|slot| slot.id.clone()).into_iter().collect();
            children.extend(child.map(|child| (placed.len(), child)));
            placed.push(Slot { after, ..Slot::of_graft(&run.graph, graft) });
            if graft.is_workflow {
                placed.extend(slots(
                    &graft.graph,
                    Some(graft),
                    (FRAMED_ENTRIES / workflows).clamp(1, ENTRIES),
                ));
            }
        }
        let critical_path =
            if run.graph.mission().is_some() { Vec::new() } else { critical_path(run, chronicle, &placed) };
        let mut dealer = Dealer::new(run, chronicle);
        let cards = placed.into_iter().enumerate().map(|(index, slot)| match children.remove(&index) {
            Some(child) => dealer.child_card(slot, child),
            None => dealer.card(slot),
        });
        let cards = cards.collect::<io::Result<_>>()?;
        Ok(Self { cursor, full: true, head, cards, more_children, rounds, ticks, critical_path })
    }

    /// A copy with these cards.
    pub(super) fn with(&self, run: &Run, cards: Vec<Card>, full: bool) -> Self {
        Self {
            cursor: self.cursor.clone(),
            full,
            head: self.head.at_present(run),
            cards,
            more_children: self.more_children,
            rounds: self.rounds.clone(),
            ticks: self.ticks.clone(),
            critical_path: self.critical_path.clone(),
        }
    }
}

/// The live children or calls and the latest others, each with its ancestors, and how many that leaves out.
fn grafts(run: &Run) -> (Vec<(&Graft, Option<fleet::Child>)>, usize) {
    let (state, graph) = (run.state(), &run.graph);
    let all: Vec<_> = graph.grafts().collect();
    let child = |graft: &Graft| state.fleet.as_ref()?.children.get(graft.index);
    let parent = |index: &usize| {
        let dispatcher = child(all[*index]).and_then(|child| graph.graft_named(&child.dispatch.parent));
        Some(dispatcher.or_else(|| graph.graft_of(all[*index].caller?))?.index)
    };
    let live = (0..all.len()).filter(|index| state.progress.of_graft(*index).outcome().is_none());
    let mut shown = BTreeSet::new();
    for index in live.chain((0..all.len()).rev()) {
        if shown.len() >= CHILDREN {
            break;
        }
        shown.extend(std::iter::successors(Some(index), parent));
    }
    (shown.iter().map(|index| (all[*index], child(all[*index]).cloned())).collect(), all.len() - shown.len())
}

fn rounds(run: &Run, chronicle: &Chronicle) -> Vec<Round> {
    let round = |(number, round): (u32, &fleet::Round)| Round {
        number: number + 1,
        started_at: Moment(round.began),
        finished_at: round.ended.map(|(_, at)| Moment(at)),
        outcome: round.ended.map(|(outcome, _)| outcome),
        decision: round.decision.clone(),
        message: round.message.clone(),
        attempts: Vec::new(),
        spend: Spend::NONE,
        children: 0,
        findings: 0,
        goals: round.goals.clone(),
    };
    let state = run.state();
    let Some(fleet) = state.fleet.as_ref().filter(|fleet| !fleet.rounds.is_empty()) else {
        return Vec::new();
    };
    let mut rounds: Vec<_> = (0..).zip(&fleet.rounds).map(round).collect();
    fleet.children.iter().for_each(|child| rounds[child.round as usize].children += 1);
    for span in chronicle.attempts(Forest::LEAD) {
        rounds[fleet.rounds.partition_point(|it| it.place < span.place).saturating_sub(1)]
            .attempts
            .push(span.number);
    }
    drop(state);
    let starts: Vec<_> = rounds.iter().map(|round| round.started_at.0).collect();
    let during = |at: Timestamp| starts.partition_point(|start| *start <= at).saturating_sub(1);
    chronicle.calls().for_each(|call| rounds[during(call.at)].spend += call.spend);
    chronicle.filed.iter().for_each(|at| rounds[during(*at)].findings += 1);
    rounds
}

fn ticks(chronicle: &Chronicle, start: Timestamp) -> Ticks {
    let buckets = Buckets::new(start, chronicle.latest().unwrap_or(start), TICKS);
    let letters =
        chronicle.mail.letters.iter().map(|it| (agentflow_space::Kind::NAMES[it.kind as usize], it.at));
    let mut series = BTreeMap::new();
    for (name, at) in letters.chain(chronicle.filed.iter().map(|at| ("finding", *at))) {
        series.entry(name).or_insert_with(|| vec![0; buckets.count])[buckets.index(at)] += 1;
    }
    Ticks { buckets, series: series.into_iter().map(|(name, counts)| (name.into(), counts)).collect() }
}

/// From the node that ended last, back through the dependency that ended last of each.
fn critical_path(run: &Run, chronicle: &Chronicle, slots: &[Slot]) -> Vec<Step> {
    let last_of = |nodes: Vec<NodeIx>| {
        let ends = nodes.into_iter().filter_map(|node| Some((node, chronicle.attempts(node).last()?.end)));
        ends.max_by_key(|(_, end)| end.map_or(u64::MAX, |end| end.place))
    };
    let stages = tuning::stages(&run.graph).into_iter().map(|stage| stage.nodes().collect());
    let path = std::iter::once(run.graph.own_nodes().collect()).chain(stages).rev().flat_map(|nodes| {
        std::iter::successors(last_of(nodes), |(node, _)| last_of(run.graph.dependencies(*node)))
    });
    let path: Vec<_> = path.take(STEPS).collect();
    let step = |(index, &(node, end)): (usize, &(NodeIx, Option<End>))| {
        // Attempts from before its dependency last ended, as ahead of a retry, held nothing up.
        let (spans, released) = (chronicle.attempts(node), path.get(index + 1).and_then(|(_, end)| *end));
        let first = spans.iter().find(|span| released.is_none_or(|end| span.place > end.place));
        Some(Step {
            node: run.graph.id(node).into(),
            card: slots.iter().find(|slot| slot.shape != Shape::Workflow && slot.has(node))?.id.clone(),
            started_at: Moment(first.or(spans.last())?.at),
            finished_at: end.map(|end| Moment(end.at)),
        })
    };
    path.iter().enumerate().rev().filter_map(step).collect()
}
