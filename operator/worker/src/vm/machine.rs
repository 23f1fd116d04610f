//! One running machine: a hypervisor, and a file server for each share.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{join_all, select_all};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::time::timeout;

use super::context::Context;
use super::initramfs::Initramfs;
use super::layout::{LINKED, OWN_DIR};
use super::plan::{BOOT, INITRAMFS, Plan};
use super::program::{Program, command};
use super::{ECHO, memory, protocol, set_id};
use crate::attempt::Attempt;
use crate::host::lay_covers;

const BOOT_PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/boot"));

/// Dropping it kills its programs, and a TAP that the hypervisor has created goes with that.
#[derive(Default)]
pub(super) struct Machine {
    hypervisor: Option<Program>,
    servers: Vec<Program>,
    /// The guest's stream once more, for after its relay has gone.
    stream: Option<std::os::unix::net::UnixStream>,
}

impl Machine {
    /// Returns the guest's stream. By then no socket has a name any more, so none can be left behind.
    pub(super) async fn boot(
        &mut self,
        plan: &Plan,
        memory: Option<File>,
        attempt: &Attempt,
        logs: &Path,
    ) -> io::Result<UnixStream> {
        let sockets = Sockets::new(&attempt.scratch).cannot("create a directory for sockets")?;
        for (index, server) in plan.servers.iter().enumerate() {
            let mut command = command(&plan.virtiofsd, &server.arguments);
            command.stdin(OwnedFd::from(sockets.listen(&server.socket)?));
            let covers = server.writable.as_ref().map(|dir| attempt.covers_in(dir));
            lay_covers(&mut command, &covers.unwrap_or_default(), plan.is_chrooted)?;
            // In a chroot, the server needs `openat2` to stay there.
            if let Some(share) = server.writable.as_ref().filter(|_| !plan.is_chrooted) {
                set_id::refuse(&mut command, share)?;
            }
            self.servers.push(Program::start(
                command,
                None,
                &logs.join(format!("virtiofsd-{index:03}.log")),
            )?);
        }
        let listener = sockets.listen(&plan.guest_socket)?;
        listener.set_nonblocking(true)?;
        let listener = tokio::net::UnixListener::from_std(listener)?;
        let file = File::create(sockets.dir.path().join(INITRAMFS))?;
        let (own, modules) = (plan.own.clone(), plan.initramfs.clone());
        tokio::task::spawn_blocking(move || write_initramfs(file, &own, modules.as_deref())).await??;
        let mut command = command(&plan.binary, &plan.arguments);
        command.current_dir(&sockets.dir);
        if let Some(file) = memory {
            memory::pass_on(file, &mut command);
        }
        let [console, vmm] = ["console", "vmm"].map(|it| logs.join(format!("cloud-hypervisor-{it}.log")));
        self.hypervisor = Some(Program::start(command, Some(&console), &vmm)?);
        let greet = async {
            let (mut stream, _) = listener.accept().await?;
            drop((listener, sockets));
            protocol::request(&mut stream, &plan.setup).await.map(|()| stream)
        };
        let stream = tokio::select! {
            biased;
            stream = greet => stream?.into_std()?,
            how = self.ended() => return Err(io::Error::other(how)),
        };
        self.stream = Some(stream.try_clone()?);
        UnixStream::from_std(stream)
    }

    /// Waits for any of its programs to exit, and says how that did. The file servers follow the hypervisor, and may
    /// be gone before it.
    pub(super) async fn ended(&mut self) -> String {
        let all = self.hypervisor.iter_mut().chain(&mut self.servers);
        let first = select_all(all.map(|it| it.ended().boxed())).await.0;
        let Some(hypervisor) = &mut self.hypervisor else { return first };
        match timeout(ECHO, hypervisor.ended()).await {
            Ok(how) => how,
            // A server ends well only when the hypervisor lets go of it, which that does to reboot.
            Err(_) if self.servers.iter_mut().any(Program::has_succeeded) => "it reset itself".into(),
            Err(_) => first,
        }
    }

    /// It has `patience` to finish its writes. Failing that, the hypervisor has `grace` to exit, unless `at_once` comes true.
    pub(super) async fn stop(self, patience: Duration, grace: Duration, at_once: impl Future<Output = bool>) {
        let Self { mut hypervisor, servers, stream } = self;
        if let Some(hypervisor) = &mut hypervisor {
            let wind_down = async {
                let finish = async {
                    // Before version 53, the hypervisor answers our hang-up itself. The machine then powers off.
                    if !hang_up(stream).await? {
                        hypervisor.ended().await;
                    }
                    io::Result::Ok(())
                };
                if !matches!(timeout(patience, finish).await, Ok(Ok(()))) {
                    hypervisor.ask_to_exit(grace).await;
                }
            };
            tokio::select! {
                () = wind_down => {}
                true = at_once => {}
            }
        }
        join_all(hypervisor.into_iter().chain(servers).map(Program::end)).await;
    }
}

/// Waits for the other end to hang up too. Returns whether the machine then holds nothing of worth.
async fn hang_up(stream: Option<std::os::unix::net::UnixStream>) -> io::Result<bool> {
    let mut stream = UnixStream::from_std(stream.ok_or(io::ErrorKind::NotConnected)?)?;
    stream.shutdown().await?;
    let (mut rest, mut last) = (Vec::with_capacity(4096), None);
    while stream.read_buf(&mut rest).await? > 0 {
        last = rest.drain(..).next_back();
    }
    Ok(last == Some(protocol::SYNCED))
}

pub(super) fn private_dir(parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("vm.").permissions(fs::Permissions::from_mode(0o700)).tempdir_in(parent)
}

/// A private directory, whose path may be longer than a socket's can be.
struct Sockets {
    dir: TempDir,
    handle: File,
}

impl Sockets {
    fn new(parent: &Path) -> io::Result<Self> {
        let dir = private_dir(parent)?;
        Ok(Self { handle: File::open(dir.path())?, dir })
    }

    fn listen(&self, name: &str) -> io::Result<UnixListener> {
        UnixListener::bind(format!("/proc/self/fd/{}/{name}", self.handle.as_raw_fd()))
            .cannot("create a socket")
    }
}

/// The first process is always this very program, so `modules` never goes out of date.
fn write_initramfs(file: File, program: &Path, modules: Option<&Path>) -> io::Result<()> {
    let mut initramfs = Initramfs::new(BufWriter::with_capacity(1 << 20, file));
    initramfs.add(BOOT.as_ref(), BOOT_PROGRAM.len() as u64, BOOT_PROGRAM)?;
    for file in fs::read_dir(program.join("lib"))? {
        let name = Path::new("lib").join(file?.file_name());
        if !LINKED.iter().any(|part| name.starts_with(part)) {
            initramfs.copy(&program.join(&name), &Path::new(OWN_DIR).join(name))?;
        }
    }
    let mut file = initramfs.finish()?.into_inner()?;
    modules
        .map_or(Ok(()), |it| io::copy(&mut File::open(it)?, &mut file).map(drop))
        .cannot("copy `initramfs`")
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[tokio::test]
    async fn the_end_of_its_stream_alone_does_not_say_that_a_machine_has_finished_its_writes() {
        for (last, is_synced) in [(b'}', false), (protocol::SYNCED, true)] {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
            ours.set_nonblocking(true).unwrap();
            { theirs }.write_all(&[b'{', last]).unwrap();
            assert_eq!(hang_up(Some(ours)).await.unwrap(), is_synced);
        }
    }
}
