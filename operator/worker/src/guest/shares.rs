//! Which of this machine's files a guest sees.

use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use agentflow_crds::{Agent, Mount, NonLocal};
use rustix::fs::{Mode, OFlags};

use crate::attempt::Attempt;
use crate::local;

/// One file or directory, and where it appears.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Share {
    /// Without symbolic links.
    pub(crate) source: PathBuf,
    /// That of the source as it was checked, by which a guest can tell that it has been swapped since.
    pub(crate) inode: u64,
    pub(crate) target: PathBuf,
    pub(crate) read_only: bool,
}

impl Share {
    /// The error is a message for people.
    pub(crate) fn of(source: &Path, target: impl Into<PathBuf>, read_only: bool) -> Result<Self, String> {
        let open = || {
            let file =
                fs::File::from(rustix::fs::open(source, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
            let real = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
            io::Result::Ok((real, file.metadata()?.ino()))
        };
        let (source, inode) =
            open().map_err(|error| format!("cannot share {}: {error}", source.display()))?;
        Ok(Self { source, inode, target: target.into(), read_only })
    }
}

fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

impl Attempt {
    /// The pipeline's directory, which is created if it is missing.
    pub(crate) fn workspace_share(&self, target: &NonLocal) -> Result<Share, String> {
        let inside = target.workdir_mount.as_deref().unwrap_or("/workspace");
        let (dir, read_only) = (local::working_dir(self)?, target.workdir_read_only == Some(true));
        if self.copy.is_some() {
            Share::of(&dir, inside, read_only)
        } else {
            self.checked_share(&dir, inside, read_only)
        }
    }

    /// One of a target's `mounts`, which is `read_only` unless it says otherwise.
    pub(crate) fn mount_share(
        &self,
        mount: &Mount,
        read_only: bool,
        workspace: &Share,
    ) -> Result<Share, String> {
        let source = self.pipeline_dir().join(local::expand_home(&mount.source));
        let share = self.checked_share(&source, &mount.target, mount.read_only.unwrap_or(read_only))?;
        if workspace.read_only && !share.read_only && overlap(&share.source, &workspace.source) {
            return Err(format!("the writable mount of {} overlaps the read-only workspace", mount.source));
        }
        Ok(share)
    }

    /// Inside a guest, where its `mounts` are. The kernel refuses writes to those that are read-only.
    pub(crate) fn guest_mounts(&self) -> Vec<PathBuf> {
        self.launch.guest.iter().flat_map(|it| &it.mounts).map(Into::into).collect()
    }

    /// Inside a guest, its home, unless that would open the workspace or a mount to writes.
    pub(crate) fn guest_home(&self) -> Option<PathBuf> {
        self.launch.guest.as_ref()?;
        let home = local::node_environment(self).remove("HOME").or_else(|| std::env::var_os("HOME"))?;
        let home = fs::canonicalize(home).ok()?;
        let mut given = self.guest_mounts().into_iter().chain([self.workspace()]).flat_map(fs::canonicalize);
        given.all(|it| !overlap(&it, &home)).then_some(home)
    }

    /// The artifacts of other attempts, if any has come, at the path that prompts give.
    pub(crate) fn files_share(&self) -> Result<Option<Share>, String> {
        self.files_dir.exists().then(|| Share::of(&self.files_dir, &*self.files_dir, true)).transpose()
    }

    /// The objects that the repository in its private copy borrows.
    pub(crate) fn history_share(&self) -> Result<Option<Share>, String> {
        let history = self.copy.as_ref().and_then(|copy| copy.history.as_ref());
        history.map(|dir| Share::of(dir, crate::copies::HISTORY_DIR, true)).transpose()
    }

    /// Those of Codex's files that the user has, if the attempt pays by login and may inherit it.
    pub(crate) fn login_files(&self, target: &NonLocal) -> Vec<PathBuf> {
        let has_login = self.launch.task.agent == Agent::Codex && self.launch.access.is_none();
        let is_wanted = has_login && target.inherit_credentials == Some(true);
        let own =
            std::env::var_os("CODEX_HOME").map_or_else(|| local::expand_home("~/.codex"), PathBuf::from);
        let files = ["config.toml", "auth.json"].map(|name| own.join(name));
        files.into_iter().filter(|file| is_wanted && file.is_file()).collect()
    }

    fn checked_share(&self, source: &Path, target: &str, read_only: bool) -> Result<Share, String> {
        let (share, shown) = (Share::of(source, target, read_only)?, source.display());
        let workspace = Share::of(&self.workspace(), "", true)?.source;
        let is_inside = share.source.starts_with(&workspace);
        let store = self.private_dir.as_ref().and_then(|dir| fs::canonicalize(dir).ok());
        // A run's own workspace is in the store.
        let exposes =
            |store: &PathBuf| store.starts_with(&share.source) || !is_inside && overlap(store, &share.source);
        match store.filter(exposes) {
            Some(store) => Err(format!(
                "cannot share {shown}: it would expose the keys in {}; move AGENTFLOW_HOME, or share less",
                store.display()
            )),
            None => Ok(share),
        }
    }
}

/// A share within another would leave its mount point among the user's files.
pub(crate) fn refuse_nesting(shares: &[Share]) -> Result<(), String> {
    let mut pairs =
        shares.iter().enumerate().flat_map(|(at, one)| shares[..at].iter().map(move |it| (one, it)));
    match pairs.find(|(one, other)| overlap(&one.target, &other.target)) {
        Some((one, other)) => Err(format!(
            "{} and {} overlap in the guest; choose another path for the mount",
            one.target.display(),
            other.target.display()
        )),
        None => Ok(()),
    }
}
