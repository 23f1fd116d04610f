//! The files below a directory, in order, without those that git would ignore.
//!
//! The `ignore` crate's own walker is not used: it follows a `.gitignore` that is a symlink out of the workspace.

use std::io;
use std::path::Path;
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::workspace::Place;

const RULES_BYTES: usize = 1 << 20;

/// Yields regular files and symlinks, and follows none. An error stands for a directory that cannot be read.
pub(super) struct Walk<'a> {
    /// The next is last.
    pending: Vec<Pending<'a>>,
}

struct Pending<'a> {
    place: Place<'a>,
    is_dir: bool,
    /// Of the directories above it, outermost first.
    rules: Rc<[Rc<Gitignore>]>,
}

impl<'a> Walk<'a> {
    /// `start` itself is never ignored.
    pub(super) fn new(start: &Place<'a>) -> Self {
        let mut rules: Vec<_> =
            start.path.ancestors().skip(1).filter_map(|dir| rules_in(start, dir)).collect();
        rules.reverse();
        let is_dir = start.is_dir();
        Self { pending: vec![Pending { place: start.clone(), is_dir, rules: rules.into() }] }
    }

    fn enter(&mut self, Pending { place: dir, rules, .. }: &Pending<'a>) -> io::Result<()> {
        let rules: Rc<[_]> = rules.iter().cloned().chain(rules_in(dir, &dir.path)).collect();
        let mut found = Vec::new();
        for entry in dir.root().read_dir(Path::new(".").join(&dir.path))? {
            let entry = entry?;
            let (path, kind) = (dir.path.join(entry.file_name()), entry.file_type()?);
            let mut verdicts = rules.iter().rev().map(|rules| rules.matched(&path, kind.is_dir()));
            let is_ignored = verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore());
            let is_wanted = kind.is_dir() || kind.is_file() || kind.is_symlink();
            if is_wanted
                && !is_ignored
                && entry.file_name() != ".git"
                && let Ok(place) = dir.at(&path).and_then(|place| place.in_scope(kind.is_dir()))
            {
                found.push(Pending { place, is_dir: kind.is_dir(), rules: rules.clone() });
            }
        }
        found.sort_unstable_by(|one, other| other.place.path.cmp(&one.place.path));
        self.pending.extend(found);
        Ok(())
    }
}

impl<'a> Iterator for Walk<'a> {
    type Item = Result<Place<'a>, (Place<'a>, io::Error)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let next = self.pending.pop()?;
            if !next.is_dir {
                return Some(Ok(next.place));
            }
            if let Err(error) = self.enter(&next) {
                return Some(Err((next.place, error)));
            }
        }
    }
}

fn rules_in(root: &Place<'_>, dir: &Path) -> Option<Rc<Gitignore>> {
    let (bytes, _) = root.at(&dir.join(".gitignore")).ok()?.start(RULES_BYTES).ok()?;
    Some(Rc::new(ignore_rules(dir, &String::from_utf8_lossy(&bytes))))
}

/// To git a brace means itself, while the library would read `*.{js,css}` as a choice.
fn with_plain_braces(line: &str) -> String {
    let (mut plain, mut is_escaped) = (String::new(), false);
    for letter in line.chars() {
        plain
            .extend((!is_escaped && matches!(letter, '{' | '}')).then_some('\\').into_iter().chain([letter]));
        is_escaped = !is_escaped && letter == '\\';
    }
    plain
}

/// Reads the text of a `.gitignore` in `dir`. As git does, it passes over a pattern that it cannot read.
pub fn ignore_rules(dir: &Path, text: &str) -> Gitignore {
    let mut builder = GitignoreBuilder::new(if dir.as_os_str().is_empty() { ".".as_ref() } else { dir });
    text.trim_start_matches('\u{feff}')
        .lines()
        .for_each(|line| _ = builder.add_line(None, &with_plain_braces(line)));
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
