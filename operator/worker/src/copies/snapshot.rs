//! The workspace as an attempt found it. That may change while the attempt runs, and its diff must not.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::about;
use super::origin::Origin;
use super::walk::{Stamp, is_out_of_reach};
use crate::attempt::Attempt;

/// A file that has changed so lately could change again and keep its stamp.
const CLOCK_TICK: Duration = Duration::from_millis(50);
const CHUNK_BYTES: u64 = 1 << 20;

pub(super) struct Snapshot {
    pub origin: Origin,
    pub entries: BTreeMap<OsString, Entry>,
    /// Every version of every file that a snapshot has had. It has no name, so it goes with the worker.
    contents: Arc<File>,
    began: (Instant, SystemTime),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Entry {
    /// The original's.
    pub stamp: Stamp,
    offset: u64,
    pub len: u64,
}

/// The latest, from which the next takes what has not changed.
#[derive(Default)]
pub(super) struct Snapshots(Mutex<Option<Arc<Snapshot>>>);

impl Snapshots {
    /// Attempts that ask together share one.
    pub(super) fn now(&self, attempt: &Attempt) -> io::Result<Arc<Snapshot>> {
        let asked = Instant::now();
        let mut latest = self.0.lock();
        match latest.as_ref() {
            Some(fresh) if fresh.began.0 > asked => Ok(fresh.clone()),
            earlier => {
                let taken = Snapshot::take(attempt, earlier.map(Arc::as_ref))?;
                Ok(latest.insert(taken.into()).clone())
            }
        }
    }
}

impl Snapshot {
    fn take(attempt: &Attempt, earlier: Option<&Self>) -> io::Result<Self> {
        let began = (Instant::now(), SystemTime::now());
        let ((origin, listing), suspect) = (Origin::survey(attempt)?, attempt.suspect());
        let contents = match earlier {
            Some(earlier) => earlier.contents.clone(),
            None => tempfile::tempfile_in(&attempt.scratch)?.into(),
        };
        let mut end = (&*contents).stream_position()?;
        let (mut entries, mut out) = (Vec::new(), BufWriter::with_capacity(256 << 10, &*contents));
        for (path, stamp) in listing {
            let known = earlier.and_then(|earlier| earlier.unchanged(&path, stamp));
            let entry = match known {
                Some(entry) => entry,
                None if stamp.is_dir() => Entry { stamp, offset: 0, len: 0 },
                None => match stamp.open(&origin.original(path.as_ref()), &suspect) {
                    Err(error) if is_out_of_reach(&error) => continue,
                    opened => {
                        let len =
                            opened.and_then(|mut it| io::copy(&mut it, &mut out)).map_err(about(&path))?;
                        end += len;
                        Entry { stamp, offset: end - len, len }
                    }
                },
            };
            entries.push((path, entry));
        }
        out.into_inner()?;
        Ok(Self { origin, entries: entries.into_iter().collect(), contents, began })
    }

    fn unchanged(&self, path: &OsString, stamp: Stamp) -> Option<Entry> {
        let entry = self.entries.get(path).filter(|entry| entry.stamp == stamp)?;
        (time(stamp.changed) + CLOCK_TICK < self.began.1).then_some(*entry)
    }

    pub(super) fn write(&self, entry: &Entry, out: &mut impl Write) -> io::Result<()> {
        let mut done = 0;
        while done < entry.len {
            let mut chunk = vec![0; CHUNK_BYTES.min(entry.len - done).try_into().map_err(io::Error::other)?];
            self.contents.read_exact_at(&mut chunk, entry.offset + done)?;
            out.write_all(&chunk)?;
            done += chunk.len() as u64;
        }
        Ok(())
    }
}

pub(super) fn time((seconds, nanoseconds): (i64, i64)) -> SystemTime {
    UNIX_EPOCH + Duration::new(seconds.try_into().unwrap_or(0), nanoseconds.try_into().unwrap_or(0))
}
