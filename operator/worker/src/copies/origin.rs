//! What there is to copy: the repository around the working directory, or else that directory alone.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::about;
use super::repository::{Repository, Settings};
use super::walk::{self, Listing, Paths, Walk};
use crate::attempt::Attempt;
use crate::checkout::Git;

pub(super) struct Origin {
    /// What a patch's paths are relative to. It has no symlinks.
    pub top: PathBuf,
    /// The working directory, below the top.
    pub prefix: PathBuf,
    /// `None` also if it tracks nothing in the working directory, as one in a home directory may not.
    pub repository: Option<Repository>,
    pub settings: Settings,
}

impl Origin {
    /// Also lists its files. The git that it runs only reads.
    pub(super) fn survey(attempt: &Attempt) -> io::Result<(Self, Listing)> {
        let (dir, suspect) = (attempt.pipeline_dir(), attempt.suspect());
        let real = suspect.create_dir_all(&dir).and_then(|()| suspect.resolve(&dir)).map_err(about(&dir))?;
        // A run's own workspace may lie in somebody's repository, and is no part of that.
        let ceiling = if dir.is_relative() { env::current_dir()? } else { "/".into() };
        let has_git = |dir: &&Path| dir.join(".git").exists() && !attempt.is_planted(&dir.join(".git"));
        let top = real.ancestors().take_while(|it| it.starts_with(&ceiling)).find(has_git);
        let prefix = top.and_then(|top| real.strip_prefix(top).ok()).unwrap_or(Path::new("")).to_owned();
        let git = reader(top);
        let ask = |line: &str| {
            git.bytes(top.unwrap_or("/".as_ref()), &line.split(' ').collect::<Vec<_>>())
                .map_err(io::Error::other)
        };
        let tracked = top.map(|_| ask("ls-files -z --recurse-submodules")).transpose()?;
        let tracked = listed(&tracked.unwrap_or_default()).collect::<Paths>();
        let repository =
            walk::holds(&tracked, prefix.as_os_str()).then(|| Repository::read(&ask)).transpose()?;
        let settings = Settings::read(&ask("config -z --list")?, repository.as_ref());
        let origin = Self { top: top.unwrap_or(&real).into(), prefix, repository, settings };

        let own = attempt.private_dir.iter().chain([&attempt.scratch]).flat_map(fs::canonicalize);
        let hidden: Vec<_> = own.filter_map(|dir| Some(dir.strip_prefix(&origin.top).ok()?.into())).collect();
        let is_tracked = |path: &OsStr| walk::holds(&tracked, path);
        let walk = Walk {
            top: &origin.top,
            suspect: &suspect,
            is_tracked: &is_tracked,
            hidden: &hidden,
            is_lenient: true,
        };
        let listing = walk.below(origin.start(), &origin.settings.excludes)?.listing;
        Ok((origin, listing))
    }

    /// The directory that is copied, below the top.
    pub(super) fn start(&self) -> &Path {
        if self.repository.is_some() { Path::new("") } else { &self.prefix }
    }
}

/// A git that has the user's settings, and takes the repository at `top` or none.
fn reader(top: Option<&Path>) -> Git {
    let mut git = Git::new(env::vars_os());
    git.variables.push(("GIT_ALLOW_PROTOCOL".into(), "none".into()));
    git.variables
        .push(("GIT_DIR".into(), top.map_or_else(|| "/dev/null".into(), |top| top.join(".git").into())));
    git.variables.extend(top.map(|top| ("GIT_WORK_TREE".into(), top.into())));
    git
}

/// The paths that `ls-files -z` has printed.
pub(super) fn listed(printed: &[u8]) -> impl Iterator<Item = OsString> {
    printed.split(|byte| *byte == 0).filter(|it| !it.is_empty()).map(|it| OsStr::from_bytes(it).into())
}
