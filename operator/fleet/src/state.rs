//! What a fleet's events amount to.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use agentflow_crds::flow::{GoalStatus, Mission, PermissionMode, StopReason};
use agentflow_crds::{Changes, Problem, Reason};
use agentflow_evidence::Evidence;
use agentflow_plan::Graph;
use agentflow_space::{Event as SpaceEvent, Space};
use jiff::Timestamp;

use crate::tools::Specs;
use crate::{ChildKind, ChildStatus, Dispatch, Event, Generated, RoundOutcome};

/// The state of one Agentiflow's run, beside that of its nodes.
#[derive(Debug)]
pub struct Fleet {
    /// What it executes.
    pub mission: Arc<Mission>,
    /// The changed files that roots of its scope are limited to.
    pub changes: Option<Arc<Changes>>,
    /// Findings, assets, goals and coverage.
    pub evidence: Evidence,
    /// Messages and the board.
    pub space: Space,
    /// Everything that was dispatched. Each has the place of its graft.
    pub children: Vec<Child>,
    /// The places of the children that have not ended.
    pub live: BTreeSet<usize>,
    /// Every round that has begun.
    pub rounds: Vec<Round>,
    /// The workflows that agents wrote, by file.
    pub generated: BTreeMap<String, Generated>,
    /// Why the run is over.
    pub stop_reason: Option<StopReason>,
    /// What went wrong, if that is why.
    pub fault: Option<(Reason, String)>,
    /// Whether the lead is in the message space.
    pub has_lead: bool,
    /// Whether someone has asked for a stop after the round.
    pub is_stop_asked: bool,
    pub(crate) streaks: Streaks,
    /// How many children each name has had.
    pub(crate) counts: HashMap<String, u32>,
    /// For each parent, the children whose results it has not had.
    pub(crate) uncollected: HashMap<String, BTreeSet<usize>>,
    /// Whether a child has ended since the last round did.
    pub(crate) has_news: bool,
    pub(crate) specs: OnceLock<Specs>,
    unit_graphs: HashMap<(String, PermissionMode), Arc<Graph>>,
}

/// How many of the last rounds in a row went each way.
#[derive(Clone, Debug, Default)]
pub(crate) struct Streaks {
    pub(crate) failed: u32,
    pub(crate) last_failure: Option<(Reason, String)>,
    /// They added no evidence, and left no unit at work.
    pub(crate) barren: u32,
    /// They added no evidence, and left units at work.
    pub(crate) idle: u32,
    /// The evidence's growth when the last round ended.
    growth: u64,
}

/// A unit or a workflow.
#[derive(Clone, Debug)]
pub struct Child {
    /// How it was started.
    pub dispatch: Dispatch,
    /// 1 for a child of the lead.
    pub depth: u32,
    /// The round in which it was started.
    pub round: u32,
    /// When.
    pub at: Timestamp,
    /// How and when it ended.
    pub ended: Option<(ChildStatus, Timestamp)>,
    /// Why it did not end well.
    pub message: Option<String>,
}

/// One round.
#[derive(Clone, Debug)]
pub struct Round {
    /// When it began.
    pub began: Timestamp,
    /// Where in the journal.
    pub place: u64,
    /// What the lead is told. It is kept only while the round lasts.
    pub prompt: String,
    /// Whether an attempt of it was lost.
    pub was_lost: bool,
    /// How and when it ended.
    pub ended: Option<(RoundOutcome, Timestamp)>,
    /// The start of the lead's last answer.
    pub decision: String,
    /// Why it failed or was interrupted.
    pub message: Option<String>,
    /// As they stood at its end.
    pub goals: Option<Vec<GoalStatus>>,
}

impl Fleet {
    /// A run in which nothing has happened.
    pub fn new(mission: Arc<Mission>) -> Self {
        Self {
            evidence: Evidence::new(mission.clone()),
            mission,
            changes: None,
            space: Space::default(),
            children: Vec::new(),
            live: BTreeSet::new(),
            rounds: Vec::new(),
            generated: BTreeMap::new(),
            stop_reason: None,
            fault: None,
            has_lead: false,
            is_stop_asked: false,
            streaks: Streaks::default(),
            counts: HashMap::new(),
            uncollected: HashMap::new(),
            has_news: false,
            specs: OnceLock::new(),
            unit_graphs: HashMap::new(),
        }
    }

    /// How many rounds have begun.
    pub fn round_count(&self) -> u32 {
        self.rounds.len().try_into().unwrap_or(u32::MAX)
    }

    /// The round that has begun and not ended.
    pub fn open_round(&self) -> Option<&Round> {
        self.rounds.last().filter(|round| round.ended.is_none())
    }

    /// Lets an ended run go on.
    pub fn reopen(&mut self) {
        (self.stop_reason, self.fault, self.is_stop_asked) = (None, None, false);
        self.streaks = Streaks { growth: self.streaks.growth, ..Streaks::default() };
    }

    /// Takes in the event at `place` in the journal. A dispatch is grafted onto `graph`.
    pub fn apply(&mut self, graph: &Graph, event: &Event, at: Timestamp, place: u64) -> Result<(), String> {
        let index = |handle: &str| {
            graph.graft_named(handle).map(|it| it.index).ok_or(format!("there is no child `{handle}`"))
        };
        match event {
            Event::Evidence(event) => self.evidence.apply(event, at, place),
            Event::Space(event) => {
                if let SpaceEvent::Joined { unit, .. } | SpaceEvent::Left { unit } = event
                    && unit == Mission::LEAD
                {
                    self.has_lead = matches!(event, SpaceEvent::Joined { .. });
                }
                self.space.apply(event, at, place);
            }
            Event::RoundBegan { prompt, .. } => self.rounds.push(Round {
                began: at,
                place,
                prompt: prompt.clone(),
                was_lost: false,
                ended: None,
                decision: String::new(),
                message: None,
                goals: None,
            }),
            Event::LeadLost { message } => {
                self.rounds.last_mut().ok_or("no round has begun")?.was_lost = true;
                self.streaks.fail(Reason::Lost, message);
            }
            Event::RoundEnded { outcome, decision, reason, message, .. } => {
                let round = self.rounds.last_mut().ok_or("no round has begun")?;
                (round.ended, round.prompt) = (Some((*outcome, at)), String::new());
                (round.decision, round.message) = (decision.clone(), message.clone());
                round.goals = Some(self.evidence.goals());
                self.note_round(*outcome, reason.zip(message.as_deref()));
            }
            Event::Dispatched(dispatch) => self.adopt(graph, dispatch, at)?,
            Event::ChildEnded { handle, status, message } => {
                let index = index(handle)?;
                (self.children[index].ended, self.children[index].message) =
                    (Some((*status, at)), message.clone());
                self.live.remove(&index);
                self.has_news = true;
            }
            Event::ChildResumed { handle } => {
                let index = index(handle)?;
                (self.children[index].ended, self.children[index].message) = (None, None);
                self.live.insert(index);
                self.uncollected
                    .entry(self.children[index].dispatch.parent.clone())
                    .or_default()
                    .insert(index);
            }
            Event::Collected { by, handles } => {
                for handle in handles {
                    self.uncollected.entry(by.clone()).or_default().remove(&index(handle)?);
                }
            }
            Event::Generated { file, workflow, .. } => {
                _ = self.generated.insert(file.clone(), workflow.clone());
            }
            Event::StopAsked { .. } => self.is_stop_asked = true,
            Event::Concluded { stop_reason, reason, message } => {
                (self.stop_reason, self.fault) = (Some(*stop_reason), reason.zip(message.clone()));
            }
        }
        Ok(())
    }

    fn note_round(&mut self, outcome: RoundOutcome, failure: Option<(Reason, &str)>) {
        let streaks = &mut self.streaks;
        self.has_news = false;
        match (outcome, failure) {
            (RoundOutcome::Error, Some((reason, message))) => streaks.fail(reason, message),
            (RoundOutcome::Error | RoundOutcome::Interrupted, _) => {}
            (RoundOutcome::Yielded | RoundOutcome::TurnBudgetHit, _) => {
                let growth = self.evidence.growth();
                let (is_fruitless, is_alone) = (growth == streaks.growth, self.live.is_empty());
                *streaks = Streaks {
                    barren: if is_fruitless && is_alone { streaks.barren + 1 } else { 0 },
                    idle: if is_fruitless && !is_alone { streaks.idle + 1 } else { 0 },
                    growth,
                    ..Streaks::default()
                };
            }
        }
    }

    fn adopt(&mut self, graph: &Graph, dispatch: &Dispatch, at: Timestamp) -> Result<(), String> {
        let built = self.graph_of(graph, dispatch).map_err(|problems| crate::generated::listed(&problems))?;
        let parent = graph.find(&dispatch.parent).and_then(|node| graph.graft_of(node));
        let depth = 1 + parent.map_or(0, |parent| self.children[parent.index].depth);
        let (index, round) = (self.children.len(), self.round_count().saturating_sub(1));
        let grafted = graph.graft(dispatch.handle.clone(), &built, dispatch.kind.is_workflow(), None);
        grafted.map_err(|problems| crate::generated::listed(&problems))?;
        *self.counts.entry(dispatch.handle.split('#').next().unwrap_or_default().into()).or_default() += 1;
        self.uncollected.entry(dispatch.parent.clone()).or_default().insert(index);
        self.children.push(Child {
            dispatch: dispatch.clone(),
            depth,
            round,
            at,
            ended: None,
            message: None,
        });
        self.live.insert(index);
        Ok(())
    }

    fn graph_of(&mut self, graph: &Graph, dispatch: &Dispatch) -> Result<Arc<Graph>, Vec<Problem>> {
        let Dispatch { name, mode, .. } = dispatch;
        let missing = || {
            vec![agentflow_crds::FieldPath::default().key("name").problem(format!("there is no `{name}`"))]
        };
        match dispatch.kind {
            ChildKind::Workflow => {
                let part = graph.parts().iter().find(|part| part.is_workflow && part.name == *name);
                part.ok_or_else(missing)?.bound(&dispatch.inputs)
            }
            ChildKind::Generated => self.generated.get(name).ok_or_else(missing)?.graph(&self.mission, *mode),
            ChildKind::Agent | ChildKind::Subagent | ChildKind::Writer => {
                let key = (name.clone(), *mode);
                if !self.unit_graphs.contains_key(&key) {
                    let agent = self.mission.agents.get(name).ok_or_else(missing)?;
                    self.unit_graphs.insert(key.clone(), Graph::of_agent(&self.mission, agent, *mode)?);
                }
                Ok(self.unit_graphs[&key].clone())
            }
        }
    }
}

impl Streaks {
    fn fail(&mut self, reason: Reason, message: &str) {
        (self.failed, self.last_failure) = (self.failed + 1, Some((reason, message.into())));
    }
}
