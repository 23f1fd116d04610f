//! Lets guests start only while their memory and CPUs fit the machine.
//!
//! Each guest that runs holds the lock of a file that says what it takes. So the workers of a store share one
//! count, and one that dies frees its part.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentflow_crds::{DockerOptions, Target, TargetKind};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::local::create_private_dir;
use crate::vm;

const MEMORY_VARIABLE: &str = "AGENTFLOW_GUEST_MEMORY_MIB";
const CPUS_VARIABLE: &str = "AGENTFLOW_GUEST_CPUS";
/// An agent mostly waits for its model.
const CPUS_PER_CORE: u64 = 4;
const POLL: Duration = Duration::from_millis(50);
const PREFIX: &str = "guest-";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Amount {
    pub mib: u64,
    pub millicpus: u64,
}

/// What a guest takes, and what there is for guests of its kind.
#[derive(Clone, Copy)]
pub(super) struct Need {
    pub own: Amount,
    pub all: Amount,
}

impl Need {
    /// `None` for a container without limits.
    pub(super) fn of(target: &Target) -> Result<Option<Self>, String> {
        let fields = target.non_local.as_deref().cloned().unwrap_or_default();
        let is_vm = target.kind == Some(TargetKind::CloudHypervisor);
        let own = if is_vm {
            Amount { mib: vm::memory_mib(&fields).into(), millicpus: vm::cpus(&fields) * 1000 }
        } else {
            let (options, _) = DockerOptions::parse(&fields.extra_args.unwrap_or_default());
            let scaled = |limit: Option<i64>, unit| limit.unwrap_or(0).unsigned_abs().div_ceil(unit);
            Amount { mib: scaled(options.memory, 1 << 20), millicpus: scaled(options.nano_cpus, 1_000_000) }
        };
        (own != Amount::default()).then(|| Ok(Self { own, all: capacity(is_vm)? })).transpose()
    }

    fn check(self) -> Result<(), String> {
        let Self { own, all } = self;
        let (asked, there, variable) = if own.mib > all.mib {
            (format!("{} MiB of memory", own.mib), all.mib, MEMORY_VARIABLE)
        } else if own.millicpus > all.millicpus {
            (format!("{} CPUs", own.millicpus.div_ceil(1000)), all.millicpus / 1000, CPUS_VARIABLE)
        } else {
            return Ok(());
        };
        Err(format!(
            "it can never fit: it asks for {asked}, and all guests here have {there}; ask for less, or raise \
             the worker's limit (`workers.resources` in a cluster, else {variable})"
        ))
    }

    fn fits_beside(self, taken: Amount) -> bool {
        let fits = |own, taken: u64, all| own == 0 || taken.saturating_add(own) <= all;
        fits(self.own.mib, taken.mib, self.all.mib)
            && fits(self.own.millicpus, taken.millicpus, self.all.millicpus)
    }
}

/// A VM runs in the worker's control group, and a container in the engine's.
fn capacity(is_vm: bool) -> Result<Amount, String> {
    let system = rustix::system::sysinfo();
    let mut bytes = system.totalram.saturating_mul(system.mem_unit.into());
    let mut cores = rustix::thread::sched_getaffinity(None).map_or(1, |set| set.count().into());
    if is_vm {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        bytes = bytes.min(memory_limit(&groups, "/sys/fs/cgroup".as_ref()).unwrap_or(u64::MAX));
        cores = std::thread::available_parallelism().map_or(1, |count| count.get() as u64);
    }
    let given = |name| {
        let value = std::env::var(name).ok().map(|text| text.parse::<u64>());
        value.transpose().map_err(|_| format!("{name} must be a whole number"))
    };
    Ok(Amount {
        mib: given(MEMORY_VARIABLE)?.unwrap_or((bytes >> 20) / 8 * 7),
        millicpus: given(CPUS_VARIABLE)?.unwrap_or(cores * CPUS_PER_CORE).saturating_mul(1000),
    })
}

/// The tightest limit of the process's control group and those above it, in either version.
fn memory_limit(groups: &str, root: &Path) -> Option<u64> {
    let places = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some((root.to_owned(), group, "memory.max")),
        [_, "memory", group] => Some((root.join("memory"), group, "memory.limit_in_bytes")),
        _ => None,
    });
    let files = places.flat_map(|(root, group, file)| {
        Path::new(group.trim_start_matches('/')).ancestors().map(move |group| root.join(group).join(file))
    });
    files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

pub(super) struct Room {
    dir: PathBuf,
    /// First come, first served, so that small guests do not starve a large one.
    queue: tokio::sync::Mutex<()>,
}

impl Room {
    pub(super) fn new(dir: PathBuf) -> Self {
        Self { dir, queue: tokio::sync::Mutex::default() }
    }

    /// The guest's place, which it has until that is dropped. `waits` is called if it does not fit at once.
    pub(super) async fn take(&self, need: Need, waits: impl FnOnce()) -> Result<NamedTempFile, String> {
        need.check()?;
        let failed = |error| format!("cannot count the guests in {}: {error}", self.dir.display());
        let mut waits = Some(waits);
        let mut tell = || waits.take().into_iter().for_each(|waits| waits());
        if self.queue.try_lock().is_err() {
            tell();
        }
        let _first = self.queue.lock().await;
        create_private_dir(&self.dir).map_err(failed)?;
        let turn = File::create(self.dir.join("turn")).map_err(failed)?;
        let mut was_full = false;
        while !is_free(&turn).map_err(failed)? || !need.fits_beside(self.taken().map_err(failed)?) {
            tell();
            was_full = true;
            tokio::time::sleep(POLL).await;
        }
        let place = self.note(need.own).map_err(failed)?;
        turn.unlock().map_err(failed)?;
        if was_full {
            // Another worker's turn, if one waits.
            tokio::time::sleep(POLL * 2).await;
        }
        Ok(place)
    }

    fn note(&self, amount: Amount) -> io::Result<NamedTempFile> {
        let mut place = NamedTempFile::with_prefix_in(PREFIX, &self.dir)?;
        place.as_file().lock()?;
        place.write_all(&serde_json::to_vec(&amount)?).map(|()| place)
    }

    fn taken(&self) -> io::Result<Amount> {
        let mut sum = Amount::default();
        for entry in fs::read_dir(&self.dir)? {
            let path = entry?.path();
            let is_place = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX));
            let Some(file) = is_place.then(|| File::open(&path).ok()).flatten() else { continue };
            if is_free(&file)? {
                _ = fs::remove_file(&path);
            } else {
                let amount: Amount = serde_json::from_str(&io::read_to_string(file)?)?;
                sum = Amount { mib: sum.mib + amount.mib, millicpus: sum.millicpus + amount.millicpus };
            }
        }
        Ok(sum)
    }
}

/// Locks it if it is.
fn is_free(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use futures::FutureExt;

    use super::*;

    fn need(mib: u64, cpus: u64) -> Need {
        Need { own: Amount { mib, millicpus: cpus * 1000 }, all: Amount { mib: 100, millicpus: 4000 } }
    }

    #[tokio::test]
    async fn the_workers_of_a_store_share_its_memory_and_cpus() {
        let dir = tempfile::tempdir().unwrap();
        let [one, other] = [(); 2].map(|()| Room::new(dir.path().into()));
        fs::write(dir.path().join("guest-dead"), r#"{"mib": 100, "millicpus": 0}"#).unwrap();
        for second in [need(41, 0), need(0, 2)] {
            let first = one.take(need(60, 3), || {}).await.unwrap();
            drop(other.take(need(40, 1), || {}).await.unwrap());
            let mut waiting = Box::pin(other.take(second, || {}));
            assert!((&mut waiting).now_or_never().is_none());
            drop(first);
            waiting.await.unwrap();
        }
        for (need, cause) in [(need(101, 1), "101 MiB of memory"), (need(1, 5), "5 CPUs")] {
            let refusal = one.take(need, || {}).now_or_never().unwrap().unwrap_err();
            assert!(refusal.contains("can never fit") && refusal.contains(cause), "{refusal}");
        }
    }

    #[test]
    fn the_tightest_control_group_counts() {
        let dir = tempfile::tempdir().unwrap();
        for (file, text) in
            [("a/memory.max", "700\n"), ("a/b/memory.max", "max\n"), ("memory/memory.limit_in_bytes", "900")]
        {
            fs::create_dir_all(dir.path().join(file).parent().unwrap()).unwrap();
            fs::write(dir.path().join(file), text).unwrap();
        }
        let limits =
            ["0::/a/b", "4:memory:/unseen\n0::/", "0::/"].map(|groups| memory_limit(groups, dir.path()));
        assert_eq!(limits, [Some(700), Some(900), None]);
    }
}
