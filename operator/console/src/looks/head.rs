//! A run's header: how it stands against its goals and its budget.

use agentflow_crds::flow::{GoalStatus, StopReason};
use agentflow_crds::{Counts, Optimization, Origin, Phase, Reason, Spend, Usd};
use agentflow_hub::Run;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};
use serde_with::skip_serializing_none;

use super::Moment;
use crate::PastRun;

#[skip_serializing_none]
#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Head {
    id: String,
    /// Its place among its object's runs.
    number: u32,
    phase: Phase,
    reason: Option<Reason>,
    message: Option<String>,
    pub(super) started_at: Moment,
    pub(super) finished_at: Option<Moment>,
    /// The hub's clock.
    now: Moment,
    counts: Counts,
    spend: Spend,
    /// Spend beside its cap, for people.
    spend_summary: Option<String>,
    budget: Caps,
    /// The time that counts against `budget.seconds`.
    seconds_used: f64,
    #[serde(flatten)]
    origin: Origin,
    inputs: Option<Map<String, Value>>,
    /// Whether it has been asked to stop, and has not yet.
    stopping: bool,
    has_findings: bool,
    /// How many distinct findings there are, disputed ones aside.
    findings: Option<u32>,
    messages: usize,
    stop_reason: Option<StopReason>,
    /// How many rounds have begun.
    round: Option<u32>,
    /// The fraction of the scope that is reviewed.
    coverage: Option<f64>,
    goals: Option<Vec<Goal>>,
    /// Whether the review has ended with nothing left undone.
    complete: Option<bool>,
    /// How the rounds of a Pipeline with `nRun` have gone.
    optimization: Option<Optimization>,
    /// The lead's agent.
    lead: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Serialize, JsonSchema)]
struct Caps {
    usd: Option<Usd>,
    tokens: Option<u64>,
    seconds: Option<f64>,
    rounds: Option<u32>,
}

#[derive(Clone, Serialize, JsonSchema)]
struct Goal {
    #[serde(flatten)]
    status: GoalStatus,
    objective: String,
    required: bool,
}

impl Head {
    pub(super) fn of(run: &Run, messages: usize) -> Self {
        let (state, now) = (run.state(), Timestamp::now());
        let (past, flow, mission) = (PastRun::of(run), run.flow_status(), run.graph.mission());
        let goals = flow.goals.zip(mission).map(|(statuses, mission)| {
            let goal = |(status, goal): (_, &agentflow_crds::flow::Goal)| Goal {
                status,
                objective: goal.objective.clone(),
                required: goal.required != Some(false),
            };
            statuses.into_iter().zip(&mission.goals).map(goal).collect()
        });
        let (caps, inputs) = (&state.budgets.run, run.graph.spec().inputs.as_ref());
        let is_stop_asked = state.is_stopping() || state.fleet.as_ref().is_some_and(|it| it.is_stop_asked);
        Self {
            id: run.id.to_string(),
            number: run.id.sequence,
            phase: past.phase,
            reason: past
                .reason
                .or(state.is_queued.then_some(Reason::Queued).filter(|_| state.ended.is_none())),
            message: past.message,
            started_at: Moment(state.started_at),
            finished_at: past.finished_at.map(Moment),
            now: Moment(now),
            counts: state.progress.tally().counts(),
            spend: run.ledger.spend(),
            spend_summary: past.spend_summary,
            budget: Caps {
                usd: caps.usd,
                tokens: caps.tokens,
                seconds: caps.time().map(|time| time.as_secs_f64()),
                rounds: state.budgets.rounds.or(run.graph.applied().map(|it| it.spec().rounds())),
            },
            seconds_used: state.time_used(now).as_secs_f64(),
            origin: past.origin,
            inputs: inputs
                .map(|all| all.iter().map(|(name, it)| (name.clone(), json!(it.current()))).collect()),
            stopping: is_stop_asked && state.ended.is_none(),
            has_findings: state.evidence().is_some(),
            findings: state.evidence().map(agentflow_evidence::Evidence::findings),
            messages,
            stop_reason: flow.stop_reason,
            round: flow.round,
            coverage: flow.coverage,
            goals,
            complete: flow.complete,
            optimization: run.optimization(),
            lead: mission.map(|mission| mission.lead.clone()),
        }
    }

    /// The same with the clock as it is now.
    pub(super) fn at_present(&self, run: &Run) -> Self {
        let now = Timestamp::now();
        Self { now: Moment(now), seconds_used: run.state().time_used(now).as_secs_f64(), ..self.clone() }
    }
}
