//! Many byte streams over one, each with its own flow control, and notice of a peer that has fallen silent.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use agentflow_link::CHUNK_BYTES;
use bytes::{Bytes, BytesMut};
use h2::client::SendRequest;
use h2::{Ping, PingPong, RecvStream, SendStream};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::time::sleep;
use tokio_util::io::InspectReader;

const BEAT: Duration = Duration::from_secs(5);
/// The far side waits less, so that it has seldom anything left to end when an attempt is called lost.
const FAR_BEATS: u32 = 6;
const NEAR_BEATS: u32 = 8;
const CHANNEL_WINDOW: u32 = 1 << 20;
/// The most that HTTP/2 allows, so that channels which are not read hold up no other.
const WHOLE_WINDOW: u32 = (1 << 31) - 1;

/// What carries the channels.
pub(crate) trait Wire: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Wire for T {}

/// Opens channels.
pub(super) struct Opener(SendRequest<Bytes>);

/// The near side. Channels work while the future is polled, which ends with the reason why they no longer do.
pub(super) async fn connect(wire: impl Wire) -> io::Result<(Opener, impl Future<Output = io::Error>)> {
    let (wire, silence) = watched(wire, NEAR_BEATS);
    let mut settings = h2::client::Builder::new();
    settings
        .initial_window_size(CHANNEL_WINDOW)
        .initial_connection_window_size(WHOLE_WINDOW)
        .enable_push(false);
    let (opener, mut connection) = settings.handshake(wire).await.map_err(io::Error::other)?;
    let pings = connection.ping_pong();
    let drive = async move {
        tokio::select! {
            ended = connection => ended.map_or_else(io::Error::other, |()| io::Error::other("it was closed")),
            error = silence => error,
            never = keep_asking(pings) => match never {},
        }
    };
    Ok((Opener(opener), drive))
}

impl Opener {
    pub(super) async fn open(&self, name: &str) -> io::Result<DuplexStream> {
        let request =
            http::Request::post(format!("http://remote/{name}")).body(()).map_err(io::Error::other)?;
        let mut opener = self.0.clone().ready().await.map_err(io::Error::other)?;
        let (response, send) = opener.send_request(request, false).map_err(io::Error::other)?;
        Ok(channel(send, async { response.await.map(http::Response::into_body) }))
    }
}

/// The far side. It hands each channel to `take` with its name, until the wire ends or falls silent.
pub(super) async fn accept(wire: impl Wire, mut take: impl FnMut(&str, DuplexStream)) -> io::Result<()> {
    let (wire, silence) = watched(wire, FAR_BEATS);
    let mut settings = h2::server::Builder::new();
    settings.initial_window_size(CHANNEL_WINDOW).initial_connection_window_size(WHOLE_WINDOW);
    let serve = async {
        let mut connection = settings.handshake(wire).await?;
        while let Some((request, mut respond)) = connection.accept().await.transpose()? {
            let (head, body) = request.into_parts();
            let send = respond.send_response(http::Response::new(()), false)?;
            take(head.uri.path().trim_start_matches('/'), channel(send, async { Ok(body) }));
        }
        Ok::<_, h2::Error>(())
    };
    tokio::select! {
        served = serve => served.map_err(io::Error::other),
        error = silence => Err(error),
    }
}

/// Beats are counted, not seconds, so that a process that was held up does not blame its peer.
fn watched(wire: impl Wire, limit: u32) -> (impl Wire, impl Future<Output = io::Error>) {
    let unheard = Arc::new(AtomicU32::new(0));
    let heard = unheard.clone();
    let silence = async move {
        while unheard.fetch_add(1, Ordering::Relaxed) < limit {
            sleep(BEAT).await;
        }
        io::Error::new(
            io::ErrorKind::TimedOut,
            format!("it was silent for {} seconds", (BEAT * limit).as_secs()),
        )
    };
    (InspectReader::new(wire, move |_| heard.store(0, Ordering::Relaxed)), silence)
}

async fn keep_asking(pings: Option<PingPong>) -> std::convert::Infallible {
    if let Some(mut pings) = pings {
        while pings.ping(Ping::opaque()).await.is_ok() {
            sleep(BEAT).await;
        }
    }
    std::future::pending().await
}

fn channel(
    send: SendStream<Bytes>,
    receive: impl Future<Output = Result<RecvStream, h2::Error>> + Send + 'static,
) -> DuplexStream {
    let (near, far) = tokio::io::duplex(CHUNK_BYTES);
    let (read, mut write) = tokio::io::split(far);
    let inward = async move {
        _ = async { take_in(receive.await?, &mut write).await }.await;
        _ = write.shutdown().await;
    };
    tokio::spawn(futures::future::join(send_out(read, send), inward));
    near
}

/// What nobody reads any more is dropped, since a reset could lose what is still on its way out.
async fn take_in(mut receive: RecvStream, write: &mut (impl AsyncWrite + Unpin)) -> Result<(), h2::Error> {
    while let Some(data) = receive.data().await.transpose()? {
        _ = write.write_all(&data).await;
        receive.flow_control().release_capacity(data.len())?;
    }
    Ok(())
}

async fn send_out(mut read: impl AsyncRead + Unpin, mut send: SendStream<Bytes>) -> Option<()> {
    let mut data = BytesMut::new();
    loop {
        data.reserve(CHUNK_BYTES / 4);
        if read.read_buf(&mut data).await.ok()? == 0 {
            return send.send_data(Bytes::new(), true).ok();
        }
        while !data.is_empty() {
            send.reserve_capacity(data.len());
            while send.capacity() == 0 {
                poll_fn(|context| send.poll_capacity(context)).await?.ok()?;
            }
            send.send_data(data.split_to(send.capacity().min(data.len())).freeze(), false).ok()?;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    fn echo(name: &str, channel: DuplexStream) {
        let (is_deaf, (mut read, mut write)) = (name == "deaf", tokio::io::split(channel));
        tokio::spawn(async move {
            if is_deaf {
                std::future::pending::<()>().await;
            }
            tokio::io::copy(&mut read, &mut write).await
        });
    }

    #[tokio::test]
    async fn a_channel_that_is_not_read_holds_up_no_other() {
        let (near, far) = tokio::io::duplex(CHUNK_BYTES);
        tokio::spawn(accept(far, echo));
        let (opener, drive) = connect(near).await.unwrap();
        tokio::spawn(drive);
        let sent: Vec<u8> = (0..3 * CHANNEL_WINDOW).map(|it| it.to_le_bytes()[1]).collect();
        let (mut deaf, flood) = (opener.open("deaf").await.unwrap(), sent.clone());
        let flooding = tokio::spawn(async move { deaf.write_all(&flood).await });
        let ((mut read, mut write), mut back) =
            (tokio::io::split(opener.open("echo").await.unwrap()), Vec::new());
        let speak = async { write.write_all(&sent).await.and(write.shutdown().await) };
        tokio::try_join!(speak, read.read_to_end(&mut back)).unwrap();
        assert!(back == sent && !flooding.is_finished());
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_wire_lasts_and_a_silent_one_is_given_up_by_the_far_side_first() {
        let ((near, mut left), (mut right, far)) = (tokio::io::duplex(1024), tokio::io::duplex(1024));
        let far = tokio::spawn(async { (accept(far, echo).await, Instant::now()) });
        let (_opener, drive) = connect(near).await.unwrap();
        let near = tokio::spawn(drive);
        let carry = tokio::io::copy_bidirectional(&mut left, &mut right);
        tokio::time::timeout(Duration::from_hours(1), carry).await.unwrap_err();
        assert!(!near.is_finished() && !far.is_finished());
        assert_eq!(near.await.unwrap().to_string(), "it was silent for 40 seconds");
        let (served, ended) = far.await.unwrap();
        assert!(served.is_err() && ended.elapsed() >= BEAT);
    }
}
