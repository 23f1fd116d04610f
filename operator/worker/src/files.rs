//! Read-only copies of other nodes' artifacts.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use agentflow_link::SCRATCHBOARD_FILE;
use tempfile::NamedTempFile;

pub(crate) struct Files {
    dir: PathBuf,
    /// Takes its name once it is whole, so a running node never sees half a file.
    arriving: Option<NamedTempFile>,
    /// Stays open, as it is read-only and grows.
    scratchboard: Option<File>,
    failure: Option<String>,
}

impl Files {
    pub(crate) fn new(dir: PathBuf) -> Self {
        Self { dir, arriving: None, scratchboard: None, failure: None }
    }

    pub(crate) fn receive(&mut self, path: &str, bytes: &[u8], last: bool) {
        if self.failure.is_none() {
            self.failure =
                self.write(path, bytes, last).err().map(|error| format!("cannot write {path}: {error}"));
        }
    }

    pub(crate) fn receive_notes(&mut self, offset: u64, notes: &[u8]) {
        if let Err(error) = self.write_notes(offset, notes) {
            self.failure.get_or_insert(format!("cannot write {SCRATCHBOARD_FILE}: {error}"));
        }
    }

    fn write_notes(&mut self, offset: u64, notes: &[u8]) -> io::Result<()> {
        if let Some(file) = &self.scratchboard {
            return file.write_all_at(notes, offset);
        }
        fs::create_dir_all(&self.dir)?;
        let file = NamedTempFile::new_in(&self.dir)?;
        file.as_file().write_all_at(notes, offset)?;
        file.as_file().set_permissions(Permissions::from_mode(0o444))?;
        self.scratchboard = Some(file.persist(self.dir.join(SCRATCHBOARD_FILE))?);
        Ok(())
    }

    /// Why a file sent since the last call is missing.
    pub(crate) fn take_failure(&mut self) -> Option<String> {
        self.failure.take()
    }

    fn write(&mut self, path: &str, bytes: &[u8], last: bool) -> io::Result<()> {
        if !Path::new(path).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        let target = self.dir.join(path);
        let mut file = if let Some(file) = self.arriving.take() {
            file
        } else {
            fs::create_dir_all(target.parent().unwrap_or(&self.dir))?;
            NamedTempFile::new_in(&self.dir)?
        };
        file.write_all(bytes)?;
        if last {
            file.as_file().set_permissions(Permissions::from_mode(0o400))?;
            file.persist(target)?;
        } else {
            self.arriving = Some(file);
        }
        Ok(())
    }
}
