//! The `docker` and `container` targets: a guest in a container, whose stdin and stdout are its stream.

mod engine;
mod image;
mod inside;
mod log;
mod orphans;
mod plan;
mod publish;
mod registry;
mod remains;
mod set_id;
mod sweeper;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agentflow_crds::{ContainerEngine, NetworkMode, Reason};
use agentflow_link::{Outcome, Stream, Urgency};
use bollard::Docker;
use bollard::container::{AttachContainerResults, LogOutput};
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::{AttachContainerOptions, CreateContainerOptions};
use bytes::Bytes;
use futures::TryStreamExt;
use futures::future::join;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::either::Either;
use tokio_util::io::StreamReader;

use self::engine::{Engine, cause};
pub use self::engine::{probe_docker, probe_network};
pub use self::image::DEFAULT as DEFAULT_IMAGE;
pub use self::inside::{CONTAINER_UNSTARTED, run_container_guest, run_container_init};
pub use self::orphans::remove_orphans;
use self::plan::Plan;
pub(crate) use self::publish::publish;
pub use self::remains::remove_containers_of;
use self::remains::{Blow, Death, Record};
pub use self::set_id::Exposure;
pub use self::sweeper::empty_directory;
use crate::attempt::{Attempt, Exit};
use crate::guest;
use crate::report::Transcript;

/// Every container has its worker's id under this label.
pub const WORKER_LABEL: &str = "agentflow.worker";

/// A busy engine is slow to pass the end of a stream on. A stop cuts this short.
const FAREWELL: Duration = Duration::from_secs(30);
const LAST_MOMENT: Duration = Duration::from_secs(3);
const NO_GUEST: &str = "the image's entrypoint did not run its arguments; `entrypoint: none` leaves it out";

/// What a worker may ask of Docker. The default suits one that shares the engine's machine and its owner's rights.
#[derive(Clone, Debug, Default)]
pub struct DockerAccess {
    /// The worker's directories, each with the path that the engine knows it by. With these, nothing else of
    /// the worker's can be shared, and an absolute source in `mounts` is a path of the engine's machine.
    pub host_paths: Option<Vec<(PathBuf, PathBuf)>>,
    /// More labels for each container.
    pub labels: BTreeMap<String, String>,
}

/// The error says why the attempt did not start.
pub(crate) async fn run(
    attempt: &Attempt,
    prompt: Bytes,
    mut cancelled: watch::Receiver<Option<Urgency>>,
) -> Result<Outcome, String> {
    let prepare = async {
        let engine = Engine::shared(ContainerEngine::of(&attempt.launch.task.target)).await?;
        let plan = Plan::new(attempt, engine).await?;
        let image = image::ensure(&engine.docker, plan.image(), &plan.options, &attempt.transcript).await?;
        let entrypoint = plan.entrypoint(&image);
        Ok::<_, String>((engine, !entrypoint.is_empty(), plan.setup(entrypoint)?, plan))
    };
    let limit = Duration::from_secs(attempt.launch.task.timeout_seconds.into());
    let (engine, has_entrypoint, setup, plan) = tokio::select! {
        biased;
        Ok(_) = cancelled.wait_for(Option::is_some) => return Ok(attempt.ended_from_outside(Exit::Cancelled)),
        prepared = prepare => prepared?,
        () = sleep(limit) => return Ok(attempt.ended_from_outside(Exit::TimedOut)),
    };
    let (body, detour) = (plan.container()?, plan.detour()?);
    let mut record = Record::before_creating(attempt, &plan.name, &engine.socket, plan.sweeper(&body)?)?;
    let (docker, name) = (&engine.docker, &plan.name);
    if let Err(why) = create(docker, &plan, body).await {
        record.remove(docker).await;
        return Err(why);
    }
    record.created();
    engine.await_teardown().await;
    let mut death = JoinSet::new();
    death.spawn(remains::death(docker, name.clone()));
    let has_spoken = Arc::new(AtomicBool::new(false));
    let io = match start(docker, name, &setup, attempt.transcript.clone(), has_spoken.clone()).await {
        Ok(io) => io,
        Err(why) => {
            record.remove(docker).await;
            return Err(why);
        }
    };
    let (mut echo, heard) = (JoinSet::new(), has_spoken.clone());
    let io = match detour {
        Some(it) => Either::Left(it.stream(io, &mut echo, move || heard.store(true, Ordering::Relaxed))),
        None => Either::Right(io),
    };
    let ended = guest::relay(attempt, io, &plan.inside(), prompt, cancelled.clone()).await;
    let death = tokio::select! {
        (death, _) = join(death.join_next(), echo.join_next()) => death.and_then(Result::ok).flatten(),
        () = farewell(cancelled) => None,
    };
    // On a network of the user's, its aliases must be free for the next node.
    let mode = plan.network_mode();
    if death.is_some() && mode != NetworkMode::Custom && record.disarm().await {
        // Nothing of it runs, so the result need not wait for its files to go. The run's end does.
        let removal = tokio::spawn(record.remove(docker));
        if mode == NetworkMode::Bridge {
            engine.expect_teardown(removal);
        }
    } else {
        record.remove(docker).await;
    }
    let outcome = ended.unwrap_or_else(|error| without_result(attempt, &error, death.map(|it| it.status)));
    Ok(explained(outcome, death, has_entrypoint && !has_spoken.load(Ordering::Relaxed)))
}

/// The time that a guest whose stream has ended gets to tidy up and go.
async fn farewell(mut cancelled: watch::Receiver<Option<Urgency>>) {
    _ = timeout(FAREWELL, cancelled.wait_for(Option::is_some)).await;
    sleep(LAST_MOMENT).await;
}

async fn create(docker: &Docker, plan: &Plan<'_>, body: ContainerCreateBody) -> Result<(), String> {
    let platform = plan.options.platform.clone().unwrap_or_default();
    let options = CreateContainerOptions { name: Some(plan.name.clone()), platform };
    let created = docker.create_container(Some(options), body).await;
    created.map(drop).map_err(|error| format!("cannot create the container: {}", cause(&error)))
}

/// Returns the guest's stream. The container's stderr, which is its entrypoint's output, becomes the node's.
async fn start(
    docker: &Docker,
    name: &str,
    setup: &[u8],
    transcript: Arc<Transcript>,
    has_spoken: Arc<AtomicBool>,
) -> Result<impl AsyncRead + AsyncWrite + use<>, String> {
    let unstarted = |error| format!("cannot start the container: {}", cause(&error));
    let all = AttachContainerOptions {
        stream: true,
        stdin: true,
        stdout: true,
        stderr: true,
        ..Default::default()
    };
    let AttachContainerResults { output, mut input } =
        docker.attach_container(name, Some(all)).await.map_err(unstarted)?;
    docker.start_container(name, None).await.map_err(unstarted)?;
    // If it has ended already, its output says why.
    _ = timeout(Duration::from_mins(1), input.write_all(setup)).await;
    // The engine resets the connection if the container ends before all its input has been read.
    let ended = |error| io::Error::new(io::ErrorKind::UnexpectedEof, error);
    let frames = output.map_err(ended).and_then(move |part| {
        std::future::ready(match part {
            LogOutput::StdErr { message } => transcript
                .keep(Stream::Stderr, &message)
                .map(|()| Bytes::new())
                .map_err(|it| io::Error::other(it.message)),
            other => {
                has_spoken.store(true, Ordering::Relaxed);
                Ok(other.into_bytes())
            }
        })
    });
    Ok(tokio::io::join(StreamReader::new(frames), input))
}

fn without_result(attempt: &Attempt, error: &io::Error, status: Option<i32>) -> Outcome {
    let last_words = attempt.transcript.last_words().unwrap_or_default();
    let last_line = last_words.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it printed nothing");
    let (reason, message) = match status.filter(|_| error.kind() == io::ErrorKind::UnexpectedEof) {
        Some(0) => (Reason::LaunchFailed, NO_GUEST.into()),
        Some(code) if code == i32::from(CONTAINER_UNSTARTED) => {
            (Reason::LaunchFailed, last_line.trim_start_matches("error: ").into())
        }
        Some(137) => (Reason::ExitCode, "the container was killed".into()),
        Some(code) => (Reason::ExitCode, format!("the container ended with status {code}: {last_line}")),
        None => (Reason::ExitCode, format!("the container was lost ({error}): {last_line}")),
    };
    Outcome { exit_code: status, ..Outcome::failed(reason, message) }
}

/// Adds the cause of a failure that only the engine, or the guest's silence, can tell.
fn explained(mut outcome: Outcome, death: Option<Death>, is_held_up: bool) -> Outcome {
    let Some(failure) = &mut outcome.failure else { return outcome };
    let cause = match (failure.reason, death.and_then(|it| it.blow)) {
        (Reason::ExitCode | Reason::AgentError, Some(Blow::OutOfMemory)) => "the container ran out of memory",
        (Reason::ExitCode | Reason::AgentError, Some(Blow::Signal)) => {
            "the engine was told to signal it, as by `docker stop` or `docker kill`"
        }
        (Reason::ExitCode | Reason::Timeout, _) if is_held_up => NO_GUEST,
        _ => return outcome,
    };
    failure.message = format!("{}; {cause}", failure.message);
    outcome
}
