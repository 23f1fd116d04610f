//! Notices that a workspace has been changed, so that its loss is not mistaken for harmless.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

/// Of each file's path and the time of its last change. The latest time alone would not do, as a clock may be set back.
type Fingerprint = u64;

pub(crate) struct Edits {
    dir: PathBuf,
    pristine: Fingerprint,
    seen: AtomicBool,
}

impl Edits {
    pub(crate) fn from_now(dir: PathBuf) -> Self {
        Self { pristine: fingerprint(&dir), dir, seen: AtomicBool::new(false) }
    }

    /// It blocks, and walks the workspace until the first time that it finds a change.
    pub(crate) fn any(&self) -> bool {
        let any = self.seen.load(Ordering::Relaxed) || fingerprint(&self.dir) != self.pristine;
        self.seen.fetch_or(any, Ordering::Relaxed) || any
    }
}

fn fingerprint(dir: &Path) -> Fingerprint {
    let (mut sum, mut pending) = (0, vec![dir.to_owned()]);
    while let Some(dir) = pending.pop() {
        // Reading a repository refreshes its index.
        let entries =
            fs::read_dir(dir).into_iter().flatten().flatten().filter(|entry| entry.file_name() != ".git");
        for (path, metadata) in entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?))) {
            if metadata.is_dir() {
                pending.push(path);
            } else {
                sum ^= BuildHasherDefault::<DefaultHasher>::new().hash_one((
                    path,
                    metadata.ctime(),
                    metadata.ctime_nsec(),
                ));
            }
        }
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_that_makes_no_file_newer_is_noticed() {
        let dir = tempfile::tempdir().unwrap();
        let [old, new] = ["old", "new"].map(|name| dir.path().join(name));
        fs::create_dir(&old).and_then(|()| fs::write(old.join("file"), "")).unwrap();
        let edits = Edits::from_now(dir.path().into());
        assert!(!edits.any());
        fs::rename(old, new).unwrap();
        assert!(edits.any());
    }
}
