//! Where a stream is kept: short text in the journal itself, anything else in a file under `logs/`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::durable::{self, At};

const INLINE_BYTES: usize = 4096;
const LOGS: &str = "logs";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Blob {
    Text(String),
    /// `file` is relative to the run directory.
    File {
        file: String,
        bytes: u64,
    },
}

impl Default for Blob {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

impl Blob {
    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Text(text) => text.len() as u64,
            Self::File { bytes, .. } => *bytes,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds `more`, moving to the file that `name` gives once the journal is no place for it.
    pub(crate) fn append(
        &mut self,
        more: &[u8],
        run_dir: &Path,
        name: impl FnOnce() -> String,
        may_be_inline: bool,
    ) -> io::Result<()> {
        match self {
            Self::Text(text) => {
                if let Some(Ok(more)) =
                    (may_be_inline && text.len() + more.len() <= INLINE_BYTES).then(|| str::from_utf8(more))
                {
                    text.push_str(more);
                    return Ok(());
                }
                durable::create_dir(&run_dir.join(LOGS))?;
                let file = format!("{LOGS}/{}", name());
                let path = run_dir.join(&file);
                durable::create(&path)
                    .and_then(|mut log| log.write_all(text.as_bytes()).and_then(|()| log.write_all(more)))
                    .at(&path)?;
                *self = Self::File { file, bytes: (text.len() + more.len()) as u64 };
            }
            Self::File { file, bytes } => {
                let path = run_dir.join(file);
                File::options().append(true).open(&path).and_then(|mut log| log.write_all(more)).at(&path)?;
                *bytes += more.len() as u64;
            }
        }
        Ok(())
    }

    /// Takes on what an earlier hub kept under `name`, when this one has been sent nothing.
    pub(crate) fn recover(&mut self, run_dir: &Path, name: &str) {
        let file = format!("{LOGS}/{name}");
        if let Some(Ok(found)) = self.is_empty().then(|| run_dir.join(&file).metadata()) {
            *self = Self::File { file, bytes: found.len() };
        }
    }

    /// Must precede the record that names the blob.
    pub(crate) fn sync(&self, run_dir: &Path) -> io::Result<()> {
        match self {
            Self::Text(_) => Ok(()),
            Self::File { file, .. } => {
                [file, LOGS, "."].iter().try_for_each(|part| durable::sync(&run_dir.join(part)))
            }
        }
    }

    pub(crate) fn into_excerpt(self, run_dir: &Path) -> Excerpt {
        match self {
            Self::Text(text) => Excerpt::from(text.into_bytes()),
            Self::File { file, bytes } => {
                Excerpt { source: Source::File(run_dir.join(file)), start: 0, end: bytes }
            }
        }
    }
}

/// Part of a stream, which is read only on demand.
#[derive(Clone, Debug)]
pub struct Excerpt {
    source: Source,
    start: u64,
    end: u64,
}

#[derive(Clone, Debug)]
enum Source {
    Memory(Bytes),
    File(PathBuf),
}

impl From<Vec<u8>> for Excerpt {
    fn from(bytes: Vec<u8>) -> Self {
        Self { start: 0, end: bytes.len() as u64, source: Source::Memory(bytes.into()) }
    }
}

impl Default for Excerpt {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Excerpt {
    /// A longer line is read in pieces.
    pub const LINE_BYTES: u64 = 16 << 20;

    /// Its length in bytes.
    pub fn len(&self) -> u64 {
        self.end - self.start
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Up to `len` bytes from its start.
    #[must_use]
    pub fn head(&self, len: u64) -> Self {
        Self { end: self.start + len.min(self.len()), ..self.clone() }
    }

    /// What follows its first `len` bytes.
    #[must_use]
    pub fn after(&self, len: u64) -> Self {
        Self { start: self.start + len.min(self.len()), ..self.clone() }
    }

    /// Up to `len` bytes from its end.
    #[must_use]
    pub fn tail(&self, len: u64) -> Self {
        self.after(self.len().saturating_sub(len))
    }

    /// Streams it.
    pub fn reader(&self) -> io::Result<Box<dyn BufRead + Send>> {
        match &self.source {
            Source::Memory(bytes) => {
                let mut cursor = Cursor::new(bytes.clone());
                cursor.set_position(self.start);
                Ok(Box::new(cursor.take(self.len())))
            }
            Source::File(path) => {
                let mut file = File::open(path).at(path)?;
                if file.metadata().at(path)?.len() < self.end {
                    return Err(io::Error::other("the file is shorter than the journal says")).at(path);
                }
                file.seek(SeekFrom::Start(self.start)).at(path)?;
                Ok(Box::new(BufReader::with_capacity(64 << 10, file.take(self.len()))))
            }
        }
    }

    /// All of it.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.len().try_into().unwrap_or(0));
        self.reader()?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// All of it, with U+FFFD for what is not UTF-8.
    pub fn text(&self) -> io::Result<String> {
        utf8::BufReadDecoder::read_to_string_lossy(self.reader()?)
    }

    /// Visits whole lines until they have `limit` bytes, and returns how many they have. A last line without its
    /// newline counts only if the stream `is_final`.
    pub fn lines(
        &self,
        limit: u64,
        is_final: bool,
        mut visit: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<u64> {
        let (mut reader, mut line, mut bytes) = (self.reader()?, Vec::new(), 0);
        while bytes < limit {
            line.clear();
            let len = (&mut reader).take(Self::LINE_BYTES).read_until(b'\n', &mut line)? as u64;
            if len == 0 || !(line.ends_with(b"\n") || len == Self::LINE_BYTES || is_final) {
                break;
            }
            bytes += len;
            visit(&line)?;
        }
        Ok(bytes)
    }

    /// Writes it as a JSON string, in bounded memory.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut decoder = utf8::BufReadDecoder::new(self.reader()?);
        out.write_all(b"\"")?;
        while let Some(text) = decoder.next_lossy() {
            let quoted = serde_json::to_vec(text?)?;
            out.write_all(&quoted[1..quoted.len() - 1])?;
        }
        out.write_all(b"\"")
    }
}
