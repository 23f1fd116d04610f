//! What a resource says about its latest run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use strum::Display;

use crate::flow::FlowStatus;
use crate::{Billing, Condition, Spend, Time, TriggerStatus};

/// The state of an object's latest run.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    /// Where the run stands.
    pub phase: Phase,
    /// Why it failed, waits or was stopped.
    pub reason: Option<Reason>,
    /// The `reason`, for people.
    pub message: Option<String>,
    /// The run's id.
    pub run: Option<String>,
    /// Stands for the spec, its budgets and the rerun and retry annotations that the run answers.
    pub request: Option<String>,
    /// The generation of the spec that this status describes.
    pub observed_generation: Option<i64>,
    /// How many nodes are in each phase.
    pub units: Option<Counts>,
    /// What the run's model calls have used.
    pub spend: Option<Spend>,
    /// The part of `spend` that is the worst case of calls that reported no usage. The bill may be lower by this much.
    pub assumed_spend: Option<Spend>,
    /// Spend beside its cap, for people.
    pub spend_summary: Option<String>,
    /// Present when the run saw 80% of its namespace's budget spent. The condition `BudgetLow` says the same.
    pub budget_warning: Option<String>,
    /// How model calls were paid for. A `subscription` is counted from what its agent prints, and `scripted` called no model.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub auth: Vec<Billing>,
    /// The commit that the run's git workspace is pinned to.
    pub commit: Option<String>,
    /// In a cluster, the namespace and Service of the operator that holds the run's logs and outputs.
    pub hub: Option<String>,
    /// When work began.
    pub started_at: Option<Time>,
    /// When it ended.
    pub finished_at: Option<Time>,
    /// For a Unit: how often it was launched.
    pub attempts: Option<u32>,
    /// For a Unit: its last attempt's exit status.
    pub exit_code: Option<i32>,
    /// For a Unit: the start of its output.
    pub output: Option<String>,
    /// Where the trigger stands. The other fields then describe the newest run.
    pub trigger: Option<Box<TriggerStatus>>,
    /// How far `report` and `notify` have come: for the latest runs, and for others that are not delivered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deliveries: Vec<crate::Delivery>,
    /// For a Pipeline with `nRun`: how each round went.
    pub optimization: Option<Box<crate::Optimization>>,
    /// What only an Agentiflow has.
    #[serde(flatten)]
    pub flow: FlowStatus,
    /// `Ready`, `Reconciling`, `Stalled` and `Finished`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl Status {
    /// The run that this status is about, unless it could not be created or is lost.
    pub fn readable_run(&self) -> Option<&str> {
        // An Agentiflow that waits for its pool, or was stopped then, still names its earlier run.
        if self.started_at.is_none()
            && matches!(self.reason, Some(Reason::MissingReference | Reason::Stopped))
        {
            return None;
        }
        self.run.as_deref().filter(|_| {
            !matches!(self.reason, Some(Reason::InvalidSpec | Reason::StateLost | Reason::Template))
        })
    }

    /// Whether nothing more happens until someone asks or a trigger fires.
    pub fn is_at_rest(&self) -> bool {
        self.trigger.as_ref().map_or(self.phase.is_terminal(), |trigger| {
            trigger.active == 0 && (trigger.queued == 0 || self.reason.is_some())
        })
    }

    /// Whether the two differ in nothing but counts, spend and wording.
    pub fn has_same_state(&self, other: &Self) -> bool {
        (self.phase, self.reason, &self.run, &self.request, self.observed_generation)
            == (other.phase, other.reason, &other.run, &other.request, other.observed_generation)
            && self.is_at_rest() == other.is_at_rest()
            && self.deliveries == other.deliveries
    }

    /// Whether something is still to be posted.
    pub fn is_posting(&self) -> bool {
        self.deliveries.iter().any(|it| it.state == crate::DeliveryState::Pending)
    }
}

/// Where a run or a node stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
pub enum Phase {
    /// Not started.
    #[default]
    Pending,
    /// At work.
    Running,
    /// Ended well.
    Completed,
    /// Ended badly.
    Failed,
    /// Stopped by request.
    Cancelled,
    /// Never ran, because of another node.
    Skipped,
}

impl Phase {
    /// Whether nothing more happens without a request.
    pub fn is_terminal(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

/// Why a run or a node is not simply running or completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
pub enum Reason {
    /// The program exited with a status other than 0, or a signal ended it.
    ExitCode,
    /// The agent reported an error.
    AgentError,
    /// The provider refused the key.
    Unauthorized,
    /// A success criterion does not hold.
    CriteriaNotMet,
    /// The attempt ran out of time.
    Timeout,
    /// The agent made as many model calls as it may.
    TurnLimit,
    /// An urgent message ended the lead's round.
    Interrupted,
    /// An Agentiflow ended short of its goals and its coverage, or a Pipeline's node was cancelled.
    Incomplete,
    /// The attempt printed more than a run keeps.
    OutputTooLarge,
    /// The list for a run-time fan-out could not be made.
    FanoutFailed,
    /// A gate waits for a person's answer.
    AwaitingApproval,
    /// Someone said no at a gate.
    Rejected,
    /// The prompt could not be rendered.
    TemplateError,
    /// The edits that the node was to start from cannot be merged.
    EditConflict,
    /// The program could not be started.
    LaunchFailed,
    /// The attempt's worker is gone.
    Lost,
    /// Someone asked for a stop.
    Stopped,
    /// A newer run took its place, or its pull request was closed.
    Superseded,
    /// The trigger has not fired yet.
    Idle,
    /// The trigger cannot work.
    TriggerFailed,
    /// A cap was reached. Raising it continues the run.
    BudgetExhausted,
    /// Only for the condition of this name: 80% of the namespace's budget is spent.
    BudgetLow,
    /// A cap could not be enforced on some node, so nothing was started.
    BudgetUnenforceable,
    /// A node of the run failed.
    NodeFailed,
    /// The optimizer gave no edit that could be taken.
    OptimizerFailed,
    /// The spec cannot run.
    InvalidSpec,
    /// An object that the spec names does not exist.
    MissingReference,
    /// The run has no worker.
    WorkerUnavailable,
    /// The run waits for its turn under the administrator's limit on concurrent runs.
    Queued,
    /// `suspend` holds the run.
    Suspended,
    /// Files that unfinished nodes may rely on went with a worker.
    WorkspaceLost,
    /// The run's journal is gone or damaged.
    StateLost,
    /// The run's journal cannot be written.
    StorageFailed,
    /// The Pipeline is a workflow for others to start, and has no run of its own.
    Template,
}

/// The conditions that a status carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum ConditionType {
    /// The run completed.
    Ready,
    /// The run is under way.
    Reconciling,
    /// Nothing more happens until someone acts.
    Stalled,
    /// The run ended, in any way.
    Finished,
    /// 80% of the namespace's budget is spent. It is absent otherwise.
    BudgetLow,
}

/// How many nodes are in each phase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    /// All of them.
    pub total: u32,
    /// Not started.
    pub pending: u32,
    /// At work.
    pub running: u32,
    /// Ended well.
    pub completed: u32,
    /// Ended badly.
    pub failed: u32,
    /// Never ran, because of another node.
    pub skipped: u32,
    /// Stopped by request.
    pub cancelled: u32,
}

impl Counts {
    /// Counts one more node.
    pub fn add(&mut self, phase: Phase) {
        self.total += 1;
        *match phase {
            Phase::Pending => &mut self.pending,
            Phase::Running => &mut self.running,
            Phase::Completed => &mut self.completed,
            Phase::Failed => &mut self.failed,
            Phase::Cancelled => &mut self.cancelled,
            Phase::Skipped => &mut self.skipped,
        } += 1;
    }
}
