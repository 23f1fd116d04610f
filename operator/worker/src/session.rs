//! The worker's side of the link. Attempts go on while there is no connection.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::{Reason, Tools};
use agentflow_link::{
    AttemptId, FILES_DIR, Frame, Hello, Launch, Outcome, Reader, ToHub, ToWorker, Urgency, VERSION, Writer,
};
use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, watch};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use crate::attempt::Attempt;
use crate::calls::Calls;
use crate::docker::DockerAccess;
use crate::edits::Edits;
use crate::files::Files;
use crate::fleet::{Asks, Carried};
use crate::host::{Host, Pod};
use crate::port::Port;
use crate::proxy::Entrance;
use crate::report::Transcript;
use crate::turns::Turns;
use crate::{checkout, deadline, fleet, sources};

const FIRST_REDIAL: Duration = Duration::from_millis(10);
const SLOWEST_REDIAL: Duration = Duration::from_millis(250);
/// A frame can hold a whole prompt.
const MAX_FRAME_BYTES: usize = 2 << 30;

/// What a worker is started with.
#[derive(Debug, Default)]
pub struct Config {
    /// How the hub knows it.
    pub id: String,
    /// A private directory outside the workspace, for prompts, long output and artifacts.
    pub scratch: PathBuf,
    /// Holds what confined commands must not read: keys, and the files of other attempts.
    pub private_dir: Option<PathBuf>,
    /// Proves its id to the hub.
    pub token: Option<String>,
    /// The commit that its workspace was checked out at.
    pub commit: Option<String>,
    /// Whether the current directory is a workspace that goes with this worker.
    pub ephemeral_workspace: bool,
    /// Names the store or the operator, in the tags of what it makes on AWS.
    pub installation: String,
    /// Present in a cluster.
    pub pod: Option<Pod>,
}

/// A way to reach the hub.
pub trait Dial {
    /// The byte stream.
    type Io: AsyncRead + AsyncWrite + Send + 'static;

    /// `None` when the hub is away for now, and an error when it cannot come back.
    fn dial(&self) -> impl Future<Output = io::Result<Option<Self::Io>>>;
}

/// Works for the hub until it ends the run.
pub async fn serve(config: Config, hub: impl Dial) -> io::Result<()> {
    let files_dir = config.scratch.join(FILES_DIR);
    let mut worker = Worker::new(config, files_dir);
    loop {
        if let Some(io) = hub.dial().await? {
            match worker.work(io).await {
                Ok(()) => return Ok(()),
                Err(error) => tracing::debug!(%error, "lost the hub"),
            }
            worker.uplink.send_replace(None);
            worker.calls.cut_all();
        }
        tokio::time::sleep(worker.pause).await;
        worker.pause = SLOWEST_REDIAL.min(worker.pause * 2);
    }
}

async fn transmit(mut frames: mpsc::Receiver<Frame<ToHub>>, mut writer: Writer<ToHub>) -> io::Error {
    let mut frames = futures::stream::poll_fn(|context| frames.poll_recv(context)).map(Ok);
    writer.send_all(&mut frames).await.err().unwrap_or_else(|| io::ErrorKind::BrokenPipe.into())
}

pub(crate) struct Worker {
    hello: Hello,
    edits: Option<Arc<Edits>>,
    id: Arc<str>,
    scratch: Arc<Path>,
    files_dir: Arc<Path>,
    docker: Arc<DockerAccess>,
    host: Arc<Host>,
    private_dir: Option<Arc<Path>>,
    /// The hub never sends a launch again once it has acknowledged it, so these are all the ids to drop.
    held: HashMap<AttemptId, Held>,
    pub(crate) uplink: watch::Sender<Option<mpsc::Sender<Frame<ToHub>>>>,
    calls: Arc<Calls>,
    asks: Arc<Asks>,
    carried: Arc<Mutex<Option<Carried>>>,
    port: Arc<Port>,
    pause: Duration,
}

struct Held {
    cancel: watch::Sender<Option<Urgency>>,
    deadline: watch::Sender<Option<Instant>>,
    turns: Arc<Turns>,
    transcript: Arc<Transcript>,
    task: AbortHandle,
}

impl Worker {
    pub(crate) fn new(config: Config, files_dir: PathBuf) -> Self {
        crate::raise_file_limit();
        let uplink = watch::Sender::new(None);
        Self {
            host: Host::new(&config).into(),
            hello: Hello {
                version: VERSION,
                worker: config.id.clone(),
                instance: fastrand::u32(..),
                token: config.token,
                commit: config.commit,
                held: Vec::new(),
            },
            edits: config.ephemeral_workspace.then(|| Arc::new(Edits::from_now(".".into()))),
            id: config.id.into(),
            scratch: config.scratch.into(),
            files_dir: files_dir.into(),
            docker: config.pod.as_ref().map(Pod::docker_access).unwrap_or_default().into(),
            private_dir: config.private_dir.map(Into::into),
            held: HashMap::new(),
            calls: Arc::new(Calls::new(uplink.subscribe())),
            asks: Arc::new(Asks::new(uplink.subscribe())),
            carried: Arc::default(),
            port: Arc::default(),
            uplink,
            pause: FIRST_REDIAL,
        }
    }

    /// Serves one connection. An error means that it ended before the run did.
    pub(crate) async fn work(&mut self, io: impl AsyncRead + AsyncWrite + Send + 'static) -> io::Result<()> {
        let (reader, writer) = agentflow_link::split(io, MAX_FRAME_BYTES);
        let (sender, frames) = mpsc::channel(8);
        tokio::select! {
            ended = self.listen(reader, sender) => ended,
            error = transmit(frames, writer) => Err(error),
        }
    }

    /// Offers models on a port that outlives this worker.
    pub(crate) fn on_port(self, port: Arc<Port>) -> Self {
        Self { port, ..self }
    }

    /// Kills the attempts that still run, for a hub that will not come back.
    pub(crate) async fn abandon(self) {
        for held in self.held.into_values() {
            held.cancel.send_replace(Some(Urgency::Now));
            held.transcript.finished().await;
            held.task.abort();
        }
    }

    async fn listen(
        &mut self,
        mut reader: Reader<ToWorker>,
        hub: mpsc::Sender<Frame<ToHub>>,
    ) -> io::Result<()> {
        let mut files = Files::new(self.files_dir.to_path_buf());
        let mut entrance = None;
        let hello = Hello { held: self.held.keys().cloned().collect(), ..self.hello.clone() };
        hub.send(ToHub::Hello(hello).into()).await.map_err(io::Error::other)?;
        if let Some(names) = self.host.leases.unreleased() {
            hub.send(ToHub::Sharing(names).into()).await.map_err(io::Error::other)?;
        }
        self.uplink.send_replace(Some(hub.clone()));
        while let Some(Frame { message, body }) = reader.next().await.transpose()? {
            self.pause = FIRST_REDIAL;
            match message {
                ToWorker::File { path, last } => files.receive(&path, &body, last),
                ToWorker::Notes(offset) => files.receive_notes(offset, &body),
                ToWorker::Launch(mut launch) => {
                    entrance = Entrance::open(&mut launch, &hub)?;
                    self.launch(*launch, body, files.take_failure());
                }
                ToWorker::Tunnel(number, message) => {
                    if let Some(entrance) = &entrance {
                        entrance.receive(number, message, &body);
                    }
                }
                ToWorker::Cancel(id, urgency) => {
                    if let Some(held) = self.held.get(&id) {
                        held.cancel.send_modify(|asked| *asked = (*asked).max(Some(urgency)));
                    }
                }
                ToWorker::Ack(id) => self.held.remove(&id).into_iter().for_each(|held| held.task.abort()),
                ToWorker::TimeLeft(id, left) => {
                    if let Some(held) = self.held.get(&id) {
                        held.deadline.send_replace(left.and_then(|left| Instant::now().checked_add(left)));
                    }
                }
                ToWorker::Reply(call, message) => self.calls.receive(call, Frame { message, body }),
                ToWorker::Answer(number, answer) => self.asks.receive(number, answer),
                ToWorker::Survey(dir, roots) => {
                    let (survey, hub) = (fleet::survey(dir, roots, self.private_dir.clone()), hub.clone());
                    tokio::spawn(async move { hub.send(ToHub::Surveyed(survey.await).into()).await });
                }
                ToWorker::Glob(id, glob) => {
                    let (store, hub) = (self.private_dir.clone(), hub.clone());
                    tokio::task::spawn_blocking(move || {
                        _ = hub.blocking_send(ToHub::Globbed(id, fleet::glob(glob, store.as_deref())).into());
                    });
                }
                ToWorker::Compare(comparison) => {
                    let (store, hub) = (self.private_dir.clone(), hub.clone());
                    tokio::task::spawn_blocking(move || {
                        _ = hub.blocking_send(
                            ToHub::Compared(checkout::compare(&comparison, store.as_deref())).into(),
                        );
                    });
                }
                ToWorker::Digest(number, all) => sources::answer(number, all, hub.clone()),
                ToWorker::Interrupt(id) => self.held.get(&id).into_iter().for_each(|it| it.turns.interrupt()),
                ToWorker::Release(name) => self.host.leases.release(&name),
                ToWorker::Shutdown => return Ok(()),
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }

    pub(crate) fn attempt(&self, launch: Launch, cancel: &watch::Sender<Option<Urgency>>) -> Attempt {
        Attempt {
            turns: Arc::new(Turns::new(&launch, cancel.clone())),
            launch,
            worker: self.id.clone(),
            scratch: self.scratch.clone(),
            files_dir: self.files_dir.clone(),
            docker: self.docker.clone(),
            host: self.host.clone(),
            covers: Arc::default(),
            copy: None,
            private_dir: self.private_dir.clone(),
            transcript: Arc::new(Transcript::new(&self.scratch)),
            calls: self.calls.clone(),
            asks: self.asks.clone(),
            carried: self.carried.clone(),
            port: self.port.clone(),
        }
    }

    fn launch(&mut self, mut launch: Launch, prompt: Bytes, missing_file: Option<String>) {
        let id = launch.id.clone();
        if self.held.contains_key(&id) {
            return;
        }
        self.host.leases.book(&launch);
        // Its edits may have gone with the last worker, and the conversation would not know. A lead is told.
        let is_lead = launch.member.as_ref().is_some_and(|member| member.is_lead);
        launch.resume.take_if(|_| !is_lead && self.edits.is_some() && launch.task.tools == Tools::ReadWrite);
        let (cancel, (deadline, deadlines)) = (watch::Sender::new(None), watch::channel(None));
        let attempt = self.attempt(launch, &cancel);
        let (turns, transcript) = (attempt.turns.clone(), attempt.transcript.clone());
        let (uplink, edits, stop) = (self.uplink.subscribe(), self.edits.clone(), cancel.clone());
        let task = tokio::spawn(async move {
            let run = async {
                let work = deadline::enforce(attempt.run(prompt, stop.subscribe()), deadlines, &stop);
                let mut outcome = match missing_file {
                    Some(cause) => Outcome::failed(Reason::LaunchFailed, cause),
                    None => attempt.digesting(edits.is_some(), Box::pin(work)).await,
                };
                if let Some(edits) = edits.filter(|_| outcome.failure.is_none()) {
                    outcome.edited = tokio::task::spawn_blocking(move || edits.any()).await.unwrap_or(true);
                }
                attempt.transcript.finish(outcome);
            };
            tokio::join!(run, attempt.transcript.report(&attempt.launch.id, uplink));
        });
        self.held.insert(id, Held { cancel, deadline, turns, transcript, task: task.abort_handle() });
    }
}
