//! What there is to copy: the repository around the working directory, or else that directory alone.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use globset::Glob;

use super::about;
use super::repository::{Repository, Settings};
use super::walk::{self, Listing, Paths, Walk};
use crate::attempt::Attempt;
use crate::checkout::Git;
use crate::host::Suspect;

/// Where the working directory is. Neither path has symlinks.
pub(crate) struct Site {
    dir: PathBuf,
    /// That of the repository around it.
    top: Option<PathBuf>,
}

impl Site {
    pub(crate) fn of(attempt: &Attempt) -> io::Result<Self> {
        let (dir, suspect) = (attempt.pipeline_dir(), attempt.suspect());
        let real = suspect.create_dir_all(&dir).and_then(|()| suspect.resolve(&dir)).map_err(about(&dir))?;
        // A run's own workspace may lie in somebody's repository, and is no part of that.
        let ceiling = if dir.is_relative() { env::current_dir()? } else { "/".into() };
        let has_git =
            |dir: &&Path| is_repository(&dir.join(".git")) && !attempt.is_planted(&dir.join(".git"));
        let top = real.ancestors().take_while(|it| it.starts_with(&ceiling)).find(has_git).map(Into::into);
        Ok(Self { dir: real, top })
    }

    /// The working directory, below the top.
    pub(crate) fn prefix(&self) -> &Path {
        self.top.as_ref().and_then(|top| self.dir.strip_prefix(top).ok()).unwrap_or(Path::new(""))
    }

    /// What the `.gitignore` files above the working directory say of it, as the lines of one that is in it.
    fn rules_above(&self, suspect: &Suspect) -> String {
        let above: Vec<_> = self.dir.ancestors().skip(1).take(self.prefix().iter().count()).collect();
        let mut rules = String::new();
        for dir in above.into_iter().rev() {
            let text = walk::read_rules(&dir.join(".gitignore"), suspect).unwrap_or_default();
            let below = self.dir.strip_prefix(dir).unwrap_or(dir);
            rules.extend(text.lines().filter_map(|line| lowered(line, below)));
        }
        rules
    }
}

/// Git passes over an empty `.git` too. Codex's sandbox has one in each writable directory while a command runs.
fn is_repository(git: &Path) -> bool {
    git.join("HEAD").symlink_metadata().is_ok() || git.metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
}

/// A line of a `.gitignore` as the directory `below` that file would have it, if it bears on that.
fn lowered(line: &str, below: &Path) -> Option<String> {
    let (sign, pattern) = line.split_at(line.starts_with('!').into());
    if line.starts_with('#') || !pattern.trim_end().trim_end_matches('/').contains('/') {
        return Some(format!("{line}\n"));
    }
    let mut rest = pattern.trim_start_matches('/');
    for name in below.iter().take_while(|_| !pattern.starts_with("**/")) {
        let (first, later) = rest.split_once('/')?;
        if first == "**" {
            break;
        }
        rest = Glob::new(first).ok()?.compile_matcher().is_match(name).then_some(later)?;
    }
    (!rest.is_empty()).then(|| format!("{sign}/{rest}\n"))
}

pub(super) struct Origin {
    /// The directory that is copied, and the working directory. They have no symlinks.
    pub base: PathBuf,
    pub dir: PathBuf,
    /// The working directory, as a patch names it.
    pub prefix: PathBuf,
    /// `None` also if it tracks nothing in the working directory, as one in a home directory may not.
    pub repository: Option<Repository>,
    pub settings: Settings,
}

impl Origin {
    /// Also lists its files. The git that it runs only reads.
    pub(super) fn survey(attempt: &Attempt) -> io::Result<(Self, Listing)> {
        let (site, suspect) = (Site::of(attempt)?, attempt.suspect());
        let (top, mut prefix) = (site.top.as_deref(), site.prefix());
        let git = reader(top);
        let run =
            |arguments: &[&str]| git.bytes(top.unwrap_or("/".as_ref()), arguments).map_err(io::Error::other);
        let ask = |line: &str| run(&line.split(' ').collect::<Vec<_>>());
        let tracked = top.map(|_| ask("ls-files -z --recurse-submodules")).transpose()?;
        let tracked = listed(&tracked.unwrap_or_default()).collect::<Paths>();
        let repository =
            walk::holds(&tracked, prefix.as_os_str()).then(|| Repository::read(&ask)).transpose()?;
        let mut settings = Settings::read(&ask("config -z --list")?, repository.as_ref());
        if repository.is_none() {
            // Rules that ignore the working directory itself would leave nothing to copy.
            let is_ignored = || run(&["check-ignore", "-q", &format!("./{}", prefix.display())]).is_ok();
            if !prefix.as_os_str().is_empty() && !is_ignored() {
                settings.excludes += &site.rules_above(&suspect);
            }
            // On a remote machine it stands for the working directory of the other side, where patches are applied.
            prefix = attempt.launch.remote.as_ref().map_or(prefix, |it| it.prefix.as_ref());
        }
        let base = top.filter(|_| repository.is_some()).unwrap_or(&site.dir).into();
        let origin = Self { base, dir: site.dir.clone(), prefix: prefix.into(), repository, settings };

        let own = attempt.private_dir.iter().chain([&attempt.scratch]).flat_map(fs::canonicalize);
        let hidden: Vec<_> =
            own.filter_map(|dir| Some(dir.strip_prefix(&origin.base).ok()?.into())).collect();
        let is_tracked = |path: &OsStr| origin.repository.is_some() && walk::holds(&tracked, path);
        let walk = Walk {
            top: &origin.base,
            suspect: &suspect,
            is_tracked: &is_tracked,
            hidden: &hidden,
            is_lenient: true,
        };
        let listing = walk.below(Path::new(""), &origin.settings.excludes)?.listing;
        let listing = listing.into_iter().map(|(path, it)| (origin.start().join(path).into(), it)).collect();
        Ok((origin, listing))
    }

    /// The directory that is copied, as a patch names it.
    pub(super) fn start(&self) -> &Path {
        if self.repository.is_some() { Path::new("") } else { &self.prefix }
    }

    /// Where a listed file is.
    pub(super) fn original(&self, path: &Path) -> PathBuf {
        self.base.join(path.strip_prefix(self.start()).unwrap_or(path))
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
