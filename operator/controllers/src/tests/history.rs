//! What the world around a controller has seen of it, and has done to it.

use std::fmt;

use agentflow_crds::{Key, Status};
use agentflow_link::{AttemptId, Launch};
use serde_json::{Value, json};

#[derive(Debug)]
pub(super) enum Seen {
    /// The controller has died, and perhaps its machine.
    Crash,
    /// A line of this run's journal has become durable.
    Journal(String, Value),
    /// The same for its ledger.
    Ledger(String, Value),
    /// The user has done something to the object with this UID.
    Wished(String, Wish),
    /// The store has taken a status for it.
    Status(String, Box<Status>),
    /// The store has let it go, perhaps with leftovers.
    Released(String, Option<String>),
    /// The store was asked for `key`.
    Read { owner: Key, key: Key },
    /// At the worker of this run with this number.
    Worker(String, u32, Deed),
    /// The provider has got a call of this run.
    Billed(String, Bill),
}

#[derive(Debug, PartialEq)]
pub(super) enum Wish {
    /// The edition of the work, which counts from 0.
    Edit(u32),
    Rerun,
    Retry,
    Stop,
    Budget(Value),
    Suspend(bool),
    Delete,
    DeleteUnit,
    /// With this annotation.
    Approve(String),
    Reject,
}

#[derive(Debug)]
pub(super) enum Deed {
    Born,
    /// With its prompt.
    Started(Box<Launch>, String),
    /// With its output, if it has succeeded.
    Ended(AttemptId, Option<String>),
    Acknowledged(AttemptId),
    /// This node has called a tool, under this number.
    Asked(String, u64, &'static str, Value),
    /// The call with this number has succeeded.
    Answered(u64, Value),
    /// Part of the gateway's reply.
    Told(String),
    Died,
}

#[derive(Debug)]
pub(super) struct Bill {
    pub(super) node: String,
    /// Whose key came with the call.
    pub(super) namespace: Option<&'static str>,
    pub(super) tokens: u64,
    pub(super) nanodollars: u64,
}

impl fmt::Display for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Journal(run, line) | Self::Ledger(run, line) => write!(f, "{run}: {line}"),
            Self::Status(uid, status) => {
                write!(f, "{uid} shows {}", json!(Status { conditions: Vec::new(), ..*status.clone() }))
            }
            Self::Worker(run, number, Deed::Started(launch, prompt)) => {
                write!(f, "{run}-w{number}: Started({:?}, {prompt:?})", launch.id)
            }
            Self::Worker(run, number, deed) => write!(f, "{run}-w{number}: {deed:?}"),
            _ => write!(f, "{self:?}"),
        }
    }
}
