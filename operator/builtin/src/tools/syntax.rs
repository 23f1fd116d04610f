//! The `ast_grep` tool. The program only says where matches are, and their text is read as `grep` reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde_json::json;

use super::Spec;
use super::files::{Job, Operation};
use super::read::Lines;
use super::search::{Found, SHOWN_LINE_BYTES, around};
use super::walk::Walk;
use super::workspace::Place;

const FILES_AT_ONCE: usize = 200;
const ERROR_BYTES: u64 = 2000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AstGrep {
    pattern: String,
    lang: String,
    path: Option<String>,
}

#[derive(Deserialize)]
struct Match {
    file: PathBuf,
    range: Range,
}

#[derive(Deserialize)]
struct Range {
    start: Position,
}

#[derive(Deserialize)]
struct Position {
    line: u64,
}

impl Operation for AstGrep {
    fn spec() -> Spec {
        let properties = json!({
            "pattern": {"type": "string", "description": "Code in which $A stands for one node and $$$ for any"},
            "lang": {"type": "string", "description": "Such as rust, python, typescript or go"},
            "path": {"type": "string", "description": "File or directory; default the workspace"},
        });
        let description = "Finds code by its syntax, and gives each match's first line as path:line:text.";
        Spec { only_reads: true, ..Spec::new("ast_grep", description, &properties, &["pattern", "lang"]) }
    }

    fn run(self, job: &Job<'_>) -> io::Result<String> {
        let start = job.workspace.find(self.path.as_deref().unwrap_or("."))?;
        let is_file =
            |place: &Place<'_>| place.root().symlink_metadata(&place.path).is_ok_and(|it| it.is_file());
        let (mut found, mut files) = (Found::within(job), Vec::new());
        for place in Walk::new(&start) {
            job.check_wanted()?;
            found.unread += usize::from(place.is_err());
            files.extend(place.ok().filter(is_file));
        }
        for batch in files.chunks(FILES_AT_ONCE) {
            job.check_wanted()?;
            let mut matches = self.matches(job, batch)?;
            for place in batch {
                if let Some(numbers) = matches.remove(&place.real_path()) {
                    found.unread += usize::from(show(job, place, &numbers, &mut found).is_err());
                }
            }
            if found.is_full {
                break;
            }
        }
        Ok(found.finish())
    }
}

impl AstGrep {
    /// The lines, from 1, on which matches start in each of `files`.
    fn matches(&self, job: &Job<'_>, files: &[Place<'_>]) -> io::Result<BTreeMap<PathBuf, BTreeSet<u64>>> {
        let program = job.program.ok_or_else(|| io::Error::other("there is no program"))?;
        // It looks for an `sgconfig.yml` from its directory upwards, and would load the libraries that this names.
        let mut child = (Command::new(program).current_dir("/").env_clear())
            .args(["run", &format!("--pattern={}", self.pattern), &format!("--lang={}", self.lang)])
            .args(["--json=stream", "--"])
            .args(files.iter().map(Place::real_path))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let (stdout, stderr) =
            child.stdout.take().zip(child.stderr.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let (mut matches, mut complaint) = (BTreeMap::<_, BTreeSet<_>>::new(), Vec::new());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut start = stderr.take(ERROR_BYTES);
                start.read_to_end(&mut complaint).and_then(|_| io::copy(start.get_mut(), &mut io::sink()))
            });
            for found in serde_json::Deserializer::from_reader(BufReader::new(stdout)).into_iter::<Match>() {
                let Some(found) = found.ok().filter(|_| job.check_wanted().is_ok()) else { break };
                matches.entry(found.file).or_default().insert(found.range.start.line + 1);
            }
        });
        // It ends with 1 when nothing matches, and only warns of a pattern that it cannot parse.
        let has_run = matches!(child.wait()?.code(), Some(0 | 1));
        let complaint = String::from_utf8_lossy(&complaint);
        if has_run && !complaint.contains("Pattern contains an ERROR") {
            return Ok(matches);
        }
        Err(io::Error::other(format!("ast-grep failed: {}", complaint.lines().next().unwrap_or_default())))
    }
}

fn show(job: &Job<'_>, place: &Place<'_>, numbers: &BTreeSet<u64>, found: &mut Found) -> io::Result<()> {
    let mut lines = Lines::new(place.open()?);
    for number in 1..=numbers.last().copied().unwrap_or(0) {
        let Some((line, _)) = lines.next(SHOWN_LINE_BYTES + 1)? else { break };
        if numbers.contains(&number) {
            found.add(&format!("{}:{number}:{}", job.workspace.name_of(place), around(line, 0)));
        }
    }
    Ok(())
}
