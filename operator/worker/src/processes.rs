//! Finds and ends everything that an attempt or a worker started, through Linux's `/proc`.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use agentflow_link::Urgency;
use parking_lot::Mutex;
use rustix::process::{Pid, Resource, Rlimit, Signal, getppid, getrlimit, kill_process, setrlimit};
use tokio::sync::watch;

/// Every process of a worker inherits its id under this name.
pub const WORKER_VARIABLE: &str = "AGENTFLOW_WORKER";
/// Every process of an attempt inherits its name under this one.
pub(crate) const ATTEMPT_VARIABLE: &str = "AGENTFLOW_ATTEMPT";

const GRACE: Duration = Duration::from_secs(1);
const RECHECK: Duration = Duration::from_millis(10);
/// A process that is stuck in the kernel, or is another user's, cannot be killed.
const GIVE_UP: Duration = Duration::from_secs(3);

/// A pid and its start time, which no later process shares.
type Identity = (i32, u64);

struct Process {
    identity: Identity,
    parent: i32,
    group: i32,
    session: i32,
    environment: OnceLock<Vec<u8>>,
}

impl Process {
    /// `None` when it has exited.
    fn read(pid: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The fields follow the name, which may hold anything.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let fields: Vec<_> = fields.split_ascii_whitespace().collect();
        let number = |index: usize| fields.get(index)?.parse().ok();
        let exited = matches!(fields.first(), Some(&("Z" | "X"))) && number(17)? <= 1;
        let identity = (pid, fields.get(19)?.parse().ok().filter(|_| !exited)?);
        Some(Self {
            identity,
            parent: number(1)?,
            group: number(2)?,
            session: number(3)?,
            environment: OnceLock::new(),
        })
    }

    fn has_variable(&self, entry: &str) -> bool {
        self.variables().any(|found| found == entry.as_bytes())
    }

    fn variables(&self) -> impl Iterator<Item = &[u8]> {
        let read = || fs::read(format!("/proc/{}/environ", self.identity.0)).unwrap_or_default();
        self.environment.get_or_init(read).split(|byte| *byte == 0)
    }
}

/// All live processes. Callers that ask together share one reading, so stopping a thousand nodes stays quick.
fn census() -> Arc<[Process]> {
    static LATEST: Mutex<Option<(Instant, Arc<[Process]>)>> = Mutex::new(None);
    let asked = Instant::now();
    let mut latest = LATEST.lock();
    if let Some((_, processes)) = latest.as_ref().filter(|(began, _)| *began >= asked) {
        return processes.clone();
    }
    let began = Instant::now();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes =
        entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?)).collect();
    latest.insert((began, processes)).1.clone()
}

/// The processes for which `is_root` holds, and their descendants, but never this one.
fn with_descendants(all: &[Process], is_root: impl Fn(&Process) -> bool) -> HashSet<Identity> {
    let mut children: HashMap<i32, Vec<Identity>> = HashMap::new();
    for process in all {
        children.entry(process.parent).or_default().push(process.identity);
    }
    let mut next: Vec<_> =
        all.iter().filter(|process| is_root(process)).map(|process| process.identity).collect();
    let mut found = HashSet::new();
    while let Some(identity) = next.pop() {
        if identity.0.cast_unsigned() != std::process::id() && found.insert(identity) {
            next.extend(children.remove(&identity.0).unwrap_or_default());
        }
    }
    found
}

/// Oldest first. A parent that saw its child die before its own signal came would carry on as if nothing had happened.
fn signal(processes: &HashSet<Identity>, signal: Signal) {
    let mut by_age: Vec<_> = processes.iter().map(|(pid, started)| (started, *pid)).collect();
    by_age.sort_unstable();
    for pid in by_age.into_iter().filter_map(|(_, pid)| Pid::from_raw(pid)) {
        _ = kill_process(pid, signal);
    }
}

/// Looks again after each round, because a process may fork while it is being killed.
fn kill_all(mut find: impl FnMut(&[Process]) -> HashSet<Identity>) {
    let deadline = Instant::now() + GIVE_UP;
    loop {
        let found = find(&census());
        if found.is_empty() || Instant::now() > deadline {
            return;
        }
        signal(&found, Signal::KILL);
        std::thread::sleep(RECHECK / 5);
    }
}

/// Kills everything below this process.
pub fn kill_descendants() {
    kill_all(|all| with_descendants(all, |process| process.parent.cast_unsigned() == std::process::id()));
}

/// Signals the processes of all attempts, which suits only a container. False if there are none.
pub(crate) fn signal_attempts(kind: Signal) -> bool {
    let name = format!("{ATTEMPT_VARIABLE}=");
    let found =
        with_descendants(&census(), |it| it.variables().any(|entry| entry.starts_with(name.as_bytes())));
    signal(&found, kind);
    !found.is_empty()
}

/// Kills the worker with this id and all that it started, when its keeper could not.
pub fn kill_remains_of(worker: &str) {
    let entry = format!("{WORKER_VARIABLE}={worker}");
    // Not `getsid`, whose wrapper cannot express session 0: that of a leader outside this namespace, or of none.
    let own_session = Process::read(std::process::id().cast_signed()).map_or(0, |own| own.session);
    let mut sessions = HashSet::new();
    kill_all(|all| {
        // The keeper leads a session, which also holds processes that have cleared their environment.
        sessions
            .extend(all.iter().filter(|process| process.has_variable(&entry)).map(|process| process.session));
        sessions.retain(|session| *session > 1 && *session != own_session);
        with_descendants(all, |process| sessions.contains(&process.session) || process.has_variable(&entry))
    });
}

/// Lets this process hold the pipes of thousands of nodes.
pub fn raise_file_limit() {
    const ENOUGH: u64 = 65_536;
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(ENOUGH).min(ENOUGH);
    if limit.current.is_some_and(|current| current < wanted) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}

/// The processes of one attempt.
#[derive(Clone)]
pub(crate) struct Family {
    leader: i32,
    entry: String,
    /// Members seen earlier, which their parent's death may since have cut off.
    known: HashSet<Identity>,
}

impl Family {
    pub(crate) fn new(leader: Option<u32>, mark: &str) -> Self {
        let leader = leader.map_or(-1, u32::cast_signed);
        Self { leader, entry: format!("{ATTEMPT_VARIABLE}={mark}"), known: HashSet::new() }
    }

    fn members(&mut self, all: &[Process]) -> HashSet<Identity> {
        let adopter = Pid::as_raw(getppid());
        self.known = with_descendants(all, |process| {
            [process.identity.0, process.group].contains(&self.leader)
                || self.known.contains(&process.identity)
                || process.parent == adopter && process.has_variable(&self.entry)
        });
        self.known.clone()
    }

    /// Asks every member to exit, then kills those that have not.
    pub(crate) async fn end(mut self, urgency: watch::Receiver<Option<Urgency>>) {
        let ending = tokio::task::spawn_blocking(move || {
            let deadline = Instant::now() + GRACE;
            let patient = || *urgency.borrow() != Some(Urgency::Now) && Instant::now() < deadline;
            if patient() {
                signal(&self.members(&census()), Signal::TERM);
            }
            while patient() && !self.members(&census()).is_empty() {
                std::thread::sleep(RECHECK);
            }
            kill_all(|all| self.members(all));
        });
        _ = ending.await;
    }
}
