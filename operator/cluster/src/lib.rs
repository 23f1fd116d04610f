//! Kubernetes: the `Store` on its API, workers as Pods, the operator process, and its client.

mod access;
mod api;
mod client;
mod connection;
mod events;
mod identity;
mod lease;
mod operator;
pub mod pod;
mod reaper;
mod spend;
mod store;
mod watch;
mod workers;

pub use client::Client;
pub use operator::{Settings, run_operator};
pub use reaper::run_reaper;
pub use workers::Executors;
