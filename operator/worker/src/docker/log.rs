//! Gives a log driver the node's output, and nothing else of the guest's stream.
//!
//! A driver records a container's stdout and stderr, and the stream holds whole model requests. So with a driver the
//! guest answers through a FIFO, and the container's first process prints what the node does.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use agentflow_link::{CHUNK_BYTES, Frame, Stream, ToHub};
use futures::{SinkExt, StreamExt};
use rustix::fs::{CWD, Mode};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_util::io::InspectReader;

use crate::guest::MAX_FRAME_BYTES;

/// In the runtime directory, until the first process has opened it.
const FIFO: &str = "link";

/// The worker's end of the FIFO.
pub(super) struct Detour {
    answers: pipe::Receiver,
    /// Without a writer, it would seem to have ended before the container has opened it.
    keeper: pipe::Sender,
}

impl Detour {
    pub(super) fn make(runtime_dir: &Path) -> Result<Self, String> {
        let (path, options) = (runtime_dir.join(FIFO), pipe::OpenOptions::new());
        let make = || {
            rustix::fs::mkfifoat(CWD, &path, Mode::empty())?;
            // The container may be any user. The directory's parent keeps this machine's out.
            fs::set_permissions(&path, Permissions::from_mode(0o622))?;
            io::Result::Ok(Self {
                answers: options.open_receiver(&path)?,
                keeper: options.open_sender(&path)?,
            })
        };
        make().map_err(|error| format!("cannot make {}: {error}", path.display()))
    }

    /// The guest's stream. `attached` is read to its end in `echo`, as the node's stderr comes only that way.
    pub(super) fn stream<A, F>(
        self,
        attached: A,
        echo: &mut JoinSet<()>,
        heard: F,
    ) -> impl AsyncRead + AsyncWrite + use<A, F>
    where
        A: AsyncRead + AsyncWrite + Send + 'static,
        F: Fn(),
    {
        let ((ours, mut orders), keeper) = (tokio::io::duplex(CHUNK_BYTES), self.keeper);
        let (mut printed, mut stdin) = tokio::io::split(attached);
        echo.spawn(async move {
            let pass_on = async {
                _ = tokio::io::copy(&mut orders, &mut stdin).await;
                _ = stdin.shutdown().await;
                std::future::pending::<()>().await;
            };
            let mut nowhere = tokio::io::sink();
            tokio::select! {
                () = pass_on => {}
                _ = tokio::io::copy(&mut printed, &mut nowhere) => drop(keeper),
            }
        });
        let heard = move |bytes: &[u8]| bytes.first().into_iter().for_each(|_| heard());
        tokio::io::join(InspectReader::new(self.answers, heard), ours)
    }
}

/// In the container: what the guest is to write to, and the work of passing that on until it is closed.
pub(super) fn divert(
    runtime_dir: &Path,
) -> io::Result<(OwnedFd, impl Future<Output = io::Result<()>> + use<>)> {
    let path = runtime_dir.join(FIFO);
    let fifo = pipe::Sender::from_file(File::options().write(true).open(&path)?)?;
    fs::remove_file(path)?;
    let (read, write) = io::pipe()?;
    let both = tokio::io::join(pipe::Receiver::from_owned_fd(read.into())?, fifo);
    let (mut said, mut worker) = agentflow_link::split::<ToHub, ToHub>(both, MAX_FRAME_BYTES);
    let pass_on = async move {
        while let Some(Frame { message, body }) = said.next().await.transpose()? {
            let stream = if let ToHub::Output(_, stream, _) = message { Some(stream) } else { None };
            if let Some(stream @ (Stream::Stdout | Stream::Stderr)) = stream {
                let text = body.clone();
                spawn_blocking(move || print(stream, &text)).await??;
            }
            if stream != Some(Stream::Stderr) {
                worker.send(Frame { message, body }).await?;
            }
        }
        Ok(())
    };
    // Unlike the original, this stays open across an exec.
    Ok((rustix::io::dup(write)?, pass_on))
}

fn print(stream: Stream, text: &[u8]) -> io::Result<()> {
    use io::Write;
    if stream == Stream::Stderr {
        return io::stderr().write_all(text);
    }
    let mut stdout = io::stdout();
    stdout.write_all(text).and_then(|()| stdout.flush())
}
