//! The pure planner: expansion, prompts, readiness and budget arithmetic. It touches no file, clock or process.

mod budget;
mod graph;
mod lazy;
mod progress;
mod prompt;

pub use budget::{Account, Bound, Cap, Fit, cost, undercuts};
pub use graph::{
    Current, Declaration, Expansion, Expansions, Graft, Graph, MAX_NODES, NodeIx, Part, Role, members_for,
    operand,
};
pub use progress::{Event, Forest, NodeStatus, Progress, Tally, Verdict};
pub use prompt::{Artifact, MAX_VALUE_BYTES, Results, Scope, Text, early_reads, expanded, preview, render};
