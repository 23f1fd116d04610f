//! Lists the files below a directory, and follows no symlink.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, Cursor, ErrorKind, Read};
use std::ops::Bound;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use agentflow_builtin::tools::ignore_rules;
use ignore::gitignore::Gitignore;
use rustix::fs::FileType;

use super::about;
use crate::host::Suspect;

const MAX_RULES_BYTES: u64 = 1 << 20;

/// Each is below the top. As plain bytes they compare quickly, and a directory comes before what it holds.
pub(super) type Paths = BTreeSet<OsString>;
pub(super) type Listing = BTreeMap<OsString, Stamp>;

/// No write leaves all of this as it was.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    pub mode: u32,
    pub len: u64,
    pub modified: (i64, i64),
    pub changed: (i64, i64),
    inode: u64,
}

impl Stamp {
    pub(super) fn of(it: &Metadata) -> Self {
        let (mode, inode) = (it.mode(), it.ino());
        if it.is_dir() {
            return Self { mode, inode, len: 0, modified: (0, 0), changed: (0, 0) };
        }
        let (modified, changed) = ((it.mtime(), it.mtime_nsec()), (it.ctime(), it.ctime_nsec()));
        Self { mode, inode, len: it.len(), modified, changed }
    }

    pub(super) fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    pub(super) fn is_dir(&self) -> bool {
        self.kind() == FileType::Directory
    }

    /// What a file holds, or where a symlink leads.
    pub(super) fn open(&self, path: &Path, suspect: &Suspect) -> io::Result<Box<dyn Read>> {
        Ok(match self.kind() {
            FileType::Symlink => Box::new(Cursor::new(fs::read_link(path)?.into_os_string().into_vec())),
            _ => Box::<File>::new(suspect.open(path)?),
        })
    }
}

/// What `dir` holds, each with its path below `top`.
pub(super) fn entries(top: &Path, dir: &OsStr) -> io::Result<Vec<(OsString, Stamp)>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(top.join(dir))? {
        let entry = entry?;
        match entry.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            it => found.push((Path::new(dir).join(entry.file_name()).into(), Stamp::of(&it?))),
        }
    }
    Ok(found)
}

/// Whether `paths` has this path, or one below it.
pub(super) fn holds(paths: &Paths, path: &OsStr) -> bool {
    paths.contains(path) || {
        let below = Path::new(path).join("").into_os_string();
        let mut later = paths.range::<OsStr, _>((Bound::Included(&*below), Bound::Unbounded));
        later.next().is_some_and(|next| next.as_bytes().starts_with(below.as_bytes()))
    }
}

/// Finds what `git add -A` would, and takes the files of a repository within as ordinary ones.
pub(super) struct Walk<'a> {
    pub top: &'a Path,
    pub suspect: &'a Suspect,
    /// Whether a path counts even if it is ignored.
    pub is_tracked: &'a dyn Fn(&OsStr) -> bool,
    /// Directories to leave out.
    pub hidden: &'a [OsString],
    /// Whether to pass over a directory that cannot be read, which is otherwise an error.
    pub is_lenient: bool,
}

#[derive(Default)]
pub(super) struct Found {
    pub listing: Listing,
    pub has_ignored: bool,
    /// What was passed over because no patch can name it.
    pub refused: Vec<OsString>,
}

impl Walk<'_> {
    /// `excludes` are the weakest rules.
    pub(super) fn below(&self, start: &Path, excludes: &str) -> io::Result<Found> {
        let mut found = Found::default();
        self.enter(start.as_os_str(), Some(&mut vec![ignore_rules(start, excludes)]), &mut found)?;
        Ok(found)
    }

    /// Without `above`, all in `dir` is ignored.
    fn enter(
        &self,
        dir: &OsStr,
        mut above: Option<&mut Vec<Gitignore>>,
        found: &mut Found,
    ) -> io::Result<()> {
        let entries = match entries(self.top, dir) {
            Err(error) if self.is_lenient && is_out_of_reach(&error) => return Ok(()),
            entries => entries.map_err(about(Path::new(".").join(dir)))?,
        };
        let own = Path::new(dir).join(".gitignore").into_os_string();
        let has_own = entries.iter().any(|(path, it)| *path == own && it.kind() == FileType::RegularFile);
        let depth = above.as_ref().map_or(0, |above| above.len());
        if let Some(above) = above.as_mut().filter(|_| has_own) {
            let text = read_rules(&self.top.join(&own), self.suspect).map_err(about(&own))?;
            above.push(ignore_rules(dir.as_ref(), &text));
        }
        for (path, stamp) in entries {
            let is_file = matches!(stamp.kind(), FileType::RegularFile | FileType::Symlink);
            let is_git = path == ".git" || path.as_bytes().ends_with(b"/.git");
            if is_git || !is_file && (!stamp.is_dir() || self.hidden.contains(&path)) {
                continue;
            }
            let is_tracked = (self.is_tracked)(&path);
            let is_ignored = !(is_file && is_tracked) && ignores(above.as_deref(), path.as_ref(), !is_file);
            if is_ignored && !is_tracked {
                found.has_ignored = true;
                continue;
            }
            if git_refuses(path.as_ref(), stamp.kind()) {
                found.refused.push(path);
                continue;
            }
            if !is_file {
                self.enter(&path, above.as_deref_mut().filter(|_| !is_ignored), found)?;
            }
            found.listing.insert(path, stamp);
        }
        if let Some(above) = above {
            above.truncate(depth);
        }
        Ok(())
    }
}

/// Whether some file system would take the path's last name for `.git`, or a symlink's for `.gitmodules`.
fn git_refuses(path: &Path, kind: FileType) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let mut parts =
        name.split('\\').map(|it| it.split(':').next().unwrap_or(it).trim_end_matches(['.', ' ']));
    parts.any(|part| match part {
        ".git" | "git~1" => true,
        ".gitmodules" | "gitmod~1" | "gitmod~2" | "gitmod~3" | "gitmod~4" => kind == FileType::Symlink,
        _ => part.starts_with("gi7eba~") && kind == FileType::Symlink,
    })
}

pub(super) fn is_out_of_reach(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied)
}

fn ignores(rules: Option<&Vec<Gitignore>>, path: &Path, is_dir: bool) -> bool {
    rules.is_none_or(|rules| {
        let mut verdicts = rules.iter().rev().map(|rules| rules.matched(path, is_dir));
        verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
    })
}

pub(super) fn read_rules(file: &Path, suspect: &Suspect) -> io::Result<String> {
    let mut text = Vec::new();
    suspect.open(file)?.take(MAX_RULES_BYTES).read_to_end(&mut text)?;
    Ok(String::from_utf8_lossy(&text).into())
}
