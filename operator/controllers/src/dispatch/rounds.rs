//! Runs an Agentiflow's envelope: the survey, the lead's rounds, the ends of children, and the conclusion.

use std::io;

use agentflow_crds::flow::{Mission, StopReason};
use agentflow_crds::{Phase, Reason};
use agentflow_fleet::{ChildKind, ChildStatus, Decision, Event, Fleet, RoundOutcome, Situation};
use agentflow_hub::{Ending, Record};
use agentflow_link::fleet::Survey;
use agentflow_link::{Failure, Stream, ToWorker};
use agentflow_plan::{Forest, Graft, NodeStatus};
use agentflow_space::Event as SpaceEvent;

use super::Dispatcher;

const DECISION_CHARS: usize = 600;

impl Dispatcher {
    pub(super) fn record_fleet(&mut self, events: impl IntoIterator<Item = Event>) -> io::Result<()> {
        events.into_iter().try_for_each(|event| {
            self.writer.record(Record::Fleet { fleet: event.into(), call: None }, self.now)
        })
    }

    /// `None` in a Pipeline's run.
    pub(super) fn fleet<T>(&self, look: impl FnOnce(&Fleet) -> T) -> Option<T> {
        self.run().state().fleet.as_ref().map(look)
    }

    /// Does what the fleet's state calls for. Each part goes by that state alone, so a crash can come anywhere.
    pub(super) fn tend_fleet(&mut self) -> io::Result<()> {
        if self.run().graph.mission().is_none() {
            return Ok(());
        }
        self.admit_lead()?;
        self.take_messages()?;
        self.resume_children()?;
        self.end_children()?;
        self.end_round()?;
        self.ask_for_survey()?;
        self.steer()?;
        self.end_children()?;
        self.answer_waits()
    }

    fn admit_lead(&mut self) -> io::Result<()> {
        let absent = self.fleet(|fleet| {
            (!fleet.has_lead && fleet.stop_reason.is_none()).then(|| fleet.mission.lead.clone())
        });
        let joined = absent.flatten().map(|agent| SpaceEvent::Joined {
            unit: Mission::LEAD.into(),
            agent,
            parent: None,
        });
        self.record_fleet(joined.map(Event::Space))
    }

    fn ask_for_survey(&mut self) -> io::Result<()> {
        let roots = self.fleet(|it| (!it.evidence.is_surveyed()).then(|| it.unlimited_roots())).flatten();
        match roots.filter(|_| !self.awaits_changes()) {
            Some(roots) if roots.is_empty() => return self.take_survey(Ok(Survey::default())),
            Some(roots) => self.ask_surveyor(|this| ToWorker::Survey(this.working_dir(), roots)),
            None => {}
        }
        Ok(())
    }

    pub(super) fn take_survey(&mut self, survey: Result<Survey, String>) -> io::Result<()> {
        match survey {
            _ if self.fleet(|fleet| fleet.evidence.is_surveyed()) != Some(false) => Ok(()),
            Ok(survey) => {
                let surveyed = self.fleet(|it| agentflow_evidence::Event::Surveyed(it.with_changes(survey)));
                self.record_fleet(surveyed.map(Event::Evidence))
            }
            Err(cause) => {
                self.doom.get_or_insert((Reason::LaunchFailed, format!("cannot read the scope: {cause}")));
                Ok(())
            }
        }
    }

    /// A raised budget has given some of them nodes to run again.
    fn resume_children(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.children_are_checked, true) {
            return Ok(());
        }
        let mut events = Vec::new();
        self.run().with_fleet(self.now, |fleet, context| {
            let ended = fleet.children.iter().enumerate().filter(|(_, child)| child.ended.is_some());
            for (_, child) in ended.filter(|(index, _)| context.progress.of_graft(*index).outcome().is_none())
            {
                let it = child.dispatch.clone();
                let joined =
                    SpaceEvent::Joined { unit: it.handle.clone(), agent: it.name, parent: Some(it.parent) };
                events.extend((it.kind == ChildKind::Agent).then_some(Event::Space(joined)));
                events.push(Event::ChildResumed { handle: it.handle });
            }
        });
        self.record_fleet(events)
    }

    fn end_children(&mut self) -> io::Result<()> {
        let run = self.writer.run().clone();
        let ended = run.with_fleet(self.now, |fleet, context| {
            let ended =
                fleet.live.iter().filter(|index| context.progress.of_graft(**index).outcome().is_some());
            ended.map(|index| (*index, fleet.children[*index].dispatch.kind)).collect::<Vec<_>>()
        });
        for (graft, kind) in
            ended.into_iter().flatten().filter_map(|(index, kind)| Some((run.graph.graft_at(index)?, kind)))
        {
            let (status, message) = self.fate_of(graft)?;
            let left = (kind == ChildKind::Agent)
                .then(|| Event::Space(SpaceEvent::Left { unit: graft.name.clone() }));
            self.record_fleet(left.into_iter().chain([Event::ChildEnded {
                handle: graft.name.clone(),
                status,
                message,
            }]))?;
        }
        Ok(())
    }

    fn fate_of(&self, graft: &Graft) -> io::Result<(ChildStatus, Option<String>)> {
        let state = self.run().state();
        let progress = state.progress.of_graft(graft.index);
        let with = |status| graft.nodes().find(|node| state.progress.status(*node) == status);
        let unfinished = with(NodeStatus::Failed)
            .or_else(|| with(NodeStatus::Cancelled))
            .or_else(|| with(NodeStatus::Skipped))
            .filter(|_| !progress.has_gone_well());
        let Some(node) = unfinished else { return Ok((ChildStatus::Done, None)) };
        let failure = self.run().result(node)?.and_then(|attempt| attempt.outcome.failure);
        let Failure { reason, message } =
            failure.unwrap_or(Failure { reason: Reason::Stopped, message: "never started".into() });
        let is_run_over = state.is_stopping() || state.exhausted.is_some();
        let (status, message) = match reason {
            Reason::Stopped if is_run_over => (ChildStatus::Abandoned, "the run ended first".into()),
            Reason::BudgetExhausted if is_run_over => (ChildStatus::Abandoned, message),
            Reason::Stopped | Reason::Lost => (ChildStatus::Interrupted, message),
            _ => (ChildStatus::Failed, message),
        };
        Ok((
            status,
            Some(if graft.is_workflow {
                format!("{}: {message}", graft.graph.id(graft.inner(node)))
            } else {
                message
            }),
        ))
    }

    /// Ends the round whose lead has ended, or can no longer start.
    fn end_round(&mut self) -> io::Result<()> {
        let Some((round, is_hopeless)) = self
            .fleet(|it| it.open_round().map(|_| (it.round_count() - 1, it.has_failed_too_often())))
            .flatten()
        else {
            return Ok(());
        };
        let (status, is_halted) = (self.run().state().progress.status(Forest::LEAD), self.is_halted());
        if status == NodeStatus::Running || status == NodeStatus::Queued && !is_halted {
            return Ok(());
        }
        let attempt = self.run().result(Forest::LEAD)?.filter(|_| status != NodeStatus::Queued);
        let decision = attempt
            .as_ref()
            .map(|it| it.stream(Stream::Answer).head(4 * DECISION_CHARS as u64).text())
            .transpose()?;
        let failure = attempt.and_then(|attempt| attempt.outcome.failure);
        let outcome = match failure.as_ref().map(|failure| failure.reason) {
            None if status == NodeStatus::Completed => RoundOutcome::Yielded,
            Some(Reason::TurnLimit) => RoundOutcome::TurnBudgetHit,
            Some(Reason::Lost) if !is_halted && !is_hopeless => {
                return self
                    .record_fleet(failure.map(|failure| Event::LeadLost { message: failure.message }));
            }
            Some(Reason::BudgetExhausted) if is_halted => RoundOutcome::Interrupted,
            None | Some(Reason::Interrupted | Reason::Stopped) => RoundOutcome::Interrupted,
            Some(_) => RoundOutcome::Error,
        };
        let (reason, message) =
            failure.filter(|_| status != NodeStatus::Completed).map(|it| (it.reason, it.message)).unzip();
        let decision = decision.unwrap_or_default().chars().take(DECISION_CHARS).collect();
        let is_alone = self.fleet(|fleet| fleet.live.is_empty()) == Some(true);
        let has_reviewed = is_alone && matches!(outcome, RoundOutcome::Yielded);
        let reviewed = has_reviewed.then_some(Event::Evidence(agentflow_evidence::Event::ReviewEnded));
        self.record_fleet(reviewed.into_iter().chain([Event::RoundEnded {
            round,
            outcome,
            decision,
            reason,
            message,
        }]))
    }

    /// Whether something other than the envelope has decided that the run is over.
    pub(super) fn is_halted(&self) -> bool {
        let state = self.run().state();
        state.stop.is_some() || state.exhausted.is_some() || self.doom.is_some()
    }

    /// Between two rounds, begins the next or concludes.
    fn steer(&mut self) -> io::Result<()> {
        self.next_round_at = None;
        let (is_stopped, exhausted, is_at_work) = {
            let state = self.run().state();
            (state.stop.is_some(), state.exhausted.clone(), !state.running.is_empty())
        };
        let Some((is_between, may_decide)) = self.fleet(|it| {
            (
                it.stop_reason.is_none() && it.open_round().is_none(),
                it.evidence.is_surveyed() || it.is_stop_asked,
            )
        }) else {
            return Ok(());
        };
        let decision = match (exhausted, self.doom.clone()) {
            _ if !is_between => return Ok(()),
            _ if is_stopped => Decision::Stop(StopReason::OperatorStopNow),
            (_, Some((reason, message))) => Decision::Fail(reason, message),
            (Some(exhausted), _) if exhausted.cap.is_none() => {
                Decision::Fail(exhausted.reason, exhausted.message)
            }
            // They end within seconds, as nodes that a raised budget can continue.
            (Some(_), _) if is_at_work => return Ok(()),
            (None, _) if !may_decide => return Ok(()),
            (exhausted, _) => {
                let (now, exhausted) = (self.now, exhausted.and_then(|it| it.cap));
                let decided = self
                    .run()
                    .with_fleet(now, |fleet, it| fleet.decide(&Situation { now, used: it.used, exhausted }));
                decided.unwrap_or(Decision::Wait(None))
            }
        };
        match decision {
            Decision::Round if self.may_launch() => self.begin_round(),
            Decision::Round => Ok(()),
            Decision::Wait(until) => {
                self.next_round_at = until;
                Ok(())
            }
            Decision::Stop(stop_reason) => self.conclude(stop_reason, None),
            Decision::Fail(reason, message) => self.conclude(StopReason::Error, Some((reason, message))),
        }
    }

    fn begin_round(&mut self) -> io::Result<()> {
        let began = self.run().with_fleet(self.now, |fleet, context| {
            let since = fleet.rounds.last().map_or(0, |round| round.place);
            let recap = fleet.space.recap(since, &|place| context.read_space(place));
            Event::RoundBegan { round: fleet.round_count(), prompt: fleet.digest(context, &recap) }
        });
        self.record_fleet(began)
    }

    fn conclude(&mut self, stop_reason: StopReason, fault: Option<(Reason, String)>) -> io::Result<()> {
        let (reason, message) = fault.unzip();
        let left = Event::Space(SpaceEvent::Left { unit: Mission::LEAD.into() });
        self.record_fleet([left, Event::Concluded { stop_reason, reason, message }])?;
        self.running_where(|_| true).into_iter().try_for_each(|node| self.pass_on_cancel(node))
    }

    /// How the run has ended, once it has concluded and nothing is left of it.
    pub(super) fn fleet_ending(&self) -> Option<Ending> {
        let state = self.run().state();
        let fleet = state.fleet.as_ref().filter(|fleet| fleet.live.is_empty() && state.running.is_empty())?;
        let shortfall = fleet.shortfall(state.exhausted.as_ref().map(|exhausted| exhausted.message.as_str()));
        let (phase, why) = match fleet.stop_reason? {
            StopReason::Error => (Phase::Failed, fleet.fault.clone()),
            StopReason::OperatorStopNow => {
                (Phase::Cancelled, shortfall.map(|message| (Reason::Stopped, message)))
            }
            _ => (Phase::Completed, shortfall.map(|message| (Reason::Incomplete, message))),
        };
        let (reason, message) = why.unzip();
        let message = message.or_else(|| self.note_on_changes(fleet.has_nothing_to_review()));
        Some(Ending { phase, reason, message })
    }
}
