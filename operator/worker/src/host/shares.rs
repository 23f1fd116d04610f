//! Which paths of the host a guest gets, and which parts of them it cannot change.
//!
//! An engine opens a path by its name, some time after it was checked. So each directory on the way is a mount
//! point in every guest that could write there, which keeps it from being swapped for a symlink.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentflow_crds::{NonLocal, TargetKind};
use parking_lot::Mutex;
use tempfile::NamedTempFile;
use tokio::sync::watch;

use super::repository::{self, Sensitive};
use super::{Cover, Host, Suspect};
use crate::attempt::Attempt;
use crate::local::expand_home;

/// Every path here is without symlinks.
#[derive(Default)]
pub(super) struct Shares {
    pub workspace: String,
    pub fields: NonLocal,
    pub covers: Vec<Cover>,
    writable: Vec<PathBuf>,
    /// All that the executor opens.
    opened: Vec<PathBuf>,
    /// What later guests may open.
    foreseen: Vec<PathBuf>,
    vacant: Vec<PathBuf>,
    /// Its name, if it is a fleet's member and so may be waiting for another guest.
    member: Option<String>,
}

impl Shares {
    /// It blocks.
    fn of(attempt: &Attempt, running: &[Arc<Self>]) -> Result<Self, String> {
        let member = attempt.launch.member.as_ref().map(|_| attempt.launch.id.node.clone());
        let mut shares = Self { member, ..Self::default() };
        let mut sensitive = Sensitive { present: shares.resolve(attempt)?, vacant: Vec::new() };
        let planted: Vec<_> = running.iter().flat_map(|other| other.vacant.clone()).collect();
        shares
            .writable
            .iter()
            .filter(|it| it.is_dir())
            .try_for_each(|share| sensitive.add(share, &planted))?;
        shares.opened.extend(sensitive.present.iter().cloned());
        let mut covers: BTreeMap<_, _> = sensitive.present.into_iter().map(|path| (path, true)).collect();
        shares.vacant = sensitive.vacant;

        let opened = shares
            .opened
            .iter()
            .chain(&shares.foreseen)
            .chain(running.iter().flat_map(|other| &other.opened));
        for step in opened.flat_map(|path| path.ancestors()).filter(|step| shares.is_below_writable(step)) {
            covers.entry(step.into()).or_insert(false);
        }
        shares.covers = covers.into_iter().map(|(path, read_only)| Cover { path, read_only }).collect();
        Ok(shares)
    }

    /// Fills in the paths that the target names, and returns those that later guests rely on.
    fn resolve(&mut self, attempt: &Attempt) -> Result<Vec<PathBuf>, String> {
        let (target, pod) = (&attempt.launch.task.target, attempt.host.pod.as_ref());
        let suspect = Suspect::new(attempt.host.guests.written().into_iter().chain([attempt.workspace()]));
        let failed = |path: &Path, error| format!("cannot use {}: {error}", path.display());
        let dir = attempt.pipeline_dir();
        let dir = suspect
            .create_dir_all(&dir)
            .and_then(|()| suspect.resolve(&dir))
            .map_err(|it| failed(&dir, it))?;
        let outside =
            |path: &Path| format!("{} is outside the workspace, so a guest cannot have it", path.display());
        if pod.is_some_and(|pod| !dir.starts_with(&pod.workspace)) {
            return Err(outside(&dir));
        }
        let real = |path: &str| {
            let path = dir.join(expand_home(path));
            let real = suspect.resolve(&path).and_then(|real| real.metadata().map(|_| real));
            real.map_err(|error| failed(&path, error))
        };
        self.foreseen = attempt.launch.foreseen_sources.iter().flat_map(|it| real(it)).collect();
        let mut fields = target.non_local.as_deref().cloned().unwrap_or_default();
        let is_read_only = pod.is_some_and(|pod| pod.is_read_only);
        // A private copy needs no guard, as no git outside the guest ever reads its `.git`.
        let is_shared = attempt.copy.is_none();
        fields.workdir_read_only = (is_read_only && is_shared).then_some(true).or(fields.workdir_read_only);
        let base = attempt.pipeline_dir().is_relative().then(|| std::env::current_dir().ok()).flatten();
        self.workspace =
            self.open(dir.clone(), base.as_deref(), is_shared && fields.workdir_read_only != Some(true))?;
        // In a Pod, an absolute source is the machine's.
        for mount in
            fields.mounts.iter_mut().flatten().filter(|it| pod.is_none() || !it.source.starts_with('/'))
        {
            let source = real(&mount.source)?;
            if pod.is_some() && !source.starts_with(&dir) {
                return Err(outside(&source));
            }
            mount.read_only = is_read_only.then_some(true).or(mount.read_only);
            let read_only = mount.read_only.unwrap_or(target.kind == Some(TargetKind::CloudHypervisor));
            mount.source = self.open(source, Some(&dir), !read_only)?;
        }
        let mut boot_files = Vec::new();
        for path in [&mut fields.kernel, &mut fields.rootfs, &mut fields.initramfs].into_iter().flatten() {
            let real = real(path)?;
            if pod.is_some_and(|pod| pod.is_private(&real)) {
                return Err(format!("{path} is neither in the workspace nor in the worker's image"));
            }
            *path = self.open(real.clone(), None, false)?;
            boot_files.push(real);
        }
        let programs = [&fields.binary, &fields.virtiofsd].into_iter().flatten();
        for program in programs.filter(|it| it.contains('/')) {
            let real = real(program)?;
            if suspect.holds(&real) || self.is_below_writable(&real) {
                return Err(format!("{program} would run on the host, but lies where guests can write"));
            }
        }
        self.fields = fields;
        Ok(boot_files)
    }

    /// Returns its name, which is relative if it is in `base`.
    fn open(&mut self, real: PathBuf, base: Option<&Path>, is_writable: bool) -> Result<String, String> {
        let name = Path::new(".").join(base.and_then(|base| real.strip_prefix(base).ok()).unwrap_or(&real));
        let text = name.to_str().ok_or_else(|| format!("the path {} is not UTF-8", real.display()))?.into();
        self.writable.extend(is_writable.then(|| real.clone()));
        self.opened.push(real);
        Ok(text)
    }

    fn is_below_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|share| path != share && path.starts_with(share))
    }

    fn could_swap(&self, path: &Path) -> bool {
        let is_loose = |step| self.is_below_writable(step) && !self.covers.iter().any(|it| it.path == step);
        path.ancestors().any(is_loose)
    }

    /// Whether one of `running` must end first. It is an error if that one may never.
    fn must_wait(&self, running: &[Arc<Self>]) -> Result<bool, String> {
        let mut must_wait = false;
        for other in running {
            let Some(path) = self.opened.iter().find(|it| other.could_swap(it)) else { continue };
            if let Some(member) = &other.member {
                return Err(format!(
                    "cannot share {}: the guest of `{member}` could swap it for a link, and may be waiting for this \
                     one; create it before the run, or give that guest `workdirReadOnly: true`",
                    path.display()
                ));
            }
            must_wait = true;
        }
        Ok(must_wait)
    }
}

/// The guests that one worker runs.
#[derive(Default)]
pub(super) struct Guests {
    running: watch::Sender<Vec<Arc<Shares>>>,
    entering: tokio::sync::Mutex<()>,
    written: Mutex<BTreeSet<PathBuf>>,
}

/// One guest's time with its shares.
pub(super) struct Stay {
    pub shares: Arc<Shares>,
    host: Arc<Host>,
    note: NamedTempFile,
}

impl Guests {
    /// Every share that a guest has been able to write.
    pub(super) fn written(&self) -> Vec<PathBuf> {
        self.written.lock().iter().cloned().collect()
    }

    pub(super) fn could_plant(&self, path: &Path) -> bool {
        self.running.borrow().iter().any(|guest| guest.vacant.iter().any(|it| it == path))
    }

    /// Waits for guests that started without knowing of a path that this one needs, and could swap it.
    pub(super) async fn enter(&self, attempt: &Attempt) -> Result<Stay, String> {
        let mut is_said = false;
        loop {
            let alone = self.entering.lock().await;
            let mut changes = self.running.subscribe();
            let (running, own) = (changes.borrow_and_update().clone(), attempt.clone());
            let planned = tokio::task::spawn_blocking(move || {
                let shares = Shares::of(&own, &running)?;
                let is_safe = !shares.must_wait(&running)?;
                Ok::<_, String>(is_safe.then_some(shares))
            });
            if let Some(shares) = planned.await.map_err(|error| error.to_string())?? {
                let note = repository::note(&shares.vacant, &attempt.scratch);
                let note =
                    note.map_err(|error| format!("cannot write in {}: {error}", attempt.scratch.display()))?;
                let shares = Arc::new(shares);
                self.written.lock().extend(shares.writable.iter().cloned());
                self.running.send_modify(|all| all.push(shares.clone()));
                return Ok(Stay { shares, host: attempt.host.clone(), note });
            }
            drop(alone);
            if !std::mem::replace(&mut is_said, true) {
                attempt.say("waiting for a guest that can write where this one has a mount");
            }
            _ = changes.changed().await;
        }
    }
}

impl Stay {
    /// Moves aside what has appeared where git would read it, and returns the new names.
    pub(super) async fn leave(self) -> Result<Vec<PathBuf>, String> {
        let host = self.host.clone();
        let _alone = host.guests.entering.lock().await;
        let moved = self.shares.vacant.iter().filter_map(|path| {
            let failed =
                |error| format!("cannot move {} aside, so do not run git there: {error}", path.display());
            repository::disarm(path).map_err(failed).transpose()
        });
        let moved = moved.collect::<Vec<_>>().into_iter().collect();
        _ = std::fs::remove_file(&self.note);
        drop(self);
        moved
    }
}

impl Drop for Stay {
    fn drop(&mut self) {
        self.host.guests.running.send_modify(|all| all.retain(|it| !Arc::ptr_eq(it, &self.shares)));
    }
}
