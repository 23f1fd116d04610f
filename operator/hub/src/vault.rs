//! The artifacts of a run's findings, each stored under the digest of its content.

use std::fs;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use agentflow_link::digest;
use agentflow_link::fleet::MAX_STORED_BYTES;

use crate::Run;
use crate::durable::{self, At};

const DIR: &str = "artifacts";
/// Of all artifacts of one run.
const MAX_TOTAL_BYTES: u64 = 16 << 30;

impl Run {
    /// Where the artifact with this digest is, if it is stored.
    pub fn stored_artifact(&self, sha256: &str) -> Option<PathBuf> {
        self.artifact_file(sha256).filter(|path| path.exists())
    }

    fn artifact_file(&self, sha256: &str) -> Option<PathBuf> {
        let is_digest =
            sha256.len() == 64 && sha256.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        is_digest.then(|| self.dir.join(DIR).join(sha256))
    }

    /// Keeps a part that `uploader` sends. The content takes its name once it is whole and has that digest.
    pub fn upload(
        &self,
        uploader: usize,
        sha256: &str,
        (offset, last): (u64, bool),
        part: &[u8],
    ) -> io::Result<()> {
        let path = self.artifact_file(sha256).ok_or_else(|| io::Error::other("that is no SHA-256 digest"))?;
        if path.exists() {
            return Ok(());
        }
        let (dir, end) = (self.dir.join(DIR), offset.saturating_add(part.len() as u64));
        durable::create_dir(&dir)?;
        let stored = || {
            Ok::<u64, io::Error>(
                fs::read_dir(&dir)?.flatten().flat_map(|it| it.metadata()).map(|it| it.len()).sum(),
            )
        };
        if end > MAX_STORED_BYTES || offset == 0 && !last && stored().at(&dir)? > MAX_TOTAL_BYTES {
            let (each, all) = (MAX_STORED_BYTES >> 20, MAX_TOTAL_BYTES >> 30);
            return Err(io::Error::other(format!(
                "a run stores artifacts of up to {each} MiB, and {all} GiB of them"
            )));
        }
        let unfinished = dir.join(format!("{}{uploader}.{sha256}", durable::UNFINISHED));
        let file =
            durable::private().read(true).write(true).create(true).open(&unfinished).at(&unfinished)?;
        file.write_all_at(part, offset).at(&unfinished)?;
        if !last {
            return Ok(());
        }
        if digest(&file).at(&unfinished)? != sha256 {
            _ = fs::remove_file(&unfinished);
            return Err(io::Error::other("the file changed while it was being stored"));
        }
        file.sync_data().and_then(|()| fs::rename(&unfinished, &path)).at(&path)?;
        [&dir, &self.dir].into_iter().try_for_each(|dir| durable::sync(dir))
    }
}
