//! A machine's first process: it sets the machine up, runs the guest without privilege, reaps, and powers off.

mod accounts;
mod custom;
mod dhcp;
mod mounts;
mod network;

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{fs, io};

use rustix::process::{DumpableBehavior, Pid, Signal, getpid, kill_process_group, set_dumpable_behavior};
use rustix::system::{RebootCommand, reboot, sethostname};
use tokio_vsock::{VMADDR_CID_HOST, VsockAddr, VsockStream};

pub use self::custom::become_vm_user;
use super::context::Context;
use super::protocol::{self, IMAGE_ENVIRONMENT, Setup};

const HOST_NAME: &str = "agentflow";
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Serves the worker that listens on this vsock port. It returns only if the machine cannot be powered off.
pub async fn run_vm_init(port: u32) -> io::Result<()> {
    // A container's first process has that id too, but the root of neither it nor a host is an initramfs.
    if !getpid().is_init() || fs::exists("/proc/self")? {
        return Err(io::Error::other("only a VM's kernel runs this command"));
    }
    if let Err(error) = serve(port).await {
        tracing::error!("{error}");
        drain_console();
    }
    Ok(reboot(RebootCommand::PowerOff)?)
}

/// The guest, on the stream that [`run_vm_init`] has given it as stdin.
pub async fn run_vm_guest(scratch: PathBuf, files_dir: PathBuf) -> io::Result<()> {
    let stream = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(fs::File::open("/dev/null")?)?;
    // Or its commands could read its memory.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    crate::serve_guest(VsockStream::new(stream.into())?, scratch, files_dir).await
}

async fn serve(port: u32) -> io::Result<()> {
    let mut stream = VsockStream::connect(VsockAddr::new(VMADDR_CID_HOST, port))
        .await
        .cannot("use vsock, which the kernel must have built in or find in `initramfs`")?;
    let (mut guest, has_init) = protocol::obey(&mut stream, set_up).await?;
    let stream = OwnedFd::from(stream);
    guest.stdin(stream.try_clone()?);
    // The command is not kept, or its copy would hold the stream open.
    let guest = if has_init { custom::spawn(guest)? } else { { guest }.spawn().cannot("start the guest")? };
    let status = tokio::task::spawn_blocking(move || crate::reap_until(Pid::from_child(&guest))).await??;
    if !status.success() {
        tracing::error!("the guest ended with {status}");
        drain_console();
    }
    // For process 1, this group stands for every other process.
    _ = kill_process_group(Pid::INIT, Signal::KILL);
    rustix::fs::sync();
    // The worker can then end the machine at once.
    _ = rustix::io::write(stream, &[protocol::SYNCED]);
    Ok(())
}

/// The console is slower than the machine's end.
fn drain_console() {
    _ = rustix::termios::tcdrain(io::stderr());
}

/// Returns what to start, and whether that is an init of the image.
async fn set_up(setup: Setup) -> io::Result<(Command, bool)> {
    sethostname(HOST_NAME.as_bytes())?;
    mounts::enter_root()?;
    let name_servers = network::configure(setup.network.as_ref()).await?;
    let name = accounts::register(&setup, &name_servers).cannot("write in /etc")?;
    mounts::share_and_seal(&setup)?;
    crate::raise_file_limit();
    rustix::thread::set_no_new_privs(true)?;
    for (field, path) in [("initPath", &setup.init), ("nssWrapperPath", &setup.nss_wrapper)] {
        path.iter()
            .try_for_each(|it| fs::metadata(it).map(drop).cannot(format_args!("find `{field}`, {it}")))?;
    }
    Ok((guest(&setup, &name)?, setup.init.is_some()))
}

/// The node's variables reach the guest over the link, when it has long given up root.
fn guest(setup: &Setup, name: &str) -> io::Result<Command> {
    let (program, arguments) = setup.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let of_image: Vec<String> = match fs::read(IMAGE_ENVIRONMENT) {
        Ok(json) => serde_json::from_slice(&json).cannot(format_args!("read {IMAGE_ENVIRONMENT}"))?,
        Err(_) => Vec::new(),
    };
    let mut command = Command::new(program);
    command.args(arguments).uid(setup.user.uid).gid(setup.user.gid);
    let mut command = setup.init.as_ref().map_or(command, |init| custom::command(init, setup));
    command.env_clear();
    let of_image: BTreeMap<_, _> = of_image.iter().filter_map(|entry| entry.split_once('=')).collect();
    let path = format!("{}:{}/bin", of_image.get("PATH").unwrap_or(&PATH), setup.app_dir);
    command.envs(of_image).env("PATH", path);
    command.envs([("HOME", &*setup.home), ("USER", name), ("LOGNAME", name)]);
    Ok(command)
}
