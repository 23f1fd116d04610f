//! Gives a member's bare paths, such as `{{ item.suffix }}`, the meaning that they have in every other field.
//!
//! There they are filled in as text. Here they become expressions, so that a value is still never code.

use agentflow_crds::paths::bare_path;
use agentflow_template::Template;

use crate::graph::Members;

/// Compiles a text of a node, which may be one of `members`.
pub(super) fn compile(
    source: &str,
    members: Option<&Members>,
) -> Result<Template, agentflow_template::Error> {
    match members {
        Some(members) => Template::compile(&rewrite(source, members)),
        None => Template::compile(source),
    }
}

pub(super) fn rewrite(source: &str, members: &Members) -> String {
    let (mut rewritten, mut rest) = (String::with_capacity(source.len()), source);
    while let Some(start) =
        rest.match_indices('{').map(|(at, _)| at).find(|at| rest[at + 1..].starts_with(['{', '%', '#']))
    {
        rewritten.push_str(&rest[..start]);
        rest = &rest[start..];
        let len = if let Some((path, len)) = member_path(rest, members) {
            if members.shadows(path[0]) {
                rewritten.extend(["{{ fanout.", &path.join("."), " }}"]);
            } else {
                rewritten.push_str(&rest[..len]);
            }
            len
        } else if let Some(len) = verbatim_len(rest) {
            rewritten.push_str(&rest[..len]);
            len
        } else {
            rewrite_tag(rest, members, &mut rewritten)
        };
        rest = &rest[len..];
    }
    rewritten + rest
}

/// The fields of the bare path that `text` starts with, and its length.
fn member_path<'a>(text: &'a str, members: &Members) -> Option<(Vec<&'a str>, usize)> {
    let inside = text.strip_prefix("{{")?;
    let len = inside.find(['{', '}']).filter(|len| inside[*len..].starts_with("}}"))?;
    let path = bare_path(&inside[..len]).filter(|path| path.len() > 1 && members.answers_to(path[0]))?;
    Some((path[1..].to_vec(), len + "{{}}".len()))
}

/// The length of the comment or `raw` block that `text` starts with.
fn verbatim_len(text: &str) -> Option<usize> {
    let is_raw = text.strip_prefix("{%").is_some_and(|tag| {
        tag.trim_start_matches(['-', '+', ' '])
            .strip_prefix("raw")
            .is_some_and(|rest| rest.starts_with([' ', '-', '+', '%']))
    });
    let end = if text.starts_with("{#") { "#}" } else { is_raw.then_some("endraw")? };
    Some(text.find(end).map_or(text.len(), |at| at + end.len()))
}

/// Copies the tag that `text` starts with, and returns its length. A bare path within it joins its
/// neighbours, as in `nodes.build_{{ item.suffix }}` or `"build_{{ item.suffix }}"`.
fn rewrite_tag(text: &str, members: &Members, out: &mut String) -> usize {
    let close = if text.starts_with("{%") { "%}" } else { "}}" };
    let is_word = |c: char| c == '_' || c.is_ascii_alphanumeric();
    let (mut at, mut depth) = (2, 0_u32);
    out.push_str(&text[..at]);
    while let Some(first) = text[at..].chars().next().filter(|_| depth > 0 || !text[at..].starts_with(close))
    {
        let rest = &text[at..];
        at += if let Some((path, len)) = member_path(rest, members) {
            out.extend(["(fanout.", &path.join("."), ")"]);
            len
        } else if matches!(first, '"' | '\'') {
            let mut escaped = false;
            let end = rest[1..].find(|c| {
                let ends = !escaped && c == first;
                escaped = !escaped && c == '\\';
                ends
            });
            let Some(end) = end else { break };
            let (joined, _) = join(&rest[1..=end], first, members, |_| true);
            out.push_str(&joined.map_or_else(|| rest[..end + 2].into(), |joined| format!("({joined})")));
            end + 2
        } else if let Some((Some(joined), len)) =
            rest.strip_prefix('.').map(|name| join(name, '"', members, is_word))
        {
            out.extend(["[", &joined, "]"]);
            len + 1
        } else {
            depth = match first {
                '{' => depth + 1,
                '}' => depth.saturating_sub(1),
                _ => depth,
            };
            out.push(first);
            first.len_utf8()
        };
    }
    at
}

/// The start of `text` that is `literal` characters and bare paths, as an expression if it has a path, and its length.
fn join(
    text: &str,
    quote: char,
    members: &Members,
    literal: impl Fn(char) -> bool,
) -> (Option<String>, usize) {
    let (mut joined, mut at, mut has_path) = (String::from(quote), 0, false);
    while let Some(first) = text[at..].chars().next() {
        at += match member_path(&text[at..], members) {
            Some((path, len)) => {
                has_path = true;
                joined = format!("{joined}{quote} ~ fanout.{} ~ {quote}", path.join("."));
                len
            }
            None if literal(first) => {
                joined.push(first);
                first.len_utf8()
            }
            None => break,
        };
    }
    joined.push(quote);
    (has_path.then_some(joined), at)
}
