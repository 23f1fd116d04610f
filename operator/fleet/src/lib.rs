//! A fleet's rounds, children and tools. It is a fold of a run's journal, with no I/O and no clock.

mod changes;
mod digest;
mod envelope;
mod event;
mod generated;
mod identity;
mod state;
mod status;
#[cfg(test)]
mod tests;
mod tools;
mod usage;

pub use envelope::{Decision, Situation};
pub use event::{ChildKind, ChildStatus, Dispatch, Event, RoundOutcome};
pub use generated::{Generated, listed};
pub use identity::{Identity, caller, script_name};
pub use state::{Child, Fleet, Round};
pub use tools::{ChildResult, Context, Reply, Wait, lifted};
pub use usage::Used;
