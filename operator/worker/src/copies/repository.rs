//! The `.git` that a node finds in its copy. It has no hooks, and nothing leads from it back to the original's refs.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::about;
use crate::checkout::Git;
use crate::local::expand_home;

/// With these, the original's index fits files that have only kept their sizes and times.
const CORE: &str = "[core]\nrepositoryformatversion = 1\ncheckStat = minimal\ntrustctime = false\n\
    [gc]\nauto = 0\n[maintenance]\nauto = false\n";
/// For a user who has none.
const IDENTITY: &str = "[user]\nname = AgentFlow\nemail = agentflow@localhost\n";
const OF_USER: [&str; 2] = ["user.name", "user.email"];
const OF_REPOSITORY: [&str; 4] = ["core.autocrlf", "core.eol", "core.filemode", "extensions.partialclone"];

/// What is taken over from the user's configuration.
#[derive(Default)]
pub(super) struct Settings {
    /// For any repository of ours, as lines of a file.
    pub config: String,
    /// For one that has the original's history.
    of_repository: String,
    /// Ignore rules that are in no `.gitignore`.
    pub excludes: String,
}

impl Settings {
    /// `listed` is what `git config -z --list` prints.
    pub(super) fn read(listed: &[u8], repository: Option<&Repository>) -> Self {
        let mut settings = Self { config: [CORE, IDENTITY].concat(), ..Self::default() };
        let home =
            std::env::var_os("XDG_CONFIG_HOME").map_or_else(|| expand_home("~/.config"), PathBuf::from);
        let mut excludes = home.join("git/ignore");
        for (key, value) in String::from_utf8_lossy(listed).split('\0').filter_map(|it| it.split_once('\n')) {
            if key == "core.excludesfile" {
                excludes = expand_home(value);
            } else if OF_USER.contains(&key) || key == "extensions.objectformat" {
                settings.config.extend(setting(key, value));
            } else if OF_REPOSITORY.contains(&key) || key.starts_with("remote.") {
                settings.of_repository.extend(setting(key, value));
            }
        }
        for file in [excludes].into_iter().chain(repository.map(|it| it.common.join("info/exclude"))) {
            settings.excludes.extend([&*String::from_utf8_lossy(&fs::read(file).unwrap_or_default()), "\n"]);
        }
        settings
    }
}

fn setting(key: &str, value: &str) -> Option<String> {
    let quoted =
        |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
    let (section, name) = key.rsplit_once('.')?;
    let section = section.split_once('.').map_or(section.into(), |(of, sub)| format!("{of} {}", quoted(sub)));
    Some(format!("[{section}]\n{name} = {}\n", quoted(value)))
}

/// The original, as it was at one moment.
pub(super) struct Repository {
    pub objects: PathBuf,
    common: PathBuf,
    head: Vec<u8>,
    refs: Vec<u8>,
    /// The index and such. By the index's time, git knows which of its entries to doubt.
    files: Vec<(PathBuf, Vec<u8>, SystemTime)>,
}

impl Repository {
    pub(super) fn read(ask: &dyn Fn(&str) -> io::Result<Vec<u8>>) -> io::Result<Self> {
        let places = ask("rev-parse --git-dir --git-common-dir")?;
        let mut places = places.split(|byte| *byte == b'\n').map(|it| Path::new(OsStr::from_bytes(it)));
        let (own, common) = places.next().zip(places.next()).ok_or(ErrorKind::UnexpectedEof)?;
        let head = ask("symbolic-ref -q HEAD").map(|name| [b"ref: ", &*name].concat());
        let is_index =
            |path: &PathBuf| path.ends_with("index") || path.file_stem() == Some("sharedindex".as_ref());
        let indexes = fs::read_dir(own)?.flatten().map(|entry| entry.path()).filter(is_index);
        let mut files = Vec::new();
        for path in indexes.chain(Some(common.join("shallow")).filter(|it| it.exists())) {
            let modified = path.metadata().and_then(|it| it.modified()).map_err(about(&path))?;
            files.push((path.file_name().unwrap_or_default().into(), fs::read(&path)?, modified));
        }
        Ok(Self {
            objects: fs::canonicalize(common.join("objects"))?,
            common: common.into(),
            head: head.or_else(|_| ask("rev-parse HEAD"))?,
            refs: ask("for-each-ref --format=%(objectname)%20%(refname) refs/heads refs/tags refs/remotes")?,
            files,
        })
    }

    /// Makes one like it in `root`, which reads the objects that are there so far from `history`.
    pub(super) fn copy_to(&self, root: &Path, settings: &Settings, history: &Path) -> io::Result<()> {
        let dir = root.join(".git");
        create(&dir, &[&*settings.config, &settings.of_repository].concat())?;
        fs::write(dir.join("info/exclude"), &settings.excludes)?;
        fs::write(dir.join("objects/info/alternates"), history.as_os_str().as_bytes())?;
        fs::write(dir.join("packed-refs"), &self.refs)?;
        fs::write(dir.join("HEAD"), &self.head)?;
        self.files.iter().try_for_each(|(name, content, modified)| {
            let mut file = File::create(dir.join(name))?;
            file.write_all(content).and_then(|()| file.set_modified(*modified))
        })
    }
}

/// Makes `root`, which no node has touched, a repository with all its files in one commit.
pub(super) fn found(root: &Path, settings: &Settings) -> io::Result<()> {
    let dir = root.join(".git");
    create(&dir, &settings.config)?;
    fs::write(dir.join("info/exclude"), &settings.excludes)?;
    let mut git = isolated(&dir, root);
    // One pack is quicker to write than a file for each object.
    git.settings.push("core.bigFileThreshold=0".into());
    let run = |arguments: &[&str]| git.bytes(root, arguments).map(drop).map_err(io::Error::other);
    run(&["add", "--all", "--force"])?;
    run(&["commit", "--quiet", "--allow-empty", "--message=Start from the workspace"])
}

/// An empty one.
pub(super) fn create(dir: &Path, config: &str) -> io::Result<()> {
    ["objects/info", "refs/heads", "info"].iter().try_for_each(|part| fs::create_dir_all(dir.join(part)))?;
    fs::write(dir.join("HEAD"), "ref: refs/heads/main\n")?;
    fs::write(dir.join("config"), config)
}

/// A git that has no settings but those in `dir`.
pub(super) fn isolated(dir: &Path, work_tree: &Path) -> Git {
    let mut git = Git::new(std::env::vars_os().filter(|(name, _)| name == "PATH"));
    git.variables.extend([("GIT_DIR".into(), dir.into()), ("GIT_WORK_TREE".into(), work_tree.into())]);
    git.variables.extend(["GIT_CONFIG_NOSYSTEM", "GIT_ATTR_NOSYSTEM"].map(|name| (name.into(), "1".into())));
    git.settings
        .extend(["core.compression=0", "core.fsync=none", "fastimport.unpackLimit=0"].map(Into::into));
    git
}
