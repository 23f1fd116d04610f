//! The outer worker's side of a guest's stream. Nothing that the guest says is trusted.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::{Reason, Target};
use agentflow_link::{
    Failure, Frame, GuestPaths, Launch, MAX_CALL_BYTES, Outcome, Reader, Remote, Stream, ToHub, ToWorker,
    Urgency, Writer,
};
use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use super::APP_DIR;
use super::requests::Requests;
use crate::attempt::{Attempt, Exit};
use crate::model::Model;
use crate::proxy::Proxy;
use crate::report::Transcript;

pub(crate) const MAX_FRAME_BYTES: usize = MAX_CALL_BYTES + (1 << 20);
const MAX_MESSAGE_BYTES: usize = 8 << 10;
/// A guest enforces the timeout itself, and has this long beyond it to start and to judge.
const OVERTIME: Duration = Duration::from_secs(30);
/// How long a guest may take over a cancellation.
const GRACE: Duration = Duration::from_secs(6);

/// What a guest is given.
pub(crate) struct Inside {
    /// Where it sees the pipeline's directory.
    pub(crate) workspace: String,
    /// Whether its model calls and fleet tools are carried, which they are under every network policy but `none`.
    pub(crate) is_connected: bool,
}

pub(super) type Inward = mpsc::Sender<Frame<ToWorker>>;

/// Has the guest at the other end of `io` run the attempt. The caller then destroys the guest, however this ends.
///
/// An error means that the guest went away (`UnexpectedEof`) or broke the protocol.
pub(crate) async fn relay(
    attempt: &Attempt,
    io: impl AsyncRead + AsyncWrite + Send + 'static,
    inside: &Inside,
    prompt: Bytes,
    cancelled: watch::Receiver<Option<Urgency>>,
) -> io::Result<Outcome> {
    relay_to(Model::gateway(attempt), attempt, io, inside, prompt, cancelled).await
}

/// The same, with `model` answering its calls.
pub(crate) async fn relay_to(
    model: Model,
    attempt: &Attempt,
    io: impl AsyncRead + AsyncWrite + Send + 'static,
    inside: &Inside,
    prompt: Bytes,
    cancelled: watch::Receiver<Option<Urgency>>,
) -> io::Result<Outcome> {
    let (reader, writer) = agentflow_link::split(io, MAX_FRAME_BYTES);
    let (inward, frames) = mpsc::channel(8);
    let launch = Frame { message: ToWorker::Launch(launch(attempt, inside).into()), body: prompt };
    let requests = Requests::new(attempt, model, inside.is_connected, inward.clone());
    let proxy = Proxy::of(attempt, inward.clone());
    let limit = Duration::from_secs(attempt.launch.task.timeout_seconds.into());
    let exit = tokio::select! {
        ending = listen(attempt, reader, requests, proxy) => match ending? {
            Ending::Said(mut outcome) => {
                outcome.has_diff &= attempt.launch.task.use_worktree;
                return Ok(believable(outcome, &attempt.transcript, cancelled.borrow().is_some()));
            }
            Ending::Cut(failure) => Exit::Cut(failure),
        },
        never = transmit(launch, frames, writer) => match never {},
        never = steer(attempt, cancelled.clone(), &inward) => match never {},
        () = patience(cancelled.clone()) => Exit::Cancelled,
        () = sleep(limit + OVERTIME) => Exit::TimedOut,
    };
    Ok(attempt.ended_from_outside(exit))
}

fn launch(attempt: &Attempt, inside: &Inside) -> Launch {
    let mut launch =
        Launch { working_dir: inside.workspace.clone(), has_guests: false, ..attempt.launch.clone() };
    let task = Arc::make_mut(&mut launch.task);
    let target = std::mem::take(&mut task.target);
    if target.is_remote() {
        // That machine is somebody's own, so a node has no more of it than a local one has here.
        task.target = Target { kind: None, non_local: None, ..target };
        launch.remote = launch.remote.map(|it| Remote { prefix: it.prefix, ..Remote::default() });
        // Scripted replies are read, and given, on this side.
        task.provider.iter_mut().for_each(|provider| provider.file = None);
    } else {
        let mounts = target.mounts().iter().map(|it| it.target.clone()).collect();
        let app_dir = target.non_local.and_then(|it| it.app_mount).unwrap_or_else(|| APP_DIR.into());
        launch.guest = Some(GuestPaths { app_dir, mounts });
    }
    // The gateway adds these, and they may be secrets.
    if let Some(provider) = task.provider.as_mut().filter(|_| launch.access.is_some()) {
        provider.headers = None;
    }
    launch
}

/// A guest that cannot be written to may still have last words.
async fn transmit(
    launch: Frame<ToWorker>,
    mut frames: mpsc::Receiver<Frame<ToWorker>>,
    mut writer: Writer<ToWorker>,
) -> Infallible {
    let later = futures::stream::poll_fn(move |context| frames.poll_recv(context));
    _ = writer.send_all(&mut futures::stream::iter([launch]).chain(later).map(Ok)).await;
    std::future::pending().await
}

/// An interruption goes first, since it may be the cause of a cancellation.
async fn steer(
    attempt: &Attempt,
    mut cancelled: watch::Receiver<Option<Urgency>>,
    inward: &Inward,
) -> Infallible {
    let (id, mut interrupted) = (&attempt.launch.id, attempt.turns.interruptions());
    loop {
        let (is_interrupted, urgency) = (*interrupted.borrow_and_update(), *cancelled.borrow_and_update());
        let interrupt = is_interrupted.then(|| ToWorker::Interrupt(id.clone()));
        for message in interrupt.into_iter().chain(urgency.map(|it| ToWorker::Cancel(id.clone(), it))) {
            _ = inward.send(message.into()).await;
        }
        tokio::select! {
            Ok(()) = interrupted.changed() => {}
            Ok(()) = cancelled.changed() => {}
            else => return std::future::pending().await,
        }
    }
}

async fn patience(mut cancelled: watch::Receiver<Option<Urgency>>) {
    if cancelled.wait_for(Option::is_some).await.is_err() {
        std::future::pending::<()>().await;
    }
    _ = tokio::time::timeout(GRACE, cancelled.wait_for(|it| *it == Some(Urgency::Now))).await;
}

enum Ending {
    Said(Outcome),
    Cut(Failure),
}

async fn listen(
    attempt: &Attempt,
    mut reader: Reader<ToHub>,
    mut requests: Requests,
    mut proxy: Option<Proxy>,
) -> io::Result<Ending> {
    while let Some(Frame { message, body }) = reader.next().await.transpose()? {
        match message {
            // Only a guest that was left to make its own copy has a say in the diff.
            ToHub::Output(_, Stream::Diff, _) if !attempt.launch.task.use_worktree => {}
            ToHub::Output(_, stream, _) => {
                if let Err(failure) = attempt.transcript.keep(stream, &body) {
                    return Ok(Ending::Cut(failure));
                }
            }
            ToHub::Finished(_, outcome) => return Ok(Ending::Said(outcome)),
            ToHub::Call(call) => requests.call(call, body).await,
            ToHub::HangUp(number) => requests.hang_up(number),
            ToHub::Ask(ask) => requests.ask(ask, body).await,
            ToHub::Tunnel(number, message) => {
                if let Some(proxy) = &mut proxy {
                    proxy.receive(number, message, &body).await;
                }
            }
            ToHub::Hello(_)
            | ToHub::Sharing(_)
            | ToHub::Surveyed(_)
            | ToHub::Compared(_)
            | ToHub::Globbed(..)
            | ToHub::Digested(..) => {}
        }
        // Frames that are already read cost no system call, so a flood of them would hold the thread.
        tokio::task::consume_budget().await;
    }
    Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the guest ended without a result"))
}

/// A guest may say how its own attempt went, but nothing about the run or the worker.
fn believable(mut outcome: Outcome, transcript: &Transcript, is_cancelled: bool) -> Outcome {
    use Reason::{
        AgentError, CriteriaNotMet, ExitCode, Interrupted, LaunchFailed, OutputTooLarge, Stopped,
        StorageFailed, Timeout, TurnLimit,
    };
    if let Some(failure) = &mut outcome.failure {
        let own = [
            ExitCode,
            CriteriaNotMet,
            Timeout,
            TurnLimit,
            Interrupted,
            OutputTooLarge,
            LaunchFailed,
            StorageFailed,
        ];
        let is_own = own.contains(&failure.reason) || is_cancelled && failure.reason == Stopped;
        failure.reason = if is_own { failure.reason } else { AgentError };
        failure.message.truncate(failure.message.floor_char_boundary(MAX_MESSAGE_BYTES));
    }
    outcome.output.take_if(|output| matches!(output.stream, Stream::Stderr | Stream::Diff));
    if let Some(output) = &mut outcome.output {
        let shape = transcript.stream(output.stream).shape();
        (output.bytes, output.blank) = (output.bytes.min(shape.len), !shape.has_text);
    }
    Outcome { edited: false, sources: None, ..outcome }
}
