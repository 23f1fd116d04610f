//! Which files are sent. No symlink is followed: it is sent as it is.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agentflow_crds::SyncMode;

use super::{Content, Entry, Error, REPLACED_DIR, at, is_git_lock, is_in_git};
use crate::attempt::Attempt;
use crate::checkout::Git;
use crate::host::Suspect;

const LEFT_OUT_OF_FULL: [&str; 3] = [".agentflow", "node_modules", ".venv"];
const NO_REPOSITORY: &str = "`repo` needs the working directory to have a `.git` directory, which a linked worktree \
                             or a part of a repository has not; use `full`, or a clone";

pub(crate) enum Choice {
    Workdir(SyncMode),
    /// These files and directories, which may be reached through symlinks.
    Named(Vec<PathBuf>),
}

pub(crate) struct Source {
    root: PathBuf,
    choice: Choice,
    /// The store, which holds keys.
    pub(super) private_dir: Option<PathBuf>,
    suspect: Suspect,
}

type Sink<'a> = dyn FnMut(Entry) -> Result<(), Error> + 'a;

impl Source {
    pub(crate) fn new(root: PathBuf, choice: Choice) -> Self {
        Self { root, choice, private_dir: None, suspect: Suspect::default() }
    }

    pub(crate) fn workdir(attempt: &Attempt, mode: SyncMode) -> Self {
        Self {
            private_dir: attempt.private_dir.as_deref().map(Into::into),
            suspect: attempt.suspect(),
            ..Self::new(attempt.pipeline_dir(), Choice::Workdir(mode))
        }
    }

    pub(super) fn is_workdir(&self) -> bool {
        matches!(self.choice, Choice::Workdir(_))
    }

    fn has_repository(&self) -> bool {
        self.root.join(".git").symlink_metadata().is_ok_and(|it| it.is_dir())
    }

    pub(super) fn open(&self, path: &Path) -> io::Result<File> {
        self.suspect.open(&self.root.join(path))
    }

    pub(super) fn list(&self, sink: &mut Sink) -> Result<(), Error> {
        let private = self.private_dir.as_ref().and_then(|dir| dir.metadata().ok());
        let mut walk = Walk { source: self, private, known_to_git: HashSet::new(), sink };
        match &self.choice {
            Choice::Named(names) => walk.named(names),
            Choice::Workdir(SyncMode::Repo) if !self.has_repository() => {
                Err(Error::Files(NO_REPOSITORY.into()))
            }
            Choice::Workdir(_) => {
                let root = self.suspect.resolve(&self.root).and_then(fs::metadata).map_err(at(&self.root))?;
                if walk.is_private(&root) {
                    return Err(Error::Files("the working directory is AgentFlow's store".into()));
                }
                walk.dir(Path::new(""))
            }
        }
    }
}

struct Walk<'a, 'b> {
    source: &'a Source,
    private: Option<Metadata>,
    /// What is tracked or not ignored, and the directories above it.
    known_to_git: HashSet<PathBuf>,
    sink: &'a mut Sink<'b>,
}

impl Walk<'_, '_> {
    fn named(&mut self, names: &[PathBuf]) -> Result<(), Error> {
        let all: BTreeSet<_> = names.iter().flat_map(|name| name.ancestors()).collect();
        let whole: HashSet<_> = names.iter().map(PathBuf::as_path).collect();
        for path in all.into_iter().filter(|path| !path.as_os_str().is_empty()) {
            let metadata = self.source.root.join(path).metadata().map_err(at(path))?;
            self.entry(path, &metadata)?;
            if metadata.is_dir() && whole.contains(path) {
                self.dir(path)?;
            }
        }
        Ok(())
    }

    fn dir(&mut self, dir: &Path) -> Result<(), Error> {
        let real = self.source.root.join(dir);
        let listed = fs::read_dir(&real).and_then(|entries| entries.map(|it| Ok(it?.file_name())).collect());
        let names: BTreeSet<_> = listed.map_err(at(&real))?;
        if matches!(self.source.choice, Choice::Workdir(SyncMode::Repo)) && names.contains(OsStr::new(".git"))
        {
            self.ask_git(dir)?;
        }
        for path in names.into_iter().map(|name| dir.join(name)) {
            if !self.is_chosen(&path) {
                continue;
            }
            match self.source.root.join(&path).symlink_metadata() {
                Ok(metadata) if self.is_private(&metadata) => {}
                Ok(metadata) if metadata.is_dir() => {
                    self.entry(&path, &metadata).and_then(|()| self.dir(&path))?;
                }
                Ok(metadata) => self.entry(&path, &metadata)?,
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(at(&path)(error)),
            }
        }
        Ok(())
    }

    fn entry(&mut self, path: &Path, metadata: &Metadata) -> Result<(), Error> {
        match Content::of(&self.source.root.join(path), metadata, |_| self.source.open(path)) {
            Ok(Content::Special) => Ok(()),
            Ok(content) => (self.sink)(Entry { path: path.into(), content, mode: metadata.mode() & 0o777 }),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => Err(at(path)(error)),
        }
    }

    fn is_chosen(&self, path: &Path) -> bool {
        match self.source.choice {
            // That of a linked worktree or a submodule leads out of what is sent, and would fail every git there.
            _ if path == Path::new(".git") => self.source.has_repository(),
            _ if is_in_git(path) => !is_git_lock(path),
            _ if path.ends_with(REPLACED_DIR) => false,
            Choice::Workdir(SyncMode::Repo) => self.known_to_git.contains(path),
            Choice::Workdir(SyncMode::Full) => !LEFT_OUT_OF_FULL.iter().any(|name| path.ends_with(name)),
            Choice::Named(_) => true,
        }
    }

    fn is_private(&self, dir: &Metadata) -> bool {
        self.private.as_ref().is_some_and(|it| (it.dev(), it.ino()) == (dir.dev(), dir.ino()))
    }

    /// For the repository at `dir`, which may be a submodule.
    fn ask_git(&mut self, dir: &Path) -> Result<(), Error> {
        let arguments = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
        let listed = Git::new(std::env::vars_os())
            .bytes(&self.source.root.join(dir), &arguments)
            .map_err(Error::Files)?;
        for name in listed.split(|byte| *byte == 0) {
            self.known_to_git.extend(dir.join(OsStr::from_bytes(name)).ancestors().map(Into::into));
        }
        Ok(())
    }
}
