//! Tells the hub what an attempt writes and how it ends, on every connection until it is acknowledged.

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::Reason;
use agentflow_link::{AttemptId, Failure, Frame, Outcome, Stream, ToHub};
use tokio::sync::{mpsc, watch};

use crate::spool::Spool;

/// Output waits this long for more, so that a short attempt reaches the hub in one piece.
const GATHER: Duration = Duration::from_millis(25);

const LAST_WORDS_BYTES: u64 = 4096;
/// The most that a run keeps of one stream of one attempt.
pub(crate) const MAX_STREAM_BYTES: u64 = 2 << 30;

/// The way to the hub, while there is one.
pub(crate) type Uplink = watch::Receiver<Option<mpsc::Sender<Frame<ToHub>>>>;

/// Runs `send` on the present connection, and again on each later one.
pub(crate) async fn on_each_connection<F: Future<Output = ()>>(
    mut uplink: Uplink,
    send: impl Fn(mpsc::Sender<Frame<ToHub>>) -> F,
) -> Infallible {
    loop {
        let sending = uplink.borrow_and_update().clone().map(&send);
        let send = async {
            if let Some(sending) = sending {
                sending.await;
            }
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = send => {}
            Ok(()) = uplink.changed() => {}
        }
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
pub(crate) fn unkept(error: io::Error) -> Failure {
    Failure { reason: Reason::StorageFailed, message: format!("cannot keep the output: {error}") }
}

/// Everything that an attempt has produced.
pub(crate) struct Transcript {
    streams: [Spool; Stream::ALL.len()],
    /// Also signals each append.
    outcome: watch::Sender<Option<Outcome>>,
}

impl Transcript {
    pub(crate) fn new(dir: &Arc<Path>) -> Self {
        Self { streams: Stream::ALL.map(|_| Spool::new(dir.clone())), outcome: watch::Sender::new(None) }
    }

    pub(crate) fn stream(&self, stream: Stream) -> &Spool {
        &self.streams[stream as usize]
    }

    pub(crate) fn append(&self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self.stream(stream).append(bytes)?;
        self.outcome.send_modify(|_| {});
        Ok(())
    }

    /// Appends what a program or a guest has printed, within the limit.
    pub(crate) fn keep(&self, stream: Stream, bytes: &[u8]) -> Result<(), Failure> {
        let total = self.stream(stream).shape().len + bytes.len() as u64;
        if total > MAX_STREAM_BYTES {
            let message = format!("printed {total} bytes and more; the limit is {MAX_STREAM_BYTES}");
            return Err(Failure { reason: Reason::OutputTooLarge, message });
        }
        self.append(stream, bytes).map_err(unkept)
    }

    /// The end of stderr.
    pub(crate) fn last_words(&self) -> io::Result<String> {
        let stderr = self.stream(Stream::Stderr);
        Ok(String::from_utf8_lossy(&stderr.chunk(stderr.shape().len.saturating_sub(LAST_WORDS_BYTES))?)
            .into())
    }

    pub(crate) fn finish(&self, outcome: Outcome) {
        self.outcome.send_replace(Some(outcome));
    }

    pub(crate) async fn finished(&self) {
        _ = self.outcome.subscribe().wait_for(Option::is_some).await;
    }

    /// Never returns: the task ends when the hub acknowledges the attempt.
    pub(crate) async fn report(&self, id: &AttemptId, uplink: Uplink) {
        on_each_connection(uplink, |hub| async move {
            if let Err(error) = self.send(id, &hub).await {
                tracing::warn!(node = id.node, %error, "cannot report an attempt");
            }
        })
        .await;
    }

    async fn send(&self, id: &AttemptId, hub: &mpsc::Sender<Frame<ToHub>>) -> io::Result<()> {
        let mut news = self.outcome.subscribe();
        let mut offsets = [0; Stream::ALL.len()];
        loop {
            let outcome = news.borrow_and_update().clone();
            for (stream, offset) in Stream::ALL.into_iter().zip(&mut offsets) {
                let end = self.stream(stream).shape().len;
                while *offset < end {
                    let body = self.stream(stream).chunk(*offset)?;
                    let message = ToHub::Output(id.clone(), stream, *offset);
                    *offset += body.len() as u64;
                    hub.send(Frame { message, body: body.into() }).await.map_err(io::Error::other)?;
                }
            }
            if let Some(outcome) = outcome {
                return hub.send(ToHub::Finished(id.clone(), outcome).into()).await.map_err(io::Error::other);
            }
            _ = news.changed().await;
            _ = tokio::time::timeout(GATHER, news.wait_for(Option::is_some)).await;
        }
    }
}
