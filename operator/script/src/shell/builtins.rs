//! The command word, assignments, and the builtins that evaluate their arguments.

use super::scanner::{Fill, Scanner};
use super::variables::VARIABLE_NAME;
use super::words::Word;
use crate::outline::{HOLE, Place, is_name_byte};

const OPTION_LETTERS: Place = Place::Refused("among the option letters of this builtin");

/// A word read as `name[subscript]=assigned`, with the values in each part.
struct Target<'a> {
    name: &'a [u8],
    indexed: bool,
    in_name: &'a [usize],
    in_subscript: &'a [usize],
    assigned: Option<&'a [usize]>,
}

impl<'a> Target<'a> {
    fn of(word: &'a Word) -> Self {
        let text = word.text.as_slice();
        let name_end = text.iter().position(|byte| b"[+=".contains(byte)).unwrap_or(text.len());
        let mut depth = 0;
        let equals = text.iter().position(|&byte| {
            depth += i64::from(byte == b'[') - i64::from(byte == b']');
            byte == b'=' && depth == 0
        });
        let values_before = |end: usize| text[..end].split(|&byte| byte == HOLE).count() - 1;
        let (target, assigned) = word.values.split_at(values_before(equals.unwrap_or(text.len())));
        let (in_name, in_subscript) = target.split_at(values_before(name_end));
        let indexed = text.get(name_end) == Some(&b'[');
        Self { name: &text[..name_end], indexed, in_name, in_subscript, assigned: equals.map(|_| assigned) }
    }
}

/// A builtin's arguments.
#[derive(Default)]
struct Arguments<'a> {
    flags: Vec<u8>,
    /// The options that take an argument, each with it.
    options: Vec<(u8, Word)>,
    operands: &'a [Word],
    /// Whether `--` came before the operands.
    delimited: bool,
}

impl Arguments<'_> {
    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn option(&self, letter: u8) -> impl Iterator<Item = &Word> {
        self.options.iter().filter(move |option| option.0 == letter).map(|option| &option.1)
    }
}

impl Scanner {
    /// Judges the words of a simple command. It is `conditional` if it may not run, or not in this shell.
    pub(super) fn arguments(&mut self, words: &[Word], conditional: bool) {
        let Some((command, words)) = self.unwrap_command(words).split_first() else { return };
        let target = Target::of(command);
        let is_name = target.name.iter().all(|&byte| byte == HOLE || is_name_byte(byte));
        let assigns = is_name && target.assigned.is_some();
        if assigns && !target.in_name.is_empty() {
            self.restrict(target.in_name, VARIABLE_NAME);
        } else {
            for values in [&command.values, &command.keys] {
                self.restrict(values, Place::Refused("in the command word or the name of a function"));
            }
        }
        match command.text.as_slice() {
            b"eval" => self.restrict_all(words, Place::Refused("in an argument of `eval`")),
            b"trap" => self.restrict_all(words, Place::Refused("in an argument of `trap` (use a variable)")),
            b"alias" | b"compgen" | b"complete" => {
                self.restrict_all(words, Place::Refused("in an argument that bash evaluates"));
            }
            b"let" => self.restrict_all(words, Place::Integer),
            b"declare" | b"typeset" | b"local" | b"export" | b"readonly" => {
                self.declare(command, words, conditional);
            }
            b"test" | b"[" => self.test(words),
            b"printf" => self.stores_by_option(words, b'v'),
            b"wait" => self.stores_by_option(words, b'p'),
            b"read" => self.read(words),
            b"mapfile" | b"readarray" => self.mapfile(words),
            b"getopts" => words.iter().skip(1).take(1).for_each(|word| self.name(word)),
            b"unset" => {
                for word in words {
                    self.name(word);
                    self.variables.set_associative(&word.text, false);
                }
            }
            _ => {}
        }
        for word in words.iter().filter(|word| !word.keys.is_empty()) {
            self.subscript(Target::of(word).name, &word.keys);
        }
    }

    /// Drops the builtins that only run the rest of their words.
    fn unwrap_command<'a>(&mut self, mut words: &'a [Word]) -> &'a [Word] {
        while let [command, rest @ ..] = words
            && ["command", "builtin", "exec", "time"].iter().any(|wrapper| command.is(wrapper))
        {
            let arguments = self.parse(rest, b"a");
            let only_describes = command.is("command") && (arguments.has(b'v') || arguments.has(b'V'));
            words = if only_describes { &[] } else { arguments.operands };
        }
        words
    }

    fn restrict_all(&mut self, words: &[Word], place: Place) {
        for word in words {
            self.restrict(&word.values, place);
        }
    }

    /// Splits off the options, of which those in `with_argument` take one.
    fn parse<'a>(&mut self, words: &'a [Word], with_argument: &[u8]) -> Arguments<'a> {
        let mut parsed = Arguments { operands: words, ..Arguments::default() };
        while let [word, rest @ ..] = parsed.operands
            && let [b'-', letters @ ..] = word.text.as_slice()
            && !parsed.delimited
        {
            parsed.operands = rest;
            parsed.delimited = word.is("--");
            let end =
                letters.iter().position(|letter| with_argument.contains(letter)).unwrap_or(letters.len());
            let (flags, option) = letters.split_at(end);
            parsed.flags.extend(flags);
            if flags.contains(&HOLE) {
                self.restrict(&word.values, OPTION_LETTERS);
            } else if let [letter, attached @ ..] = option {
                let (text, values) = match rest {
                    [next, rest @ ..] if attached.is_empty() => {
                        parsed.operands = rest;
                        (next.text.clone(), next.values.clone())
                    }
                    _ => (attached.to_vec(), word.values.clone()),
                };
                parsed.options.push((*letter, Word { text, values, ..Word::default() }));
            }
        }
        parsed
    }

    /// A variable named in an argument. Bash expands its subscript a second time, even an associative one.
    pub(super) fn name(&mut self, word: &Word) {
        let target = Target::of(word);
        self.restrict(target.in_name, VARIABLE_NAME);
        self.restrict(&word.values, Place::Integer);
    }

    pub(super) fn assignment(&mut self, word: &Word) {
        let target = Target::of(word);
        self.restrict(target.in_name, VARIABLE_NAME);
        self.restrict(target.in_subscript, Place::Integer);
        self.subscript(target.name, &word.keys);
        self.variables.assign(target.name, target.assigned.unwrap_or_default());
        if word.list || target.indexed {
            self.variables.mark_array(target.name);
        }
    }

    fn declare(&mut self, command: &Word, words: &[Word], conditional: bool) {
        let mut arguments = self.parse(words, b"");
        // More options may follow one such as `+x`, which only takes an attribute away.
        while let [removal, rest @ ..] = arguments.operands
            && removal.text.starts_with(b"+")
        {
            self.restrict(&removal.values, OPTION_LETTERS);
            let more = self.parse(rest, b"");
            arguments.flags.extend(more.flags);
            arguments.operands = more.operands;
        }
        let declares = !command.is("export") && !command.is("readonly");
        let array = arguments.has(b'a') || arguments.has(b'A');
        self.found.exports_functions |= arguments.has(b'f') && (command.is("export") || arguments.has(b'x'));
        for word in arguments.operands {
            let target = Target::of(word);
            if array {
                self.variables.mark_array(target.name);
            }
            if (declares || array) && !arguments.has(b'p') {
                self.variables.set_associative(target.name, arguments.has(b'A') && !conditional);
                if !word.list {
                    self.variables.assign_by_declare(target.name, target.assigned.unwrap_or_default());
                }
            }
            if arguments.has(b'A') && word.list {
                self.found.keys.extend(word.keys.iter().map(|&key| (key, None)));
            }
            if arguments.has(b'i') {
                self.variables.accept_only(target.name, Place::Integer);
            }
            if declares && arguments.has(b'n') {
                self.variables.accept_only(target.name, VARIABLE_NAME);
            }
            self.assignment(word);
        }
    }

    fn test(&mut self, words: &[Word]) {
        for [operator, operand] in words.array_windows() {
            if operator.is("-v") {
                self.name(operand);
            } else if !operand.values.is_empty() {
                // It might turn out to be `-v`.
                self.restrict(&operator.values, Place::Refused("as an operator of `test`"));
            }
        }
    }

    /// A builtin with one option that names a variable, which a value must not be able to pose as.
    fn stores_by_option(&mut self, words: &[Word], letter: u8) {
        let arguments = self.parse(words, &[letter]);
        for name in arguments.option(letter) {
            self.name(name);
            for operand in arguments.operands {
                self.variables.assign(Target::of(name).name, &operand.values);
            }
        }
        if let [first, ..] = arguments.operands
            && !first.values.is_empty()
            && !arguments.delimited
        {
            self.edit(first.start..first.start, Fill::Code("-- "));
        }
    }

    fn read(&mut self, words: &[Word]) {
        let arguments = self.parse(words, b"adinNptu");
        arguments.option(b'a').for_each(|array| self.array_name(array));
        arguments.operands.iter().for_each(|word| self.name(word));
    }

    fn mapfile(&mut self, words: &[Word]) {
        let arguments = self.parse(words, b"dnOsuCc");
        for callback in arguments.option(b'C') {
            self.restrict(&callback.values, Place::Refused("in the callback of `mapfile`"));
        }
        arguments.operands.iter().for_each(|array| self.array_name(array));
    }

    fn array_name(&mut self, word: &Word) {
        self.name(word);
        self.variables.mark_array(&word.text);
    }
}
