//! What runs on the other machine: a keeper, and a worker that serves each channel of its stdin and stdout.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agentflow_link::FILES_DIR;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use tokio::io::DuplexStream;
use tokio::net::unix::pipe;
use tokio::task::{JoinSet, spawn_blocking};

use super::install::MARK;
use super::{GREETING, channels, is_plain, sync};
use crate::guest::{installed_dir, installed_program};
use crate::local::{create_private_dir, expand_home};
use crate::port::Port;
use crate::session::Worker;
use crate::{Config, WORKER_VARIABLE, kill_remains_of};

const LOCK: &str = "lock";
/// A directory that is younger may be about to be locked.
const SETTLING: Duration = Duration::from_mins(1);
const UNUSED: Duration = Duration::from_hours(30 * 24);
/// How long channels may take to tidy up once the wire has ended.
const FAREWELL: Duration = Duration::from_secs(3);

/// What a channel is for.
#[derive(Clone, Copy, strum::Display, strum::EnumString)]
pub(super) enum Service {
    /// The link of one attempt.
    Attempt,
    /// Takes files.
    Files,
    /// Ends the worker whose id follows, and closes when that is done.
    End,
}

/// The same as in `install.sh`.
fn cache_dir() -> PathBuf {
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    named.unwrap_or_else(|| expand_home("~/.cache")).join("agentflow")
}

/// Runs the worker as its child, and leaves none of its processes and scratch files.
pub fn run_remote_keeper() -> io::Result<()> {
    // Or a command could write into the wire through /proc.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let workers = Some(cache_dir().join("workers")).filter(|dir| dir.to_str().is_some_and(is_plain));
    let workers = workers.filter(|dir| create_private_dir(dir).is_ok());
    let mut private = tempfile::Builder::new();
    private.prefix("agentflow-").rand_bytes(12).permissions(fs::Permissions::from_mode(0o700));
    let scratch = private.tempdir_in(workers.as_deref().unwrap_or("/tmp".as_ref()))?;
    let lock = File::create(scratch.path().join(LOCK))?;
    _ = lock.try_lock();
    let mut worker = own_command()?;
    worker.args(["remote", "worker"]).arg(scratch.path());
    worker.env(WORKER_VARIABLE, scratch.path().file_name().unwrap_or_default());
    // Or each bash would take itself for the one that sshd started, and read .bashrc again.
    worker.env("SHLVL", "1");
    std::thread::spawn(move || tidy(workers.as_deref()));
    let status = crate::keep(&mut worker)?;
    status
        .success()
        .then_some(())
        .ok_or_else(|| io::Error::other(format!("the worker there ended with {status}")))
}

fn own_command() -> io::Result<Command> {
    let Some(dir) = installed_dir() else { return std::env::current_exe().map(Command::new) };
    let dir = dir.to_string_lossy();
    let [loader, arguments @ ..] = installed_program(&dir);
    let path = std::env::var("PATH").unwrap_or_else(|_| "/usr/local/bin:/usr/bin:/bin".into());
    let mut command = Command::new(loader);
    command.args(arguments).env("PATH", format!("{path}:{dir}/bin"));
    Ok(command)
}

/// Removes what keepers that were killed have left, and the programs that none has run for long.
fn tidy(workers: Option<&Path>) {
    let older_than = |dir: &Path, limit| {
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        entries.filter(move |entry| age(entry).is_some_and(|age| age > limit)).map(|entry| entry.path())
    };
    if let Some(own) = installed_dir() {
        _ = File::open(own).and_then(|dir| dir.set_modified(SystemTime::now()));
    }
    let is_left = |dir: &PathBuf| File::create(dir.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok());
    let left = workers.into_iter().flat_map(|dir| older_than(dir, SETTLING)).filter(is_left);
    for dir in left.chain(older_than(&cache_dir().join("programs"), UNUSED)) {
        _ = fs::remove_dir_all(dir);
    }
}

/// Serves its stdin and stdout until they end or fall silent.
pub async fn run_remote_worker(scratch: PathBuf) -> io::Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    writeln!(io::stdout(), "\n{MARK}{GREETING}{}", scratch.display())?;
    let [input, output] = [io::stdin().as_fd(), io::stdout().as_fd()].map(|fd| {
        rustix::io::ioctl_fionbio(fd, true)?;
        fd.try_clone_to_owned()
    });
    let wire = tokio::io::join(
        pipe::Receiver::from_owned_fd_unchecked(input?)?,
        pipe::Sender::from_owned_fd_unchecked(output?)?,
    );
    let id = scratch.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (server, mut tasks) = (Arc::new(Server { id, scratch, port: Arc::default() }), JoinSet::new());
    let accepting = channels::accept(wire, |name, channel| {
        while tasks.try_join_next().is_some() {}
        tasks.spawn(server.clone().serve(name.into(), channel));
    });
    let ended = accepting.await;
    _ = tokio::time::timeout(FAREWELL, tasks.join_all()).await;
    // The keeper does both too, unless it was killed.
    server.end(&server.id);
    ended
}

struct Server {
    id: String,
    scratch: PathBuf,
    port: Arc<Port>,
}

impl Server {
    async fn serve(self: Arc<Self>, name: String, channel: DuplexStream) {
        let (service, argument) = name.split_once('/').unwrap_or((&name, ""));
        match service.parse() {
            Ok(Service::Attempt) => self.attempt(channel).await,
            Ok(Service::Files) => {
                _ = spawn_blocking(|| sync::receive(channel, &cache_dir().join("synced"))).await;
            }
            Ok(Service::End) if argument.starts_with("agentflow-") && !argument.contains('/') => {
                let id = argument.to_owned();
                _ = spawn_blocking(move || self.end(&id)).await;
            }
            _ => {}
        }
    }

    async fn attempt(&self, channel: DuplexStream) {
        let (id, scratch) = (self.id.clone(), self.scratch.clone());
        let config = Config { id, private_dir: Some(scratch.clone()), scratch, ..Config::default() };
        let mut worker = Worker::new(config, self.scratch.join(FILES_DIR)).on_port(self.port.clone());
        _ = worker.work(channel).await;
        worker.abandon().await;
    }

    fn end(&self, id: &str) {
        kill_remains_of(id);
        _ = fs::remove_dir_all(self.scratch.with_file_name(id));
    }
}
