//! The lines of a journal. This is a stored format: later releases must read what is written here.

use agentflow_crds::flow::StopReason;
use agentflow_crds::{Billing, Budgets, Changes, InputValues, Origin, Phase, Reason, Request};
use agentflow_link::{Outcome, Urgency};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::blob::Blob;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) at: Timestamp,
    #[serde(flatten)]
    pub(crate) record: Record,
}

/// One thing that happened in a run.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Record {
    /// The run began, to answer `request` of the object called `name`.
    Created {
        name: String,
        #[serde(default)]
        namespace: String,
        request: Request,
        #[serde(default)]
        origin: Box<Origin>,
    },
    /// The run must wait for its turn, and its clock stands still.
    Queued,
    /// Its turn has come.
    Admitted,
    /// `suspend` holds a run that has calls, and their time stands still.
    Suspended,
    /// It no longer does.
    Resumed,
    /// A worker is about to be started, for any node or for the next attempt of `node` alone.
    Hired {
        worker: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        node: Option<String>,
    },
    /// A worker has dialled, so from here on it may have run something. The first `commit` pins the run.
    Joined {
        worker: u32,
        instance: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        commit: Option<String>,
    },
    /// A worker is confirmed gone.
    Retired { worker: u32, cause: String },
    /// A worker has listed the changed files that the run is limited to.
    Compared(Changes),
    /// A node is skipped, as its `when` does not hold.
    Omitted { node: String },
    /// The running attempt of a lister has found the values of its group's members.
    Listed { node: String, values: Vec<serde_json::Value> },
    /// The running attempt of a node starts its Pipeline, or continues the one that it last started.
    Called { node: String, inputs: InputValues, resumes: bool },
    /// An attempt is about to be sent.
    Launched(Launched),
    /// An attempt ended.
    Finished(Finished),
    /// An attempt could not begin. This stands for its launch too, so that no crash lets it run after all.
    Refused(Finished),
    /// Someone cancelled one node.
    Cancelled { node: String },
    /// Someone cancelled the run.
    Stopped { urgency: Urgency, request: Request },
    /// The budgets were edited. Raising one continues what it had stopped.
    Budgeted { budgets: Box<Budgets>, request: Request },
    /// The run's budget lets nothing more start. Without a `cap` that is reached, some cap cannot be kept.
    Exhausted {
        #[serde(skip_serializing_if = "Option::is_none")]
        cap: Option<StopReason>,
        message: String,
    },
    /// Something happened in an Agentiflow's fleet, perhaps as the end of a tool's `call`.
    Fleet {
        fleet: Box<agentflow_fleet::Event>,
        #[serde(skip_serializing_if = "Option::is_none")]
        call: Option<Box<Answered>>,
    },
    /// Something happened between the rounds of a Pipeline with an optimizer.
    Optimized { optimized: Box<agentflow_optimizer::Event> },
    /// Nothing more is at work, and the workers are let go.
    Ended(Ending),
    /// Its workers have gone, and this went wrong in ending their machines.
    Unended { fault: String },
    /// Someone asked the ended run to continue.
    Retried {
        request: Request,
        /// Whether what had to do without a node runs again too. Release 0.1.0 did not do that.
        #[serde(default)]
        followers: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Launched {
    pub(crate) node: String,
    pub(crate) attempt: u32,
    pub(crate) worker: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) billing: Option<Billing>,
    /// What a model or a person was asked.
    #[serde(default, skip_serializing_if = "Blob::is_empty")]
    pub(crate) prompt: Blob,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finished {
    pub(crate) node: String,
    pub(crate) attempt: u32,
    pub(crate) started_at: Timestamp,
    pub(crate) outcome: Outcome,
    /// It was taken from the cache, and never launched.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) cached: bool,
    #[serde(default, skip_serializing_if = "Blob::is_empty")]
    pub(crate) stdout: Blob,
    #[serde(default, skip_serializing_if = "Blob::is_empty")]
    pub(crate) stderr: Blob,
    #[serde(default, skip_serializing_if = "Blob::is_empty")]
    pub(crate) answer: Blob,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) steering: Option<Box<crate::steering::Steering>>,
    #[serde(default, skip_serializing_if = "Blob::is_empty")]
    pub(crate) diff: Blob,
    /// Its lines for the scratchboard.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) notes: String,
}

/// What a tool's call came to.
#[derive(Debug, Serialize, Deserialize)]
pub struct Answered {
    /// Whose running attempt made it.
    pub node: String,
    /// The number that its worker gave it.
    pub number: u64,
    /// What it is told.
    pub reply: agentflow_fleet::Reply,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// `Completed`, `Failed` or `Cancelled`.
    pub phase: Phase,
    /// Why it did not complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The same, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Ending {
    /// Starts a message that has a [`Record::Unended`] before its own words.
    pub const UNENDED: &str = "on AWS: ";

    pub(crate) fn add_unended(&mut self, fault: &str) {
        let own = self.message.take().map(|own| format!("; {own}")).unwrap_or_default();
        self.message = Some(format!("{}{fault}{own}", Self::UNENDED));
    }
}
