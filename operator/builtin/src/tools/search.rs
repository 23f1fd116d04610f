//! The `grep` and `glob` tools.

use std::io;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::json;

use super::Spec;
use super::files::{Job, Operation};
use super::read::Lines;
use super::walk::Walk;
use super::workspace::Place;

const SEARCHED_LINE_BYTES: usize = 4 << 20;
pub(super) const SHOWN_LINE_BYTES: usize = 300;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Grep {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    ignore_case: Option<bool>,
}

impl Operation for Grep {
    fn spec() -> Spec {
        let properties = json!({
            "pattern": {"type": "string", "description": "Regular expression, without look-around"},
            "path": {"type": "string", "description": "File or directory; default the workspace"},
            "glob": {"type": "string", "description": "Only such files, as in the glob tool"},
            "ignore_case": {"type": "boolean"},
        });
        let description = "Finds matching lines, as path:line:text. Skips binary and git-ignored files.";
        Spec { only_reads: true, ..Spec::new("grep", description, &properties, &["pattern"]) }
    }

    fn run(self, job: &Job<'_>) -> io::Result<String> {
        let pattern =
            RegexBuilder::new(&self.pattern).case_insensitive(self.ignore_case == Some(true)).build();
        let pattern = pattern.map_err(io::Error::other)?;
        search(job, self.path.as_deref(), self.glob.as_deref(), |place, found| {
            // What a symlink leads to is searched under its own name, if it may be.
            if place.root().symlink_metadata(&place.path)?.is_symlink() {
                return Ok(());
            }
            grep_file(job, &pattern, place, found)
        })
    }
}

fn grep_file(job: &Job<'_>, pattern: &Regex, place: &Place<'_>, found: &mut Found) -> io::Result<()> {
    let Some(mut lines) = Lines::of(place)? else { return Ok(()) };
    let (mut number, mut read_all) = (0_u64, true);
    while !found.is_full
        && let Some((line, is_whole)) = lines.next(SEARCHED_LINE_BYTES)?
    {
        job.check_wanted()?;
        (number, read_all) = (number + 1, read_all && is_whole);
        if let Some(hit) = pattern.find(line) {
            found.add(&format!("{}:{number}:{}", job.workspace.name_of(place), around(line, hit.start())));
        }
    }
    found.unread += usize::from(!read_all);
    Ok(())
}

/// A line, or the part of a long one that holds `position`.
pub(super) fn around(line: &[u8], position: usize) -> String {
    let start =
        position.saturating_sub(SHOWN_LINE_BYTES / 3).min(line.len().saturating_sub(SHOWN_LINE_BYTES));
    let end = line.len().min(start + SHOWN_LINE_BYTES);
    let dots = |is_cut| if is_cut { "…" } else { "" };
    [dots(start > 0), &String::from_utf8_lossy(&line[start..end]), dots(end < line.len())].concat()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Glob {
    pattern: String,
    path: Option<String>,
}

impl Operation for Glob {
    fn spec() -> Spec {
        let properties = json!({
            "pattern": {"type": "string", "description": "Like src/**/*.{c,h}. Without a slash it matches names at any depth"},
            "path": {"type": "string", "description": "Directory to start from; default the workspace"},
        });
        let description = "Lists matching files. Skips git-ignored ones.";
        Spec { only_reads: true, ..Spec::new("glob", description, &properties, &["pattern"]) }
    }

    fn run(self, job: &Job<'_>) -> io::Result<String> {
        search(job, self.path.as_deref(), Some(&self.pattern), |place, found| {
            found.add(&job.workspace.name_of(place));
            Ok(())
        })
    }
}

/// Lines of output, up to a size.
pub(super) struct Found {
    text: String,
    room: usize,
    pub is_full: bool,
    /// Files and directories that were not searched to their end.
    pub unread: usize,
}

impl Found {
    pub(super) fn within(job: &Job<'_>) -> Self {
        Self { text: String::new(), room: job.room, is_full: false, unread: 0 }
    }

    pub(super) fn add(&mut self, line: &str) {
        self.is_full |= self.text.len() + line.len() >= self.room;
        if !self.is_full {
            self.text.extend([line, "\n"]);
        }
    }

    pub(super) fn finish(mut self) -> String {
        if self.is_full {
            self.text += "[There are more matches. Narrow the search.]";
        } else if self.text.is_empty() {
            self.text += "[No matches.]";
        }
        match self.unread {
            0 => self.text,
            count => {
                format!("{}[Files or directories that could not be searched in full: {count}.]", self.text)
            }
        }
    }
}

/// Visits the files below `path` that match `glob`.
fn search(
    job: &Job<'_>,
    path: Option<&str>,
    glob: Option<&str>,
    visit: impl Fn(&Place<'_>, &mut Found) -> io::Result<()>,
) -> io::Result<String> {
    let start = job.workspace.find(path.unwrap_or("."))?;
    let glob = glob.filter(|glob| !glob.is_empty()).map(|glob| matcher(job, glob)).transpose()?;
    // Models write a pattern from the workspace as often as from `path`.
    let is_wanted = |path: &Path| {
        let below = path.strip_prefix(&start.path).unwrap_or(path);
        glob.as_ref().is_none_or(|glob| glob.is_match(below) || glob.is_match(path))
    };
    let mut found = Found::within(job);
    for place in Walk::new(&start) {
        job.check_wanted()?;
        let is_done = place.is_ok_and(|place| !is_wanted(&place.path) || visit(&place, &mut found).is_ok());
        found.unread += usize::from(!is_done);
        if found.is_full {
            break;
        }
    }
    Ok(found.finish())
}

fn matcher(job: &Job<'_>, glob: &str) -> io::Result<GlobMatcher> {
    let workspace = format!("{}/", job.workspace.path().display());
    let pattern = match glob.strip_prefix(&workspace).or(glob.strip_prefix("./")) {
        Some(anchored) => anchored.into(),
        None if glob.starts_with('/') || glob.starts_with("../") => {
            return Err(io::Error::other("the pattern leads outside the directory; give that as `path`"));
        }
        None if glob.contains('/') => glob.into(),
        None => format!("**/{glob}"),
    };
    let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
    Ok(glob.map_err(io::Error::other)?.compile_matcher())
}
