//! Writing YAML. This is the one module that names `serde_yaml`.

use std::io;

use serde::Serialize;
use serde_yaml::Value;
use sha2::{Digest, Sha256};

use super::Dialect;
use super::scalar::Reading;

/// `value` as a YAML document that readers of YAML 1.1 and 1.2 read alike.
pub fn to_yaml(value: &impl Serialize) -> io::Result<String> {
    write(value).map_err(io::Error::other)
}

/// `serde_yaml` quotes for YAML 1.2 alone and takes no orders, but it must quote a control character. So text
/// that needs quotes is written with one in front, as part of a mark that is then taken out. The mark is a
/// hash of the whole document, which therefore cannot hold it.
fn write(value: &impl Serialize) -> serde_yaml::Result<String> {
    let mut value = serde_yaml::to_value(value)?;
    let hash = hex::encode(&Sha256::digest(serde_yaml::to_string(&value)?)[..16]);
    mark(&mut value, &format!("\0{hash}"));
    Ok(serde_yaml::to_string(&value)?.replace(&format!("\\0{hash}"), ""))
}

fn mark(value: &mut Value, prefix: &str) {
    match value {
        Value::String(text) if needs_quotes(text) => text.insert_str(0, prefix),
        Value::Sequence(items) => items.iter_mut().for_each(|item| mark(item, prefix)),
        Value::Mapping(entries) => {
            for (mut key, mut item) in std::mem::take(entries) {
                mark(&mut key, prefix);
                mark(&mut item, prefix);
                entries.insert(key, item);
            }
        }
        _ => {}
    }
}

fn needs_quotes(text: &str) -> bool {
    let is_text = |dialect| matches!(Reading::bare(text, dialect), Reading::Text(_));
    // Dates, times of day and their like.
    let is_figures = text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-')
        && text.contains(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || "+-_:. TtZ".contains(c));
    !(is_text(Dialect::Resource) && is_text(Dialect::Plain))
        || is_figures
        || matches!(text, "<<" | "=")
        || text.contains(super::text::OLD_BREAKS)
}
