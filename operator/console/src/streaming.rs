//! Responses that blocking code writes at the pace of their reader, and feeds of JSON lines.

use std::io::{self, BufWriter, ErrorKind, Write};

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncBufReadExt;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::{Chunks, Feed};

const CHUNK_BYTES: usize = 64 << 10;
const RECONNECT_PAUSE: std::time::Duration = std::time::Duration::from_millis(50);

/// The body of a response.
#[derive(Debug)]
pub struct Sink(BufWriter<Channel>);

#[derive(Debug)]
struct Channel(mpsc::Sender<io::Result<Bytes>>);

impl Write for Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Sink {
    /// Writes one line of JSON.
    pub fn line(&mut self, item: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut *self, item)?;
        writeln!(self)
    }

    /// Sends what has been written, then waits for `event`. It fails when the reader goes first.
    pub fn wait<T>(&mut self, event: impl Future<Output = T>) -> io::Result<T> {
        if self.0.buffer().is_empty() {
            // An empty chunk lets the response begin.
            _ = self.0.get_mut().write(&[])?;
        }
        self.flush()?;
        Handle::current().block_on(async {
            tokio::select! {
                value = event => Ok(value),
                () = self.0.get_ref().0.closed() => Err(ErrorKind::BrokenPipe.into()),
            }
        })
    }
}

/// An error before the first chunk becomes an error response. A later one cuts the body short.
pub async fn respond(produce: impl FnOnce(&mut Sink) -> io::Result<()> + Send + 'static) -> Response {
    let (sender, mut chunks) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let mut sink = Sink(BufWriter::with_capacity(CHUNK_BYTES, Channel(sender)));
        if let Err(error) = produce(&mut sink).and_then(|()| sink.flush()) {
            _ = sink.0.into_parts().0.0.blocking_send(Err(error));
        }
    });
    match chunks.recv().await {
        Some(Err(error)) => refusal(&error),
        first => {
            let rest = stream::poll_fn(move |context| chunks.poll_recv(context));
            let rest = rest.inspect_err(|error| tracing::warn!(%error, "a response was cut short"));
            Body::from_stream(stream::iter(first).chain(rest)).into_response()
        }
    }
}

/// An error as a response whose body is its message.
pub fn refusal(error: &io::Error) -> Response {
    let status = match error.kind() {
        ErrorKind::InvalidInput => StatusCode::BAD_REQUEST,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, error.to_string()).into_response()
}

/// An error in what the client asked for.
pub fn bad_input(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, message.into())
}

pub(crate) fn missing(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::NotFound, message.into())
}

/// Tries again whenever the connection is lost.
pub async fn persist<T>(mut attempt: impl AsyncFnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match attempt().await {
            Err(error) if error.kind() == ErrorKind::ConnectionReset => {
                tokio::time::sleep(RECONNECT_PAUSE).await;
            }
            other => return other,
        }
    }
}

/// Reads what [`Sink::line`] wrote.
pub fn json_lines<T: DeserializeOwned + Send + 'static>(chunks: Chunks) -> Feed<T> {
    let lines = tokio_util::io::StreamReader::new(chunks).lines();
    let items = stream::try_unfold(lines, |mut lines| async {
        let line = lines.next_line().await?;
        Ok(line.map(|line| serde_json::from_str(&line)).transpose()?.map(|item| (item, lines)))
    });
    items.boxed()
}

/// The body of a good response, or the error that a [`refusal`] stands for.
pub async fn body_of<B>(response: axum::http::Response<B>) -> io::Result<Chunks>
where
    B: axum::body::HttpBody<Data = Bytes, Error: Into<axum::BoxError>> + Send + 'static,
{
    let (status, body) = (response.status(), Body::new(response.into_body()));
    if status.is_success() {
        let cut = |_| io::Error::new(ErrorKind::ConnectionReset, "the connection to the hub was lost");
        return Ok(body.into_data_stream().map_err(cut).boxed());
    }
    let message = axum::body::to_bytes(body, CHUNK_BYTES).await.map_err(io::Error::other)?;
    let kind = match status {
        StatusCode::BAD_REQUEST => ErrorKind::InvalidInput,
        StatusCode::NOT_FOUND => ErrorKind::NotFound,
        StatusCode::FORBIDDEN => ErrorKind::PermissionDenied,
        _ => ErrorKind::Other,
    };
    Err(io::Error::new(kind, String::from_utf8_lossy(&message)))
}
