//! Results that later runs of the same namespace may take over, one file each, beside the runs.
//!
//! Nothing here is synced: an entry carries its own digest, and one that is damaged is a miss.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use agentflow_link::{Outcome, Stream};
use agentflow_plan::NodeIx;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::blob::Blob;
use crate::durable::{self, At, UNFINISHED};
use crate::record::{Finished, Record};
use crate::writer::log_name;
use crate::{Attempt, Run, Writer};

const NAMESPACE_BYTES: u64 = 512 << 20;
const ENTRY_BYTES: u64 = 32 << 20;
/// What a file takes on disk, however small.
const BLOCK_BYTES: u64 = 4096;
/// A log file costs three syncs, so a hit keeps more than usual in the journal.
const INLINE_BYTES: usize = 256 << 10;
/// How exactly an entry's time tells its last use.
const USE_PRECISION: Duration = Duration::from_mins(10);
const DIGEST_BYTES: usize = 64;

/// One run's view of its namespace's cache. Every method blocks.
#[derive(Debug)]
pub struct Cache {
    dir: PathBuf,
    limit: u64,
    /// What may still be added before the directory is measured again.
    room: u64,
}

/// A result from the cache.
pub struct Hit {
    outcome: Outcome,
    streams: Vec<Vec<u8>>,
}

/// An entry is a digest of the rest, this as a line of JSON, and the streams.
#[derive(Serialize, Deserialize)]
struct Head {
    outcome: Outcome,
    lengths: Vec<u64>,
}

impl Cache {
    /// That of the namespace of `run`.
    pub fn of(run: &Run) -> Self {
        let store = run.dir.ancestors().nth(2).unwrap_or(&run.dir);
        Self { dir: store.join("cache").join(&run.namespace), limit: NAMESPACE_BYTES, room: 0 }
    }

    /// The result that was kept under `key`.
    pub fn get(&self, key: &str) -> Option<Hit> {
        let (mut file, mut bytes) = (File::open(self.dir.join(key)).ok()?, Vec::new());
        file.read_to_end(&mut bytes).ok()?;
        let (digest, rest) = bytes.split_at_checked(DIGEST_BYTES)?;
        let (head, mut body) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
        let Head { outcome, lengths } = serde_json::from_slice(head).ok()?;
        if digest != hex::encode(Sha256::digest(rest)).as_bytes() || lengths.len() != Stream::ALL.len() {
            return None;
        }
        if file.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age > USE_PRECISION) {
            _ = file.set_modified(SystemTime::now());
        }
        let streams = lengths.iter().map(|len| Some(body.split_off(..usize::try_from(*len).ok()?)?.to_vec()));
        Some(Hit { outcome, streams: streams.collect::<Option<_>>()? })
    }

    /// Keeps what `attempt` came to, unless that is too large.
    pub fn put(&mut self, key: &str, attempt: &Attempt) -> io::Result<()> {
        let streams = Stream::ALL.map(|stream| attempt.stream(stream));
        let lengths: Vec<_> = streams.iter().map(|it| it.len()).collect();
        if lengths.iter().sum::<u64>() > ENTRY_BYTES {
            return durable::allow_missing(fs::remove_file(self.dir.join(key)));
        }
        let outcome = Outcome { spend: None, usage: None, edited: false, ..attempt.outcome.clone() };
        let mut rest = serde_json::to_vec(&Head { outcome, lengths })?;
        rest.push(b'\n');
        streams.iter().try_for_each(|stream| stream.reader()?.read_to_end(&mut rest).map(drop))?;
        self.write(key, &rest)
    }

    fn write(&mut self, key: &str, rest: &[u8]) -> io::Result<()> {
        let size = ((DIGEST_BYTES + rest.len()) as u64).next_multiple_of(BLOCK_BYTES);
        self.room = self.room.checked_sub(size).map_or_else(|| self.make_room(size), Ok)?;
        let mut file = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(&self.dir).at(&self.dir)?;
        let digest = hex::encode(Sha256::digest(rest));
        file.write_all(digest.as_bytes()).and_then(|()| file.write_all(rest)).at(&self.dir)?;
        file.persist(self.dir.join(key)).map(drop).at(&self.dir)
    }

    /// Drops what was used longest ago until `size` fits, and returns how much more then does.
    fn make_room(&self, size: u64) -> io::Result<u64> {
        durable::create_dir(&self.dir)?;
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len().next_multiple_of(BLOCK_BYTES), entry.path()))
        };
        let mut entries: Vec<_> =
            fs::read_dir(&self.dir).at(&self.dir)?.flatten().filter_map(describe).collect();
        entries.sort_unstable();
        let room = self.limit / 32;
        let mut total = size + room;
        for (_, size, path) in entries.iter().rev() {
            total += size;
            if total > self.limit {
                durable::allow_missing(fs::remove_file(path)).at(path)?;
            }
        }
        Ok(room)
    }
}

impl Writer {
    /// Records `hit` as a node's next attempt. The run gets a copy, and so does not depend on the cache.
    pub fn reuse(&mut self, node: NodeIx, hit: Hit, at: Timestamp) -> io::Result<()> {
        let run = self.run();
        let attempt = run.state().progress.attempts(node) + 1;
        let mut blobs = Stream::ALL.map(|_| Blob::default());
        for ((stream, blob), bytes) in Stream::ALL.into_iter().zip(&mut blobs).zip(hit.streams) {
            if let Some(Ok(text)) = (bytes.len() <= INLINE_BYTES).then(|| str::from_utf8(&bytes)) {
                *blob = Blob::Text(text.into());
            } else {
                blob.append(&bytes, &run.dir, || log_name(run, node, attempt, stream), false)?;
                blob.sync(&run.dir)?;
            }
        }
        let notes = run.notes_of(node, &blobs)?;
        let [stdout, stderr, answer, diff] = blobs;
        let (node, outcome) = (run.graph.id(node).into(), hit.outcome);
        let finished = Finished {
            node,
            attempt,
            started_at: at,
            outcome,
            cached: true,
            stdout,
            stderr,
            answer,
            steering: None,
            diff,
            notes,
        };
        self.record(Record::Finished(finished), at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry() -> Vec<u8> {
        let head = Head { outcome: Outcome::default(), lengths: vec![1; Stream::ALL.len()] };
        [serde_json::to_vec(&head).unwrap(), b"\n".into(), vec![b'x'; Stream::ALL.len()]].concat()
    }

    #[test]
    fn what_was_used_longest_ago_goes_first() {
        let dir = tempfile::tempdir().unwrap();
        let mut cache = Cache { dir: dir.path().into(), limit: 64 * BLOCK_BYTES, room: 0 };
        for number in 0..200 {
            cache.write(&number.to_string(), &entry()).unwrap();
            let file = File::open(dir.path().join(number.to_string())).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(number)).unwrap();
            assert!(cache.get("0").is_some());
            assert!(fs::read_dir(dir.path()).unwrap().count() <= 64);
        }
        assert!(cache.get("1").is_none() && cache.get("150").is_some());
    }

    #[test]
    fn a_damaged_entry_is_a_miss() {
        let dir = tempfile::tempdir().unwrap();
        let mut cache = Cache { dir: dir.path().into(), limit: NAMESPACE_BYTES, room: 0 };
        cache.write("key", &entry()).unwrap();
        assert_eq!(cache.get("key").unwrap().streams[0], b"x");
        let whole = fs::read(dir.path().join("key")).unwrap();
        for place in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[place] ^= 1;
            for damaged in [&flipped, &whole[..place]] {
                fs::write(dir.path().join("key"), damaged).unwrap();
                assert!(cache.get("key").is_none());
            }
        }
    }
}
