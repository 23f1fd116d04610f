//! Makes and removes the machines of `ec2` and `ecs` targets, and writes the scripts that they run.

mod account;
mod credentials;
mod ec2;
mod ecs;
mod error;
mod fargate;
mod firewall;
mod images;
mod keeping;
mod machine;
mod names;
mod partition;
mod plan;
mod query;
mod registry;
pub mod scripts;
#[cfg(test)]
mod tests;

pub use account::{Account, Polling};
pub use credentials::{SECRET_KEYS, Variables};
pub use error::Error;
pub use machine::{Machine, State, Witness};
pub use names::Names;
pub use plan::{Instance, Plan, Site, Task, Wishes};
pub use registry::Repository;
