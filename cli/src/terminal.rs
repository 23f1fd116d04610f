//! Writes text that came from nodes or files, without letting it steer the terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};

pub(crate) use agentflow_evidence::one_line;

/// `text` with each control character but newline and tab spelt out.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| agentflow_evidence::is_steering(c) && !matches!(c, '\n' | '\t');
    if !text.contains(steers) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if steers(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// A line on stderr. A closed stderr is no reason to stop.
pub(crate) fn note(line: impl Display) {
    _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Stdout: exact bytes in a pipe, and [`printable`] text on a terminal.
pub(crate) struct Stdout {
    out: BufWriter<io::Stdout>,
    /// On a terminal, the start of a character whose rest is still to come.
    unfinished: Option<Vec<u8>>,
}

pub(crate) fn stdout() -> Stdout {
    let out = io::stdout();
    Stdout { unfinished: out.is_terminal().then(Vec::new), out: BufWriter::new(out) }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(pending) = &mut self.unfinished else { return self.out.write(bytes) };
        pending.extend_from_slice(bytes);
        let last = pending.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let unfinished = matches!(utf8::decode(last), Err(utf8::DecodeError::Incomplete { .. }));
        let rest = pending.split_off(pending.len() - if unfinished { last.len() } else { 0 });
        self.out
            .write_all(printable(&String::from_utf8_lossy(&std::mem::replace(pending, rest))).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
