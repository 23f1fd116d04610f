//! Fills a member's fields into settings. Only bare paths such as `{{ item.repo.name }}` are replaced.

use agentflow_crds::paths::replace_paths;
use agentflow_template::{Value, print};
use serde_json::Value as Json;

use super::Members;
use super::fields::Fields;
use crate::lazy;

pub(crate) struct Substitution<'a> {
    pub(crate) members: &'a Members,
    pub(crate) fields: &'a Fields,
}

impl Substitution<'_> {
    pub(crate) fn json(&self, value: &mut Json) {
        match value {
            Json::String(text) if text.contains("{{") => *text = self.text(text),
            Json::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Json::Object(entries) => entries.values_mut().for_each(|item| self.json(item)),
            _ => {}
        }
    }

    pub(crate) fn text(&self, text: &str) -> String {
        replace_paths(text, |path| self.lookup(path)?.map(|value| print(&value)))
    }

    /// The first path in `text` that leads into the member, and to nothing there.
    pub(super) fn first_missing(&self, text: &str) -> Option<String> {
        let mut missing = None;
        replace_paths(text, |path| {
            if matches!(self.lookup(path), Some(None)) {
                missing.get_or_insert_with(|| path[1..].join("."));
            }
            None
        });
        missing
    }

    /// `None` for a path that is not about the member.
    #[expect(clippy::option_option, reason = "the inner one is that of the field")]
    fn lookup(&self, path: &[&str]) -> Option<Option<Value>> {
        let (_, rest) = path.split_first().filter(|(root, _)| self.members.answers_to(root))?;
        let Some((name, below)) = rest.split_first() else { return Some(Some(self.fields.clone().into())) };
        let field = self.fields.get(name).cloned();
        let found =
            field.and_then(|field| below.iter().try_fold(field, |value, key| lazy::field(&value, key)));
        Some(found.or_else(|| self.members.is_unknown().then(|| super::late::UNKNOWN.into())))
    }
}
