//! What runs in a container: its first process, then the image's entrypoint if it has one, then the guest.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use futures::{StreamExt, stream};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, FdFlags};
use rustix::process::{DumpableBehavior, Signal, geteuid, set_dumpable_behavior};
use serde::{Deserialize, Serialize};
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{JoinSet, spawn_blocking};

use crate::guest::installed_program;
use crate::processes::{kill_descendants, signal_attempts};

/// The container's status when the guest could not start, as with `docker run`.
pub const CONTAINER_UNSTARTED: u8 = 125;
const STOP_SIGNALS: [Signal; 6] =
    [Signal::TERM, Signal::INT, Signal::QUIT, Signal::HUP, Signal::USR1, Signal::USR2];
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Comes first on the stream, because `docker inspect` would show it anywhere else.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Setup {
    pub(super) entrypoint: Vec<String>,
    /// The node's, for the entrypoint.
    pub(super) env: BTreeMap<String, OsString>,
    pub(super) app_dir: String,
    pub(super) runtime_dir: PathBuf,
    pub(super) files_dir: PathBuf,
    /// What each mount must turn out to be.
    pub(super) inodes: Vec<(PathBuf, u64)>,
    /// Whether a log driver records stdout, so that the guest must not answer there.
    pub(super) is_logged: bool,
}

impl Setup {
    pub(super) fn encode(&self) -> io::Result<Vec<u8>> {
        let json = serde_json::to_vec(self)?;
        Ok([&(json.len() as u64).to_be_bytes()[..], &json].concat())
    }

    /// Reads no byte more, since the rest is the guest's.
    fn read(mut stream: &File) -> io::Result<Self> {
        let (mut len, mut json) = ([0; 8], Vec::new());
        stream.read_exact(&mut len)?;
        stream.take(u64::from_be_bytes(len)).read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }

    fn check_mounts(&self) -> io::Result<()> {
        let differs = |(path, inode): &&(PathBuf, u64)| path.metadata().is_ok_and(|it| it.ino() != *inode);
        let Some((path, _)) = self.inodes.iter().find(differs) else { return Ok(()) };
        Err(io::Error::other(format!(
            "{} is not what the worker shared: it was replaced, or the engine does not see the worker's files",
            path.display()
        )))
    }

    /// The entrypoint gets no stdin and prints to stderr, so that it cannot disturb the stream.
    fn command(&self, stream: [RawFd; 2]) -> Command {
        let program = installed_program(&self.app_dir);
        let mut words = self.entrypoint.iter().chain(&program);
        let mut command = Command::new(words.next().unwrap_or(&program[0]));
        command.args(words).args(["container", "guest"]).args(stream.map(|fd| fd.to_string()));
        let path = std::env::var("PATH").unwrap_or_else(|_| USUAL_PATH.into());
        command
            .arg(&self.runtime_dir)
            .arg(&self.files_dir)
            .env("PATH", format!("{path}:{}/bin", self.app_dir));
        command.envs(&self.env).stdin(Stdio::null()).stdout(io::stderr());
        command
    }
}

/// A container's first process. It ends all others when its stdin closes, and returns the status to exit with.
pub async fn run_container_init() -> io::Result<u8> {
    // Or a command could write into the stream through /proc, as `>/proc/1/fd/1` does.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let stopped = pass_signals_on()?;
    let input = File::from(rustix::io::dup(io::stdin())?);
    let setup = Setup::read(&input)?;
    setup.check_mounts()?;
    check_workspace()?;
    let mut echo = JoinSet::new();
    let output = if setup.is_logged {
        let (output, pass_on) = super::log::divert(&setup.runtime_dir)?;
        echo.spawn(pass_on);
        output
    } else {
        rustix::io::dup(io::stdout())?
    };
    let mut command = setup.command([input.as_raw_fd(), output.as_raw_fd()]);
    let name = command.get_program().display().to_string();
    let end_all = async {
        tokio::select! {
            () = stopped => {}
            _ = spawn_blocking(await_hang_up) => {}
        }
        loop {
            kill_descendants();
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let status = tokio::select! {
        status = spawn_blocking(move || crate::keep(&mut command)) => status?,
        never = end_all => never,
    };
    drop(output);
    echo.join_next().await;
    empty_if_foreign(&setup.runtime_dir);
    let status = status.map_err(|error| io::Error::other(format!("cannot start `{name}`: {error}")))?;
    Ok(crate::exit_code(status))
}

/// Gives the engine's signals to the node's processes, until one comes while there are none.
fn pass_signals_on() -> io::Result<impl Future<Output = ()>> {
    let listen = |kind: Signal| {
        let mut heard = signal(SignalKind::from_raw(kind.as_raw()))?;
        Ok(stream::poll_fn(move |context| heard.poll_recv(context)).map(move |()| kind))
    };
    let mut signals =
        stream::select_all(STOP_SIGNALS.into_iter().map(listen).collect::<io::Result<Vec<_>>>()?);
    Ok(async move { while signals.next().await.is_some_and(signal_attempts) {} })
}

/// Otherwise the node's program would seem to be what is forbidden.
fn check_workspace() -> io::Result<()> {
    fs::metadata(".").map(drop).map_err(|error| {
        let user = geteuid().as_raw();
        io::Error::other(format!("user {user} cannot enter the workspace: {error}; try `user: host`"))
    })
}

fn await_hang_up() {
    while poll(&mut [PollFd::new(&io::stdin(), PollFlags::RDHUP)], None) == Err(Errno::INTR) {}
}

/// The worker may be unable to remove what another user has written, and this saves it a sweeper.
fn empty_if_foreign(dir: &Path) {
    if dir.metadata().is_ok_and(|it| it.uid() != geteuid().as_raw()) {
        super::empty_directory(dir);
    }
}

/// The guest, on the two descriptors that [`run_container_init`] has handed down.
pub async fn run_container_guest(stream: [RawFd; 2], scratch: PathBuf, files_dir: PathBuf) -> io::Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let [input, output] = stream.map(inherited);
    let io = tokio::io::join(
        pipe::Receiver::from_owned_fd_unchecked(input?)?,
        pipe::Sender::from_owned_fd_unchecked(output?)?,
    );
    crate::serve_guest(io, scratch, files_dir).await
}

fn inherited(number: RawFd) -> io::Result<OwnedFd> {
    // Whatever this process has opened itself is closed on exec.
    let flags = fs::read_to_string(format!("/proc/self/fdinfo/{number}")).ok().and_then(|info| {
        u32::from_str_radix(info.lines().find_map(|line| line.strip_prefix("flags:"))?.trim(), 8).ok()
    });
    if flags.is_none_or(|flags| flags & rustix::fs::OFlags::CLOEXEC.bits() != 0) {
        return Err(io::Error::other(
            "the entrypoint closed the worker's stream; `entrypoint: none` leaves it out",
        ));
    }
    #[expect(unsafe_code, reason = "there is no safe way to take an inherited descriptor")]
    // SAFETY: it is open, and nothing else in this process owns it.
    let fd = unsafe { OwnedFd::from_raw_fd(number) };
    rustix::io::fcntl_setfd(&fd, FdFlags::CLOEXEC)?;
    rustix::io::ioctl_fionbio(&fd, true)?;
    Ok(fd)
}

#[cfg(test)]
mod tests {
    use std::io::{Seek, Write};

    use super::*;

    #[test]
    fn a_setup_leaves_the_rest_of_the_stream_and_notices_a_mount_of_something_else() {
        let (dir, mut stream) = (tempfile::tempdir().unwrap(), tempfile::tempfile().unwrap());
        let mut sent = Setup::default();
        sent.inodes.push((dir.path().into(), dir.path().metadata().unwrap().ino()));
        stream.write_all(&[&sent.encode().unwrap()[..], b"rest"].concat()).unwrap();
        stream.rewind().unwrap();
        let mut setup = Setup::read(&stream).unwrap();
        assert_eq!(io::read_to_string(stream).unwrap(), "rest");
        setup.check_mounts().unwrap();
        setup.inodes[0].1 += 1;
        assert!(setup.check_mounts().unwrap_err().to_string().contains("not what the worker shared"));
    }
}
