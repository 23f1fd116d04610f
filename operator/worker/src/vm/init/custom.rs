//! An `initPath`: a program of the image that starts as root, and runs the guest as its arguments.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::mount::{MountFlags, mount};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::guest::installed_program;
use crate::vm::context::Context;
use crate::vm::protocol::{Setup, User};

/// With the arguments that give up root and run the guest.
pub(super) fn command(init: &str, setup: &Setup) -> Command {
    let (mut command, User { uid, gid }) = (Command::new(init), setup.user);
    command.args(installed_program(&setup.app_dir)).args(["vm", "become"]);
    command.args([uid, gid].map(|id| id.to_string())).arg("--").args(&setup.command);
    command
}

/// Starts it as process 1 of all that follows. We stay outside, to finish the machine's writes however it ends.
#[expect(unsafe_code, reason = "a namespace of processes is entered only by a new child")]
pub(super) fn spawn(mut command: Command) -> io::Result<Child> {
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    let action = format!("start `initPath`, {}", command.get_program().display());
    // SAFETY: the child makes one system call, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(mount(c"proc", c"/proc", c"proc", flags, c"")?)) };
    // A thread that has unshared can start no other.
    let starter = std::thread::spawn(move || {
        // SAFETY: it keeps sharing its descriptors.
        unsafe { unshare_unsafe(UnshareFlags::NEWPID) }?;
        command.spawn()
    });
    starter.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into())).cannot(action)
}

/// Gives up root and runs `words`. It returns only if that fails.
pub fn become_vm_user(uid: u32, gid: u32, words: &[String]) -> io::Error {
    let Some((program, arguments)) = words.split_first() else { return io::ErrorKind::InvalidInput.into() };
    Command::new(program).args(arguments).uid(uid).gid(gid).exec()
}
