//! One file's part of a patch in git's format. Names stay escaped as git has them, which is ASCII.

use std::io::{self, Write};

const START: &str = "diff --git ";
const BINARY: &[u8] = b"GIT binary patch\n";

/// Which file a change is about. A file that changes its type is removed and created.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Existing(String),
    Created(String),
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Change {
    /// `None` if it creates the file.
    pub from: Option<String>,
    /// `None` if it removes the file.
    pub to: Option<String>,
    /// Both are `None` if the mode stays.
    pub modes: [Option<String>; 2],
    pub content: Content,
}

/// Empty if the content stays.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Content {
    /// What follows `index`: the digests before and after, and perhaps the mode.
    pub index: Option<String>,
    /// Hunks, or a binary patch.
    pub body: Vec<u8>,
}

impl Subject {
    pub(super) fn name(&self) -> &str {
        let (Self::Existing(name) | Self::Created(name)) = self;
        name
    }
}

impl Content {
    pub(super) fn is_binary(&self) -> bool {
        self.body.starts_with(BINARY)
    }

    /// The digest of what it applies to.
    pub(super) fn base(&self) -> Option<&str> {
        self.index.as_ref()?.split("..").next()
    }
}

/// `None` if it is not what `git diff` prints.
pub(super) fn parse(patch: &[u8]) -> Option<Vec<(Subject, Change)>> {
    let mut changes: Vec<Change> = Vec::new();
    for line in patch.split_inclusive(|byte| *byte == b'\n') {
        if let Some(names) = line.strip_prefix(START.as_bytes()) {
            // Unless lines that follow say otherwise, it has one name twice.
            let first = str::from_utf8(&names[..(names.len() / 2).saturating_sub(1)]).ok()?;
            changes.push(Change::none(unquoted(first).strip_prefix("a/")?));
            continue;
        }
        let change = changes.last_mut()?;
        if !change.content.body.is_empty() || line.starts_with(b"@@ ") || line == BINARY {
            change.content.body.extend(line);
        } else {
            change.take_header(str::from_utf8(line).ok()?.strip_suffix('\n')?)?;
        }
    }
    changes.into_iter().map(|change| Some((change.subject()?, change))).collect()
}

impl Change {
    /// What leaves an existing file as it is.
    pub(super) fn none(name: &str) -> Self {
        Self { from: Some(name.into()), to: Some(name.into()), ..Self::default() }
    }

    fn subject(&self) -> Option<Subject> {
        self.from.clone().map(Subject::Existing).or_else(|| self.to.clone().map(Subject::Created))
    }

    fn take_header(&mut self, line: &str) -> Option<()> {
        let after = |start: &str| line.strip_prefix(start).map(|rest| unquoted(rest).to_owned());
        match line.split(' ').next()? {
            "new" if let Some(mode) = after("new file mode ") => {
                (self.from, self.modes[1]) = (None, Some(mode));
            }
            "deleted" => (self.to, self.modes[0]) = (None, Some(after("deleted file mode ")?)),
            "old" => self.modes[0] = Some(after("old mode ")?),
            "new" => self.modes[1] = Some(after("new mode ")?),
            "rename" if let Some(name) = after("rename from ") => self.from = Some(name),
            "rename" => self.to = Some(after("rename to ")?),
            "index" => self.content.index = after("index "),
            "similarity" | "---" | "+++" => {}
            _ => return None,
        }
        Some(())
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let (from, to) = (self.from.as_deref(), self.to.as_deref());
        let (old, new) = (from.or(to).unwrap_or_default(), to.or(from).unwrap_or_default());
        writeln!(out, "{START}{} {}", quoted("a/", old), quoted("b/", new))?;
        match &self.modes {
            [Some(old), Some(new)] => writeln!(out, "old mode {old}\nnew mode {new}")?,
            [Some(old), None] => writeln!(out, "deleted file mode {old}")?,
            [None, Some(new)] => writeln!(out, "new file mode {new}")?,
            [None, None] => {}
        }
        if old != new {
            writeln!(out, "rename from {}\nrename to {}", quoted("", old), quoted("", new))?;
        }
        self.content.index.iter().try_for_each(|index| writeln!(out, "index {index}"))?;
        if !self.content.body.is_empty() && !self.content.is_binary() {
            let side = |prefix, name: Option<&str>| match name {
                Some(name) => quoted(prefix, name) + if name.contains(' ') { "\t" } else { "" },
                None => "/dev/null".into(),
            };
            writeln!(out, "--- {}\n+++ {}", side("a/", from), side("b/", to))?;
        }
        out.write_all(&self.content.body)
    }
}

fn unquoted(name: &str) -> &str {
    name.strip_prefix('"').map_or(name, |rest| rest.strip_suffix('"').unwrap_or(rest))
}

fn quoted(prefix: &str, name: &str) -> String {
    let quote = if name.contains('\\') { "\"" } else { "" };
    format!("{quote}{prefix}{name}{quote}")
}
