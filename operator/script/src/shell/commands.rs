//! Lists, compound commands and redirections. Bad syntax is skipped, as bash will report it.

use super::scanner::Scanner;
use super::variables::VARIABLE_NAME;
use super::words::{Word, ends_word};
use crate::outline::{Place, is_name_byte};

const CASE_ITEM_ENDS: [&str; 3] = [";;&", ";;", ";&"];
const ARITHMETIC_TESTS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

impl Scanner {
    /// Reads all of the text.
    pub(super) fn script(&mut self) {
        while self.peek().is_some() {
            self.commands();
            self.eat_any(&[")", ";", "esac"]);
        }
    }

    /// Reads up to a closing parenthesis or the end of a case item.
    fn commands(&mut self) {
        let depth = self.variables.enter();
        let mut conditional = false;
        loop {
            self.blank_lines();
            let ends_item = CASE_ITEM_ENDS.iter().any(|end| self.sees(end)) || self.token() == b"esac";
            if ends_item || self.peek().is_none_or(|byte| byte == b')') {
                break;
            } else if self.eat_any(&["&&", "||", "|&", "|"]) {
                conditional = true;
                continue;
            } else if self.eat("(") {
                self.parentheses();
            } else if !self.eat(";") && (self.sees("&>") || !self.eat("&")) && !self.compound() {
                self.simple_command(conditional);
            }
            conditional = false;
        }
        self.variables.leave_to(depth);
    }

    /// What follows `(`: arithmetic if another one does, else commands.
    pub(super) fn parentheses(&mut self) {
        if self.eat("(") {
            let values = self.brackets(b'(', b')');
            if self.eat(")") {
                return self.restrict(&values, Place::Integer);
            }
            self.restrict(&values, Place::Refused("in a `((` that is not arithmetic (write `( (`)"));
        }
        self.blanks();
        if self.eat(")") {
            return self.variables.expect_function();
        }
        self.nested(Self::commands);
        self.eat(")");
    }

    /// The next word as it is written, which is how reserved words are told.
    fn token(&self) -> &[u8] {
        self.ahead(|byte| !ends_word(byte))
    }

    fn eat_token(&mut self, token: &str) -> bool {
        self.blanks();
        self.token() == token.as_bytes() && self.eat(token)
    }

    /// Reads a reserved word, if one is ahead, and what belongs to it.
    fn compound(&mut self) -> bool {
        let read: fn(&mut Self) = match self.token() {
            b"!" | b"if" | b"while" | b"until" => |_| {},
            b"{" | b"then" | b"do" => |scanner| _ = scanner.variables.enter(),
            b"}" | b"fi" | b"done" | b"elif" => |scanner| scanner.variables.leave(),
            b"else" => |scanner| {
                scanner.variables.leave();
                scanner.variables.enter();
            },
            b"time" => |scanner| while scanner.eat_token("-p") || scanner.eat_token("--") {},
            b"coproc" => Self::coprocess_name,
            b"function" => Self::function_name,
            b"for" | b"select" => Self::loop_header,
            b"case" => |scanner| scanner.nested(Self::case),
            b"[[" => Self::condition,
            _ => return false,
        };
        self.at += self.token().len();
        self.blanks();
        read(self);
        true
    }

    fn coprocess_name(&mut self) {
        let length = self.ahead(is_name_byte).len();
        let mut following =
            self.rest()[length..].split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        if length > 0
            && matches!(following.next(), Some(b"{" | b"[[" | b"if" | b"while" | b"until" | b"for" | b"case"))
        {
            self.at += length;
        }
    }

    fn function_name(&mut self) {
        let name = self.word();
        self.restrict(&name.values, Place::Refused("in the name of a function"));
        self.variables.expect_function();
    }

    fn loop_header(&mut self) {
        let name = self.word();
        self.restrict(&name.values, VARIABLE_NAME);
        self.blank_lines();
        if self.eat_token("in") {
            self.blanks();
            while self.sees_word() {
                let item = self.word();
                self.variables.assign(&name.text, &item.values);
                self.blanks();
            }
        }
    }

    fn case(&mut self) {
        self.word();
        self.blank_lines();
        self.eat_token("in");
        loop {
            self.blank_lines();
            if self.eat_token("esac") {
                return;
            }
            while self.sees_word() || self.eat_any(&["(", "|"]) {
                self.word();
                self.blanks();
            }
            if !self.eat(")") {
                return;
            }
            self.commands();
            self.eat_any(&CASE_ITEM_ENDS);
        }
    }

    /// What follows `[[`.
    fn condition(&mut self) {
        let mut previous = Word::default();
        let is_arithmetic = |word: &Word| ARITHMETIC_TESTS.iter().any(|test| word.is(test));
        loop {
            self.blank_lines();
            // Only in a pattern is `!(` part of a word.
            let negates = !previous.text.ends_with(b"=") && self.eat_token("!");
            if negates || (!self.sees_word() && self.eat_any(&["&&", "||", "(", ")", "<", ">"])) {
                previous = Word::default();
                continue;
            }
            if self.eat_token("]]") || !self.sees_word() {
                return;
            }
            if self.eat_token("=~") {
                self.blanks();
                self.regex();
                continue;
            }
            let word = self.word();
            if is_arithmetic(&word) {
                self.restrict(&previous.values, Place::Integer);
            } else if is_arithmetic(&previous) {
                self.restrict(&word.values, Place::Integer);
            } else if previous.is("-v") {
                self.name(&word);
            }
            previous = word;
        }
    }

    fn simple_command(&mut self, conditional: bool) {
        let mut words = Vec::new();
        loop {
            self.blanks();
            if self.redirection() {
                continue;
            }
            if !self.sees_word() {
                break;
            }
            match if words.is_empty() { self.leading_word() } else { (self.word(), false) } {
                (word, true) => self.assignment(&word),
                // `{fds[n]}>file` stores a descriptor in an array.
                (word, false) if word.text.ends_with(b"]}") && (self.sees("<") || self.sees(">")) => {
                    self.restrict(&word.values, Place::Integer);
                }
                (word, false) => words.push(word),
            }
        }
        let is_forked = (self.sees("|") || self.sees("&")) && !self.sees("||") && !self.sees("&&");
        self.arguments(&words, conditional || is_forked);
    }

    /// Reads a redirection, if one is ahead.
    fn redirection(&mut self) -> bool {
        let descriptor = match self.token() {
            token @ [b'{', name @ .., b'}'] if name.iter().copied().all(is_name_byte) => token.len(),
            _ => self.ahead(|byte| byte.is_ascii_digit()).len(),
        };
        match self.rest()[descriptor..] {
            [b'<' | b'>', b'(', ..] => return false,
            [b'<' | b'>', ..] | [b'&', b'>', ..] => self.at += descriptor,
            _ => return false,
        }
        if !self.sees("<<<") && self.eat("<<") {
            self.announce_document();
            return true;
        }
        // Bash expands the word after `>&` twice unless it is a number.
        let duplicates = self.eat_any(&[">&", "<&"]);
        if !duplicates {
            self.eat_any(&["<<<", "&>>", "&>", ">>", ">|", "<>", ">", "<"]);
        }
        self.blanks();
        let target = self.word();
        if duplicates {
            self.restrict(&target.values, Place::Digits);
        }
        true
    }
}
