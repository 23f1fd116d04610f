//! The operations that steer a run.

use std::collections::BTreeMap;
use std::io;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::operation::At;

/// What a [`Desk`](super::Desk) is asked to do with an object.
#[derive(Debug)]
#[expect(missing_docs, reason = "each is described by its type")]
pub enum Action {
    Stop(Stop),
    Retry,
    Rerun(Rerun),
    Approve(Approve),
    Say(Say),
}

/// Stops a run or one of its nodes, and returns when it has ended. An Agentiflow finishes its round first.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    /// Whether to kill the run's programs at once.
    #[serde(default)]
    pub now: bool,
    /// A node or a child of the latest run to stop, instead of the whole.
    pub node: Option<String>,
}

/// Continues the latest run from what did not complete.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Retry {}

/// Starts a new run of an object. Follow it with `wait`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rerun {
    /// Whether nodes with `cache` run anyway.
    #[serde(default)]
    pub no_cache: bool,
    /// Values for `spec.inputs`, for this run alone.
    #[serde(default)]
    pub inputs: BTreeMap<String, serde_json::Value>,
}

/// Answers an approval gate.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Approve {
    /// The gate, unless only one waits.
    pub node: Option<String>,
    /// Whether to fail the gate instead.
    #[serde(default)]
    pub reject: bool,
    /// Why.
    pub comment: Option<String>,
}

/// Sends a message into a running Agentiflow, and says who got it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Say {
    /// The text.
    pub body: String,
    /// An address, `role:AGENT` or `broadcast`, instead of `lead`.
    pub to: Option<String>,
    /// Whether it ends the lead's round early.
    #[serde(default)]
    pub urgent: bool,
}

impl From<Stop> for Action {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

impl From<Retry> for Action {
    fn from(_: Retry) -> Self {
        Self::Retry
    }
}

impl From<Rerun> for Action {
    fn from(rerun: Rerun) -> Self {
        Self::Rerun(rerun)
    }
}

impl From<Approve> for Action {
    fn from(approve: Approve) -> Self {
        Self::Approve(approve)
    }
}

impl From<Say> for Action {
    fn from(say: Say) -> Self {
        Self::Say(say)
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Done {
    /// What came of it, for people.
    message: String,
}

pub(super) async fn act<A: Into<Action>>(at: &At<'_>, action: A) -> io::Result<Done> {
    let key = at.object().await?.key();
    Ok(Done { message: at.desk.act(&key, action.into()).await? })
}
