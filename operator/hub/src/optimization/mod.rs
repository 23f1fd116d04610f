//! What the rounds of a run have come to, for its optimizer and for people.

mod files;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use agentflow_crds::{Node, Optimization, RoundScore, Spend};
use agentflow_link::Stream;
use agentflow_optimizer::{Rounds, Rules, Score};
use agentflow_plan::{Artifact, Graft, NodeIx, NodeStatus};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{Prompt, Run, State};

const REPORTED_NODES: usize = 30;
const TAIL_BYTES: u64 = 1500;

/// From the launch of an attempt to its end.
type Span = (Timestamp, Timestamp);

impl State {
    /// Its rounds, and what their edits are held to.
    pub fn rules(&self) -> Option<(&Rounds, Rules<'_>)> {
        let rounds = self.rounds.as_deref()?;
        Some((rounds, Rules { applied: &rounds.applied, is_capped: self.budgets.run.caps_spend() }))
    }
}

impl Run {
    /// How its rounds have gone, if it has any.
    pub fn optimization(&self) -> Option<Optimization> {
        self.state().rounds.as_deref().map(Rounds::standing)
    }

    /// The nodes of the round that is kept.
    pub fn kept_nodes(&self) -> io::Result<Arc<Vec<Node>>> {
        let nodes = self.state().rounds.as_ref().map(|rounds| rounds.kept().draft.spec.nodes.clone());
        nodes.ok_or_else(|| io::Error::other("the run has no optimizer; see `nRun`"))
    }

    fn round(&self, index: usize) -> io::Result<&Graft> {
        let graft = self.state().rounds.as_ref().and_then(|rounds| Some(rounds.all.get(index)?.graft));
        graft.and_then(|at| self.graph.graft_at(at)).ok_or_else(|| io::Error::other("there is no such round"))
    }

    /// The score of the round at `index`, in which nothing is at work, unless it has that very one already.
    pub fn new_score(&self, index: usize) -> io::Result<Option<Score>> {
        let (state, graft) = (self.state(), self.round(index)?);
        let Some(rounds) = &state.rounds else { return Ok(None) };
        let progress = state.progress.of_graft(graft.index);
        let (attempts, units) =
            (graft.nodes().map(|node| state.progress.attempts(node)).sum(), progress.tally().counts());
        if rounds.all[index]
            .score
            .is_some_and(|known| (known.attempts, known.shown.units) == (attempts, units))
        {
            return Ok(None);
        }
        let applied = progress.tallies().iter().take(rounds.applied.declarations().len());
        let spend = self.graph.nodes_under(graft).filter_map(|node| self.ledger.spend_of(node));
        let shown = RoundScore {
            round: u32::try_from(index + 1).map_err(io::Error::other)?,
            success: progress.has_gone_well(),
            seconds: seconds(self.spans(graft)?.into_values().flatten().collect()),
            spend: spend.fold(Spend::NONE, Spend::plus),
            units,
        };
        Ok(Some(Score { shown, done: applied.map(|tally| tally.of(NodeStatus::Completed)).sum(), attempts }))
    }

    /// When each node of a round was at work. Waiting for a person is no work.
    fn spans(&self, round: &Graft) -> io::Result<BTreeMap<NodeIx, Vec<Span>>> {
        let (state, mut spans) = (self.state(), BTreeMap::<_, Vec<_>>::new());
        let works = |node: &NodeIx| !self.graph.task(*node).agent.needs_no_worker();
        let nodes: BTreeSet<_> = self.graph.nodes_under(round).filter(works).collect();
        for position in (0..state.history_len()).filter(|at| nodes.contains(&state.past(*at).0)) {
            let attempt = self.past(position)?;
            spans
                .entry(attempt.node)
                .or_default()
                .extend(attempt.finished_at.map(|end| (attempt.started_at, end)));
        }
        Ok(spans)
    }

    /// The report of a round, on those that failed, then cost most, then took longest. `trace` says where an agent's is.
    fn report(&self, index: usize, mut trace: impl FnMut(NodeIx) -> io::Result<String>) -> io::Result<Value> {
        let (state, graft) = (self.state(), self.round(index)?);
        let mut spans = self.spans(graft)?;
        let timed = |node| (node, seconds(spans.remove(&node).unwrap_or_default()));
        let mut nodes: Vec<_> = self.graph.nodes_under(graft).map(timed).collect();
        nodes.sort_by_cached_key(|(node, seconds)| {
            let tokens = self.ledger.spend_of(*node).and_then(|spend| spend.tokens);
            Reverse((state.progress.status(*node) == NodeStatus::Failed, tokens, seconds.to_bits()))
        });
        let mut entries = Vec::new();
        for &(node, seconds) in nodes.iter().take(REPORTED_NODES) {
            let mut entry = json!({
                "id": inner_id(self, graft, node),
                "status": state.progress.status(node),
                "attempts": state.progress.attempts(node),
                "seconds": seconds,
                "spend": self.ledger.spend_of(node),
            });
            if let Some(attempt) = self.result(node)? {
                entry["failure"] = json!(attempt.outcome.failure);
                entry["output_end"] = attempt.output().unwrap_or_default().tail(TAIL_BYTES).text()?.into();
                entry["stderr_end"] = attempt.stream(Stream::Stderr).tail(TAIL_BYTES).text()?.into();
                entry["trace"] =
                    self.graph.task(node).agent.calls_model().then(|| trace(node)).transpose()?.into();
            }
            entries.push(entry);
        }
        let score = state.rounds.as_ref().and_then(|rounds| rounds.all[index].score);
        let left_out = nodes.len() - entries.len();
        Ok(json!({"score": score.map(|it| it.shown), "nodes": entries, "nodes_left_out": left_out}))
    }

    /// The prompt of `node`, if that is an attempt of the optimizer.
    pub(crate) fn brief(&self, node: NodeIx, files_dir: &str) -> io::Result<Option<Prompt>> {
        let state = self.state();
        let Some(((rounds, rules), graft)) = state.rules().zip(self.graph.graft_of(node)) else {
            return Ok(None);
        };
        let Some(place) = rounds.place_of_try(graft.index) else { return Ok(None) };
        let mut artifacts = BTreeSet::new();
        let report = self.report(place.0, |node| {
            artifacts.insert((node, Artifact::TraceJsonl));
            Ok(format!("{files_dir}/{}", self.artifact_path(node, Artifact::TraceJsonl)))
        })?;
        Ok(Some(Prompt { bytes: rounds.brief(&rules, place, &report).into(), artifacts }))
    }
}

fn inner_id(run: &Run, round: &Graft, node: NodeIx) -> String {
    run.graph.id(node)[round.name.len() + 1..].into()
}

/// For how long at least one of `spans` lasts, to the millisecond.
fn seconds(mut spans: Vec<Span>) -> f64 {
    spans.sort_unstable();
    let (mut total, mut covered) = (SignedDuration::ZERO, Timestamp::MIN);
    for (start, end) in spans {
        total += end.duration_since(start.max(covered)).max(SignedDuration::ZERO);
        covered = covered.max(end);
    }
    total.as_millis_f64().round() / 1000.0
}
