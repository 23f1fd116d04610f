//! The rules that a spec must keep, as far as they need no I/O.

mod aws;
mod budget;
mod docker;
mod edits;
pub(crate) mod messages;
mod mounts;
mod network;
mod pipeline;
mod posting;
mod remote;
#[cfg(test)]
mod run_tests;
mod target;
mod task;
#[cfg(test)]
mod tests;
mod trigger;
mod vm;
mod workers;
mod workspace;

use std::collections::HashSet;

pub(crate) use budget::{budget, pricing, time};
pub(crate) use pipeline::{FANOUT_MODES, frame, pipeline};
pub(crate) use task::{schedule, task};
pub(crate) use workers::pod_settings;
pub(crate) use workspace::{git, globs, is_ref, normalised};

use crate::names::{self, Verdict};
use crate::problem::Step;
use crate::{FieldPath, Problem};

/// Collects the problems of one field. Its path lives on the stack, so a good spec allocates nothing here.
pub(crate) struct Report<'a> {
    problems: &'a mut Vec<Problem>,
    trail: Trail<'a>,
}

enum Trail<'a> {
    Top,
    Key(&'a Trail<'a>, &'a str),
    Index(&'a Trail<'a>, usize),
}

impl Trail<'_> {
    fn path(&self) -> FieldPath {
        let (above, step) = match *self {
            Self::Top => return FieldPath::default(),
            Self::Key(above, key) => (above, Step::Key(key.into())),
            Self::Index(above, index) => (above, Step::Index(index)),
        };
        let mut path = above.path();
        path.0.push(step);
        path
    }
}

impl<'a> Report<'a> {
    pub(crate) fn new(problems: &'a mut Vec<Problem>) -> Self {
        Self { problems, trail: Trail::Top }
    }

    pub(crate) fn key<'b>(&'b mut self, key: &'b str) -> Report<'b> {
        Report { problems: self.problems, trail: Trail::Key(&self.trail, key) }
    }

    pub(crate) fn index(&mut self, index: usize) -> Report<'_> {
        Report { problems: self.problems, trail: Trail::Index(&self.trail, index) }
    }

    pub(crate) fn path(&self) -> FieldPath {
        self.trail.path()
    }

    pub(crate) fn add(&mut self, message: impl Into<String>) {
        self.problems.push(self.path().problem(message));
    }

    pub(crate) fn require(&mut self, holds: bool, otherwise: &str) {
        if !holds {
            self.add(otherwise);
        }
    }

    pub(crate) fn verdict(&mut self, verdict: Verdict) {
        if let Err(message) = verdict {
            self.add(message);
        }
    }

    /// Takes on problems whose paths start at this field.
    pub(crate) fn adopt(&mut self, problems: Vec<Problem>) {
        let here = self.path();
        self.problems.extend(problems.into_iter().map(|it| Problem { path: here.join(&it.path), ..it }));
    }

    /// Checks each item of the list `key`.
    pub(crate) fn each<'t, T: 't>(
        &mut self,
        key: &str,
        items: impl IntoIterator<Item = &'t T>,
        mut check: impl FnMut(&'t T, &mut Report),
    ) {
        let mut list = self.key(key);
        for (index, item) in items.into_iter().enumerate() {
            check(item, &mut list.index(index));
        }
    }

    /// For text that reaches a program as an argument, a variable or a path.
    pub(crate) fn no_nul(&mut self, text: Option<&String>) {
        self.require(text.is_none_or(|text| !text.contains('\0')), "must not hold a NUL character");
    }

    /// For the name of another object.
    pub(crate) fn object_name(&mut self, name: Option<&String>) {
        self.verdict(name.map_or(Ok(()), |name| names::subdomain(name, names::MAX_SUBDOMAIN)));
    }

    /// For a program of the host. A relative path would be the workspace's, which a guest may write.
    pub(crate) fn program(&mut self, name: Option<&str>) {
        let is_found = name.is_none_or(|it| it.starts_with('/') || !it.contains('/'));
        self.require(is_found, "must be a name on `PATH` or an absolute path");
    }

    pub(crate) fn not_blank(&mut self, text: &str) {
        self.require(!text.trim().is_empty(), "must not be empty");
    }

    pub(crate) fn at_least_one(&mut self, number: Option<u32>) {
        self.require(number != Some(0), "must be at least 1");
    }

    pub(crate) fn not_empty<T>(&mut self, items: Option<&Vec<T>>) {
        self.require(items.is_none_or(|items| !items.is_empty()), "must not be empty");
    }

    pub(crate) fn unique<'t>(&mut self, name: &'t str, seen: &mut HashSet<&'t str>) {
        if !seen.insert(name) {
            self.add(format!("`{name}` is used more than once"));
        }
    }
}
