//! The files of one copy.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use tempfile::TempDir;

use super::about;
use super::snapshot::{Entry, Snapshot, time};
use super::walk::{self, Found, Paths, Stamp, Walk};
use crate::host::Suspect;

const ROOT: &str = "work";

/// Dropping it removes it. What is left then, or after a crash, goes with the scratch directory.
pub(super) struct Tree {
    holder: TempDir,
    /// What was put at each path, and how it looked then.
    laid: BTreeMap<OsString, (Entry, Stamp)>,
}

/// Each file that may differ from the snapshot, with its stamp unless it is gone.
pub(super) type Changes = BTreeMap<OsString, Option<Stamp>>;

impl Tree {
    pub(super) fn new(scratch: &Path) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("copy-").permissions(Permissions::from_mode(0o700));
        let tree = Self { holder: builder.tempdir_in(fs::canonicalize(scratch)?)?, laid: BTreeMap::new() };
        fs::create_dir(tree.root()).map(|()| tree)
    }

    pub(super) fn root(&self) -> PathBuf {
        self.beside(ROOT)
    }

    /// A place that goes with it, and that no guest is shown.
    pub(super) fn beside(&self, name: &str) -> PathBuf {
        self.holder.path().join(name)
    }

    /// It with just the files of `snapshot`, at a path that no earlier attempt has known.
    pub(super) fn refilled(mut self, snapshot: &Snapshot) -> io::Result<Self> {
        let mut tree = Self::new(self.holder.path().parent().unwrap_or("/".as_ref()))?;
        let root = tree.root();
        // Otherwise an attempt has replaced it, or has changed who may use it.
        if self.root().symlink_metadata()?.permissions() == root.metadata()?.permissions() {
            fs::rename(self.root(), &root)?;
        }
        let mut pending = vec![OsString::new()];
        while let Some(dir) = pending.pop() {
            for (path, stamp) in walk::entries(&root, &dir)? {
                let wanted = snapshot.entries.get(&path).map(|entry| (*entry, stamp));
                match self.laid.remove(&path).filter(|laid| Some(*laid) == wanted) {
                    Some(kept) => {
                        pending.extend(stamp.is_dir().then(|| path.clone()));
                        tree.laid.insert(path, kept);
                    }
                    None if stamp.is_dir() => fs::remove_dir_all(root.join(path))?,
                    None => fs::remove_file(root.join(path))?,
                }
            }
        }
        fs::create_dir_all(root.join(snapshot.origin.start()))?;
        for (path, entry) in &snapshot.entries {
            if !tree.laid.contains_key(path) {
                let stamp = lay(snapshot, entry, &root.join(path)).map_err(about(path))?;
                tree.laid.insert(path.clone(), (*entry, stamp));
            }
        }
        Ok(tree)
    }

    /// The files that the snapshot does not have, ignored or not. One that no diff would have is an error.
    pub(super) fn strangers(&self, snapshot: &Snapshot) -> io::Result<Paths> {
        let (top, suspect, start) = (&self.root(), &Suspect::default(), snapshot.origin.start());
        let walk = Walk { top, suspect, is_tracked: &|_| true, hidden: &[], is_lenient: false };
        let listing = walk.below(Path::new(""), "")?.listing;
        if let Some((path, _)) =
            listing.iter().find(|it| !it.1.is_dir() && !Path::new(it.0).starts_with(start))
        {
            return Err(io::Error::other(format!(
                "{} is outside the directory that is copied",
                path.display()
            )));
        }
        Ok(listing.into_keys().filter(|path| !self.laid.contains_key(path)).collect())
    }

    /// Also says what it has passed over. Nothing in `added` counts as ignored.
    pub(super) fn changes(
        &self,
        snapshot: &Snapshot,
        added: &Paths,
        suspect: &Suspect,
    ) -> io::Result<(Changes, Found)> {
        let is_tracked = |path: &OsStr| self.laid.contains_key(path) || walk::holds(added, path);
        let (top, origin) = (&self.root(), &snapshot.origin);
        let walk = Walk { top, suspect, is_tracked: &is_tracked, hidden: &[], is_lenient: false };
        let found = walk.below(origin.start(), &origin.settings.excludes)?;
        let listing = &found.listing;
        let has_file = |path| listing.get(path).is_some_and(|stamp| !stamp.is_dir());
        let gone = self.laid.iter().filter(|(path, laid)| !laid.1.is_dir() && !has_file(*path));
        let is_as_laid = |path, stamp| self.laid.get(path).is_some_and(|laid| laid.1 == stamp);
        let written = listing.iter().filter(|(path, stamp)| !stamp.is_dir() && !is_as_laid(*path, **stamp));
        let all =
            gone.map(|(path, _)| (path.clone(), None)).chain(written.map(|it| (it.0.clone(), Some(*it.1))));
        Ok((all.collect(), found))
    }
}

fn lay(snapshot: &Snapshot, entry: &Entry, path: &Path) -> io::Result<Stamp> {
    match entry.stamp.kind() {
        FileType::Directory => fs::create_dir(path)?,
        FileType::Symlink => {
            let mut target = Vec::new();
            snapshot.write(entry, &mut target)?;
            symlink(OsStr::from_bytes(&target), path)?;
        }
        _ => {
            // The original may be in a read-only workspace, or another user's.
            let mode = entry.stamp.mode & 0o777 | 0o600;
            let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
            snapshot.write(entry, &mut file)?;
            // With its old time, a write within the same tick of the clock shows too.
            file.set_modified(time(entry.stamp.modified))?;
            return Ok(Stamp::of(&file.metadata()?));
        }
    }
    Ok(Stamp::of(&path.symlink_metadata()?))
}
