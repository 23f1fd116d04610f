//! Has git make and apply a copy's patches, in a repository that no node is given.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agentflow_link::MAX_DIFF_BYTES;
use rustix::fs::FileType;

use super::about;
use super::origin::listed;
use super::repository::{self, Settings};
use super::snapshot::Snapshot;
use super::tree::{Changes, Tree};
use super::walk::{Paths, Stamp};
use crate::checkout::Git;
use crate::host::Suspect;

/// Patches are of the bytes in the files, whatever a `.gitattributes` says.
const ATTRIBUTES: &str = "* -text !eol !filter !ident !working-tree-encoding !diff\n";
/// Of the files that were written or removed, as they were and as they are.
const MAX_COMPARED_BYTES: u64 = 512 << 20;
const TOO_LARGE: &str = "have `.gitignore` name what is built or fetched";

pub(super) struct Patcher {
    dir: PathBuf,
    root: PathBuf,
    config: String,
}

impl Patcher {
    pub(super) fn new(tree: &Tree, settings: &Settings) -> Self {
        Self { dir: tree.beside("git"), root: tree.root(), config: settings.config.clone() }
    }

    /// Its repository is made afresh, and so has nothing that a node has left.
    fn git(&self, work_tree: &Path) -> io::Result<Git> {
        if self.dir.exists() {
            fs::remove_dir_all(&self.dir)?;
        }
        repository::create(&self.dir, &self.config)?;
        fs::write(self.dir.join("info/attributes"), ATTRIBUTES)?;
        Ok(repository::isolated(&self.dir, work_tree))
    }

    /// For a copy that no node has touched.
    pub(super) fn apply(&self, patch: &Path) -> io::Result<()> {
        let patch = fs::File::open(patch)?;
        if patch.metadata()?.len() == 0 {
            return Ok(());
        }
        let mut git = self.git(&self.root)?;
        git.input = Some(patch);
        git.bytes(&self.root, &["apply", "--whitespace=nowarn"]).map(drop).map_err(io::Error::other)
    }

    /// The files in the index of the node's repository, which is in `dir` below the root.
    pub(super) fn added_in(&self, dir: &Path) -> io::Result<Paths> {
        let index = self.root.join(dir).join(".git/index");
        if !fs::canonicalize(&index).is_ok_and(|real| real == index && real.is_file()) {
            return Ok(Paths::new());
        }
        let mut git = self.git(&self.dir)?;
        for entry in fs::read_dir(index.with_file_name(""))?.flatten() {
            // A split index has the rest of its entries there.
            if entry.file_name().as_bytes().starts_with(b"sharedindex.") && entry.file_type()?.is_file() {
                fs::rename(entry.path(), self.dir.join(entry.file_name()))?;
            }
        }
        git.variables.push(("GIT_INDEX_FILE".into(), index.into()));
        // Without its objects, git would otherwise try to list what a sparse checkout leaves out.
        git.settings
            .extend(["core.sparseCheckout", "core.sparseCheckoutCone", "index.sparse"].map(Into::into));
        let printed = git.bytes(&self.dir, &["ls-files", "-z", "--sparse"]).map_err(io::Error::other)?;
        Ok(listed(&printed).map(|path| dir.join(path).into()).collect())
    }

    pub(super) fn diff(
        &self,
        snapshot: &Snapshot,
        changes: &Changes,
        suspect: &Suspect,
    ) -> io::Result<Vec<u8>> {
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let mut git = self.git(&self.dir)?;
        let mut commits = BufWriter::new(tempfile::tempfile_in(&self.dir)?);
        self.write_commits(snapshot, changes, suspect, &mut commits)?;
        git.input.insert(commits.into_inner()?).rewind()?;
        let run =
            |line: &str| git.bytes(&self.dir, &line.split(' ').collect::<Vec<_>>()).map_err(io::Error::other);
        run("fast-import --quiet")?;
        let diff = run("diff-tree --patch --binary --full-index --find-renames before after")?;
        if diff.len() as u64 > MAX_DIFF_BYTES {
            return Err(io::Error::other(format!(
                "the diff has over {} MiB; {TOO_LARGE}",
                MAX_DIFF_BYTES >> 20
            )));
        }
        Ok(diff)
    }

    /// Two commits of the changed files alone, as `git fast-import` reads them.
    fn write_commits(
        &self,
        snapshot: &Snapshot,
        changes: &Changes,
        suspect: &Suspect,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let before = changes.keys().filter_map(|path| snapshot.entries.get_key_value(path));
        let before = before.filter(|(_, entry)| !entry.stamp.is_dir());
        let after = changes.iter().filter_map(|(path, stamp)| Some((path, (*stamp)?)));
        let sizes = before.clone().map(|it| it.1.len).chain(after.clone().map(|it| it.1.len));
        if sizes.fold(0, u64::saturating_add) > MAX_COMPARED_BYTES {
            let limit = MAX_COMPARED_BYTES >> 20;
            return Err(io::Error::other(format!("the changed files have over {limit} MiB; {TOO_LARGE}")));
        }
        let commit = |name| format!("commit refs/heads/{name}\ncommitter <> 0 +0000\ndata 0\n");
        out.write_all(commit("before").as_bytes())?;
        for (path, entry) in before {
            announce(path, entry.stamp, entry.len, out)?;
            snapshot.write(entry, out)?;
        }
        out.write_all(commit("after").as_bytes())?;
        for (path, stamp) in after {
            let mut content = Vec::new();
            let file = stamp.open(&self.root.join(path), suspect);
            file.and_then(|file| file.take(stamp.len).read_to_end(&mut content)).map_err(about(path))?;
            announce(path, stamp, content.len() as u64, out)?;
            out.write_all(&content)?;
        }
        Ok(())
    }
}

fn announce(path: &OsStr, stamp: Stamp, len: u64, out: &mut impl Write) -> io::Result<()> {
    let mode = match stamp.kind() {
        FileType::Symlink => "120000",
        _ if stamp.mode & 0o100 != 0 => "100755",
        _ => "100644",
    };
    write!(out, "M {mode} inline \"")?;
    path.as_bytes().iter().try_for_each(|byte| write!(out, "\\{byte:03o}"))?;
    write!(out, "\"\ndata {len}\n")
}
