//! Making what a VM boots from, and the roles that this program has inside and beside one.

use std::io::Write;
use std::path::PathBuf;

use agentflow_worker::Conversion;
use anyhow::Result;
use clap::{Args, Subcommand};

use crate::exit::Ended;
use crate::terminal::stdout;

#[derive(Args)]
pub(crate) struct Rootfs {
    /// An archive of `docker save` or `docker export`, or the name of an image that the engine has
    image: PathBuf,
    /// A new directory for the result
    #[arg(value_name = "DIR")]
    output: PathBuf,
    /// The kernel's /lib/modules/RELEASE, to make an initramfs from [default: the image's, if it has any]
    #[arg(long, value_name = "DIR")]
    modules: Option<PathBuf>,
    /// The program that saves a named image
    #[arg(long, value_name = "PROGRAM", default_value = "docker")]
    engine: String,
}

#[derive(Subcommand)]
pub(crate) enum Role {
    Offer,
    Init { port: u32 },
    Become { uid: u32, gid: u32, words: Vec<String> },
    Guest { scratch: PathBuf, files_dir: PathBuf },
}

/// Prints the fields of a target that uses the result.
pub(crate) fn rootfs(Rootfs { image, output, modules, engine }: Rootfs) -> Result<Ended> {
    let mut out = stdout();
    for (field, path) in (Conversion { image, engine, modules, output }).run()? {
        writeln!(out, "{field}: {}", serde_json::json!(path.to_string_lossy()))?;
    }
    out.flush()?;
    Ok(Ended::Well)
}

pub(crate) async fn play(role: Role) -> Result<Ended> {
    crate::start_logging();
    match role {
        Role::Offer => match agentflow_worker::offer_kvm().await {},
        Role::Init { port } => agentflow_worker::run_vm_init(port).await?,
        Role::Become { uid, gid, words } => {
            return Err(agentflow_worker::become_vm_user(uid, gid, &words).into());
        }
        Role::Guest { scratch, files_dir } => agentflow_worker::run_vm_guest(scratch, files_dir).await?,
    }
    Ok(Ended::Well)
}
