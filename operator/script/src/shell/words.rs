//! Words and quotes.

use super::scanner::{Fill, Quoting, Scanner};
use crate::outline::{HOLE, Place, is_name_byte};

pub(super) fn ends_word(byte: u8) -> bool {
    b" \t\n;&|()<>".contains(&byte)
}

#[derive(Default)]
pub(super) struct Word {
    pub(super) start: usize,
    /// The word without its quotes. An expansion is `$`, and each of `values` a hole.
    pub(super) text: Vec<u8>,
    /// The values that become part of the word, unlike those in a command that it substitutes.
    pub(super) values: Vec<usize>,
    /// The values in subscripts that it assigns to.
    pub(super) keys: Vec<usize>,
    /// Whether it is `name=(...)`.
    pub(super) list: bool,
}

impl Word {
    pub(super) fn is(&self, text: &str) -> bool {
        self.text == text.as_bytes()
    }

    pub(super) fn append(&mut self, other: Word) {
        self.text.extend(other.text);
        self.values.extend(other.values);
        self.keys.extend(other.keys);
    }
}

impl Scanner {
    pub(super) fn sees_word(&self) -> bool {
        self.peek().is_some_and(|byte| !ends_word(byte)) || self.sees("<(") || self.sees(">(")
    }

    pub(super) fn word(&mut self) -> Word {
        self.finish_word(Word { start: self.at, ..Word::default() })
    }

    /// A word before the command word, and whether it is an assignment.
    pub(super) fn leading_word(&mut self) -> (Word, bool) {
        let mut word = Word { start: self.at, text: self.ahead(is_name_byte).to_vec(), ..Word::default() };
        self.at += word.text.len();
        let assigns = !word.text.is_empty() && self.assignment_target(&mut word);
        (self.finish_word(word), assigns)
    }

    /// Reads a subscript if there is one, and tells whether an assignment follows.
    fn assignment_target(&mut self, word: &mut Word) -> bool {
        let mut keys = Vec::new();
        if self.eat("[") {
            keys = self.brackets(b'[', b']');
            word.text.extend_from_slice(b"[]");
        }
        let assigns = self.sees("=") || self.sees("+=");
        if !assigns {
            self.restrict(&keys, Place::Integer);
        }
        word.keys.extend(keys);
        assigns
    }

    fn finish_word(&mut self, mut word: Word) -> Word {
        // In braces or a glob's brackets, the text between two values is not just text.
        let mut plain = true;
        while let Some(byte) = self.peek() {
            let previous = self.text[word.start..self.at].last().copied();
            match byte {
                b'<' | b'>' if self.eat_any(&["<(", ">("]) => self.substitution(&mut word),
                b'(' if previous == Some(b'=') => self.nested(|scanner| scanner.list(&mut word)),
                b'(' if previous.is_some_and(|byte| b"?*+@!".contains(&byte)) => self.group(&mut word),
                _ if ends_word(byte) => break,
                b'{' if self.sequence(&mut word) => {}
                HOLE if plain => self.values(&mut word, Quoting::Bare),
                _ => {
                    plain &= byte != b'{' && byte != b'[';
                    self.part(&mut word, Quoting::Bare);
                }
            }
        }
        word
    }

    /// The right side of `=~`.
    pub(super) fn regex(&mut self) {
        let word = &mut Word::default();
        while let Some(byte) = self.peek() {
            match byte {
                b'(' => self.group(word),
                _ if ends_word(byte) && byte != b'|' => break,
                _ => self.part(word, Quoting::Bare),
            }
        }
    }

    /// Parentheses in a pattern.
    fn group(&mut self, word: &mut Word) {
        self.at += 1;
        self.balanced(word, Quoting::Bare, b'(', b')');
    }

    /// The values up to the `close` of arithmetic or a subscript.
    pub(super) fn brackets(&mut self, open: u8, close: u8) -> Vec<usize> {
        let mut inside = Word::default();
        self.balanced(&mut inside, Quoting::Brackets, open, close);
        inside.values
    }

    fn balanced(&mut self, word: &mut Word, quoting: Quoting, open: u8, close: u8) {
        let mut depth = 1;
        while let Some(byte) = self.peek().filter(|_| depth > 0) {
            depth += i64::from(byte == open) - i64::from(byte == close);
            self.part(word, quoting);
        }
    }

    /// The elements of `name=(...)`.
    fn list(&mut self, word: &mut Word) {
        self.at += 1;
        word.list = true;
        self.blank_lines();
        while self.sees_word() {
            let mut element = Word { start: self.at, ..Word::default() };
            self.assignment_target(&mut element);
            word.append(self.finish_word(element));
            self.blank_lines();
        }
        self.eat(")");
    }

    /// Reads `{1..9}` if that is ahead. Bash expands it before any variable.
    fn sequence(&mut self, word: &mut Word) -> bool {
        let inside = &self.rest()[1..];
        let length =
            inside.iter().take_while(|&&byte| byte == HOLE || b"0123456789+-.".contains(&byte)).count();
        if inside.get(length) != Some(&b'}') || !inside[..length].windows(2).any(|pair| pair == b"..") {
            return false;
        }
        let first = word.values.len();
        for _ in 0..=length {
            self.part(word, Quoting::Bare);
        }
        self.restrict(&word.values[first..], Place::Digits);
        true
    }

    /// Reads a byte, an escape, a value, a quoted string or an expansion.
    pub(super) fn part(&mut self, word: &mut Word, quoting: Quoting) {
        let quotes = matches!(quoting, Quoting::Bare | Quoting::Brackets);
        let expands = !matches!(quoting, Quoting::Single | Quoting::Ansi);
        match *self.rest() {
            [] => {}
            [HOLE, ..] => self.value(word, quoting),
            // As before any ordinary letter, a backslash stays only within quotes.
            [b'\\', HOLE, ..] => {
                self.replace(1, Fill::Text(if quotes { vec![] } else { vec![b'\\'] }, quoting));
            }
            [b'\\', next, ..] if quoting != Quoting::Single => {
                word.text.extend((next != b'\n').then_some(next));
                self.at += 2;
            }
            [b'\'', ..] if quotes => self.quoted(word, Quoting::Single),
            [b'"', ..] if quotes => self.quoted(word, Quoting::Double),
            [b'$', b'\'', ..] if quotes => {
                self.at += 1;
                self.quoted(word, Quoting::Ansi);
            }
            [b'$', b'"', ..] if quotes => self.at += 1,
            [b'$', ref after @ ..] if expands && leads_to_value(after) => {
                self.replace(1, Fill::Text(vec![b'$'], quoting));
            }
            [b'$', ..] if expands => self.nested(|scanner| scanner.expansion(word, quoting)),
            [b'`', ..] if expands => self.backticks(word, quoting),
            [byte, ..] => {
                word.text.push(byte);
                self.at += 1;
            }
        }
    }

    /// Reads from an opening quote to the closing one.
    pub(super) fn quoted(&mut self, word: &mut Word, quoting: Quoting) {
        self.at += 1;
        self.text_until(word, quoting, Some(if quoting == Quoting::Double { "\"" } else { "'" }));
    }

    pub(super) fn text_until(&mut self, word: &mut Word, quoting: Quoting, end: Option<&str>) {
        while let Some(byte) = self.peek() {
            match byte {
                HOLE => self.values(word, quoting),
                _ if end.is_some_and(|end| self.eat(end)) => break,
                _ => self.part(word, quoting),
            }
        }
    }

    pub(super) fn value(&mut self, word: &mut Word, quoting: Quoting) {
        let value = self.next_value();
        self.replace(1, Fill::Value(value, quoting));
        word.text.push(HOLE);
        word.values.push(value);
    }

    /// Reads a value, and the text up to the next if that is literal, so that they share a variable.
    fn values(&mut self, word: &mut Word, quoting: Quoting) {
        self.value(word, quoting);
        if let Some((text, length)) = literal_before_value(self.rest(), quoting) {
            word.text.extend_from_slice(&text);
            self.replace(length, Fill::Text(text, quoting));
        }
    }
}

/// Whether a value comes first, but for continued lines and a backslash.
fn leads_to_value(mut source: &[u8]) -> bool {
    while let Some(rest) = source.strip_prefix(b"\\\n") {
        source = rest;
    }
    matches!(source, [HOLE, ..] | [b'\\', HOLE, ..])
}

/// What the start of `source` means and how long it is, if it is literal text up to a value.
fn literal_before_value(source: &[u8], quoting: Quoting) -> Option<(Vec<u8>, usize)> {
    let (mut text, mut at) = (Vec::new(), 0);
    loop {
        let (byte, length) = match (quoting, &source[at..]) {
            (_, [HOLE, ..]) => return Some((text, at)),
            (Quoting::Double | Quoting::Document, [b'\\', byte @ (b'$' | b'`' | b'\\'), ..])
            | (Quoting::Double, [b'\\', byte @ b'"', ..]) => (*byte, 2),
            (Quoting::Ansi, [b'\\', b'n', ..]) => (b'\n', 2),
            (Quoting::Double | Quoting::Document, [b'$' | b'`', ..] | [b'\\', b'\n', ..])
            | (Quoting::Double, [b'"', ..])
            | (Quoting::Single | Quoting::Ansi, [b'\'', ..])
            | (Quoting::Ansi, [b'\\', ..])
            | (_, []) => return None,
            (Quoting::Bare, [byte, ..]) if !is_name_byte(*byte) && !b"+,-./:".contains(byte) => return None,
            (_, [byte, ..]) => (*byte, 1),
        };
        text.push(byte);
        at += length;
    }
}
