//! Puts problems in their places in a file.

use std::collections::HashSet;
use std::fmt::{self, Write};

use heck::ToSnakeCase;

use super::tree::{Data, Item, line_number};
use super::{Dialect, plain};
use crate::problem::Step;
use crate::{FieldPath, Problem};

/// Keys that say which of the keys beside them apply.
const SELECTORS: [&str; 3] = ["kind", "transport", "mode"];

/// A problem, placed in its file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Finding {
    /// The file.
    pub origin: String,
    /// The line, from 1.
    pub line: usize,
    /// The path to the field as the file spells it. Empty when the whole document is at fault.
    pub field: String,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { origin, line, field, message } = self;
        let separator = if field.is_empty() { "" } else { ": " };
        // Keys and names come from the file, and must neither break the line nor steer a terminal.
        format!("{origin}:{line}: {field}{separator}{message}").chars().try_for_each(|c| {
            let is_hidden = c.is_control() || (c.is_whitespace() && c != ' ');
            if is_hidden { write!(f, "{}", c.escape_default()) } else { f.write_char(c) }
        })
    }
}

/// A document as it is written.
#[derive(Debug)]
pub(super) struct Source {
    pub root: Item,
    pub dialect: Dialect,
}

/// Where a resource's field is in its source.
struct Place<'a> {
    /// As the file spells it.
    path: FieldPath,
    /// The field or, if it is not written, the nearest thing above it.
    item: &'a Item,
    is_written: bool,
}

impl Source {
    pub(super) fn spec_path(&self) -> FieldPath {
        match self.dialect {
            Dialect::Resource => FieldPath::default().key("spec"),
            Dialect::Plain => FieldPath::default(),
        }
    }

    fn spelt(&self, name: &str) -> String {
        match self.dialect {
            Dialect::Resource => name.into(),
            Dialect::Plain => plain::respelt(name),
        }
    }

    fn locate(&self, path: &FieldPath) -> Place<'_> {
        let mut place = Place { path: FieldPath::default(), item: &self.root, is_written: true };
        let mut steps = path.0.iter();
        while let Some(step) = steps.next() {
            let found = match (step, &place.item.data) {
                _ if !place.is_written => None,
                (Step::Key(key), Data::Map(_)) => self.entry(place.item, key),
                (Step::Index(index), Data::List(items)) => items.get(*index).map(|item| (step.clone(), item)),
                // A plain file's `matrix` and `derive` are maps where a resource has lists of named values.
                (Step::Index(index), Data::Map(entries)) => {
                    steps.next();
                    entries.get(*index).map(|entry| (Step::Key(entry.key.to_string()), &entry.value))
                }
                // A shorthand stands for all that is below it.
                _ if place.item.text().is_some() => break,
                _ => None,
            };
            place.is_written = found.is_some();
            let (step, item) = found.unwrap_or_else(|| match step {
                Step::Key(key) => (Step::Key(self.spelt(key)), place.item),
                Step::Index(_) => (step.clone(), place.item),
            });
            place.path.0.push(step);
            place.item = item;
        }
        place
    }

    fn entry<'a>(&self, map: &'a Item, key: &str) -> Option<(Step, &'a Item)> {
        let get = |key: &str| Some((Step::Key(key.into()), map.get(key)?));
        get(key).or_else(|| {
            let key = (self.dialect == Dialect::Plain).then(|| key.to_snake_case())?;
            let synonyms = plain::SYNONYMS.iter().filter(|(_, _, usual)| *usual == key);
            get(&key).or_else(|| synonyms.into_iter().find_map(|(_, second, _)| get(second)))
        })
    }

    /// `message` with the names of fields, which stand in backticks, as the file spells them.
    fn translate(&self, message: &str) -> String {
        let mut is_code = false;
        let pieces = message.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_').map(|piece| {
            let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '_');
            let spelt = if is_code { self.spelt(word) + &piece[word.len()..] } else { piece.into() };
            is_code ^= piece.ends_with('`');
            spelt
        });
        pieces.collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Fault {
    line: u32,
    path: FieldPath,
    message: String,
}

/// What reading a document found wrong.
#[derive(Debug, Default)]
pub(super) struct Faults {
    found: Vec<Fault>,
    /// The fields whose values did not reach the resource as they are written.
    dropped: HashSet<FieldPath>,
}

impl Faults {
    pub(super) fn add(&mut self, line: u32, path: &FieldPath, message: String) {
        self.dropped.insert(path.clone());
        self.found.push(Fault { line, path: path.clone(), message });
    }

    pub(super) fn drop_sibling(&mut self, path: &FieldPath, key: &str) {
        self.dropped.insert(parent(path).key(key));
    }

    pub(super) fn is_dropped(&self, path: &FieldPath) -> bool {
        self.dropped.contains(path)
    }

    /// Takes on problems whose paths start at the top of the resource.
    pub(super) fn adopt(&mut self, problems: Vec<Problem>, source: &Source) {
        let placed: Vec<_> = problems.into_iter().filter_map(|problem| self.place(problem, source)).collect();
        self.found.extend(placed);
    }

    /// `None` when the problem only follows from a fault that is listed already.
    pub(super) fn place(&self, problem: Problem, source: &Source) -> Option<Fault> {
        let Problem { path, message, text_line } = problem;
        let place = source.locate(&path);
        // The names in a template are the user's own.
        let is_template = path.0.last().is_some_and(|step| step.is("prompt"));
        let mut message = if is_template { message } else { source.translate(&message) };
        if self.explains(&place, &message, source) {
            return None;
        }
        let mut line = place.item.line;
        match (text_line, &place.item.data) {
            (Some(within), Data::Block { first_line, .. }) => {
                line = first_line.saturating_add(line_number(within)) - 1;
            }
            (Some(within), _) if place.item.text().is_some_and(|text| text.trim_end().contains('\n')) => {
                let _ = write!(message, " (line {within} of the text)");
            }
            _ => {}
        }
        Some(Fault { line, path: place.path, message })
    }

    fn explains(&self, place: &Place, message: &str, source: &Source) -> bool {
        if self.dropped.is_empty() {
            return false;
        }
        let path = &place.path;
        let above = parent(path);
        let quoted = message.split('`').skip(1).step_by(2).filter_map(|code| code.split(':').next());
        let mut related = quoted.flat_map(|key| [path.key(key), above.key(key)]);
        self.covers(path)
            || related.any(|related| self.is_dropped(&related))
            || (path.0.len() > 2 && SELECTORS.iter().any(|key| self.is_dropped(&above.key(key))))
            || (!place.is_written && self.covers_default(path, source))
    }

    /// Whether `path` or anything above it was dropped.
    fn covers(&self, path: &FieldPath) -> bool {
        (0..=path.0.len()).any(|length| self.is_dropped(&FieldPath(path.0[..length].into())))
    }

    /// Whether `nodeDefaults` may have been meant to supply the node's field at `path`.
    fn covers_default(&self, path: &FieldPath, source: &Source) -> bool {
        let spec = source.spec_path();
        match path.0.strip_prefix(&spec.0[..]) {
            Some([nodes, _, setting @ ..]) if nodes.is("nodes") => {
                self.covers(&spec.key(&source.spelt("nodeDefaults")).join(&FieldPath(setting.into())))
            }
            _ => false,
        }
    }

    pub(super) fn findings(&self, more: impl Iterator<Item = Fault>, origin: &str) -> Vec<Finding> {
        let mut seen = HashSet::new();
        let distinct = self.found.iter().cloned().chain(more).filter(|fault| seen.insert(fault.clone()));
        let mut findings: Vec<_> = distinct
            .map(|Fault { line, path, message }| Finding {
                origin: origin.into(),
                line: line as usize,
                field: path.to_string(),
                message,
            })
            .collect();
        findings.sort_by_key(|finding| finding.line);
        findings
    }
}

fn parent(path: &FieldPath) -> FieldPath {
    FieldPath(path.0.split_last().map(|(_, above)| above.into()).unwrap_or_default())
}
