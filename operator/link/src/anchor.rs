//! Describes lines of a file by their content, so that a later run knows them again.

use std::io;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const MOST_LINES: usize = 32;
const LINES_AROUND: usize = 3;

/// What some lines of a file can be known by once they have moved. This is a stored format.
///
/// Each number is a digest of one line without its white space. Lines with no letter or digit are passed over.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    /// The first of the lines themselves.
    pub lines: Vec<u32>,
    /// Those of `lines` that the file has only once.
    pub unique: Vec<u32>,
    /// The lines above, from the nearest.
    pub before: Vec<u32>,
    /// The lines below, from the nearest.
    pub after: Vec<u32>,
    /// How many lines above are the same as the first.
    pub twins: usize,
    /// The length of the last line, in UTF-16 code units.
    pub width: usize,
    /// For a long range, one digest of all that `lines` leaves out, and then of that with each further line below.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ends: Vec<u32>,
}

impl Anchor {
    /// Of these lines, counted from 1, of a file.
    pub fn of(file: impl Iterator<Item = io::Result<String>>, [first, last]: [u64; 2]) -> io::Result<Self> {
        let (mut parts, mut width) = (<[Vec<u32>; 3]>::default(), 0);
        for (number, line) in (1..).zip(file) {
            let line = line?;
            if number == last {
                width = line.encode_utf16().count();
            }
            if line.contains(char::is_alphanumeric) {
                parts[usize::from(number >= first) + usize::from(number > last)].push(digest(&line));
            }
        }
        let [above, within, below] = &parts;
        let lines: Vec<_> = within.iter().copied().take(MOST_LINES).collect();
        let is_unique = |line: &u32| parts.iter().flatten().filter(|other| *other == line).count() == 1;
        let reach = [within, &below[..below.len().min(LINES_AROUND)]].concat();
        let is_long = within.len() + LINES_AROUND > MOST_LINES;
        let ends = (within.len()..=reach.len()).filter(|_| is_long);
        Ok(Self {
            ends: ends.map(|end| reach[..end].iter().skip(MOST_LINES).copied().fold(0, chained)).collect(),
            unique: lines.iter().copied().filter(is_unique).collect(),
            before: above.iter().rev().copied().take(LINES_AROUND).collect(),
            after: below.iter().copied().take(LINES_AROUND).collect(),
            twins: above.iter().filter(|line| Some(*line) == lines.first()).count(),
            lines,
            width,
        })
    }

    /// The digest of the lines that `lines` leaves out, if there are any.
    pub fn rest(&self) -> Option<u32> {
        self.ends.first().copied().filter(|rest| *rest != 0)
    }

    /// Whether both leave out the same lines, but for a few that one has below it.
    pub fn ends_like(&self, other: &Self) -> bool {
        // Release 0.1.0 kept nothing of them.
        let is_unknown = |it: &Self| it.lines.len() == MOST_LINES && it.ends.is_empty();
        let reaches = |one: &Self, to: &Self| to.rest().is_some_and(|rest| one.ends.contains(&rest));
        self.rest() == other.rest()
            || is_unknown(self)
            || is_unknown(other)
            || reaches(self, other)
            || reaches(other, self)
    }
}

fn chained(earlier: u32, line: u32) -> u32 {
    digest(&format!("{earlier},{line}"))
}

fn digest(line: &str) -> u32 {
    let hash = line.split_whitespace().fold(Sha256::new(), Digest::chain_update).finalize();
    u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]])
}
