//! The notes that a run's nodes leave for each other. The journal has them, and each file is a copy.

use std::io::{self, BufRead, Read};
use std::os::unix::fs::FileExt;

use agentflow_link::SCRATCHBOARD_FILE;
use agentflow_plan::{Graph, NodeIx, NodeStatus};

use crate::Run;
use crate::blob::Blob;
use crate::durable::{self, At};
use crate::record::Finished;

const TITLE: &str = "# Scratchboard\n";
const MARK: &str = "SCRATCHBOARD:";
const MAX_NOTES_BYTES: usize = 64 << 10;
const MAX_BOARD_BYTES: usize = 16 << 20;
const CUT: &str = "(More notes are in this node's output.)\n";
const FULL: &str = "\n(The board is full. Later notes are in their nodes' output.)\n";

/// Markdown that only grows. It is empty until a node that shares it is launched.
#[derive(Debug, Default)]
pub struct Scratchboard(String);

impl Scratchboard {
    /// All of it.
    pub fn text(&self) -> &str {
        &self.0
    }

    pub(crate) fn open_for(&mut self, graph: &Graph, node: NodeIx) {
        if self.0.is_empty() && graph.has_scratchboard(node) {
            self.0.push_str(TITLE);
        }
    }

    /// Only a node's last try counts.
    pub(crate) fn add(&mut self, Finished { node, notes, .. }: &Finished, status: NodeStatus) {
        if !notes.is_empty() && status != NodeStatus::Retrying && self.0.len() <= MAX_BOARD_BYTES {
            self.0.extend(self.0.is_empty().then_some(TITLE));
            self.0.extend(["\n## From ", node, "\n", notes]);
            self.0.extend((self.0.len() > MAX_BOARD_BYTES).then_some(FULL));
        }
    }
}

impl Run {
    pub(crate) fn notes_of(&self, node: NodeIx, streams: &[Blob]) -> io::Result<String> {
        if !self.graph.has_scratchboard(node) {
            return Ok(String::new());
        }
        notes_in(self.said(node, streams).reader()?)
    }

    /// Brings the file up to date from `written` on, and returns its length.
    pub(crate) fn write_scratchboard(&self, written: usize) -> io::Result<usize> {
        let state = self.state();
        let board = state.scratchboard.text().as_bytes();
        if board.len() > written {
            let path = self.dir.join(SCRATCHBOARD_FILE);
            let file = durable::private().create(true).write(true).truncate(written == 0).open(&path);
            file.and_then(|file| file.write_all_at(&board[written..], written as u64)).at(&path)?;
        }
        Ok(board.len())
    }
}

fn notes_in(mut output: impl BufRead) -> io::Result<String> {
    let (mut notes, mut line) = (String::new(), Vec::new());
    while output.by_ref().take(2 * MAX_NOTES_BYTES as u64).read_until(b'\n', &mut line)? > 0 {
        if !line.ends_with(b"\n") {
            output.skip_until(b'\n')?;
        }
        if let Some(note) = line.trim_ascii().strip_prefix(MARK.as_bytes()).filter(|it| !it.is_empty()) {
            // The dash keeps a note from passing for another node's heading.
            let note = String::from_utf8_lossy(note.trim_ascii_start()).replace('\r', " ");
            notes.extend(["- ", &note, "\n"]);
        }
        if notes.len() > MAX_NOTES_BYTES {
            notes.truncate(notes.floor_char_boundary(MAX_NOTES_BYTES));
            return Ok(format!("{}\n{CUT}", notes.trim_end()));
        }
        line.clear();
    }
    Ok(notes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_that_begin_with_the_mark_are_notes() {
        let long = "x".repeat(2 * MAX_NOTES_BYTES);
        let output = format!("{long}{MARK} no\n  {MARK} one\r\nsee {MARK} no\n{MARK}\n{MARK}## From b");
        assert_eq!(notes_in(output.as_bytes()).unwrap(), "- one\n- ## From b\n");
    }

    #[test]
    fn too_many_notes_are_cut_and_say_so() {
        let notes = notes_in(format!("{MARK}{}", "é".repeat(3 * MAX_NOTES_BYTES)).as_bytes()).unwrap();
        assert!(notes.ends_with(&format!("é\n{CUT}")) && notes.len() < MAX_NOTES_BYTES + 100);
    }
}
