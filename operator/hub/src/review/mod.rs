//! A run's report, with its findings compared with those of its lane.

mod changes;
mod filing;
mod history;
mod setbacks;

use std::collections::{BTreeSet, HashSet};
use std::io;

use agentflow_crds::flow::{Mission, StopReason};
use agentflow_evidence::{Circumstances, Evidence, ReportHead, Review, Setback, Tracked, plural};
use agentflow_fleet::{Fleet, RoundOutcome, script_name};
use agentflow_plan::{Graft, Graph, NodeIx, NodeStatus};

use self::history::History;
pub(crate) use self::history::history_dir;
use crate::run::Liveness;
use crate::{Run, RunId, State};

/// A snapshot, so that the report is of one moment and does not hold the run up.
struct Moment {
    evidence: Evidence,
    head: ReportHead,
    setbacks: Vec<Setback>,
    /// The units that have filed all that they saw.
    finished: HashSet<String>,
    journal_len: u64,
}

impl Run {
    /// Its report, with long texts cut. `None` for a Pipeline whose nodes file no findings.
    ///
    /// The first call after the run has ended enters it in its lane's history. It blocks.
    pub fn review(&self) -> io::Result<Option<Review>> {
        let Some(Moment { evidence, head, mut setbacks, finished, journal_len }) = self.moment() else {
            return Ok(None);
        };
        let circumstances = Circumstances {
            repository: self.origin.repository.as_deref().unwrap_or_default(),
            reviewers: self.reviewers(),
            has_finished: &|unit| finished.contains(unit),
            is_complete: head.complete,
            diff: self.diff(),
        };
        // Only once the ending is durable.
        let has_ended = head.ended && *self.liveness.borrow() == Liveness::Ended;
        let settled = History::of(self).compare((journal_len, has_ended), |before, register| {
            evidence.compare(before, register, &circumstances, &|place| self.evidence_event(place))
        })?;
        for setback in setbacks.iter_mut().filter(|it| it.message.is_none()) {
            setback.message = setbacks::last_words(self, &setback.name)?;
        }
        let earlier = Some(RunId { sequence: settled.before.sequence, ..self.id.clone() });
        Ok(Some(Review {
            head: ReportHead {
                compared_with: earlier.filter(|it| it.sequence > 0).map(|it| it.to_string()),
                ..head
            },
            findings: settled.comparison.open.into_iter().map(|known| known.tracked).collect(),
            dismissed: Vec::new(),
            gone: settled.comparison.gone,
            disputed: settled.comparison.disputed,
            unreviewed: evidence.all_unreviewed().collect(),
            setbacks,
        }))
    }

    /// A copy of its evidence, as its report has it.
    pub fn evidence(&self) -> Option<Evidence> {
        self.moment().map(|moment| moment.evidence)
    }

    /// A finding of its [review](Self::review) with nothing cut, if this run has filed it.
    pub fn in_full(&self, mut tracked: Tracked) -> io::Result<Tracked> {
        if let Some(evidence) = self.state().evidence().filter(|_| tracked.reported) {
            tracked.dossier =
                evidence.dossier(&tracked.finding().id, usize::MAX, &|at| self.evidence_event(at))?;
        }
        Ok(tracked)
    }

    /// Whether it is a review that is not complete, as even a run that has completed can be.
    pub fn has_left_unreviewed(&self) -> bool {
        self.moment().is_some_and(|moment| !moment.head.complete)
    }

    /// Whether this or any ended run of its object has had the finding with this fingerprint. It blocks.
    pub fn knows_finding(&self, fingerprint: &str) -> io::Result<bool> {
        let has = |review: Review| review.all().any(|it| it.fingerprint == fingerprint);
        Ok(self.review()?.is_some_and(has) || History::of(self).has_registered(fingerprint)?)
    }

    fn moment(&self) -> Option<Moment> {
        let state = self.state();
        let (mut evidence, spec) = (state.evidence()?.clone(), self.graph.spec());
        if state.fleet.is_none() {
            self.hold_to(&self.changes().unwrap_or_default(), &mut evidence);
        }
        let coverage = evidence.coverage();
        let is_checkout = spec.workspace.as_ref().is_some_and(|it| it.git.is_some());
        let mut head = ReportHead {
            ended: state.ended.is_some(),
            message: state.ended.as_ref().and_then(|(ending, _)| ending.message.clone()),
            run: self.id.to_string(),
            directory: spec.working_dir.clone().filter(|_| is_checkout),
            goals: evidence.goals(),
            covered: coverage.covered,
            total: coverage.total,
            ..ReportHead::default()
        };
        let setbacks = if let Some(fleet) = &state.fleet {
            judge_fleet(&mut head, fleet);
            setbacks::of_fleet(fleet)
        } else {
            let setbacks = setbacks::of_pipeline(self, &state, &evidence);
            judge_pipeline(&mut head, &state, &setbacks);
            setbacks
        };
        Some(Moment {
            finished: self.finished(&state),
            journal_len: state.journal_len,
            evidence,
            head,
            setbacks,
        })
    }

    /// A group's members may each look for something else in one file, so they finish only together.
    fn finished(&self, state: &State) -> HashSet<String> {
        let is_done = |node: NodeIx| state.progress.status(node) == NodeStatus::Completed;
        let name = |node| self.graph.id(node).into_owned();
        let Some(fleet) = &state.fleet else {
            let own = self.graph.declarations().iter().map(|group| group.nodes().collect::<Vec<_>>());
            let called = self.graph.grafts().map(|graft| graft.nodes().collect());
            let groups = own.chain(called).filter(|nodes| nodes.iter().copied().all(is_done));
            return groups.flatten().map(name).collect();
        };
        let last_round = fleet.rounds.last().and_then(|round| round.ended);
        let has_lead_finished = fleet.is_complete() || matches!(last_round, Some((RoundOutcome::Yielded, _)));
        let children = self.graph.grafts().filter(|child| child.nodes().all(is_done));
        let children = children.flat_map(Graft::nodes).map(name);
        children.chain(has_lead_finished.then(|| Mission::LEAD.into())).collect()
    }

    fn reviewers(&self) -> BTreeSet<String> {
        if self.graph.mission().is_none() {
            let graphs = self.graph.parts().iter().map(|part| &part.graph).chain([&*self.graph]);
            return graphs.flat_map(|graph| reviewers_in(graph, "")).collect();
        }
        let workflows = self.graph.parts().iter().filter(|part| part.is_workflow);
        workflows.flat_map(|part| reviewers_in(&part.graph, &part.name)).chain([String::new()]).collect()
    }
}

/// A group that has no member in this run may have some in the next, of either sort.
fn reviewers_in(graph: &Graph, workflow: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for group in graph.declarations() {
        let task = group.nodes().next().map(|node| graph.task(node));
        if task.is_none_or(|it| it.files_findings()) {
            names.extend([group.id.clone(), script_name(workflow, &group.id)]);
        }
    }
    names
}

fn judge_fleet(head: &mut ReportHead, fleet: &Fleet) {
    head.complete = fleet.is_complete();
    head.stop_reason = fleet.stop_reason.or(head.ended.then_some(StopReason::Error));
    head.message = head.message.take().or_else(|| fleet.shortfall(None));
    head.unjudged = fleet.evidence.unjudged();
}

fn judge_pipeline(head: &mut ReportHead, state: &State, setbacks: &[Setback]) {
    let shortfall = match (setbacks.first(), head.total - head.covered) {
        _ if !state.has_completed() => return,
        (Some(first), _) => Some(format!("{}: {}", first.name, first.outcome)),
        (None, 0) => None,
        (None, left) => Some(format!("{} not reviewed", plural(left, "file"))),
    };
    (head.complete, head.message) = (shortfall.is_none(), shortfall);
}
