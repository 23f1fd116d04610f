//! Local mode: the file store, the host process, and workers as processes.

mod api;
mod caller;
mod client;
mod entry;
mod home;
mod host;
mod init;
mod launcher;
mod limits;
mod listing;
mod merge;
mod socket;
mod store;
mod webhooks;
mod worker;

pub use client::{Client, LOG_FORMAT};
pub use home::Home;
pub use host::{HostInfo, run_host};
pub use init::run_init;
pub use launcher::refusals;
pub use limits::serve_metrics;
pub use worker::{run_keeper, run_worker};

/// This very program, even when an upgrade has replaced its file.
fn own_program() -> std::process::Command {
    use std::os::unix::process::CommandExt;
    let path = std::env::current_exe().ok().filter(|path| path.exists());
    let mut command = std::process::Command::new(path.as_deref().unwrap_or("/proc/self/exe".as_ref()));
    command.arg0(path.as_deref().unwrap_or("agentflow".as_ref()));
    command
}
