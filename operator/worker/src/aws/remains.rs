//! Sees to it that no machine outlives its worker. Each is recorded in a file before anything is made for it.

use std::fs;
use std::path::{Path, PathBuf};

use agentflow_aws::{Account, Error, Machine, Site, Variables};
use serde::{Deserialize, Serialize};

use crate::attempt::Attempt;
use crate::local;

/// Ends the name of a record whose machine is no longer billed.
const ENDED: &str = "ended";

/// A file that has a machine's name. It has credentials too, since whoever outlives the worker may have others.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    dir: PathBuf,
    name: String,
    site: Site,
    variables: Variables,
}

fn records(scratch: &Path, worker: &str) -> PathBuf {
    scratch.join(format!("{worker}.machines"))
}

impl Record {
    pub(super) fn before_creating(
        attempt: &Attempt,
        name: &str,
        site: Site,
        variables: Variables,
    ) -> Result<Self, String> {
        let record =
            Self { dir: records(&attempt.scratch, &attempt.worker), name: name.into(), site, variables };
        let write = || local::write_private(&record.path(), &serde_json::to_vec(&record)?);
        write().map_err(|error| format!("cannot write {}: {error}", record.path().display()))?;
        Ok(record)
    }

    fn path(&self) -> PathBuf {
        self.dir.join(&self.name)
    }

    /// A `known` machine is ended even if AWS does not list it.
    pub(super) async fn end(
        &self,
        account: &Account,
        may_exist: bool,
        known: Option<&Machine>,
    ) -> Result<(), Error> {
        let ended = match (account.end(&self.site, &self.name, may_exist).await, known) {
            (Ok(false), Some(machine)) => account.end_unlisted(machine).await,
            (ended, _) => ended.map(drop),
        };
        // After a failed snapshot, too, the machine is ended.
        if matches!(ended, Ok(()) | Err(Error::Unfit(_))) {
            _ = fs::rename(self.path(), self.path().with_extension(ENDED));
        }
        ended
    }

    /// It does nothing while the machine runs. If it fails the record stays, for a later try.
    pub(super) async fn tidy(&self, account: &Account) -> Result<(), Error> {
        let path = self.path().with_extension(ENDED);
        if path.exists() {
            account.tidy(&self.site, &self.name).await?;
            _ = fs::remove_file(path);
        }
        Ok(())
    }

    async fn settle(&self) -> Result<(), Error> {
        let account = Account::open(&self.variables, &self.site.region).await?;
        let ended = if self.path().exists() { self.end(&account, true, None).await } else { Ok(()) };
        ended.and(self.tidy(&account).await)
    }
}

/// Whether anything may be left of a worker's machines.
pub fn has_machines(worker: &str, scratch: &Path) -> bool {
    fs::read_dir(records(scratch, worker)).is_ok_and(|mut files| files.next().is_some())
}

/// Moves the records in `scratch` of what could not be removed to `kept`, and tries those again that were there.
pub fn keep_unended_machines(scratch: &Path, kept: &Path) {
    let workers = |dir: &Path| -> Vec<String> {
        let names = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.file_name());
        names.filter_map(|name| Some(name.to_str()?.strip_suffix(".machines")?.into())).collect()
    };
    for worker in workers(kept) {
        let kept = kept.to_owned();
        // AWS may still be out of reach, and no other run is to wait for that.
        std::thread::spawn(move || {
            remove_machines_of(&worker, &kept);
            _ = fs::remove_dir(records(&kept, &worker));
        });
    }
    for worker in workers(scratch).into_iter().filter(|worker| has_machines(worker, scratch)) {
        let moved = fs::create_dir_all(kept)
            .and_then(|()| fs::rename(records(scratch, &worker), records(kept, &worker)));
        tracing::warn!(worker, is_recorded = moved.is_ok(), "something is left on AWS");
    }
}

/// Removes what is left on AWS of a worker that has ended. It blocks.
pub fn remove_machines_of(worker: &str, scratch: &Path) {
    let Ok(alone) = fs::File::open(records(scratch, worker)) else { return };
    _ = alone.lock();
    let files = fs::read_dir(records(scratch, worker)).into_iter().flatten().flatten();
    let found = files.filter_map(|file| serde_json::from_slice::<Record>(&fs::read(file.path()).ok()?).ok());
    let settling = found.map(async |record| {
        // Its directory may have been moved.
        let record = Record { dir: records(scratch, worker), ..record };
        if let Err(error) = record.settle().await {
            tracing::warn!(machine = record.name, %error, "cannot remove all of a machine from AWS");
        }
    });
    if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() {
        runtime.block_on(futures::future::join_all(settling));
    }
}
