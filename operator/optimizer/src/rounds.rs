//! Where a run with rounds stands, what it does next, and which round is the best.

use std::cmp::Reverse;
use std::sync::Arc;

use agentflow_crds::{FieldPath, Optimization, PipelineSpec, Problem, RoundScore, Usd};
use agentflow_plan::Graph;
use serde::{Deserialize, Serialize};

use crate::{Draft, Edit, Rules};

/// How often the optimizer is asked for one edit.
pub const ATTEMPTS: usize = 3;
const MISPLACED: &str = "an event of its rounds is out of order";

/// Something that happened between rounds. This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A round has ended, or has ended again after it was continued.
    Scored(Score),
    /// The optimizer is asked for an edit.
    Asked,
    /// Why its latest attempt gave none.
    Refused(String),
    /// It gave this one, and the next round begins.
    Edited(Edit),
}

/// How a round went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// What people are told.
    #[serde(flatten)]
    pub shown: RoundScore,
    /// How many of the applied nodes completed. Added ones earn nothing.
    pub done: u32,
    /// How many attempts it had. With more, the score is out of date.
    pub attempts: u32,
}

/// One execution of the graph.
#[derive(Debug)]
pub struct Round {
    /// Its pipeline.
    pub draft: Draft,
    /// What made that from the last one's.
    pub edit: Option<Edit>,
    /// The place of its graft.
    pub graft: usize,
    /// Once it has ended.
    pub score: Option<Score>,
    /// The optimizer's attempts at editing it.
    pub tries: Vec<Try>,
}

/// One attempt of the optimizer.
#[derive(Debug)]
pub struct Try {
    /// The place of its graft.
    pub graft: usize,
    /// Why it gave no edit.
    pub refusal: Option<String>,
}

/// What follows once nothing is at work.
#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    /// The last round has no score.
    Score,
    /// The optimizer is to be asked.
    Ask,
    /// The answer of the optimizer with this graft is to be read.
    Read(usize),
    /// Its attempts are used up, the last for this reason.
    GiveUp(&'a str),
    /// Every round has run.
    Finish,
}

/// The rounds of one run.
#[derive(Debug)]
pub struct Rounds {
    /// The pipeline as it was applied.
    pub applied: Arc<Graph>,
    /// Those that have begun. There is always one.
    pub all: Vec<Round>,
    /// Refusals since the last edit or retry.
    strikes: usize,
    /// How many are to run. With no node to edit, a second would only repeat the first.
    wanted: usize,
}

impl Rounds {
    /// Begins the first round of a `run` that has rounds.
    pub fn begin(run: &Graph) -> Result<Option<Self>, Vec<Problem>> {
        let Some(applied) = run.applied() else { return Ok(None) };
        let (rules, spec) = (Rules { applied, is_capped: false }, applied.spec());
        let wanted =
            if (0..spec.nodes.len()).any(|it| rules.is_open(it)) { spec.rounds() as usize } else { 1 };
        let mut rounds = Self { applied: applied.clone(), all: Vec::new(), strikes: 0, wanted };
        rounds.add(run, Draft::of(applied.spec()), None).map(|()| Some(rounds))
    }

    /// Takes in one event. A round or an attempt of the optimizer is grafted onto `run`.
    pub fn apply(&mut self, run: &Graph, event: &Event) -> Result<(), Vec<Problem>> {
        let asked = self.all.iter().map(|round| round.tries.len()).sum::<usize>();
        let (last, misplaced) =
            (self.all.len() - 1, || vec![FieldPath::default().key("nRun").problem(MISPLACED)]);
        match event {
            Event::Scored(score) => {
                let round = (score.shown.round as usize).checked_sub(1).and_then(|at| self.all.get_mut(at));
                round.ok_or_else(misplaced)?.score = Some(*score);
                run.keep(self.kept().graft);
            }
            Event::Asked => {
                let name = format!("{}#{}", PipelineSpec::OPTIMIZER, asked + 1);
                let graft = run.graft(name, run.optimizer().ok_or_else(misplaced)?, false, None)?.index;
                self.all[last].tries.push(Try { graft, refusal: None });
            }
            Event::Refused(why) => {
                self.all[last].tries.last_mut().ok_or_else(misplaced)?.refusal = Some(why.clone());
                self.strikes += 1;
            }
            Event::Edited(edit) => self.add(run, self.last().draft.edited(edit), Some(edit.clone()))?,
        }
        Ok(())
    }

    fn add(&mut self, run: &Graph, draft: Draft, edit: Option<Edit>) -> Result<(), Vec<Problem>> {
        let graph = self.applied.variant(draft.spec.clone())?;
        let graft = run.graft(format!("round#{}", self.all.len() + 1), &graph, true, None)?.index;
        self.all.push(Round { draft, edit, graft, score: None, tries: Vec::new() });
        self.strikes = 0;
        Ok(())
    }

    /// The latest round.
    pub fn last(&self) -> &Round {
        &self.all[self.all.len() - 1]
    }

    /// Whether no round will follow the latest.
    pub fn is_in_last(&self) -> bool {
        self.all.len() >= self.wanted
    }

    /// For an attempt of the optimizer with this graft: the place of its round, and its own among that one's.
    pub fn place_of_try(&self, graft: usize) -> Option<(usize, usize)> {
        let position = |round: &Round| round.tries.iter().position(|it| it.graft == graft);
        self.all.iter().enumerate().find_map(|(index, round)| Some((index, position(round)?)))
    }

    /// What follows once nothing is at work.
    pub fn step(&self) -> Step<'_> {
        match self.last().tries.last() {
            _ if self.last().score.is_none() => Step::Score,
            _ if self.is_in_last() => Step::Finish,
            Some(Try { graft, refusal: None }) => Step::Read(*graft),
            Some(Try { refusal: Some(why), .. }) if self.strikes >= ATTEMPTS => Step::GiveUp(why),
            _ => Step::Ask,
        }
    }

    /// Gives the optimizer all its attempts again, and says in which graft to do again what did not complete.
    pub fn retry(&mut self) -> Option<usize> {
        self.strikes = 0;
        match self.step() {
            Step::Score => Some(self.last().graft),
            Step::Read(graft) => Some(graft),
            Step::Finish => Some(self.kept().graft),
            Step::Ask | Step::GiveUp(_) => None,
        }
    }

    /// Of the rounds that have ended. The earliest wins a tie.
    pub fn best(&self) -> Option<&Round> {
        let scored = self.all.iter().filter_map(|round| Some((round, round.score?.rank())));
        scored.min_by_key(|(_, rank)| *rank).map(|(round, _)| round)
    }

    /// The round whose result is the run's: the best, or the first while none has ended.
    pub fn kept(&self) -> &Round {
        self.best().unwrap_or(&self.all[0])
    }

    /// For a status.
    pub fn standing(&self) -> Optimization {
        let shown = |round: &Round| round.score.map(|score| score.shown);
        Optimization {
            best: self.best().and_then(shown).map(|it| it.round),
            rounds: self.all.iter().filter_map(shown).collect(),
        }
    }
}

impl Score {
    /// Less is better. A cost that is not known is not low.
    fn rank(&self) -> impl Ord + Copy + use<> {
        let RoundScore { success, spend, seconds, .. } = self.shown;
        let cost = (spend.usd.map_or(u128::MAX, Usd::nanos), spend.tokens.unwrap_or(u64::MAX));
        (
            // Among rounds that succeed, more nodes are only more work.
            Reverse((success, if success { 0 } else { self.done })),
            cost,
            std::time::Duration::try_from_secs_f64(seconds).unwrap_or_default(),
        )
    }
}

impl std::fmt::Display for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Scored(Score { shown, .. }) => {
                write!(f, "Round {} {}", shown.round, if shown.success { "succeeded" } else { "failed" })
            }
            Self::Asked => write!(f, "The optimizer was asked for an edit"),
            Self::Refused(why) => write!(f, "Its answer was refused: {why}"),
            Self::Edited(edit) => {
                write!(f, "Its edit was taken. {}", edit.reason.as_deref().unwrap_or_default())
            }
        }
    }
}
