//! What happens in a fleet. This is a stored format: later releases must read what is written here.

use agentflow_crds::flow::{PermissionMode, StopReason};
use agentflow_crds::{InputValues, Reason, Request};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::Generated;

/// One thing that happened in a fleet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Event {
    /// A finding, a verdict, a mark or the survey.
    Evidence(agentflow_evidence::Event),
    /// A message, a claim, or a participant's coming and going.
    Space(agentflow_space::Event),
    /// The lead is told `prompt`. Rounds count from 0.
    RoundBegan { round: u32, prompt: String },
    /// The lead's attempt was lost, and another continues the round.
    LeadLost { message: String },
    /// The lead's turns have ended. `decision` is the start of its last answer.
    RoundEnded {
        round: u32,
        outcome: RoundOutcome,
        decision: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<Reason>,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<String>,
    },
    /// A unit or a workflow was started.
    Dispatched(Dispatch),
    /// It has ended.
    ChildEnded {
        handle: String,
        status: ChildStatus,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<String>,
    },
    /// A raised budget lets it go on.
    ChildResumed { handle: String },
    /// Their results were handed to whoever joined them.
    Collected { by: String, handles: Vec<String> },
    /// A workflow was written, and found valid.
    Generated { file: String, by: String, workflow: Generated },
    /// Someone asked for a stop after the round.
    StopAsked { request: Request },
    /// The run is over, and what is still at work is ended.
    Concluded {
        stop_reason: StopReason,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<Reason>,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<String>,
    },
}

/// How a round ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RoundOutcome {
    /// The lead answered.
    Yielded,
    /// It used all of its turns.
    TurnBudgetHit,
    /// An urgent message, a cap or a stop ended it.
    Interrupted,
    /// It failed.
    Error,
}

/// The start of a child.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    /// Such as `reviewer#2`.
    pub handle: String,
    /// What it is.
    pub kind: ChildKind,
    /// Its agent or workflow in the pool, or the file of a generated workflow.
    pub name: String,
    /// Who started it.
    pub parent: String,
    /// The most that it may do: no more than its parent.
    pub mode: PermissionMode,
    /// An agent's task.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub prompt: String,
    /// A workflow's.
    #[serde(default, skip_serializing_if = "InputValues::is_empty")]
    pub inputs: InputValues,
}

/// What a child is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ChildKind {
    /// A unit that takes part in the message space.
    Agent,
    /// A unit that does not.
    Subagent,
    /// A workflow of the pool.
    Workflow,
    /// A workflow that an agent wrote.
    Generated,
    /// A unit without tools that writes one.
    Writer,
}

impl ChildKind {
    /// Whether it is a graph, rather than one unit.
    pub fn is_workflow(self) -> bool {
        matches!(self, Self::Workflow | Self::Generated)
    }
}

/// Where a child stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ChildStatus {
    /// It waits for a slot.
    Pending,
    /// It is at work.
    Running,
    /// It ended well.
    Done,
    /// It ended badly.
    Failed,
    /// The run ended first.
    Abandoned,
    /// Someone stopped it, or its worker was lost.
    Interrupted,
}
