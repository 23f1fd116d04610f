//! What an object's runs have found, in `findings/OWNER/REPOSITORY/` beside the runs. This is a stored format.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use agentflow_crds::Lane;
use agentflow_evidence::{Comparison, Known, Register};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::durable::{self, At, read_json_if_there as read};
use crate::{Run, RunId};

/// In a run's directory.
const SETTLED: &str = "findings.json";
const REGISTER: &str = "register.json";
const PULL_REQUESTS: &str = "pull-requests";
/// A pull request that has rested for longer than this many others begins again from its base.
const KEPT_PULL_REQUESTS: usize = 500;

/// What is open in a lane after one of its runs.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Baseline<Open = Vec<Known>> {
    /// 0 if there is no such run.
    pub(super) sequence: u32,
    /// How long that run's journal was. It grows when the run is continued.
    journal_len: u64,
    pub(super) open: Open,
}

/// A run's comparison, kept so that later runs do not change it.
#[derive(Serialize, Deserialize)]
pub(super) struct Settled {
    journal_len: u64,
    pub(super) before: Baseline,
    pub(super) comparison: Comparison,
}

/// The history of one run's repository. Every method blocks.
pub(super) struct History<'a> {
    run: &'a Run,
    dir: PathBuf,
}

/// Where all that the owner of `run` has found is kept, given the directory of runs.
pub(crate) fn history_dir(runs: &Path, run: &RunId) -> PathBuf {
    runs.with_file_name("findings").join(&run.owner)
}

impl<'a> History<'a> {
    pub(super) fn of(run: &'a Run) -> Self {
        let runs = run.dir.parent().unwrap_or(&run.dir);
        Self { run, dir: history_dir(runs, &run.id).join(file_name(run.origin.repository.as_deref())) }
    }

    /// What was open before the run.
    pub(super) fn baseline(&self) -> io::Result<Baseline> {
        read::<Settled>(&self.run.dir.join(SETTLED))?
            .map_or_else(|| self.latest(), |settled| Ok(settled.before))
    }

    /// Compares the run as it was with a journal of this length. If it had ended by then, the result is kept.
    pub(super) fn compare(
        &self,
        (journal_len, has_ended): (u64, bool),
        compare: impl FnOnce(&[Known], &mut Register) -> io::Result<Comparison>,
    ) -> io::Result<Settled> {
        let _lock = has_ended.then(|| self.lock()).transpose()?;
        let (path, register_path) = (self.run.dir.join(SETTLED), self.dir.join(REGISTER));
        let settled = match read::<Settled>(&path)? {
            Some(settled) if settled.journal_len >= journal_len => settled,
            earlier => {
                let before = earlier.map_or_else(|| self.latest(), |it| Ok(it.before))?;
                let mut register = read(&register_path)?.unwrap_or_default();
                let settled =
                    Settled { journal_len, comparison: compare(&before.open, &mut register)?, before };
                // In this order, a crash between any two writes is made good by the next call.
                if has_ended {
                    durable::write_json(&register_path, &register)?;
                    durable::write_json(&path, &settled)?;
                }
                settled
            }
        };
        if has_ended {
            self.advance(&settled)?;
        }
        Ok(settled)
    }

    /// Whether any of the owner's repositories has had the finding.
    pub(super) fn has_registered(&self, fingerprint: &str) -> io::Result<bool> {
        for repository in self.dir.parent().into_iter().flat_map(fs::read_dir).flatten() {
            if read::<Register>(&repository?.path().join(REGISTER))?.is_some_and(|it| it.has(fingerprint)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn lock(&self) -> io::Result<File> {
        durable::create_dir(&self.dir.join(PULL_REQUESTS))?;
        let dir = File::open(&self.dir).at(&self.dir)?;
        dir.lock().at(&self.dir).map(|()| dir)
    }

    /// What is open in the run's lane, or else in the branch that its pull request goes into.
    fn latest(&self) -> io::Result<Baseline> {
        let (origin, lane) = (&self.run.origin, self.run.origin.lane());
        if let Some(own) = read::<Baseline>(&self.path(&lane))? {
            // What a later run has found is not this one's to lose.
            return Ok(if own.sequence < self.run.id.sequence { own } else { Baseline::default() });
        }
        // A trigger that names no branch follows the default one.
        for branch in [origin.base.clone(), None].into_iter().filter(|_| lane.pull_request.is_some()) {
            if let Some(mut base) = read::<Baseline>(&self.path(&Lane { branch, ..Lane::default() }))? {
                base.open.iter_mut().for_each(|known| known.tracked.inherited = true);
                return Ok(base);
            }
        }
        Ok(Baseline::default())
    }

    /// Makes the run the latest of its lane, unless a later one is.
    fn advance(&self, settled: &Settled) -> io::Result<()> {
        let (lane, sequence, journal_len) =
            (self.run.origin.lane(), self.run.id.sequence, settled.journal_len);
        let (path, open) = (self.path(&lane), &settled.comparison.open);
        match read::<Baseline<IgnoredAny>>(&path)? {
            Some(last) if (last.sequence, last.journal_len) >= (sequence, journal_len) => return Ok(()),
            None if lane.pull_request.is_some() => self.make_room()?,
            _ => {}
        }
        durable::write_json(&path, &Baseline { sequence, journal_len, open })
    }

    fn make_room(&self) -> io::Result<()> {
        let dir = self.dir.join(PULL_REQUESTS);
        let dated = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
        let mut all: Vec<_> = fs::read_dir(&dir).at(&dir)?.flatten().filter_map(dated).collect();
        all.sort_unstable();
        all.iter().rev().skip(KEPT_PULL_REQUESTS).try_for_each(|(_, path)| fs::remove_file(path).at(path))
    }

    fn path(&self, lane: &Lane) -> PathBuf {
        match lane.pull_request {
            Some(number) => self.dir.join(PULL_REQUESTS).join(format!("{number}.json")),
            None => self.dir.join(file_name(lane.branch.as_deref()) + ".json"),
        }
    }
}

/// A repository's or a branch's name may be a stranger's.
fn file_name(name: Option<&str>) -> String {
    name.map_or_else(|| "default".into(), |name| hex::encode(&Sha256::digest(name)[..16]))
}
