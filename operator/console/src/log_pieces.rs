//! Logs as pieces that say whose they are, so that a follower who has lost the hub prints nothing twice.
//!
//! Each is a [`Head`] on a line, and then its bytes.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Write};

use agentflow_crds::Key;
use agentflow_hub::Run;
use agentflow_plan::NodeIx;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use tokio_util::io::StreamReader;

use crate::logs::{self, Format, Lines, Source};
use crate::streaming::{Sink, persist};
use crate::{Backend, Reading, View};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Head {
    /// So many bytes follow.
    Piece(Source, usize),
    End,
    /// Asking again would not help.
    Lost(String),
}

pub(crate) fn write(run: &Run, nodes: Option<&[NodeIx]>, follow: bool, sink: &mut Sink) -> io::Result<()> {
    logs::write(run, nodes, follow, Pieces, sink).or_else(|error| match error.kind() {
        // The run is being opened anew, or the reader has gone.
        ErrorKind::Other | ErrorKind::BrokenPipe => Err(error),
        _ => sink.line(&Head::Lost(error.to_string())),
    })
}

struct Pieces;

impl Format<Sink> for Pieces {
    fn add(&mut self, source: &Source, text: &[u8], sink: &mut Sink) -> io::Result<()> {
        sink.line(&Head::Piece(source.clone(), text.len()))?;
        sink.write_all(text)
    }

    fn end(&mut self, sink: &mut Sink) -> io::Result<()> {
        sink.line(&Head::End)
    }
}

/// Prints a run's logs until its nodes have ended, through restarts of its hub.
pub async fn follow_logs(
    backend: &impl Backend,
    (key, run): (&Key, &str),
    node: Option<String>,
    out: &mut impl Write,
) -> io::Result<()> {
    let reading = Reading { view: View::LogPieces, node, follow: true, ..Reading::default() };
    let (mut lines, mut printed) = (Lines::default(), HashMap::<Source, usize>::new());
    persist(async || {
        let mut pieces = StreamReader::new(backend.read(key, run, &reading).await?);
        let mut to_skip = printed.clone();
        while let Some((source, text)) = next(&mut pieces).await? {
            let skipped = to_skip.get_mut(&source).map_or(0, |left| {
                let skipped = text.len().min(*left);
                *left -= skipped;
                skipped
            });
            lines.add(&source, &text[skipped..], out)?;
            out.flush()?;
            *printed.entry(source).or_default() += text.len() - skipped;
        }
        Ok(())
    })
    .await?;
    lines.end(out).and_then(|()| out.flush())
}

/// A proxy may end a body in good order although its source has died.
async fn next(pieces: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<(Source, Vec<u8>)>> {
    let (mut line, mut text) = (Vec::new(), Vec::new());
    pieces.read_until(b'\n', &mut line).await?;
    if !line.ends_with(b"\n") {
        return Err(ErrorKind::ConnectionReset.into());
    }
    let (source, bytes) = match serde_json::from_slice(&line)? {
        Head::Piece(source, bytes) => (source, bytes),
        Head::End => return Ok(None),
        Head::Lost(why) => return Err(io::Error::other(why)),
    };
    pieces.take(bytes as u64).read_to_end(&mut text).await?;
    Ok(Some((source, text)))
}
