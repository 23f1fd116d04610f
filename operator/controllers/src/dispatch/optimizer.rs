//! Takes a Pipeline with `nRun` from each round to its optimizer, and from that to the next round.

use std::io;

use agentflow_crds::{Phase, Reason};
use agentflow_hub::{Ending, Record, Run, State};
use agentflow_optimizer::{ATTEMPTS, Event, MAX_EDIT_BYTES, Step};
use agentflow_plan::NodeIx;

use super::Dispatcher;
use super::ending::first_failure;

const NOTHING_OPEN: &str =
    "one round was run, as the optimizer may change no node; `optimizeNodes` can open scripts to it";

impl Dispatcher {
    /// Records all that follows while nothing is at work.
    pub(super) fn tend_rounds(&mut self) -> io::Result<()> {
        while let Some((index, event)) = self.next_of_rounds()? {
            self.writer.record(Record::Optimized { optimized: event.into() }, self.now)?;
            self.unwritten_rounds = Some(self.unwritten_rounds.map_or(index, |first| first.min(index)));
        }
        let Some(first) = self.unwritten_rounds.take() else { return Ok(()) };
        let optimizer =
            self.run().graph.optimizer().and_then(|graph| Some(graph.task(graph.nodes().next()?)));
        optimizer.map_or(Ok(()), |task| self.run().write_rounds(first, &self.files_dir_of(&task)))
    }

    /// The next event, after the place of the round that it is about.
    fn next_of_rounds(&self) -> io::Result<Option<(usize, Event)>> {
        let (run, state) = (self.run(), self.run().state());
        let Some(rounds) = state.rounds.as_ref().filter(|_| is_settled(&state)) else { return Ok(None) };
        // What was cut off gets no score, and is continued with the run.
        let is_cut_off = state.is_stopping() || state.exhausted.is_some() || self.doom.is_some();
        for (index, round) in rounds.all.iter().enumerate() {
            let is_whole = !is_cut_off || state.progress.of_graft(round.graft).has_gone_well();
            if let Some(score) = is_whole.then(|| run.new_score(index)).transpose()?.flatten() {
                return Ok(Some((index, Event::Scored(score))));
            }
        }
        let event = match rounds.step() {
            _ if is_cut_off => None,
            Step::Ask => Some(Event::Asked),
            Step::Read(graft) => node_of(run, graft).map(|node| verdict(run, node)).transpose()?.flatten(),
            Step::Score | Step::GiveUp(_) | Step::Finish => None,
        };
        Ok(event.map(|event| (rounds.all.len() - 1, event)))
    }

    /// Once all rounds have run, the run ends as the best one did.
    pub(super) fn ending_of_rounds(&self) -> io::Result<Option<Ending>> {
        let (run, state) = (self.run(), self.run().state());
        let is_doomed = self.doom.is_some() && state.running.is_empty();
        let Some(rounds) = state.rounds.as_ref().filter(|_| is_settled(&state) || is_doomed) else {
            return Ok(None);
        };
        let (kept, total) = (rounds.kept(), rounds.applied.spec().rounds());
        let best = rounds.standing().best.map(|best| match rounds.all.len() {
            1 if rounds.is_in_last() => NOTHING_OPEN.into(),
            _ => format!("the result is that of round {best} of {total}"),
        });
        let is_finished = rounds.step() == Step::Finish;
        let exhausted = state.exhausted.clone().map(|it| (it.reason, it.message));
        let (phase, why) = match (rounds.step(), self.doom.clone().or(exhausted)) {
            _ if is_finished && kept.score.is_some_and(|it| it.shown.success) => (Phase::Completed, None),
            _ if state.stop.is_some() => {
                (Phase::Cancelled, Some((Reason::Stopped, "stopped by request".into())))
            }
            (_, Some(why)) => (Phase::Failed, Some(why)),
            (Step::Finish, None) if state.progress.of_graft(kept.graft).outcome() != Some(Phase::Failed) => {
                (Phase::Completed, Some((Reason::Incomplete, "some of its nodes were cancelled".into())))
            }
            (Step::Finish, None) => (Phase::Failed, Some(first_failure(run, run.graph.kept())?)),
            (Step::Read(graft), None) => {
                (Phase::Failed, Some(first_failure(run, run.graph.graft_at(graft))?))
            }
            (Step::GiveUp(why), None) => {
                let message = format!("the optimizer gave no valid edit in {ATTEMPTS} attempts: {why}");
                (Phase::Failed, Some((Reason::OptimizerFailed, message)))
            }
            (Step::Score | Step::Ask, None) => return Ok(None),
        };
        let (reason, message) = why.unzip();
        let message = message.into_iter().chain(best).reduce(|first, next| format!("{first}; {next}"));
        Ok(Some(Ending { phase, reason, message }))
    }
}

fn is_settled(state: &State) -> bool {
    let counts = state.progress.tally().counts();
    counts.pending + counts.running == 0
}

fn node_of(run: &Run, graft: usize) -> Option<NodeIx> {
    run.graph.graft_at(graft)?.nodes().next()
}

/// What an ended attempt of the optimizer comes to. One that its own budget has stopped waits for that to be raised.
fn verdict(run: &Run, node: NodeIx) -> io::Result<Option<Event>> {
    let state = run.state();
    let Some((rounds, rules)) = state.rules().filter(|_| !state.progress.is_unfunded(node)) else {
        return Ok(None);
    };
    let attempt = run.result(node)?;
    let answer = attempt.as_ref().and_then(agentflow_hub::Attempt::output).unwrap_or_default();
    let edit = match attempt.map(|attempt| attempt.outcome.failure) {
        Some(None) => rules.read(&rounds.last().draft, &answer.head(MAX_EDIT_BYTES + 1).text()?),
        Some(Some(failure)) => Err(failure.message),
        None => Err("it was stopped".into()),
    };
    let has_room = |edit| {
        let size = run.graph.graft_at(rounds.last().graft).map_or(0, |round| round.graph.size());
        run.graph.check_room(size).map(|()| edit).map_err(|problems| agentflow_fleet::listed(&problems))
    };
    Ok(Some(edit.and_then(has_room).map_or_else(Event::Refused, Event::Edited)))
}
