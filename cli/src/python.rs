//! Runs a Python file that prints a pipeline. Only a file that the user has named to a command gets here.

use std::fs;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, Stdio};

use agentflow_crds::manifest::MAX_BYTES;

use crate::sources::bounded;
use crate::terminal::{note, printable};

const STDERR_BYTES: u64 = 8 << 10;
const RUNNER: &str = "run_script.py";

macro_rules! embedded {
    ($($path:literal),*) => { &[$(($path, include_str!(concat!("../python/", $path)))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    "run_script.py",
    "agentflow/__init__.py",
    "agentflow/_graph.py",
    "agentflow/_program.py",
    "agentflow/dsl.py",
    "agentflow/specs.py"
];

pub(crate) fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("py"))
}

/// What the script prints, having run in its own directory with nothing on stdin.
pub(crate) fn output_of(path: &Path) -> io::Result<Vec<u8>> {
    let (script, builder, mut stderr) =
        (fs::canonicalize(path)?, tempfile::tempdir()?, tempfile::tempfile()?);
    fs::create_dir(builder.path().join("agentflow"))?;
    FILES.iter().try_for_each(|(name, text)| fs::write(builder.path().join(name), text))?;
    let started = command(&script, builder.path())?.stderr(stderr.try_clone()?).spawn();
    let mut child = started.map_err(|error| match error.kind() {
        ErrorKind::NotFound => io::Error::other("`python3` was not found; install Python 3.10 or later"),
        _ => io::Error::other(format!("cannot start `python3`: {error}")),
    })?;
    let printed = child.stdout.take().map_or_else(|| Ok(Vec::new()), bounded)?;
    let is_endless = printed.len() > MAX_BYTES && child.kill().is_ok();
    let (status, mut said) = (child.wait()?, Vec::new());
    stderr.seek(SeekFrom::Start(stderr.metadata()?.len().saturating_sub(STDERR_BYTES)))?;
    stderr.take(STDERR_BYTES).read_to_end(&mut said)?;
    let said = String::from_utf8_lossy(&said);
    let fault = if is_endless {
        format!("the script printed more than the limit of {} MiB", MAX_BYTES >> 20)
    } else if !status.success() {
        format!("the script failed ({status})")
    } else if printed.trim_ascii().is_empty() {
        "the script printed nothing; end it with `print(dag.to_json())`".into()
    } else {
        said.lines().for_each(|line| note(printable(line)));
        return Ok(printed);
    };
    Err(io::Error::other(said.lines().fold(fault, |text, line| format!("{text}\n  | {line}"))))
}

fn command(script: &Path, builder: &Path) -> io::Result<Command> {
    let inherited = std::env::var_os("PYTHONPATH").filter(|paths| !paths.is_empty());
    let paths = [builder.into()].into_iter().chain(inherited.iter().flat_map(std::env::split_paths));
    let mut command = Command::new("python3");
    command.arg("-B").arg(builder.join(RUNNER)).arg(script).current_dir(script.parent().unwrap_or(script));
    command.env("PYTHONPATH", std::env::join_paths(paths).map_err(io::Error::other)?);
    command.env("PYTHONIOENCODING", "utf-8").env("AGENTFLOW_PROGRAM", std::env::current_exe()?);
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    Ok(command)
}

/// Follows the faults in output that is no manifest at all.
pub(crate) fn hint(printed: &[u8]) -> String {
    let first = String::from_utf8_lossy(printed.trim_ascii_start());
    let first: String = first.lines().next().unwrap_or_default().chars().take(60).collect();
    format!("the script must print only its pipeline, and other text to stderr; it began with {first:?}")
}
