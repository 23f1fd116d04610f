//! Reconcilers for Pipelines, Units and Agentiflows, over any store and any kind of worker.

mod admission;
mod aftermath;
mod clock;
mod controller;
mod creation;
mod dispatch;
mod drive;
mod findings;
mod history;
mod launcher;
mod lifetime;
mod machines;
mod posting;
mod reconcile;
mod references;
mod reviewed;
mod status;
mod store;
#[cfg(test)]
mod tests;
mod triggered;
mod unattended;
mod units;
mod workflows;

pub use admission::{budgets_within, forbidden_providers, graph_of, in_parts, sample_launch};
pub use agentflow_hub::machine::{blocking, briefly};
pub use controller::Controller;
pub use launcher::{Launcher, News, Order, Workspaces};
pub use posting::{Outboxes, forbidden_recipients};
pub use status::unreadable;
pub use store::{Change, Store};
pub use units::Units;
pub use workflows::Piece;
