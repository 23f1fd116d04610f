//! The cursor over a script, and what a scan finds.

use std::collections::HashMap;
use std::mem;
use std::ops::Range;

use super::documents::Document;
use super::variables::Variables;
use crate::outline::{HOLE, Place};

/// Bounds the recursion.
const MAX_NESTING: usize = 100;

/// What surrounds a place, and so how a reference is written there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quoting {
    Bare,
    Single,
    /// `$'...'`
    Ansi,
    Double,
    /// The body of a here-document.
    Document,
    /// Arithmetic or a subscript: quotes nest, but nothing is split.
    Brackets,
}

pub(super) enum Fill {
    Value(usize, Quoting),
    /// The author's own text, to be kept in a variable with the values beside it.
    Text(Vec<u8>, Quoting),
    Code(&'static str),
}

pub(super) struct Edit {
    pub(super) span: Range<usize>,
    pub(super) fill: Fill,
    pub(super) in_function: bool,
}

#[derive(Default)]
pub(crate) struct Scan {
    /// One for each value.
    pub(crate) places: Vec<Place>,
    /// In the order of the script.
    pub(super) edits: Vec<Edit>,
    /// The values in subscripts, each with its array. That is `None` in the list of a `declare -A`, which bash skips if it fails.
    pub(super) keys: HashMap<usize, Option<String>>,
    /// Functions go to other shells, which then need the values in them.
    pub(super) exports_functions: bool,
}

/// Text that bash reads a second time, without the escapes or tabs that the first reading removed.
pub(super) struct Excerpt {
    pub(super) text: Vec<u8>,
    /// Where each boundary between bytes of `text` lies in the enclosing text.
    bounds: Vec<usize>,
}

impl Excerpt {
    pub(super) fn new(start: usize) -> Self {
        Self { text: Vec::new(), bounds: vec![start] }
    }

    pub(super) fn push(&mut self, byte: u8, end: usize) {
        self.text.push(byte);
        self.bounds.push(end);
    }

    pub(super) fn truncate(&mut self, length: usize) {
        self.text.truncate(length);
        self.bounds.truncate(length + 1);
    }

    pub(super) fn locate(&self, span: Range<usize>) -> Range<usize> {
        self.bounds[span.start]..self.bounds[span.end]
    }
}

#[derive(Default)]
pub(super) struct Scanner {
    pub(super) text: Vec<u8>,
    pub(super) at: usize,
    pub(super) found: Scan,
    pub(super) variables: Variables,
    /// Here-documents whose bodies start after the next newline.
    pub(super) pending: Vec<Document>,
    pub(super) in_substitution: bool,
    nesting: usize,
    gave_up: bool,
}

impl Scanner {
    pub(super) fn scan(text: &[u8], values: usize) -> Scan {
        let mut scanner = Self { text: text.to_vec(), ..Self::default() };
        scanner.script();
        for (values, place) in scanner.variables.restrictions() {
            scanner.restrict(&values, place);
        }
        let mut found = scanner.found;
        found.places.resize(values, Place::Refused("in or after code that is nested more than 100 deep"));
        found.edits.sort_by_key(|edit| (edit.span.start, edit.span.end));
        found
    }

    pub(super) fn rest(&self) -> &[u8] {
        if self.gave_up { &[] } else { &self.text[self.at..] }
    }

    pub(super) fn peek(&self) -> Option<u8> {
        self.rest().first().copied()
    }

    pub(super) fn sees(&self, token: &str) -> bool {
        self.rest().starts_with(token.as_bytes())
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let seen = self.sees(token);
        if seen {
            self.at += token.len();
        }
        seen
    }

    pub(super) fn eat_any(&mut self, tokens: &[&str]) -> bool {
        tokens.iter().any(|token| self.eat(token))
    }

    /// The bytes ahead for as long as they pass `test`.
    pub(super) fn ahead(&self, test: impl Fn(u8) -> bool) -> &[u8] {
        let rest = self.rest();
        &rest[..rest.iter().position(|&byte| !test(byte)).unwrap_or(rest.len())]
    }

    pub(super) fn edit(&mut self, span: Range<usize>, fill: Fill) {
        self.found.edits.push(Edit { span, fill, in_function: self.variables.in_function() });
    }

    /// Replaces the next `length` bytes.
    pub(super) fn replace(&mut self, length: usize, fill: Fill) {
        self.edit(self.at..self.at + length, fill);
        self.at += length;
    }

    /// Numbers the next value.
    pub(super) fn next_value(&mut self) -> usize {
        self.found.places.push(Place::Text);
        self.found.places.len() - 1
    }

    pub(super) fn restrict(&mut self, values: &[usize], place: Place) {
        for &value in values {
            self.found.places[value] = self.found.places[value].max(place);
        }
    }

    /// Judges the values in a subscript of the array `name`.
    pub(super) fn subscript(&mut self, name: &[u8], keys: &[usize]) {
        let place = self.variables.key_place(name, keys);
        self.restrict(keys, place);
        for &key in keys {
            self.found.keys.entry(key).or_insert_with(|| Some(String::from_utf8_lossy(name).into()));
        }
    }

    pub(super) fn nested(&mut self, scan: impl FnOnce(&mut Self)) {
        self.gave_up |= self.nesting == MAX_NESTING;
        if !self.gave_up {
            self.nesting += 1;
            scan(self);
            self.nesting -= 1;
        }
    }

    pub(super) fn within(&mut self, mut excerpt: Excerpt, scan: impl FnOnce(&mut Self)) {
        if !excerpt.text.contains(&HOLE) {
            return;
        }
        let first_edit = self.found.edits.len();
        let text = mem::replace(&mut self.text, mem::take(&mut excerpt.text));
        let outer = (
            text,
            mem::take(&mut self.at),
            mem::take(&mut self.pending),
            mem::take(&mut self.in_substitution),
        );
        self.nested(scan);
        (self.text, self.at, self.pending, self.in_substitution) = outer;
        for edit in &mut self.found.edits[first_edit..] {
            edit.span = excerpt.locate(edit.span.clone());
        }
    }

    /// Skips blanks and a comment, up to the end of the line.
    pub(super) fn blanks(&mut self) {
        while self.eat_any(&[" ", "\t", "\\\n"]) {}
        if self.sees("#") {
            while let Some(byte) = self.peek().filter(|&byte| byte != b'\n') {
                if byte == HOLE {
                    self.next_value();
                    self.replace(1, Fill::Code(""));
                } else {
                    self.at += 1;
                }
            }
        }
    }

    /// Skips blanks, comments and newlines, and the here-documents that follow those.
    pub(super) fn blank_lines(&mut self) {
        self.blanks();
        while self.eat("\n") {
            self.documents();
            self.blanks();
        }
    }
}
