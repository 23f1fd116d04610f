//! A store's directory, and how much of each file would outlast a power cut.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::history::Seen;

/// The durable length of each file, by its inode. Names count as durable at once.
#[derive(Default)]
pub(super) struct Disk(HashMap<u64, u64>);

pub(super) fn files_below(dir: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(dir).sort_by_file_name().into_iter().flatten();
    entries.filter(|it| it.file_type().is_file()).map(DirEntry::into_path).collect()
}

impl Disk {
    /// Returns the lines of a journal or a ledger that this has made durable.
    pub(super) fn sync(&mut self, file: &File, path: &Path) -> Vec<Seen> {
        let metadata = file.metadata().unwrap();
        let durable = self.0.entry(metadata.ino()).or_default();
        let book = match path.file_name().unwrap_or_default().to_str() {
            Some("journal.jsonl") => Seen::Journal,
            Some("ledger.jsonl") => Seen::Ledger,
            _ => {
                *durable = metadata.len();
                return Vec::new();
            }
        };
        let mut new = vec![0; (metadata.len() - *durable).try_into().unwrap()];
        if !new.is_empty() {
            File::open(path).unwrap().read_exact_at(&mut new, *durable).unwrap();
        }
        let dir = path.parent().and_then(Path::file_name).unwrap().to_string_lossy();
        let lines = new.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        lines
            .inspect(|line| *durable += line.len() as u64)
            .map(|line| book(dir.trim_start_matches(".tmp").into(), serde_json::from_slice(line).unwrap()))
            .collect()
    }

    /// Each file loses all that was not synced, or an end of that. Returns the lines that are durable by luck.
    pub(super) fn cut_power(&mut self, root: &Path, random: &mut fastrand::Rng) -> Vec<Seen> {
        let mut lucky = Vec::new();
        for path in files_below(root) {
            let metadata = path.metadata().unwrap();
            let durable = self.0.get(&metadata.ino()).copied().unwrap_or_default();
            if durable < metadata.len() {
                // One draw whatever the length, which may hold a path or a duration of the real machine.
                let kept = (metadata.len() - durable) * random.u64(..200).saturating_sub(100) / 100;
                let file = File::options().write(true).open(&path).unwrap();
                file.set_len(durable + kept).unwrap();
                lucky.extend(self.sync(&file, &path));
            }
        }
        lucky
    }
}
