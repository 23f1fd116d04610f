//! EC2's protocol: a form goes there, and XML comes back.

use serde::Deserialize;

use crate::account::Refusal;
use crate::names::{MACHINE, OFF};

pub(crate) struct Query {
    pub(crate) action: &'static str,
    /// The code with which EC2 denies for a moment what it has just made.
    pub(crate) lag: Option<&'static str>,
    fields: Vec<(String, String)>,
}

impl Query {
    pub(crate) fn new(action: &'static str) -> Self {
        Self { action, lag: None, fields: Vec::new() }.with("Action", action).with("Version", "2016-11-15")
    }

    pub(crate) fn with(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.fields.push((name.into(), value.into()));
        self
    }

    pub(crate) fn maybe(self, name: &str, value: Option<impl Into<String>>) -> Self {
        value.into_iter().fold(self, |query, value| query.with(name, value))
    }

    pub(crate) fn list(self, name: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        (1..).zip(values).fold(self, |query, (number, value)| query.with(format!("{name}.{number}"), value))
    }

    /// There can be one.
    pub(crate) fn filter(self, name: &str, value: impl Into<String>) -> Self {
        self.with("Filter.1.Name", name).with("Filter.1.Value.1", value)
    }

    /// What belongs to the machines whose names start with `prefix`.
    pub(crate) fn of_machines(self, prefix: &str) -> Self {
        self.filter(&format!("tag:{MACHINE}"), format!("{prefix}*"))
    }

    pub(crate) fn tags(self, name: &str, tags: &[Tag]) -> Self {
        (1..).zip(tags).fold(self, |query, (number, Tag { key, value })| {
            query.with(format!("{name}.{number}.Key"), key).with(format!("{name}.{number}.Value"), value)
        })
    }

    /// Tags these kinds of resources as they are made.
    pub(crate) fn tagging(self, kinds: &[&str], tags: &[Tag]) -> Self {
        (1..).zip(kinds).fold(self, |query, (number, kind)| {
            let each = format!("TagSpecification.{number}");
            query.with(format!("{each}.ResourceType"), *kind).tags(&format!("{each}.Tag"), tags)
        })
    }

    pub(crate) fn despite(self, lag: Option<&'static str>) -> Self {
        Self { lag, ..self }
    }

    pub(crate) fn body(&self) -> String {
        serde_urlencoded::to_string(&self.fields).unwrap_or_default()
    }
}

#[derive(Clone, Debug, Deserialize, serde::Serialize)]
pub(crate) struct Tag {
    pub(crate) key: String,
    #[serde(default)]
    pub(crate) value: String,
}

/// A list in a reply.
#[derive(Debug, Deserialize)]
pub(crate) struct Items<T> {
    #[serde(default = "Vec::new")]
    pub(crate) item: Vec<T>,
}

impl<T> Default for Items<T> {
    fn default() -> Self {
        Self { item: Vec::new() }
    }
}

impl Items<Tag> {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.item.iter().find(|tag| tag.key == key).map(|tag| tag.value.as_str())
    }

    pub(crate) fn has(&self, mark: &str) -> bool {
        self.get(mark).is_some_and(|value| value != OFF)
    }
}

/// A reply of which nothing is needed.
#[derive(Deserialize)]
pub(crate) struct Done {}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Refusals {
    errors: Errors,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Errors {
    error: Vec<Refusal>,
}

impl Refusals {
    pub(crate) fn first(self) -> Option<Refusal> {
        self.errors.error.into_iter().next()
    }
}
