//! What earlier transfers have written in a working directory. Only that, unchanged, is ever overwritten or removed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Content;
use crate::local::create_private_dir;
use crate::remote::digest;

pub(super) struct Ledger {
    pub(super) written: BTreeMap<PathBuf, Content>,
    path: PathBuf,
    /// Transfers to one directory take turns.
    _lock: File,
}

impl Ledger {
    /// That of `root`, which has no symlinks. One that cannot be read claims nothing.
    pub(super) fn open(ledgers: &Path, root: &Path) -> io::Result<Self> {
        // A directory that was made anew at the same path is another one.
        let identity = format!("{:?}", (root, root.metadata()?.created().ok()));
        let path = ledgers.join(digest(identity.as_bytes())?);
        create_private_dir(ledgers)?;
        let lock = File::create(path.with_extension("lock"))?;
        lock.lock()?;
        let saved = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let saved: Vec<(OsString, Content)> = saved.unwrap_or_default();
        Ok(Self {
            written: saved.into_iter().map(|(path, it)| (path.into(), it)).collect(),
            path,
            _lock: lock,
        })
    }

    pub(super) fn save(&self) -> io::Result<()> {
        let all: Vec<_> = self.written.iter().map(|(path, content)| (path.as_os_str(), content)).collect();
        let mut file = tempfile::NamedTempFile::new_in(self.path.parent().unwrap_or(&self.path))?;
        file.write_all(&serde_json::to_vec(&all)?)?;
        Ok(file.persist(&self.path).map(drop)?)
    }
}
