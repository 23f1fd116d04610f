//! Runs attempts through executors, and holds their results until the hub has them.

mod attempt;
mod aws;
mod builtin;
mod calls;
mod checkout;
mod confine;
mod copies;
mod corrections;
mod criteria;
mod deadline;
mod docker;
mod edits;
mod files;
mod fleet;
mod guest;
mod host;
mod keeper;
mod local;
mod model;
mod port;
mod probe;
mod processes;
mod proxy;
mod remote;
mod report;
mod scratchboard;
mod session;
mod skills;
mod sources;
mod spool;
mod turns;
#[cfg(target_os = "linux")]
mod vm;

pub use aws::{has_machines, keep_unended_machines, machine_faults, remove_machines_of};
pub use checkout::{ask_git, checkout, mounted_keys};
pub use docker::{
    CONTAINER_UNSTARTED, DEFAULT_IMAGE, DockerAccess, Exposure, WORKER_LABEL, empty_directory, probe_docker,
    probe_network, remove_containers_of, remove_orphans, run_container_guest, run_container_init,
};
pub use guest::{install_git, install_program, serve_guest};
pub use host::{Permission, Pod, disarm_repositories};
pub use keeper::{exit_code, keep, reap_until};
pub use local::find_program;
pub use probe::can_confine;
pub use processes::{WORKER_VARIABLE, kill_descendants, kill_remains_of, raise_file_limit};
pub use remote::{probe_ssh, run_remote_keeper, run_remote_worker};
pub use session::{Config, Dial, serve};
#[cfg(target_os = "linux")]
pub use vm::{Conversion, become_vm_user, has_network_device, offer_kvm, run_vm_guest, run_vm_init};

/// Where a worker may be given [`Config::token`]. Nodes do not inherit it.
pub const TOKEN_VARIABLE: &str = "AGENTFLOW_LINK_TOKEN";
