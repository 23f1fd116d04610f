//! What an unquoted YAML scalar means. kubectl and `PyYAML` both follow YAML 1.1, each in its own way.

use serde_json::Number;

use super::Dialect;
use super::tree::{Data, Entry, Item, is_null_word};

/// A value as its dialect reads it.
#[derive(Debug, PartialEq)]
pub(super) enum Reading<'a> {
    Null,
    Bool(bool),
    /// In a resource, a word such as `no` or `y`: a boolean to kubectl, but likely meant as text.
    Word(bool),
    Number(Number),
    /// In a resource, a number with a leading zero, which kubectl may read as octal.
    Padded,
    /// A number that JSON cannot hold.
    NotFinite,
    Text(&'a str),
    List,
    Map,
}

impl<'a> Reading<'a> {
    pub(super) fn of(item: &'a Item, dialect: Dialect) -> Self {
        match &item.data {
            Data::Null => Self::Null,
            Data::Bool(value) => Self::Bool(*value),
            Data::Number(number) => Self::Number(number.clone()),
            Data::Text(text) | Data::Block { text, .. } => Self::Text(text),
            Data::Bare(text) => Self::bare(text, dialect),
            Data::List(_) => Self::List,
            Data::Map(_) => Self::Map,
        }
    }

    pub(super) fn bare(text: &'a str, dialect: Dialect) -> Self {
        match (text, dialect) {
            _ if is_null_word(text) => Self::Null,
            ("true" | "True" | "TRUE", _) | ("yes" | "Yes" | "YES" | "on" | "On" | "ON", Dialect::Plain) => {
                Self::Bool(true)
            }
            ("false" | "False" | "FALSE", _)
            | ("no" | "No" | "NO" | "off" | "Off" | "OFF", Dialect::Plain) => Self::Bool(false),
            ("y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON", Dialect::Resource) => Self::Word(true),
            ("n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF", Dialect::Resource) => Self::Word(false),
            _ => number(text, dialect).unwrap_or(Self::Text(text)),
        }
    }

    /// Says what the value is without repeating it, as it may be a secret.
    pub(super) fn description(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Word(true) => "a word that kubectl reads as `true`",
            Self::Word(false) => "a word that kubectl reads as `false`",
            Self::Number(_) => "a number",
            Self::Padded => "a number with a leading zero, which kubectl may read as octal",
            Self::NotFinite => "infinity or NaN",
            Self::Text(_) => "text",
            Self::List => "a list",
            Self::Map => "a map",
        }
    }
}

/// Whether kubectl would turn the key into other text, as it turns `on` into `true` and `1.0` into `1`.
pub(super) fn kubectl_alters(entry: &Entry) -> bool {
    let key = &*entry.key;
    entry.is_bare
        && match Reading::bare(key, Dialect::Resource) {
            Reading::Text(_) => false,
            Reading::Bool(value) => value.to_string() != key,
            // A fraction goes through 32 bits.
            Reading::Number(number) => {
                number.to_string() != key || (!number.is_i64() && key.len() > 6) || key.ends_with(".0")
            }
            _ => true,
        }
}

fn number(text: &str, dialect: Dialect) -> Option<Reading<'static>> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if matches!(unsigned, ".inf" | ".Inf" | ".INF") || matches!(text, ".nan" | ".NaN" | ".NAN") {
        return Some(Reading::NotFinite);
    }
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let digits = unsigned.replace('_', "");
    let is_padded = digits.len() > 1 && digits.starts_with('0') && is_digits(&digits);
    let magnitude = match dialect {
        Dialect::Resource if is_padded => return Some(Reading::Padded),
        Dialect::Resource if text.starts_with('.') && text[1..].split('_').any(str::is_empty) => return None,
        Dialect::Resource => go_number(&digits.to_ascii_lowercase())?,
        Dialect::Plain if is_padded => integer(&digits, 8)?,
        Dialect::Plain if text.starts_with("-.") || text.starts_with("+.") => return None,
        Dialect::Plain => python_number(&digits)?,
    };
    let negated = || match magnitude.as_i128() {
        Some(whole) if let Some(number) = Number::from_i128(-whole) => Some(number),
        _ => Number::from_f64(-magnitude.as_f64()?),
    };
    Some(Reading::Number(if text.starts_with('-') { negated()? } else { magnitude }))
}

fn go_number(digits: &str) -> Option<Number> {
    match digits.strip_prefix("0o") {
        Some(octal) => integer(octal, 8),
        None => prefixed_integer(digits).or_else(|| float(digits)),
    }
}

fn python_number(digits: &str) -> Option<Number> {
    if digits.contains(':') {
        return base_sixty(digits);
    }
    // A float needs its point, and an exponent its sign.
    let is_float = match digits.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => mantissa.contains('.') && exponent.starts_with(['+', '-']),
        None => true,
    };
    prefixed_integer(digits).or_else(|| float(digits).filter(|_| is_float))
}

/// `1:30` is 90 to `PyYAML`.
fn base_sixty(digits: &str) -> Option<Number> {
    let mut places = digits.split(':');
    let first = places.next().filter(|first| !first.starts_with('0'))?.parse::<u64>().ok()?;
    let total = places.try_fold(first, |total, place| {
        let value =
            place.parse::<u64>().ok().filter(|&value| value < 60 && place.len() <= 2 && is_digits(place))?;
        total.checked_mul(60)?.checked_add(value)
    });
    total.map(Number::from)
}

fn prefixed_integer(digits: &str) -> Option<Number> {
    match digits.split_at_checked(2) {
        Some(("0x", rest)) => integer(rest, 16),
        Some(("0b", rest)) => integer(rest, 2),
        _ => integer(digits, 10),
    }
}

fn integer(digits: &str, radix: u32) -> Option<Number> {
    u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+')).map(Number::from)
}

fn float(digits: &str) -> Option<Number> {
    Number::from_f64(digits.parse().ok()?)
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn show(text: &str, dialect: Dialect) -> String {
        match Reading::bare(text, dialect) {
            Reading::Number(number) => number.to_string(),
            Reading::Text(_) => "Text".into(),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn reads_as_kubectl_and_pyyaml_do() {
        let cases = [
            ("y", "Word(true)", "Text"),
            ("Off", "Word(false)", "Bool(false)"),
            ("yEs", "Text", "Text"),
            ("TRUE", "Bool(true)", "Bool(true)"),
            ("~", "Null", "Null"),
            ("010", "Padded", "8"),
            ("08", "Padded", "Text"),
            ("0o17", "15", "Text"),
            ("-0x1F", "-31", "-31"),
            ("1_000", "1000", "1000"),
            ("_1", "Text", "Text"),
            ("1e3", "1000.0", "Text"),
            ("1.5e+3", "1500.0", "1500.0"),
            ("-.5", "-0.5", "Text"),
            ("1:30", "Text", "90"),
            ("8080:80", "Text", "Text"),
            ("1.2.3", "Text", "Text"),
            (".", "Text", "Text"),
            ("2001-01-01", "Text", "Text"),
            ("-.inf", "NotFinite", "NotFinite"),
            ("inf", "Text", "Text"),
        ];
        for (text, resource, plain) in cases {
            assert_eq!(
                [show(text, Dialect::Resource), show(text, Dialect::Plain)],
                [resource, plain],
                "{text}"
            );
        }
    }
}
