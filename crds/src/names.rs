//! The rules for names.

use sha2::{Digest, Sha256};

/// The longest DNS label. Pipelines and Units keep to it, as their names become label values.
pub(crate) const MAX_LABEL: usize = 63;
/// The longest DNS subdomain.
pub(crate) const MAX_SUBDOMAIN: usize = 253;
const MAX_ID_BYTES: usize = 128;

/// Passes, or says what the rule is.
pub(crate) type Verdict = Result<(), String>;

fn verdict(passes: bool, rule: impl FnOnce() -> String) -> Verdict {
    if passes { Ok(()) } else { Err(rule()) }
}

/// Whether `name` starts and ends with a letter or digit, and has only those or `inner` between.
pub(crate) fn is_word(name: &str, inner: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    name.starts_with(is_plain) && name.ends_with(is_plain) && has_only(name, inner)
}

/// Whether `name` has nothing but ASCII letters, digits and `others`.
pub(crate) fn has_only(name: &str, others: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

fn is_dns_part(part: &str) -> bool {
    is_word(part, "-") && !part.contains(|c: char| c.is_ascii_uppercase())
}

pub(crate) fn subdomain(name: &str, longest: usize) -> Verdict {
    verdict(name.len() <= longest && name.split('.').all(is_dns_part), || {
        format!(
            "must be 1 to {longest} lower-case letters, digits, `-` or `.`, with a letter or digit at each end"
        )
    })
}

/// Says why `name` cannot be a namespace.
pub fn namespace(name: &str) -> Result<(), String> {
    verdict(name.len() <= MAX_LABEL && is_dns_part(name), || {
        format!(
            "must be 1 to {MAX_LABEL} lower-case letters, digits or `-`, with a letter or digit at each end"
        )
    })
}

pub(crate) fn label_value(value: &str) -> Verdict {
    verdict(value.is_empty() || (value.len() <= MAX_LABEL && is_word(value, "-_.")), || {
        format!(
            "must be at most {MAX_LABEL} letters, digits, `-`, `_` or `.`, with a letter or digit at each end"
        )
    })
}

/// The key of a label or an annotation.
pub(crate) fn qualified_key(key: &str) -> Verdict {
    let name = match key.split_once('/') {
        Some((prefix, name)) => {
            subdomain(prefix, MAX_SUBDOMAIN).map_err(|rule| format!("the key's prefix {rule}"))?;
            name
        }
        None => key,
    };
    verdict(!name.is_empty(), || "the key's name must not be empty".into())?;
    label_value(name).map_err(|rule| format!("the key's name {rule}"))
}

/// A key of a Secret or ConfigMap.
pub(crate) fn data_key(key: &str) -> Verdict {
    let is_dots = key == "." || key.starts_with("..");
    verdict((1..=MAX_SUBDOMAIN).contains(&key.len()) && has_only(key, "-_.") && !is_dots, || {
        format!(
            "the key must be 1 to {MAX_SUBDOMAIN} letters, digits, `-`, `_` or `.`, and not `.` or start with `..`"
        )
    })
}

/// A node's id, which names a directory.
pub(crate) fn node_id(id: &str) -> Verdict {
    verdict(!id.trim().is_empty(), || "must not be empty".into())?;
    verdict(id.len() <= MAX_ID_BYTES, || format!("is longer than the limit of {MAX_ID_BYTES} bytes"))?;
    verdict(!matches!(id, "." | "..") && !id.contains(|c: char| c == '/' || c.is_control()), || {
        "names a directory, so it cannot be `.` or `..`, or hold `/` or a control character".into()
    })?;
    verdict(!["{{", "{%", "{#"].iter().any(|mark| id.contains(mark)), || {
        "cannot be a template; a fan-out numbers its members itself".into()
    })
}

/// A name that a template can use after a dot.
pub(crate) fn identifier(name: &str) -> Verdict {
    verdict(name.starts_with(|c: char| !c.is_ascii_digit()) && has_only(name, "_"), || {
        format!("`{name}` must be letters, digits and `_`, and not start with a digit")
    })
}

/// A valid name for the Pipeline called `title`. One that had to change ends in a hash, to stay distinct.
pub(crate) fn slug(title: &str) -> String {
    if subdomain(title, MAX_LABEL).is_ok() {
        return title.into();
    }
    let hash = hex::encode(&Sha256::digest(title)[..4]);
    let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    stem.truncate(MAX_LABEL - 1 - hash.len());
    format!("{}-{hash}", if stem.is_empty() { "pipeline" } else { stem.trim_end_matches('-') })
}

/// Whether an object that runs can have this name.
pub fn runnable(name: &str) -> Result<(), String> {
    subdomain(name, MAX_LABEL)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn slugs_are_valid_and_distinct() {
        let long = "x".repeat(53);
        let (first, second) = (format!("{long} {long}1"), format!("{long} {long}2"));
        let titles = ["a-b", "a_b", "A b", "a..b", "-", "", "审查", "测试", &first, &second];
        let slugs: HashSet<_> = titles.iter().map(|title| slug(title)).collect();
        assert_eq!(slugs.len(), titles.len());
        assert!(slugs.iter().all(|slug| subdomain(slug, MAX_LABEL).is_ok()), "{slugs:?}");
        assert_eq!(slug("v1.2-rc"), "v1.2-rc");
        assert!(slug("My Review!").starts_with("my-review-"));
    }
}
