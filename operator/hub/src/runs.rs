//! The directory of all runs.

use std::collections::{BTreeSet, HashMap};
use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::{fs, io};

use agentflow_crds::{Key, Origin, Request};
use agentflow_plan::Graph;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::durable::{self, At};
use crate::journal::Appender;
use crate::ledger::LEDGER;
use crate::record::{Entry, Record};
use crate::run::{JOURNAL, Liveness};
use crate::{Run, RunId, machine};

/// Rises when an earlier release could no longer read a store.
const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "format";
/// Up to here, trying each of an object's numbers is quicker than listing the runs of all objects.
const FEW_RUNS: u32 = 500;

/// Opens each run once, so that its writer and its readers share one state. Every method blocks.
#[derive(Debug)]
pub struct Runs {
    dir: PathBuf,
    open: Mutex<Open>,
}

#[derive(Debug, Default)]
struct Open {
    /// The inner lock is held while that run is loaded.
    runs: HashMap<RunId, Arc<Mutex<Weak<Run>>>>,
    /// Kept open, because a run is mostly read right after it ends.
    recent: Option<Arc<Run>>,
}

#[derive(Deserialize)]
struct Placed {
    namespace: String,
}

impl Runs {
    /// The runs of the store in `root`, which is created if it is new, and refused if it is a later release's.
    pub fn in_store(root: &Path) -> io::Result<Self> {
        Self::check_format(root)?;
        let (path, dir) = (root.join(FORMAT_FILE), root.join("runs"));
        durable::create_dir(&dir)?;
        if !path.try_exists().at(&path)? {
            durable::write_json(&path, &FORMAT)?;
        }
        Ok(Self { dir, open: Mutex::default() })
    }

    /// Refuses a later release's store, and writes nothing.
    pub fn check_format(root: &Path) -> io::Result<()> {
        let path = root.join(FORMAT_FILE);
        match path.exists().then(|| durable::read_json::<u32>(&path)).transpose()? {
            None | Some(FORMAT) => Ok(()),
            Some(format) => {
                let message = format!(
                    "the store has format {format}, and this release reads {FORMAT}; upgrade agentflow"
                );
                Err(io::Error::new(io::ErrorKind::Unsupported, message)).at(&path)
            }
        }
    }

    /// Every run that can be told apart, with its owner's namespace. An agenda counts as the run numbered 0.
    pub fn all(&self) -> io::Result<Vec<(RunId, String)>> {
        let describe = |entry: fs::DirEntry| {
            let id = entry.file_name().to_str()?.parse().ok()?;
            let first =
                io::BufReader::new(fs::File::open(entry.path().join(JOURNAL)).ok()?).lines().next()?.ok()?;
            match serde_json::from_str::<Entry>(&first).ok()?.record {
                Record::Created { namespace, .. } => Some((id, namespace)),
                _ => None,
            }
        };
        let agenda = |entry: fs::DirEntry| {
            let owner = entry.file_name().to_str()?.strip_suffix(".json")?.into();
            let Placed { namespace } = durable::read_json(&entry.path()).ok()?;
            Some((RunId { owner, sequence: 0 }, namespace))
        };
        let agendas = fs::read_dir(self.agendas()).into_iter().flatten().flatten().filter_map(agenda);
        Ok(fs::read_dir(&self.dir).at(&self.dir)?.flatten().filter_map(describe).chain(agendas).collect())
    }

    /// Creates a run. Its directory appears whole or not at all.
    pub fn create(
        &self,
        id: &RunId,
        owner: &Key,
        graph: Arc<Graph>,
        request: Request,
        origin: Origin,
    ) -> io::Result<Arc<Run>> {
        let staging = self.staging(id);
        durable::allow_missing(fs::remove_dir_all(&staging)).at(&staging)?;
        durable::create_dir(&staging)?;
        let mut journal = Appender::create(&staging.join(JOURNAL))?;
        journal.append(&Entry {
            at: machine::now(),
            record: Record::Created {
                name: owner.name.clone(),
                namespace: owner.namespace.clone(),
                request,
                origin: origin.into(),
            },
        })?;
        journal.commit()?;
        if graph.calls_models() {
            Appender::create(&staging.join(LEDGER))?;
        }
        crate::work::write(&staging, &graph)?;
        fs::rename(&staging, self.path(id)).at(&self.path(id))?;
        durable::sync(&self.dir)?;
        self.share(id, Some(graph))
    }

    /// Opens a run. The error names the file that is missing or damaged.
    pub fn open(&self, id: &RunId) -> io::Result<Arc<Run>> {
        self.share(id, None)
    }

    /// Opens a run to act on it. Its last writer may have died before it synced, and no other writer syncs one that has ended.
    pub fn take_over(&self, id: &RunId) -> io::Result<Arc<Run>> {
        let run = self.open(id)?;
        if run.state().ended.is_some() {
            durable::sync(&run.dir.join(JOURNAL))?;
        }
        Ok(run)
    }

    /// The owner's latest run from `known` on. Its sequence is 0 when there never was one.
    pub fn latest(&self, mut known: RunId) -> RunId {
        while self.path(&known.next()).exists() {
            known = known.next();
        }
        known
    }

    /// Whether a run's directory is there.
    pub fn has(&self, id: &RunId) -> bool {
        self.path(id).exists()
    }

    /// Where the object with this UID keeps what it has to post.
    pub fn outbox_dir(&self, owner: &str) -> PathBuf {
        self.dir.with_file_name("outbox").join(owner)
    }

    /// Removes the owner's runs up to `latest`, and all that is kept beside them.
    pub fn remove(&self, latest: &RunId) -> io::Result<()> {
        self.remove_findings(latest)?;
        let outbox = self.outbox_dir(&latest.owner);
        durable::allow_missing(fs::remove_dir_all(&outbox)).at(&outbox)?;
        self.candidates(&latest.next()).iter().rev().try_for_each(|id| self.remove_one(id))?;
        let agenda = self.agenda_path(&latest.owner);
        durable::allow_missing(fs::remove_file(&agenda)).at(&agenda)
    }

    /// Removes one run. Its directory goes whole or not at all.
    pub fn remove_one(&self, id: &RunId) -> io::Result<()> {
        let (dir, doomed) = (self.path(id), self.staging(id));
        let clear = || durable::allow_missing(fs::remove_dir_all(&doomed)).at(&doomed);
        clear()?;
        // A full disk may refuse even a new name.
        durable::allow_missing(fs::rename(&dir, &doomed).or_else(|_| fs::remove_dir_all(&dir))).at(&dir)?;
        self.forget(id);
        // What is left keeps its name, so that it is found and tried again.
        clear().inspect_err(|_| _ = fs::rename(&doomed, &dir))
    }

    /// The owner's runs up to `latest` that are still there, oldest first.
    pub fn kept(&self, latest: &RunId) -> Vec<RunId> {
        self.candidates(latest).into_iter().filter(|id| self.has(id)).collect()
    }

    /// The owner's runs up to `latest` of which something may be there, oldest first.
    fn candidates(&self, latest: &RunId) -> Vec<RunId> {
        let own = |entry: fs::DirEntry| {
            let id: RunId =
                entry.file_name().to_str()?.trim_start_matches(durable::UNFINISHED).parse().ok()?;
            (id.owner == latest.owner && id.sequence <= latest.sequence).then_some(id.sequence)
        };
        let listing =
            (latest.sequence > FEW_RUNS).then(|| fs::read_dir(&self.dir)?.collect::<io::Result<Vec<_>>>());
        let sequences: BTreeSet<_> = match listing {
            Some(Ok(entries)) => entries.into_iter().filter_map(own).collect(),
            _ => (1..=latest.sequence).collect(),
        };
        sequences.into_iter().map(|sequence| RunId { sequence, ..latest.clone() }).collect()
    }

    /// What the object with this UID remembers beside its runs.
    pub fn agenda<T: DeserializeOwned + Default>(&self, owner: &str) -> io::Result<T> {
        durable::allow_missing(durable::read_json(&self.agenda_path(owner)))
    }

    /// Replaces it. It must have the field `namespace`.
    pub fn save_agenda(&self, owner: &str, agenda: &impl Serialize) -> io::Result<()> {
        if !self.agendas().exists() {
            durable::create_dir(&self.agendas())?;
            durable::sync(&self.dir.join(".."))?;
        }
        durable::write_json(&self.agenda_path(owner), agenda)
    }

    fn agendas(&self) -> PathBuf {
        self.dir.with_file_name("agendas")
    }

    fn agenda_path(&self, owner: &str) -> PathBuf {
        self.agendas().join(format!("{owner}.json"))
    }

    /// Removes what the runs of this run's owner have found.
    fn remove_findings(&self, run: &RunId) -> io::Result<()> {
        let dir = crate::review::history_dir(&self.dir, run);
        durable::allow_missing(fs::remove_dir_all(&dir)).at(&dir)
    }

    /// Drops the open copy of a run, so that the next reader or writer starts from the disk.
    pub fn forget(&self, id: &RunId) {
        let mut open = self.open.lock();
        if let Some(run) = open.runs.remove(id).and_then(|slot| slot.lock().upgrade()) {
            run.liveness.send_replace(Liveness::Abandoned);
        }
        open.recent.take_if(|run| run.id == *id);
    }

    fn share(&self, id: &RunId, graph: Option<Arc<Graph>>) -> io::Result<Arc<Run>> {
        let slot = {
            let runs = &mut self.open.lock().runs;
            runs.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.lock().strong_count() > 0);
            runs.entry(id.clone()).or_default().clone()
        };
        let run = {
            let mut slot = slot.lock();
            let run = slot
                .upgrade()
                .map_or_else(|| Run::load(id.clone(), self.path(id), graph).map(Arc::new), Ok)?;
            *slot = Arc::downgrade(&run);
            run
        };
        self.open.lock().recent = Some(run.clone());
        Ok(run)
    }

    pub(crate) fn path(&self, id: &RunId) -> PathBuf {
        self.dir.join(id.to_string())
    }

    fn staging(&self, id: &RunId) -> PathBuf {
        self.dir.join(format!("{}{id}", durable::UNFINISHED))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_left_of_very_many_runs_is_found_and_removed() {
        let store = tempfile::tempdir().unwrap();
        let runs = Runs::in_store(store.path()).unwrap();
        let id = |owner: &str, sequence| RunId { owner: owner.into(), sequence };
        let (old, latest, other) = (id("a", 9), id("a", 4_000_000_000), id("a-1", 9));
        for dir in [runs.path(&old), runs.path(&latest), runs.path(&other), runs.staging(&latest.next())] {
            fs::create_dir(dir).unwrap();
        }
        assert_eq!(runs.kept(&latest), [old, latest.clone()]);
        runs.remove(&latest).unwrap();
        let left: Vec<_> = fs::read_dir(&runs.dir).unwrap().map(|it| it.unwrap().path()).collect();
        assert_eq!(left, [runs.path(&other)]);
    }
}
