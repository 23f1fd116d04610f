//! What starts with `$` or a backtick.

use std::mem;

use super::scanner::{Excerpt, Quoting, Scanner};
use super::variables::VARIABLE_NAME;
use super::words::Word;
use crate::outline::{Place, is_name_byte};

impl Scanner {
    pub(super) fn expansion(&mut self, word: &mut Word, quoting: Quoting) {
        self.at += 1;
        while self.eat("\\\n") {}
        if self.eat("(") {
            return self.substitution(word);
        }
        word.text.push(b'$');
        if self.eat("{") {
            self.parameter(word, quoting);
        } else if self.eat("[") {
            let values = self.brackets(b'[', b']');
            self.restrict(&values, Place::Integer);
        } else {
            // The second sign of `$$` starts nothing.
            self.eat("$");
        }
    }

    /// What follows `$(`, `<(` or `>(`.
    pub(super) fn substitution(&mut self, word: &mut Word) {
        word.text.push(b'$');
        let (pending, outer) = (mem::take(&mut self.pending), mem::replace(&mut self.in_substitution, true));
        self.parentheses();
        self.in_substitution = outer;
        let unread = mem::replace(&mut self.pending, pending);
        self.pending.extend(unread);
    }

    pub(super) fn backticks(&mut self, word: &mut Word, quoting: Quoting) {
        word.text.push(b'$');
        self.at += 1;
        let mut command = Excerpt::new(self.at);
        while !self.eat("`") {
            let (byte, length) = match *self.rest() {
                [] => break,
                [b'\\', byte @ (b'$' | b'`' | b'\\'), ..] => (byte, 2),
                [b'\\', b'"', ..] if quoting == Quoting::Double => (b'"', 2),
                [byte, ..] => (byte, 1),
            };
            self.at += length;
            command.push(byte, self.at);
        }
        self.within(command, Self::script);
    }

    /// What follows `${`.
    fn parameter(&mut self, word: &mut Word, quoting: Quoting) {
        let prefixed = self.eat_any(&["!", "#"]);
        let name = self.ahead(is_name_byte).to_vec();
        self.at += name.len();
        if name.is_empty() && !prefixed {
            self.eat_any(&["@", "*", "?", "-", "$"]);
        }
        if self.eat("[") {
            let keys = self.brackets(b'[', b']');
            self.subscript(&name, &keys);
        }
        let assigns = self.eat_any(&[":=", "="]);
        if assigns || self.eat_any(&[":-", ":+", ":?", "-", "+", "?"]) {
            let operand = self.operand(quoting);
            if assigns {
                self.variables.assign(&name, &operand.values);
            }
            word.append(operand);
        } else if self.eat(":") {
            let bounds = self.operand(Quoting::Brackets);
            self.restrict(&bounds.values, Place::Integer);
        } else if self.eat_any(&["#", "%", "^", ",", "~"]) {
            self.operand(Quoting::Bare);
        } else if self.eat_any(&["//", "/"]) {
            while self.peek().is_some_and(|byte| byte != b'/' && byte != b'}') {
                self.part(&mut Word::default(), Quoting::Bare);
            }
            word.append(self.operand(Quoting::Bare));
        } else {
            let rest = self.operand(Quoting::Bare);
            self.restrict(&rest.values, VARIABLE_NAME);
        }
    }

    /// Reads up to the brace that closes a parameter.
    fn operand(&mut self, quoting: Quoting) -> Word {
        let mut word = Word::default();
        // Within double quotes, single ones are ordinary text that still hides a brace.
        let mut hidden = false;
        while let Some(byte) = self.peek() {
            match byte {
                b'}' if !hidden => break,
                b'"' if !hidden => self.quoted(&mut word, Quoting::Double),
                _ => {
                    hidden ^= byte == b'\'' && matches!(quoting, Quoting::Double | Quoting::Document);
                    self.part(&mut word, quoting);
                }
            }
        }
        self.eat("}");
        word
    }
}
