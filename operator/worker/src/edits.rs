//! Notices that a workspace has been changed, so that its loss is not mistaken for harmless.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;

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

/// Those who ask during a walk share the next, so a fan-out does not walk once for each member.
fn fingerprint(dir: &Path) -> Fingerprint {
    static BEGUN: AtomicU64 = AtomicU64::new(0);
    /// Each directory's latest walk, and how many had begun before it.
    static LATEST: Mutex<BTreeMap<PathBuf, (u64, Fingerprint)>> = Mutex::new(BTreeMap::new());
    let begun = BEGUN.load(Ordering::SeqCst);
    let mut latest = LATEST.lock();
    if let Some(&(_, fingerprint)) = latest.get(dir).filter(|(number, _)| *number >= begun) {
        return fingerprint;
    }
    let (number, fingerprint) = (BEGUN.fetch_add(1, Ordering::SeqCst), walk(dir));
    latest.insert(dir.into(), (number, fingerprint));
    fingerprint
}

fn walk(dir: &Path) -> Fingerprint {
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

    #[test]
    fn nobody_is_given_a_walk_from_before_their_change() {
        let dir = tempfile::tempdir().unwrap();
        let change = |thread| {
            for round in 0..30 {
                let edits = Edits::from_now(dir.path().into());
                fs::write(dir.path().join(format!("{thread}-{round}")), "").unwrap();
                assert!(edits.any());
            }
        };
        std::thread::scope(|scope| (0..8).for_each(|thread| drop(scope.spawn(move || change(thread)))));
    }
}
