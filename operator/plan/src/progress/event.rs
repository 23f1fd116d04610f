//! What the planner is told.

use jiff::Timestamp;

use super::NodeStatus;
use crate::NodeIx;

/// Something that happened in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// An attempt was sent off.
    Launched(NodeIx),
    /// The node's attempt ended.
    Finished(NodeIx, Verdict, Timestamp),
    /// Someone cancelled one node.
    Cancel(NodeIx),
    /// The node's `when` does not hold.
    Omit(NodeIx),
    /// A periodic node has cancelled this member of its group.
    Dismiss(NodeIx),
    /// A periodic node wants this member to run once more.
    Rerun(NodeIx),
    /// Someone cancelled the run.
    Stop,
    /// The run ends with nothing at work, although not every node has had its turn.
    Abandon,
    /// The run's budget lets nothing more start.
    Starve,
    /// The run's budget lets things start again.
    Refund,
    /// A node that a budget has stopped, if this is one, may go on.
    Fund(NodeIx),
    /// An Agentiflow's envelope says where its lead stands.
    Put(NodeIx, NodeStatus),
    /// The pipeline that has called this one has failed fast.
    GiveUp,
    /// Someone asked an ended run to do again what did not complete, and what had to do without it.
    Retry,
    /// The same as journals of release 0.1.0 mean it: what has completed stays.
    RetryUnfinished,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Well.
    Succeeded,
    /// Well, and the next tick is due at this time.
    Ticked(Timestamp),
    /// Badly.
    Failed,
    /// Badly, and another attempt would end the same way.
    Hopeless,
    /// A budget ended it.
    Unfunded,
    /// By request.
    Cancelled,
}
