//! Runs the git program with nobody at the terminal.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, Mode, fchmod, memfd_create};
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, waitpgid};

/// Git's variables that say how to reach a server. The rest may point at another repository, or log secrets.
const KEPT_VARIABLES: [&str; 6] =
    ["GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_HTTP_", "GIT_PROXY_", "GIT_SSH", "GIT_SSL_"];
const UNATTENDED: [(&str, &str); 6] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
    ("GCM_INTERACTIVE", "never"),
    ("LC_ALL", "C"),
];
/// Nothing runs but git, and nothing stays behind.
const SETTINGS: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
];
const POLL: Duration = Duration::from_millis(5);
const LINES_SHOWN: usize = 3;
const CHARACTERS_SHOWN: usize = 500;

pub(crate) struct Git {
    pub variables: Vec<(OsString, OsString)>,
    /// Each is `key=value`. They appear in an argument list.
    pub settings: Vec<String>,
    /// What a message must not repeat.
    pub password: Option<String>,
    /// How long git may go without reporting progress.
    pub patience: Duration,
    /// What git reads as its stdin.
    pub input: Option<File>,
    held: Vec<MemoryFile>,
}

impl Git {
    pub(crate) fn new(ambient: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let is_kept =
            |name: &str| !name.starts_with("GIT_") || KEPT_VARIABLES.iter().any(|it| name.starts_with(it));
        let kept = ambient.into_iter().filter(|(name, _)| name.to_str().is_none_or(is_kept));
        Self {
            variables: kept.chain(UNATTENDED.map(|(name, value)| (name.into(), value.into()))).collect(),
            settings: SETTINGS.map(String::from).into(),
            password: None,
            patience: Duration::from_mins(2),
            input: None,
            held: Vec::new(),
        }
    }

    /// A path at which git's programs can read `text`. It is on no disk, so even a crash leaves nothing.
    pub(super) fn hold(&mut self, text: &str) -> Result<String, String> {
        let file = MemoryFile::new().and_then(|mut file| file.0.write_all(text.as_bytes()).map(|()| file));
        let file = file.map_err(|error| format!("cannot pass on the credentials: {error}"))?;
        let path = file.path();
        self.held.push(file);
        Ok(path)
    }

    /// What git prints, or why it failed.
    pub(crate) fn run(&self, directory: &Path, arguments: &[&str]) -> Result<String, String> {
        self.bytes(directory, arguments).map(|printed| String::from_utf8_lossy(&printed).trim_end().into())
    }

    /// The same, exactly.
    pub(crate) fn bytes(&self, directory: &Path, arguments: &[&str]) -> Result<Vec<u8>, String> {
        self.attempt(directory, arguments).unwrap_or_else(|error| Err(format!("cannot run git: {error}")))
    }

    fn attempt(&self, directory: &Path, arguments: &[&str]) -> io::Result<Result<Vec<u8>, String>> {
        let (stdout, stderr) = (MemoryFile::new()?, MemoryFile::new()?);
        let mut child = Command::new("git")
            .args(self.settings.iter().flat_map(|setting| ["-c", setting]))
            .args(arguments)
            .env_clear()
            .envs(self.variables.iter().cloned())
            .current_dir(directory)
            .stdin(
                self.input.as_ref().map(File::try_clone).transpose()?.map_or_else(Stdio::null, Stdio::from),
            )
            .stdout(stdout.0.try_clone()?)
            .stderr(stderr.0.try_clone()?)
            .process_group(0)
            .spawn()?;
        let status = self.wait(&mut child, &stderr.0)?;
        // A git that fails leaves its helpers to the first process, which the operator is.
        if process::id() == 1 {
            _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
            while waitpgid(Pid::from_child(&child), WaitOptions::empty()).is_ok() {}
        }
        Ok(match status {
            Some(status) if status.success() => Ok(fs::read(stdout.path())?),
            Some(status) => {
                Err(self.cause(&stderr.text()?).unwrap_or_else(|| format!("git ended with {status}")))
            }
            None => Err(format!("git made no progress for {} seconds", self.patience.as_secs())),
        })
    }

    /// `None` when git fell silent and was ended. Its own time limits cover HTTP alone.
    fn wait(&self, child: &mut Child, progress: &File) -> io::Result<Option<ExitStatus>> {
        let (mut heard, mut heard_at) = (0, Instant::now());
        while heard_at.elapsed() < self.patience {
            if let Some(status) = child.try_wait()? {
                return Ok(Some(status));
            }
            thread::sleep(POLL);
            let length = progress.metadata()?.len();
            if length > heard {
                (heard, heard_at) = (length, Instant::now());
            }
        }
        kill_process_group(Pid::from_child(child), Signal::KILL)?;
        child.wait().map(|_| None)
    }

    /// Git's first fatal error, with what ssh or the server said just before.
    fn cause(&self, stderr: &str) -> Option<String> {
        let stderr = self.password.as_ref().map_or_else(|| stderr.into(), |it| stderr.replace(it, "***"));
        let is_progress = |line: &str| line.contains('\r') || line.starts_with("Cloning into");
        let mut lines: Vec<_> =
            stderr.lines().map(str::trim).filter(|line| !line.is_empty() && !is_progress(line)).collect();
        if let Some(fatal) = lines.iter().position(|line| line.starts_with("fatal: ")) {
            lines.truncate(fatal + 1);
        }
        let said = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("; ").replace("fatal: ", "");
        let said: String = said.chars().filter(|c| !c.is_control()).take(CHARACTERS_SHOWN).collect();
        (!said.is_empty()).then_some(said)
    }
}

struct MemoryFile(File);

impl MemoryFile {
    fn new() -> io::Result<Self> {
        let file = memfd_create("git", MemfdFlags::CLOEXEC)?;
        // ssh refuses a key that others may read.
        fchmod(&file, Mode::RUSR | Mode::WUSR)?;
        Ok(Self(file.into()))
    }

    /// It goes through this process, as ssh closes the files that it inherits.
    fn path(&self) -> String {
        format!("/proc/{}/fd/{}", process::id(), self.0.as_raw_fd())
    }

    fn text(&self) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.path())?).into())
    }
}
