//! An append-only file of JSON lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::durable::{self, At};
use crate::machine;

/// Where one line lies.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Extent {
    offset: u64,
    len: usize,
}

impl Extent {
    pub(crate) fn start(self) -> u64 {
        self.offset
    }

    pub(crate) fn end(self) -> u64 {
        self.offset + self.len as u64
    }
}

#[derive(Debug)]
pub(crate) struct Reader {
    file: File,
    path: PathBuf,
}

impl Reader {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::open(path).at(path)?, path: path.into() })
    }

    /// Visits each whole line in order. A last line without its newline was never acknowledged, and is dropped.
    pub(crate) fn replay<T: DeserializeOwned>(
        &self,
        mut visit: impl FnMut(T, Extent) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut lines = BufReader::with_capacity(64 << 10, &self.file);
        let (mut line, mut extent) = (Vec::new(), Extent::default());
        for number in 1_u64.. {
            line.clear();
            extent = Extent { offset: extent.end(), len: lines.read_until(b'\n', &mut line).at(&self.path)? };
            if !line.ends_with(b"\n") {
                break;
            }
            let entry = serde_json::from_slice(&line).map_err(|error| unreadable(number, &error));
            visit(entry.at(&self.path)?, extent).map_err(|error| damaged(number, &error)).at(&self.path)?;
        }
        Ok(())
    }

    /// Visits the lines that start from `from` up to `end`, each with its start. Several scans may run at once.
    pub(crate) fn scan<T: DeserializeOwned>(
        &self,
        mut from: u64,
        end: u64,
        mut visit: impl FnMut(T, u64) -> io::Result<()>,
    ) -> io::Result<()> {
        let capacity =
            usize::try_from(end.saturating_sub(from)).unwrap_or(usize::MAX).clamp(2 << 10, 64 << 10);
        let (mut lines, mut line) =
            (BufReader::with_capacity(capacity, Cursor(&self.file, from)), Vec::new());
        while from < end {
            line.clear();
            lines.read_until(b'\n', &mut line).at(&self.path)?;
            visit(serde_json::from_slice(&line).at(&self.path)?, from)?;
            from += line.len() as u64;
        }
        Ok(())
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, extent: Extent) -> io::Result<T> {
        let mut line = vec![0; extent.len];
        self.file.read_exact_at(&mut line, extent.offset).at(&self.path)?;
        serde_json::from_slice(&line).at(&self.path)
    }
}

fn damaged(line: u64, cause: &dyn std::fmt::Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("line {line} is damaged: {cause}"))
}

/// What a later release has written is not lost, so nothing may give it up or write over it.
fn unreadable(line: u64, error: &serde_json::Error) -> io::Error {
    let cause = error.to_string();
    // Serde has no other way to tell.
    let Some((kind, _)) = cause.strip_prefix("unknown variant `").and_then(|rest| rest.split_once('`'))
    else {
        return damaged(line, error);
    };
    let message = format!("line {line} has `{kind}`, which this release does not know; upgrade agentflow");
    io::Error::new(ErrorKind::Unsupported, message)
}

struct Cursor<'a>(&'a File, u64);

impl io::Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|count| self.1 += *count as u64)
    }
}

#[derive(Debug)]
pub(crate) struct Appender {
    file: File,
    path: PathBuf,
    len: u64,
    unsynced: bool,
}

impl Appender {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let file = durable::private().append(true).create_new(true).open(path).at(path)?;
        Ok(Self { file, path: path.into(), len: 0, unsynced: false })
    }

    /// Continues after the first `len` bytes, cutting off a torn line.
    pub(crate) fn open(path: &Path, len: u64) -> io::Result<Self> {
        let file = File::options().append(true).open(path).at(path)?;
        if file.metadata().at(path)?.len() < len {
            return Err(io::Error::new(ErrorKind::InvalidData, "the file has lost its end")).at(path);
        }
        file.set_len(len).at(path)?;
        // The process before us may have died between a write and its sync.
        Ok(Self { file, path: path.into(), len, unsynced: true })
    }

    pub(crate) fn append(&mut self, entry: &impl Serialize) -> io::Result<Extent> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        machine::before_write().and_then(|()| self.file.write_all(&line)).at(&self.path)?;
        let extent = Extent { offset: self.len, len: line.len() };
        (self.len, self.unsynced) = (extent.end(), true);
        Ok(extent)
    }

    /// A way to sync the file while more is being appended.
    pub(crate) fn syncer(&self) -> io::Result<Syncer> {
        Ok(Syncer {
            file: self.file.try_clone().at(&self.path)?,
            path: self.path.clone(),
            synced: Mutex::new(0),
        })
    }

    /// One sync for all lines since the last.
    pub(crate) fn commit(&mut self) -> io::Result<()> {
        if self.unsynced {
            machine::sync(&self.file, &self.path, File::sync_data).at(&self.path)?;
            self.unsynced = false;
        }
        Ok(())
    }
}

#[derive(Debug)]
pub(crate) struct Syncer {
    file: File,
    path: PathBuf,
    synced: Mutex<u64>,
}

impl Syncer {
    /// Makes the first `len` bytes durable. Those who wait meanwhile share the next sync, of all that is `written`.
    pub(crate) fn sync(&self, len: u64, written: impl FnOnce() -> u64) -> io::Result<()> {
        let mut synced = self.synced.lock();
        if *synced < len {
            let written = written();
            machine::sync(&self.file, &self.path, File::sync_data).at(&self.path)?;
            *synced = written;
        }
        Ok(())
    }
}
