//! Digests the files that a cached result depends on, and says whether an attempt's result may be kept.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use agentflow_link::{Frame, Outcome, Sources, ToHub};
use globset::GlobBuilder;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use walkdir::WalkDir;

use crate::attempt::Attempt;
use crate::checkout::Git;
use crate::edits::Edits;
use crate::host::Suspect;
use crate::local::expand_home;
use crate::skills;

/// The most that is read for one node.
const MAX_BYTES: u64 = 4 << 30;

/// Answers the hub's question with this number, in its own time.
pub(crate) fn answer(number: u64, all: Vec<Sources>, hub: mpsc::Sender<Frame<ToHub>>) {
    tokio::task::spawn_blocking(move || {
        let digests = all.iter().map(|sources| digest(sources).ok()).collect();
        _ = hub.blocking_send(ToHub::Digested(number, digests).into());
    });
}

fn digest(sources: &Sources) -> io::Result<String> {
    with_products(inputs(sources)?, sources)
}

impl Attempt {
    /// Awaits `work`, and gives a success the digest of the node's sources if the cache may keep it.
    pub(crate) async fn digesting(&self, is_ephemeral: bool, work: impl Future<Output = Outcome>) -> Outcome {
        let (launch, task) = (&self.launch, &self.launch.task);
        if !task.is_cached() || launch.guest.is_some() || launch.member.is_some() {
            return work.await;
        }
        let sources = Sources::of(task, launch.working_dir.clone());
        // A hit makes no edits. Only a script's, in the user's own directory, can be taken to be there still.
        let is_runs_own = is_ephemeral || self.pipeline_dir().is_relative();
        let watched = (is_runs_own && !task.use_worktree || task.may_edit()).then(|| self.workspace());
        let is_repeat = launch.id.attempt > 1;
        let before = blocking(move || Ok((inputs(&sources)?, watched.map(Edits::from_now), sources))).await;
        let mut outcome = work.await;
        if outcome.failure.is_none() {
            let after = blocking(move || {
                let (before, edits, sources) = before?;
                let after = inputs(&sources)?;
                if after.clone().finalize() != before.finalize() {
                    return Err(io::Error::other("the files that it is keyed on changed while it ran"));
                } else if edits.as_ref().is_some_and(Edits::any) {
                    return Err(io::Error::other("the workspace changed while it ran"));
                } else if is_repeat && edits.is_some() {
                    return Err(io::Error::other("an earlier attempt may have changed the workspace"));
                }
                with_products(after, &sources)
            });
            outcome.sources = after.await.inspect_err(|why| self.say(&format!("not cached: {why}"))).ok();
        }
        outcome
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

fn inputs(sources: &Sources) -> io::Result<Sha256> {
    let mut reading = Reading::new(sources, Sha256::new());
    sources.files.iter().try_for_each(|pattern| reading.pattern(pattern))?;
    for name in &sources.skills {
        skills::find(&reading.dir, name).map(|path| reading.file(&path)).transpose()?;
    }
    if sources.head {
        // Outside a repository there is none.
        reading.hash.update(
            Git::new(std::env::vars_os()).run(&reading.dir, &["rev-parse", "HEAD"]).unwrap_or_default(),
        );
    }
    Ok(reading.hash)
}

fn with_products(inputs: Sha256, sources: &Sources) -> io::Result<String> {
    let mut reading = Reading::new(sources, inputs);
    sources.products.iter().try_for_each(|path| reading.pattern(path))?;
    Ok(if sources.is_empty() { String::new() } else { hex::encode(reading.hash.finalize()) })
}

struct Reading {
    dir: PathBuf,
    hash: Sha256,
    bytes: u64,
}

impl Reading {
    fn new(sources: &Sources, hash: Sha256) -> Self {
        Self { dir: expand_home(&sources.dir), hash, bytes: 0 }
    }

    /// A pattern that matches nothing is likely misspelt, and would keep a result for ever.
    fn pattern(&mut self, pattern: &str) -> io::Result<()> {
        let roots = self.matches(pattern)?;
        if roots.is_empty() {
            return Err(io::Error::other(format!("no file matches `{pattern}`")));
        }
        roots.iter().flat_map(|root| walk(root, usize::MAX)).try_for_each(|path| self.file(&path?))
    }

    /// The files and directories that it names. A name that exists is no glob, whatever it holds.
    fn matches(&self, pattern: &str) -> io::Result<Vec<PathBuf>> {
        let literal = self.dir.join(expand_home(pattern));
        if literal.exists() {
            return Ok(vec![literal]);
        }
        let pattern = pattern.trim_start_matches("./");
        let glob = GlobBuilder::new(pattern).literal_separator(true).build().map_err(io::Error::other)?;
        let (glob, parts) = (glob.compile_matcher(), pattern.split('/'));
        let fixed: PathBuf =
            parts.clone().take_while(|part| !part.contains(['*', '?', '[', '{', '\\'])).collect();
        let depth = if pattern.contains("**") { usize::MAX } else { parts.count() - fixed.iter().count() };
        let root = self.dir.join(fixed);
        let mut found: Vec<PathBuf> = Vec::new();
        for path in walk(&root, depth).take_while(|_| root.is_dir()) {
            let path = path?;
            let is_new = found.last().is_none_or(|dir| !path.starts_with(dir));
            if is_new && path.strip_prefix(&self.dir).is_ok_and(|relative| glob.is_match(relative)) {
                found.push(path);
            }
        }
        Ok(found)
    }

    fn file(&mut self, path: &Path) -> io::Result<()> {
        let name = path.strip_prefix(&self.dir).unwrap_or(path);
        for text in [name, &path.read_link().unwrap_or_default()] {
            self.hash.update([text.as_os_str().as_encoded_bytes(), b"\0"].concat());
        }
        if !path.is_file() {
            return Ok(());
        }
        let named = |error| io::Error::other(format!("cannot read {}: {error}", name.display()));
        let file = Suspect::default().open(path).map_err(named)?;
        let metadata = file.metadata()?;
        self.bytes = self.bytes.saturating_add(metadata.len());
        if self.bytes > MAX_BYTES {
            return Err(io::Error::other(format!("its files hold over {} GiB", MAX_BYTES >> 30)));
        }
        self.hash.update(format!("{} {}\0", metadata.len(), metadata.permissions().mode() & 0o100));
        let mut content = BufReader::new(file.take(metadata.len()));
        while let chunk @ [_, ..] = content.fill_buf().map_err(named)? {
            self.hash.update(chunk);
            let len = chunk.len();
            content.consume(len);
        }
        Ok(())
    }
}

fn walk(root: &Path, depth: usize) -> impl Iterator<Item = io::Result<PathBuf>> + use<> {
    let entries = WalkDir::new(root).max_depth(depth).sort_by_file_name().into_iter();
    entries.filter_entry(|it| it.depth() == 0 || it.file_name() != ".git").map(|it| Ok(it?.into_path()))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_digest_follows_just_the_files_that_are_named() {
        let cases = [
            ("src", [true, true, true, false]),
            ("./src/*.rs", [true, false, true, false]),
            ("**/*.rs", [true, true, true, false]),
            ("s?c/d*", [false, true, false, false]),
            ("src/[id].rs", [false, false, true, false]),
        ];
        for (pattern, counts) in cases {
            let dir = tempfile::tempdir().unwrap();
            let files =
                ["src/a.rs", "src/deep/b.rs", "src/[id].rs", "src/.git/c.rs"].map(|it| dir.path().join(it));
            for file in &files {
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, "old").unwrap();
            }
            let (dir, none) = (dir.path().display().to_string(), Vec::new);
            let sources =
                Sources { dir, files: vec![pattern.into()], skills: none(), products: none(), head: false };
            let changed = files.map(|file| {
                let before = digest(&sources).unwrap();
                fs::write(file, "new").unwrap();
                digest(&sources).unwrap() != before
            });
            assert_eq!(changed, counts, "{pattern}");
            let misspelt = Sources { files: vec![format!("x/{pattern}")], ..sources };
            assert!(digest(&misspelt).unwrap_err().to_string().starts_with("no file matches"));
        }
    }
}
