//! Where `{{ inputs.NAME }}` may stand outside a node's prompt. It is filled in once, as text.

use serde::Serialize;
use serde_json::Value;

use super::binding::unknown;
use super::{Inputs, text};
use crate::GitSource;
use crate::check::Report;
use crate::names::Verdict;
use crate::paths::replace_paths;

const ONLY_BARE: &str = "can hold nothing between braces but `{{ inputs.NAME }}`, nor can a value bring any";
const URL_PLACE: &str =
    "an input must be the whole URL or lie in its path, so that it changes no host or transport";
/// The fields that take inputs, and those whose text nothing acts on.
const UNSEARCHED: [&str; 6] = ["prompt", "objective", "git", "ref", "inputs", "description"];
const TEMPLATES_OF_A_NODE: [&str; 4] = ["/when", "/fanout/items", "/fanout/glob", "/fanout/findings"];

/// Fills in each input that `vet` lets pass. One that has no value yet is shown by `stand_in`.
fn fill(
    written: &str,
    inputs: Option<&Inputs>,
    stand_in: impl Fn(&str) -> String,
    vet: impl Fn(&str) -> Verdict,
    report: &mut Report,
) -> String {
    let none = Inputs::new();
    let inputs = inputs.unwrap_or(&none);
    replace_paths(written, |path| {
        let ["inputs", name] = *path else { return None };
        report.verdict(inputs.get(name).map(drop).ok_or_else(|| unknown(name, inputs)));
        let Some(value) = inputs.get(name).and_then(super::Input::current).map(|it| text(&it)) else {
            return Some(stand_in(name));
        };
        let verdict = vet(&value).map_err(|why| format!("the value of `inputs.{name}` {why}"));
        let filled = if verdict.is_ok() { value } else { stand_in(name) };
        report.verdict(verdict);
        Some(filled)
    })
}

/// Text for a model. In a spec without inputs it stays as it is.
pub(crate) fn fill_prose(written: &mut String, inputs: Option<&Inputs>, report: &mut Report) {
    if inputs.is_some() {
        *written = fill(written, inputs, |name| format!("<input {name}>"), |_| Ok(()), report);
    }
}

/// A value in a name that git reads. The result has no braces left, so filling it again changes nothing.
fn fill_name(
    written: &str,
    inputs: Option<&Inputs>,
    (stand_in, vet): (&str, fn(&str) -> Verdict),
    report: &mut Report,
) -> String {
    let filled = fill(written, inputs, |_| stand_in.into(), vet, report);
    report.require(!filled.contains("{{"), ONLY_BARE);
    filled
}

/// An input that is empty leaves the ref out.
pub(crate) fn fill_ref(written: &str, inputs: Option<&Inputs>, report: &mut Report) -> Option<String> {
    Some(fill_name(written, inputs, ("x", |_| Ok(())), report))
        .filter(|it| !it.is_empty() || written.is_empty())
}

/// The result is yet to be checked as any other source is.
pub(crate) fn fill_git(source: &GitSource, inputs: Option<&Inputs>, report: &mut Report) -> GitSource {
    GitSource {
        url: fill_url(&source.url, inputs, &mut report.key("url")),
        reference: source.reference.as_ref().and_then(|it| fill_ref(it, inputs, &mut report.key("ref"))),
        ..source.clone()
    }
}

fn fill_url(written: &str, inputs: Option<&Inputs>, report: &mut Report) -> String {
    let Some((before, after)) = written.split_once("{{") else { return written.into() };
    if before.is_empty() && after.split_once("}}").is_some_and(|(_, rest)| rest.is_empty()) {
        return fill_name(written, inputs, ("/x", |_| Ok(())), report);
    }
    let is_in_path = match before.split_once("://") {
        Some((_, rest)) => rest.contains('/'),
        None => before.starts_with('/') || before.contains(':'),
    };
    report.require(is_in_path, URL_PLACE);
    fill_name(written, inputs, ("x", path_part), report)
}

fn path_part(value: &str) -> Verdict {
    let is_name = |part: &str| {
        !part.is_empty()
            && !part.starts_with('-')
            && !part.chars().all(|c| c == '.')
            && part.chars().all(|c| c.is_alphanumeric() || "-_.~+".contains(c))
    };
    let rule = "must be like `acme/ledger`: names of letters, digits and `-_.~+`, with `/` between them";
    if value.split('/').all(is_name) { Ok(()) } else { Err(rule.into()) }
}

/// Refuses an input wherever in `spec` it would stay as it is written.
pub(crate) fn misplaced(spec: &impl Serialize, report: &mut Report) {
    let mut spec = serde_json::to_value(spec).unwrap_or_default();
    for node in spec.get_mut("nodes").and_then(Value::as_array_mut).into_iter().flatten() {
        for place in TEMPLATES_OF_A_NODE {
            node.pointer_mut(place).map(Value::take);
        }
    }
    search(&spec, report);
}

fn search(value: &Value, report: &mut Report) {
    match value {
        Value::String(text) => {
            let mut insides = text.split("{{").skip(1);
            let message = "cannot take an input; only prompts, objectives, and git's `url` and `ref` can";
            report.require(!insides.any(|inside| inside.trim_start().starts_with("inputs.")), message);
        }
        Value::Array(items) => (0..).zip(items).for_each(|(at, item)| search(item, &mut report.index(at))),
        Value::Object(fields) => {
            let others = fields.iter().filter(|(key, _)| !UNSEARCHED.contains(&key.as_str()));
            others.for_each(|(key, field)| search(field, &mut report.key(key)));
        }
        _ => {}
    }
}
