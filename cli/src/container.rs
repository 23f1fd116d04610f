//! What runs inside a node's container.

use std::os::fd::RawFd;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;

use crate::block_on;
use crate::exit;

#[derive(Subcommand)]
pub(crate) enum Role {
    Init,
    Guest { input: RawFd, output: RawFd, scratch: PathBuf, files: PathBuf },
    Sweep { dir: PathBuf },
    Disarm { since: i64, dirs: Vec<PathBuf> },
}

pub(crate) fn execute(role: Role) -> ExitCode {
    let status = block_on(async {
        Ok(match role {
            Role::Init => agentflow_worker::run_container_init().await?,
            Role::Sweep { dir } => {
                agentflow_worker::empty_directory(&dir);
                0
            }
            Role::Disarm { since, dirs } => (!agentflow_worker::Exposure { dirs, since }.disarm()).into(),
            Role::Guest { input, output, scratch, files } => {
                agentflow_worker::run_container_guest([input, output], scratch, files).await.map(|()| 0)?
            }
        })
    });
    ExitCode::from(status.unwrap_or_else(|error| {
        exit::code(Err(error));
        agentflow_worker::CONTAINER_UNSTARTED
    }))
}
