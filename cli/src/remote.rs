//! What runs on the machine of a remote target.

use std::path::PathBuf;

use clap::Subcommand;

use crate::block_on;
use crate::exit::Ended;

#[derive(Subcommand)]
pub(crate) enum Role {
    Keeper,
    Worker { scratch: PathBuf },
}

pub(crate) fn play(role: Role) -> anyhow::Result<Ended> {
    match role {
        Role::Keeper => agentflow_worker::run_remote_keeper()?,
        Role::Worker { scratch } => {
            block_on(async { Ok(agentflow_worker::run_remote_worker(scratch).await?) })?;
        }
    }
    Ok(Ended::Well)
}
