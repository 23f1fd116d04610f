//! Connects each worker that dials to the run that it works for.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::Key;
use agentflow_gateway::Throttles;
use agentflow_link::{CHUNK_BYTES, Frame, Hello, MAX_CALL_BYTES, Reader, ToHub, ToWorker, VERSION, Writer};
use agentflow_telemetry::METRICS;
use futures::{FutureExt, SinkExt, StreamExt};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use crate::exchange::Replier;
use crate::{Commons, Excerpt, Exchange, Observer, Run, RunId, Surroundings, Turn, WorkerId};

const MAX_FRAME_BYTES: usize = MAX_CALL_BYTES + (1 << 20);
const HELLO_PATIENCE: Duration = Duration::from_secs(10);
/// Bounds the output that waits in memory for the disk.
const QUEUED_EVENTS: usize = 32;

/// What a run hears from its workers, each by its number.
#[derive(Debug)]
pub enum LinkEvent {
    /// A worker has dialled, for the first time or again.
    Connected(u32, Hello, Downlink),
    /// A worker says something.
    Message(u32, Frame<ToHub>),
    /// Some [`Downlink`] is no longer open.
    HungUp,
}

/// The way to one worker. Dropping it hangs up, once all has been sent.
#[derive(Debug)]
pub struct Downlink(mpsc::UnboundedSender<Outgoing>);

#[derive(Debug)]
enum Outgoing {
    Frame(Frame<ToWorker>),
    File(String, Excerpt),
}

impl Downlink {
    /// Whether the worker is still connected.
    pub fn is_open(&self) -> bool {
        !self.0.is_closed()
    }

    /// Sends a frame. If it is lost, the worker's next [`Hello`] shows that.
    pub fn send(&self, frame: Frame<ToWorker>) {
        _ = self.0.send(Outgoing::Frame(frame));
    }

    /// Sends a file, in chunks.
    pub fn send_file(&self, path: String, content: Excerpt) {
        _ = self.0.send(Outgoing::File(path, content));
    }
}

/// A way to a worker that does not keep the connection open.
#[derive(Clone, Debug)]
pub(crate) struct WeakDownlink(mpsc::WeakUnboundedSender<Outgoing>);

impl WeakDownlink {
    pub(crate) fn send(&self, frame: Frame<ToWorker>) {
        if let Some(sender) = self.0.upgrade() {
            Downlink(sender).send(frame);
        }
    }
}

type Lines = Arc<Mutex<HashMap<RunId, (mpsc::Sender<LinkEvent>, Arc<Exchange>)>>>;

/// The runs that take calls.
#[derive(Clone, Debug)]
pub struct Switchboard {
    /// What they share.
    pub commons: Commons,
    lines: Lines,
    throttles: Arc<Throttles>,
}

/// One run's calls, for as long as this is held.
#[derive(Debug)]
pub struct Line {
    /// What its workers say.
    pub events: mpsc::Receiver<LinkEvent>,
    /// Answers their model calls.
    pub exchange: Arc<Exchange>,
    run: RunId,
    lines: Lines,
}

impl Drop for Line {
    fn drop(&mut self) {
        self.lines.lock().remove(&self.run);
        self.exchange.close();
    }
}

impl Switchboard {
    /// One without any run yet.
    pub fn new(commons: Commons) -> Self {
        Self { commons, lines: Lines::default(), throttles: Arc::default() }
    }

    /// The text of a scrape.
    pub fn metrics(&self) -> String {
        let exchanges: Vec<_> = self.lines.lock().values().map(|(_, exchange)| exchange.clone()).collect();
        METRICS.render(|metrics| {
            self.commons.treasury.show(metrics);
            self.commons.turns.show(metrics);
            for exchange in exchanges {
                metrics
                    .units_running
                    .show(&[exchange.observer.namespace()], exchange.attempts_at_work().into());
            }
        })
    }

    /// Starts taking the calls of a run's workers. It blocks.
    pub fn open(&self, run: &Arc<Run>, owner: &Key, surroundings: &Surroundings) -> io::Result<(Line, Turn)> {
        run.ledger.open(&self.commons.treasury, (&run.id, &run.origin), owner)?;
        let observer = Observer::new(run, owner.clone(), &surroundings.variables);
        let exchange = Arc::new(Exchange::new(run.clone(), self.throttles.clone(), observer));
        let is_at_work = run.state().is_at_work();
        let turn = self.commons.turns.join(&run.id, &owner.namespace, is_at_work);
        let (sender, events) = mpsc::channel(QUEUED_EVENTS);
        self.lines.lock().insert(run.id.clone(), (sender, exchange.clone()));
        Ok((Line { events, exchange, run: run.id.clone(), lines: self.lines.clone() }, turn))
    }

    /// Serves one connection, if `admit` believes its first words. A worker whose run takes no calls yet is hung up on, and dials again.
    pub async fn answer(
        self,
        io: impl AsyncRead + AsyncWrite + Send + 'static,
        admit: impl FnOnce(&Hello) -> bool,
    ) -> io::Result<()> {
        let (mut reader, writer) = agentflow_link::split(io, MAX_FRAME_BYTES);
        let first = tokio::time::timeout(HELLO_PATIENCE, reader.next()).await?.transpose()?;
        let Some(Frame { message: ToHub::Hello(hello), .. }) = first else { return Ok(()) };
        if !admit(&hello) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "a worker's token is wrong"));
        }
        if hello.version != VERSION {
            return Err(io::Error::other(format!(
                "a worker speaks link version {}, not {VERSION}",
                hello.version
            )));
        }
        let worker: WorkerId = hello.worker.parse().map_err(io::Error::other)?;
        let Some((run, exchange)) = self.lines.lock().get(&worker.run).cloned() else { return Ok(()) };
        let (downlink, outgoing) = mpsc::unbounded_channel();
        let calls = Calls {
            exchange,
            downlink: WeakDownlink(downlink.downgrade()),
            tasks: JoinSet::new(),
            open: HashMap::new(),
        };
        if run.send(LinkEvent::Connected(worker.number, hello, Downlink(downlink))).await.is_err() {
            return Ok(());
        }
        let ended = tokio::select! {
            biased;
            ended = receive(reader, worker.number, &run, calls) => ended,
            ended = transmit(outgoing, writer) => ended,
        };
        _ = run.send(LinkEvent::HungUp).await;
        ended
    }
}

/// The model calls of one connection, which end with it.
struct Calls {
    exchange: Arc<Exchange>,
    downlink: WeakDownlink,
    tasks: JoinSet<u64>,
    open: HashMap<u64, AbortHandle>,
}

async fn receive(
    mut reader: Reader<ToHub>,
    worker: u32,
    run: &mpsc::Sender<LinkEvent>,
    mut calls: Calls,
) -> io::Result<()> {
    while let Some(frame) = reader.next().await.transpose()? {
        match frame.message {
            ToHub::Call(call) => {
                let (exchange, number) = (calls.exchange.clone(), call.number);
                let replier = Replier::new(calls.downlink.clone(), number);
                let served = async move { exchange.serve(worker, call, frame.body, replier).await };
                calls.open.insert(number, calls.tasks.spawn(served.map(move |()| number)));
            }
            ToHub::HangUp(number) => calls.open.remove(&number).into_iter().for_each(|call| call.abort()),
            // A run that has stopped listening may still have last words on their way out.
            _ => _ = run.send(LinkEvent::Message(worker, frame)).await,
        }
        for number in std::iter::from_fn(|| calls.tasks.try_join_next()).flatten() {
            calls.open.remove(&number);
        }
    }
    Ok(())
}

async fn transmit(
    mut outgoing: mpsc::UnboundedReceiver<Outgoing>,
    mut writer: Writer<ToWorker>,
) -> io::Result<()> {
    while let Some(next) = outgoing.recv().await {
        match next {
            Outgoing::Frame(frame) => writer.feed(frame).await?,
            Outgoing::File(path, content) => {
                let (mut source, mut last) = (content.reader()?, false);
                while !last {
                    let mut chunk = Vec::new();
                    last = (&mut source).take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? < CHUNK_BYTES;
                    writer
                        .feed(Frame {
                            message: ToWorker::File { path: path.clone(), last },
                            body: chunk.into(),
                        })
                        .await?;
                }
            }
        }
        if outgoing.is_empty() {
            writer.flush().await?;
        }
    }
    Ok(())
}
