//! `useWorktree`: an attempt works in a private copy of the workspace, and its changes become a patch.
//!
//! A copy is plain files in the worker's scratch directory, with a `.git` of its own for the node to use. Ours is
//! another, which is given bytes that we have read. So nothing that a node writes can configure a git that we run.

mod origin;
mod patch;
mod repository;
mod snapshot;
mod tree;
mod walk;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentflow_crds::{Reason, TargetKind, Tools};
use agentflow_link::{Failure, Outcome, Stream, Urgency};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use self::origin::Origin;
pub(crate) use self::origin::Site;
use self::patch::Patcher;
use self::snapshot::{Snapshot, Snapshots};
use self::tree::Tree;
use self::walk::Paths;
use crate::attempt::{Attempt, Exit};
use crate::host::Suspect;
use crate::processes::Family;

/// Where a guest finds [`Place::history`].
pub(crate) const HISTORY_DIR: &str = "/agentflow-history";

/// More would only wait for the disk, at a thread each.
static THREADS: Semaphore = Semaphore::const_new(8);

/// What the copies of one worker have in common.
#[derive(Default)]
pub(crate) struct Copies {
    snapshots: Snapshots,
    /// Putting back what an attempt has changed is far quicker than writing every file.
    idle: Mutex<Vec<Tree>>,
}

/// Where an attempt's copy is.
pub(crate) struct Place {
    snapshot: Arc<Snapshot>,
    root: PathBuf,
    /// The original's objects, which the copy's repository reads.
    pub(crate) history: Option<PathBuf>,
}

impl Place {
    /// Where a target's `cwd` is in the copy.
    pub(crate) fn counterpart(&self, cwd: &Path) -> Result<PathBuf, String> {
        let origin = &self.snapshot.origin;
        let real = Suspect::default().resolve(&origin.dir.join(cwd));
        let below = real.as_ref().ok().and_then(|real| real.strip_prefix(&origin.base).ok());
        below.map(|below| self.root.join(origin.start()).join(below).components().collect()).ok_or_else(
            || {
                format!(
                    "`cwd` ({}) is outside the private copy, which is of {}",
                    cwd.display(),
                    origin.base.display()
                )
            },
        )
    }
}

/// One attempt's copy.
struct Lease {
    tree: Tree,
    snapshot: Arc<Snapshot>,
    patcher: Patcher,
    /// What it held after `startFrom`, ignored or not.
    inherited: Paths,
    /// The directory with its `.git`, below its root.
    repository: PathBuf,
    place: Arc<Place>,
}

impl Attempt {
    /// The worker on a remote machine makes the copy there.
    pub(crate) fn needs_copy(&self) -> bool {
        self.launch.task.use_worktree && !self.launch.task.target.is_remote()
    }

    /// The pipeline's directory, or its counterpart in the attempt's copy.
    pub(crate) fn site_dir(&self) -> PathBuf {
        self.copy
            .as_ref()
            .map_or_else(|| self.pipeline_dir(), |copy| copy.root.join(&copy.snapshot.origin.prefix))
    }

    /// The workspace, or the attempt's copy of it.
    pub(crate) fn own_workspace(&self) -> PathBuf {
        self.copy.as_ref().map_or_else(|| self.workspace(), |copy| copy.root.clone())
    }

    fn is_for_guest(&self) -> bool {
        !matches!(self.launch.task.target.kind.unwrap_or_default(), TargetKind::Local | TargetKind::Pod)
    }

    /// The error says why it did not start.
    pub(crate) async fn in_copy(
        &self,
        prompt: Bytes,
        cancelled: watch::Receiver<Option<Urgency>>,
    ) -> Result<Outcome, String> {
        let mut stop = cancelled.clone();
        let lease = tokio::select! {
            lease = self.on_disk(Lease::take) => lease.map_err(|why| format!("cannot make a private copy: {why}"))?,
            Ok(_) = stop.wait_for(Option::is_some) => return Ok(self.ended_from_outside(Exit::Cancelled)),
        };
        let mut inner = Self { copy: Some(lease.place.clone()), ..self.clone() };
        Arc::make_mut(&mut inner.launch.task).use_worktree = false;
        // The edits that an earlier conversation speaks of went with its copy.
        inner.launch.resume.take_if(|_| self.launch.task.tools == Tools::ReadWrite);
        let mut outcome = inner.start_and_judge(prompt, cancelled.clone()).await?;
        Family::new(None, &self.mark()).end(cancelled).await;
        match self.on_disk(|attempt| lease.give_back(attempt)).await {
            Ok(()) => outcome.has_diff = true,
            Err(why) => {
                let message = format!("cannot keep its changes: {why}");
                self.say(&message);
                outcome.failure.get_or_insert(Failure { reason: Reason::StorageFailed, message });
            }
        }
        Ok(outcome)
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (attempt, _thread) = (self.clone(), THREADS.acquire().await);
        tokio::task::spawn_blocking(move || work(&attempt)).await?
    }
}

impl Lease {
    fn take(attempt: &Attempt) -> io::Result<Self> {
        let copies = &attempt.host.copies;
        let snapshot = copies.snapshots.now(attempt)?;
        let Origin { prefix, repository, settings, .. } = &snapshot.origin;
        let idle = copies.idle.lock().pop();
        let tree = match idle.and_then(|tree| tree.refilled(&snapshot).ok()) {
            Some(tree) => tree,
            None => Tree::new(&attempt.scratch)?.refilled(&snapshot)?,
        };
        let (root, is_guest) = (tree.root(), attempt.is_for_guest());
        // A guest sees nothing above the working directory, and history would show it the rest.
        let original = repository.as_ref().filter(|_| !is_guest || prefix.as_os_str().is_empty());
        let repository = if let Some(original) = original {
            original.copy_to(
                &root,
                settings,
                if is_guest { HISTORY_DIR.as_ref() } else { &original.objects },
            )?;
            PathBuf::new()
        } else {
            repository::found(&root.join(prefix), settings)?;
            prefix.clone()
        };
        let patcher = Patcher::new(&tree, settings);
        let mut inherited = Paths::new();
        if !attempt.launch.task.start_from.is_empty() {
            let applied = patcher.apply(&attempt.files_dir.join(attempt.launch.id.starting_patch()));
            inherited = applied.and_then(|()| tree.strangers(&snapshot)).map_err(|why| {
                let names = attempt.launch.task.start_from.join("`, `");
                io::Error::other(format!("the edits of `{names}` no longer fit the workspace: {why}"))
            })?;
        }
        let history = original.map(|original| original.objects.clone());
        let place = Place { snapshot: snapshot.clone(), root, history }.into();
        Ok(Self { tree, snapshot, patcher, inherited, repository, place })
    }

    /// Adds the diff to the attempt's transcript.
    fn give_back(self, attempt: &Attempt) -> io::Result<()> {
        let Self { tree, snapshot, patcher, mut inherited, repository, .. } = self;
        let suspect = Suspect::new(attempt.is_for_guest().then(|| tree.root()));
        let (mut changes, found) = tree.changes(&snapshot, &inherited, &suspect)?;
        for path in &found.refused {
            attempt.say(&format!("{} is left out of the patch, as git refuses that name", path.display()));
        }
        if found.has_ignored {
            inherited.extend(patcher.added_in(&repository)?);
            (changes, _) = tree.changes(&snapshot, &inherited, &suspect)?;
        }
        attempt.transcript.append(Stream::Diff, &patcher.diff(&snapshot, &changes, &suspect)?)?;
        // What a guest has done to a directory is not all known.
        attempt.host.copies.idle.lock().extend((!attempt.is_for_guest()).then_some(tree));
        Ok(())
    }
}

/// Names the file in an error.
fn about(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.as_ref().display()))
}
