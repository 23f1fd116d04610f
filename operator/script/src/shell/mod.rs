//! Shell: values are bound to variables first, and the script refers to those.
//!
//! The scanner is our own because the parsers at hand misread what matters here. tree-sitter-bash 0.25
//! takes `$(( ))` in a here-document for a command and fails on two here-documents on a line; brush-parser
//! 0.4 fails on `case` inside `$( )`, overflows the stack on deep nesting and has no tree for an outline.

mod builtins;
mod commands;
mod documents;
mod expansions;
mod prelude;
mod scanner;
mod variables;
mod words;

use std::borrow::Cow;

use crate::Error;
use crate::outline::{Outline, Place, Value, is_name_byte};
use prelude::Prelude;
use scanner::{Edit, Fill, Quoting, Scan, Scanner};

pub(crate) fn scan(outline: &Outline<'_>) -> Scan {
    Scanner::scan(&outline.text, outline.values.len())
}

pub(crate) fn assemble(outline: &Outline<'_>) -> Result<Vec<u8>, Error> {
    let scan = scan(outline);
    if let Some(refusal) = outline.refusals(&scan.places).next() {
        return Err(refusal);
    }
    if outline.text.contains(&0) {
        return Err(Error {
            piece: None,
            message: "the script holds a NUL byte, which bash cannot read".into(),
        });
    }
    let mut writer = Writer { outline, scan: &scan, script: Vec::new(), prelude: Prelude::default() };
    let mut copied = 0;
    let joins = |a: &Edit, b: &Edit| a.span.end == b.span.start && quoting(a, &scan) == quoting(b, &scan);
    for run in scan.edits.chunk_by(joins) {
        writer.script.extend_from_slice(&outline.text[copied..run[0].span.start]);
        copied = run[run.len() - 1].span.end;
        writer.replace(run)?;
    }
    writer.script.extend_from_slice(&outline.text[copied..]);
    Ok(writer.prelude.run(&writer.script))
}

/// The quoting around an edit, if what it puts in goes through a variable.
fn quoting(edit: &Edit, scan: &Scan) -> Option<Quoting> {
    match edit.fill {
        Fill::Value(index, _) if scan.places[index] == Place::Digits => None,
        Fill::Value(_, quoting) | Fill::Text(_, quoting) => Some(quoting),
        Fill::Code(_) => None,
    }
}

struct Writer<'a> {
    outline: &'a Outline<'a>,
    scan: &'a Scan,
    script: Vec<u8>,
    prelude: Prelude,
}

impl Writer<'_> {
    /// Replaces adjacent edits with one reference.
    fn replace(&mut self, run: &[Edit]) -> Result<(), Error> {
        let (open, close) = match quoting(&run[0], self.scan) {
            Some(Quoting::Bare) => ("\"", "\""),
            Some(Quoting::Single) => ("'\"", "\"'"),
            Some(Quoting::Ansi) => ("'\"", "\"$'"),
            Some(Quoting::Double | Quoting::Document | Quoting::Brackets) => ("", ""),
            None => {
                for edit in run {
                    self.script.extend_from_slice(&content(edit, self.outline, self.scan)?);
                }
                return Ok(());
            }
        };
        let contents = run.iter().map(|edit| content(edit, self.outline, self.scan));
        let exported = self.scan.exports_functions && run[0].in_function;
        let name = self.prelude.bind(&contents.collect::<Result<Vec<_>, _>>()?, exported);
        let (replaced, after) =
            self.outline.text[run[0].span.start..].split_at(run[run.len() - 1].span.end - run[0].span.start);
        // Continuation lines keep the line numbers after the text that has moved out.
        let padding = "\\\n".repeat(replaced.split(|&byte| byte == b'\n').count() - 1);
        // Each `${` costs bash a pass over the rest of its word or here-document.
        let delimited =
            after.first().is_none_or(|&byte| byte.is_ascii() && byte != b'\\' && !is_name_byte(byte));
        let (left, right) = if delimited { ("", "") } else { ("{", "}") };
        let guard = run.iter().find_map(|edit| self.guard(edit)).unwrap_or_default();
        self.script
            .extend_from_slice(format!("{open}{padding}{guard}${left}{name}{right}{close}").as_bytes());
        Ok(())
    }

    /// What goes before a key that is no integer, since its `declare -A` may have failed, or been undone by a call.
    /// An associative array makes nothing of it. For any other it is a syntax error, so the key is never evaluated.
    fn guard(&self, edit: &Edit) -> Option<String> {
        let Fill::Value(index, _) = edit.fill else { return None };
        let array = self.scan.keys.get(&index)?.as_ref()?;
        let is_text = self.outline.values[index].integer().is_none();
        is_text.then(|| format!("${{{array}[: {array} is not an associative array]+}}"))
    }
}

fn content<'a>(edit: &'a Edit, outline: &'a Outline<'_>, scan: &Scan) -> Result<Cow<'a, [u8]>, Error> {
    match &edit.fill {
        Fill::Code(code) => Ok(code.as_bytes().into()),
        Fill::Text(text, _) => Ok(text.into()),
        Fill::Value(index, _) => match (&outline.values[*index], scan.places[*index]) {
            (value, place @ (Place::Integer | Place::Digits)) => {
                Ok(integer(value, place)?.into_bytes().into())
            }
            (value, _) if value.bytes.contains(&0) => Err(value.error(
                "the value holds a NUL byte, which bash cannot keep; \
                 read it from a file, such as `nodes.<id>.artifacts.output_txt`",
            )),
            (value, _) => Ok(value.bytes.into()),
        },
    }
}

fn integer(value: &Value<'_>, place: Place) -> Result<String, Error> {
    let refuse = || {
        value.not_integer(match place {
            Place::Digits => "a 64-bit decimal integer, as `{1..n}` and `>&n` require",
            _ => "a 64-bit decimal integer, as arithmetic and the subscripts of indexed arrays require",
        })
    };
    let (negative, digits) = value.integer().ok_or_else(refuse)?;
    let written = format!("{}{digits}", if negative { "-" } else { "" });
    let number: i64 = written.parse().map_err(|_| refuse())?;
    Ok(match number {
        _ if value.glued || place == Place::Digits => written,
        // The blank keeps `n-` and `-1` from making `n--`.
        ..0 => format!(" {number}"),
        _ => number.to_string(),
    })
}
