//! The `read_file` tool, and reading lines of any length in bounded memory.

use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read};

use cap_std::fs::File;
use serde::Deserialize;
use serde_json::json;

use super::Spec;
use super::files::{Job, Operation};
use super::workspace::Place;

pub(super) struct Lines {
    reader: BufReader<File>,
    line: Vec<u8>,
}

const LINE_GOES_ON: &str = "[The line goes on: continue with offset";

impl Lines {
    pub(super) fn new(file: File) -> Self {
        Self { reader: BufReader::new(file), line: Vec::new() }
    }

    /// `None` for a binary file.
    pub(super) fn of(place: &Place<'_>) -> io::Result<Option<Self>> {
        let mut lines = Self::new(place.open()?);
        Ok((!lines.reader.fill_buf()?.contains(&0)).then_some(lines))
    }

    /// Up to `max_bytes` of the next line, without its ending, and whether that is all of it.
    pub(super) fn next(&mut self, max_bytes: usize) -> io::Result<Option<(&[u8], bool)>> {
        self.line.clear();
        let limit = (max_bytes as u64).saturating_add(2);
        if self.reader.by_ref().take(limit).read_until(b'\n', &mut self.line)? == 0 {
            return Ok(None);
        }
        if self.line.pop_if(|byte| *byte == b'\n').is_some() {
            self.line.pop_if(|byte| *byte == b'\r');
        } else {
            self.reader.skip_until(b'\n')?;
        }
        Ok(Some((&self.line[..self.line.len().min(max_bytes)], self.line.len() <= max_bytes)))
    }

    /// Passes over the start of the next line.
    fn skip(&mut self, mut bytes: usize) -> io::Result<()> {
        loop {
            let ahead = self.reader.fill_buf()?.iter().take(bytes).take_while(|byte| **byte != b'\n').count();
            if ahead == 0 {
                return Ok(());
            }
            self.reader.consume(ahead);
            bytes -= ahead;
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadFile {
    pub path: String,
    offset: Option<usize>,
    limit: Option<std::num::NonZeroUsize>,
    pub skip_bytes: Option<usize>,
}

impl Operation for ReadFile {
    fn spec() -> Spec {
        let properties = json!({
            "path": {"type": "string"},
            "offset": {"type": "integer", "description": "First line, from 1"},
            "limit": {"type": "integer", "description": "Most lines"},
            "skip_bytes": {"type": "integer", "description": "Only to continue a line that was cut"},
        });
        let description = "Reads a text file. Each line follows its number and a tab, which are not in the file. \
            A long file comes in parts, each saying how to continue.";
        Spec { only_reads: true, ..Spec::new("read_file", description, &properties, &["path"]) }
    }

    fn run(self, job: &Job<'_>) -> io::Result<String> {
        let mut lines = Lines::of(&job.workspace.find(&self.path)?)?
            .ok_or_else(|| io::Error::other("this is a binary file"))?;
        let (first, skipped) = (self.offset.unwrap_or(1).max(1), self.skip_bytes.unwrap_or(0));
        let mut passed = 0;
        while passed + 1 < first && lines.next(0)?.is_some() {
            job.check_wanted()?;
            passed += 1;
        }
        lines.skip(skipped)?;
        let (mut output, mut number) = (String::new(), passed + 1);
        while let Some((line, is_whole)) = lines.next(job.room)? {
            let text = String::from_utf8_lossy(line);
            let fits = is_whole && output.len() + text.len() <= job.room;
            if number > first && (!fits || self.limit.is_some_and(|limit| number - first == limit.get())) {
                return Ok(format!("{output}[The file goes on: continue with offset {number}.]"));
            }
            if !fits {
                let (text, shown) = fitting_start(line, job.room);
                let next = skipped.saturating_add(shown);
                return Ok(format!("{number}\t{text}\n{LINE_GOES_ON} {number}, skip_bytes {next}.]"));
            }
            _ = writeln!(output, "{number}\t{text}");
            number += 1;
        }
        match (output.is_empty(), passed) {
            (false, _) => Ok(output),
            (true, _) if skipped > 0 && passed + 1 == first => Err(io::Error::other(format!(
                "the file ends within {skipped} bytes of the start of line {first}"
            ))),
            (true, 0) => Ok("[The file is empty.]".into()),
            (true, _) => Err(io::Error::other(format!("the file ends at line {passed}"))),
        }
    }
}

/// The `skip_bytes` with which a result that cut its line says to continue.
pub(super) fn continuation(output: &str) -> Option<usize> {
    let remark = output.rsplit('\n').next()?.strip_prefix(LINE_GOES_ON)?;
    remark.rsplit(' ').next()?.strip_suffix(".]")?.parse().ok()
}

/// As much of a line as `room` holds in whole characters, and how many of its bytes that is.
fn fitting_start(line: &[u8], room: usize) -> (String, usize) {
    let (mut text, mut shown) = (String::new(), 0);
    let characters = line.utf8_chunks().flat_map(|chunk| {
        let invalid =
            Some((char::REPLACEMENT_CHARACTER, chunk.invalid().len())).filter(|(_, bytes)| *bytes > 0);
        chunk.valid().chars().map(|character| (character, character.len_utf8())).chain(invalid)
    });
    // The margin keeps out a last character that was read only in part.
    for (character, bytes) in characters {
        if text.len() + 4 > room {
            break;
        }
        text.push(character);
        shown += bytes;
    }
    (text, shown)
}
