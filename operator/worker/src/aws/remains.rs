//! Sees to it that no machine outlives its worker. Each is recorded in a file before anything is made for it.

use std::fs;
use std::path::{Path, PathBuf};

use agentflow_aws::scripts::ABANDONED_MINUTES;
use agentflow_aws::{Account, Error, Machine, Site, Variables};
use serde::{Deserialize, Serialize};

use crate::attempt::Attempt;
use crate::local;

/// Ends the name of a record whose machine is no longer billed.
const ENDED: &str = "ended";
/// Ends the name of a file that says why a record is still there.
const UNSETTLED: &str = "unsettled";
/// The same for why a machine has ended without its image.
const UNSAVED: &str = "unsaved";
const MAX_FAULTS: usize = 3;

/// A file that has a machine's name. It has credentials too, since whoever outlives the worker may have others.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    dir: PathBuf,
    name: String,
    site: Site,
    variables: Variables,
    /// Its `shared` name, or its node's id.
    #[serde(default)]
    user: String,
}

fn records(scratch: &Path, worker: &str) -> PathBuf {
    scratch.join(format!("{worker}.machines"))
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_fault(file: &Path) -> bool {
    file.extension().is_some_and(|it| it == UNSETTLED || it == UNSAVED)
}

/// Those that have a directory of records there.
fn workers(dir: &Path) -> Vec<String> {
    entries(dir).filter_map(|it| Some(it.file_name()?.to_str()?.strip_suffix(".machines")?.into())).collect()
}

impl Record {
    pub(super) fn before_creating(
        attempt: &Attempt,
        name: &str,
        site: Site,
        variables: Variables,
    ) -> Result<Self, String> {
        let user = attempt.launch.task.target.shared().unwrap_or(&attempt.launch.id.node).clone();
        let record = Self {
            dir: records(&attempt.scratch, &attempt.worker),
            name: name.into(),
            site,
            variables,
            user,
        };
        let write = || local::write_private(&record.path(), &serde_json::to_vec(&record)?);
        write().map_err(|error| format!("cannot write {}: {error}", record.path().display()))?;
        Ok(record)
    }

    fn path(&self) -> PathBuf {
        self.dir.join(&self.name)
    }

    /// For when nothing was made.
    pub(super) fn discard(&self) {
        _ = fs::remove_file(self.path());
    }

    pub(super) fn mark_ended(&self) {
        _ = fs::rename(self.path(), self.path().with_extension(ENDED));
    }

    /// A `known` machine is ended even if AWS does not list it.
    pub(super) async fn end(
        &self,
        account: &Account,
        may_exist: bool,
        known: Option<&Machine>,
    ) -> Result<(), Error> {
        let ended =
            match (account.end(&self.site, &self.name, may_exist, &|error| self.note(error)).await, known) {
                (Ok(false), Some(machine)) => account.end_unlisted(machine).await,
                (ended, _) => ended.map(drop),
            };
        if matches!(ended, Ok(()) | Err(Error::Unsaved(_))) {
            self.mark_ended();
        }
        ended
    }

    /// It does nothing while the machine runs. If it fails the record stays, for a later try.
    pub(super) async fn tidy(&self, account: &Account) -> Result<(), Error> {
        let path = self.path().with_extension(ENDED);
        if path.exists() {
            account.tidy(&self.site, &self.name).await?;
            _ = fs::remove_file(path);
            _ = fs::remove_file(self.path().with_extension(UNSETTLED));
        }
        Ok(())
    }

    /// What it means, for people, that ending or tidying has failed with `error`.
    pub(super) fn explain(&self, error: &Error) -> String {
        let machine = format!("{} (`{}`, in {})", self.name, self.user, self.site.region);
        let cause = error.to_string();
        let cause = cause.trim_end_matches('.');
        if let Error::Unsaved(_) = error {
            format!("cannot save {machine}: {cause}")
        } else if self.path().exists() {
            format!(
                "cannot end {machine}: {cause}; that is tried again, and a machine ends itself after {ABANDONED_MINUTES} minutes"
            )
        } else {
            format!(
                "cannot remove what was made for {machine}, which has ended: {cause}; that is tried again"
            )
        }
    }

    /// Leaves that for [`machine_faults`].
    pub(super) fn note(&self, error: &Error) {
        let (fault, is_final) = (self.explain(error), matches!(error, Error::Unsaved(_)));
        tracing::warn!("{fault}");
        _ = fs::write(self.path().with_extension(if is_final { UNSAVED } else { UNSETTLED }), fault);
    }

    async fn settle(&self) -> Result<(), Error> {
        let account = Account::open(&self.variables, &self.site.region).await?;
        if self.path().exists() {
            _ = self.end(&account, true, None).await.inspect_err(|error| self.note(error));
        }
        self.tidy(&account).await
    }
}

/// Whether anything may be left of a worker's machines.
pub fn has_machines(worker: &str, scratch: &Path) -> bool {
    entries(&records(scratch, worker)).any(|file| !is_fault(&file))
}

/// What has gone wrong in ending the machines in `dir` of the workers that are `wanted`. It is one line.
pub fn machine_faults(dir: &Path, wanted: impl Fn(&str) -> bool) -> Option<String> {
    let files = workers(dir).into_iter().filter(|it| wanted(it)).flat_map(|it| entries(&records(dir, &it)));
    let mut faults: Vec<_> = files.filter(|it| is_fault(it)).flat_map(fs::read_to_string).collect();
    // What is billed comes first.
    faults.sort();
    let more = faults.drain(faults.len().min(MAX_FAULTS)..).count();
    faults.extend((more > 0).then(|| format!("and so for {more} more")));
    Some(faults.join("; ").replace('\n', " ")).filter(|it| !it.is_empty())
}

/// Moves the records in `scratch` of what could not be removed to `kept`, and tries those again that were there.
pub fn keep_unended_machines(scratch: &Path, kept: &Path) {
    for worker in workers(kept) {
        let kept = kept.to_owned();
        // AWS may still be out of reach, and no other run is to wait for that.
        std::thread::spawn(move || {
            remove_machines_of(&worker, &kept);
            if !has_machines(&worker, &kept) {
                _ = fs::remove_dir_all(records(&kept, &worker));
            }
        });
    }
    for worker in workers(scratch).into_iter().filter(|it| entries(&records(scratch, it)).next().is_some()) {
        let moved = fs::create_dir_all(kept)
            .and_then(|()| fs::rename(records(scratch, &worker), records(kept, &worker)));
        tracing::warn!(worker, is_recorded = moved.is_ok(), "something is amiss on AWS");
    }
}

/// Removes what is left on AWS of a worker that has ended. It blocks.
pub fn remove_machines_of(worker: &str, scratch: &Path) {
    let dir = records(scratch, worker);
    let Ok(alone) = fs::File::open(&dir) else { return };
    _ = alone.lock();
    let found = entries(&dir).filter_map(|file| serde_json::from_slice::<Record>(&fs::read(file).ok()?).ok());
    let settling = found.map(async |record| {
        // Its directory may have been moved.
        let record = Record { dir: dir.clone(), ..record };
        _ = record.settle().await.inspect_err(|error| record.note(error));
    });
    if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() {
        runtime.block_on(futures::future::join_all(settling));
    }
}
