//! Finds the user's engine, as its own client would.

use std::collections::{BTreeMap, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use agentflow_crds::ContainerEngine;
use bollard::errors::Error;
use bollard::query_parameters::InspectNetworkOptions;
use bollard::{API_DEFAULT_VERSION, Docker};
use parking_lot::Mutex;
use rustix::process::geteuid;
use tokio::process::Command;
use tokio::sync::OnceCell;
use tokio::task::JoinHandle;
use tokio::time::timeout;

pub(super) const USUAL_SOCKET: &str = "/var/run/docker.sock";
/// A busy engine creates containers one after another.
const PATIENCE_SECONDS: u64 = 600;
/// A removal that takes longer is busy with files, not with a network.
const TEARDOWN: Duration = Duration::from_millis(500);

pub(super) struct Engine {
    pub(super) docker: Docker,
    pub(super) socket: PathBuf,
    /// Root in its containers is then the user who runs it, and that user's own number is a stranger.
    pub(super) is_rootless: bool,
    /// Removals of containers that have a network to take down, oldest first.
    teardowns: Mutex<VecDeque<JoinHandle<()>>>,
}

impl Engine {
    /// Here and below, the error is a message for people.
    pub(super) async fn shared(kind: ContainerEngine) -> Result<&'static Self, String> {
        static ALL: Mutex<BTreeMap<ContainerEngine, &OnceCell<Engine>>> = Mutex::new(BTreeMap::new());
        let engine = *ALL.lock().entry(kind.clone()).or_insert_with(|| Box::leak(Box::default()));
        let advice = match kind {
            ContainerEngine::Docker => "start it, or set DOCKER_HOST",
            ContainerEngine::Podman => "run `podman system service`, or set CONTAINER_HOST",
            ContainerEngine::Client(_) => "start its engine",
        };
        let find = async || {
            let socket = socket(&kind).await?;
            let unreached = |error| {
                let cause = cause(&error);
                let is_denied = kind == ContainerEngine::Docker && cause.contains("Permission denied");
                let advice =
                    if is_denied { "add this user to the group `docker`, and log in again" } else { advice };
                format!("cannot reach {kind} at {}: {cause}; {advice}", socket.display())
            };
            let docker = connect(&socket).await.map_err(unreached)?;
            let is_rootless = is_rootless(&docker, &socket).await.map_err(unreached)?;
            Ok(Self { docker, socket, is_rootless, teardowns: Mutex::default() })
        };
        engine.get_or_try_init(find).await
    }

    pub(super) fn expect_teardown(&self, removal: JoinHandle<()>) {
        let mut teardowns = self.teardowns.lock();
        teardowns.retain(|it| !it.is_finished());
        teardowns.push_back(removal);
    }

    /// Taking a network down holds up a container's start for longer than waiting for it does, but not its creation.
    pub(super) async fn await_teardown(&self) {
        let oldest = self.teardowns.lock().pop_front();
        if let Some(removal) = oldest {
            _ = timeout(TEARDOWN, removal).await;
        }
    }
}

/// Agrees on a version of the API.
pub(super) async fn connect(socket: &Path) -> Result<Docker, Error> {
    let docker = Docker::connect_with_unix(&socket.to_string_lossy(), PATIENCE_SECONDS, API_DEFAULT_VERSION)?;
    docker.negotiate_version().await
}

async fn is_rootless(docker: &Docker, socket: &Path) -> Result<bool, Error> {
    // The engine runs several programs to answer.
    if socket.metadata().is_ok_and(|it| it.uid() == 0) {
        return Ok(false);
    }
    let (info, version) = tokio::try_join!(docker.info(), docker.version())?;
    // Not every Podman says so.
    let is_podman = version.components.iter().flatten().any(|it| it.name.starts_with("Podman"));
    Ok(is_podman || info.security_options.iter().flatten().any(|it| it == "name=rootless"))
}

/// Says which engine would run containers, or why none would.
pub async fn probe_docker(kind: ContainerEngine) -> Result<String, String> {
    let answered = timeout(Duration::from_secs(10), Engine::shared(kind)).await;
    let Engine { docker, socket, .. } = answered.map_err(|_| "the engine does not answer; restart it")??;
    Ok(format!("API {} at {}", docker.client_version(), socket.display()))
}

/// Says why the network cannot be joined, if it cannot.
pub async fn probe_network(kind: ContainerEngine, name: &str) -> Result<(), String> {
    let found = Engine::shared(kind).await?.docker.inspect_network(name, None::<InspectNetworkOptions>).await;
    found.map(drop).map_err(|error| cause(&error))
}

async fn socket(kind: &ContainerEngine) -> Result<PathBuf, String> {
    let host = match kind {
        ContainerEngine::Docker => docker_host()?,
        ContainerEngine::Podman => podman_host(),
        ContainerEngine::Client(program) => host_of_client(program).await?,
    };
    let scheme = host.split(':').next().unwrap_or_default();
    host.strip_prefix("unix://").map(Into::into).ok_or_else(|| {
        format!(
            "{kind} is reached by `{scheme}`, but it must share this machine's files; use a unix:// socket"
        )
    })
}

/// From `DOCKER_HOST`, or else the active context.
fn docker_host() -> Result<String, String> {
    bollard::context::resolve_host(&format!("unix://{USUAL_SOCKET}")).map_err(|it| it.to_string())
}

/// Only the client knows, as it may be a wrapper that picks a context of its own.
async fn host_of_client(program: &str) -> Result<String, String> {
    let is_podman = program.rsplit('/').next().is_some_and(|name| name.contains("podman"));
    let question: &[_] = if is_podman {
        &["info", "--format", "{{.Host.RemoteSocket.Path}}"]
    } else {
        &["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]
    };
    let answer = Command::new(program).args(question).stdin(Stdio::null()).kill_on_drop(true).output().await;
    let answer = answer.map_err(|error| format!("cannot run the `engine` {program}: {error}"))?;
    let [host, said] =
        [&answer.stdout, &answer.stderr].map(|it| String::from_utf8_lossy(it).trim().to_owned());
    match host {
        path if answer.status.success() && path.starts_with('/') => Ok(format!("unix://{path}")),
        host if answer.status.success() && host.contains("://") => Ok(host),
        _ => Err(format!(
            "the `engine` {program} names no socket with Docker's API when asked `{}`: {}",
            question.join(" "),
            said.lines().next().unwrap_or("it gave no reason")
        )),
    }
}

fn podman_host() -> String {
    let given = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let dir = match geteuid().as_raw() {
        0 => "/run".into(),
        user => given("XDG_RUNTIME_DIR").unwrap_or_else(|| format!("/run/user/{user}")),
    };
    given("CONTAINER_HOST").unwrap_or_else(|| format!("unix://{dir}/podman/podman.sock"))
}

/// Where either engine may listen. Each is a way out of a container, whichever engine runs that.
pub(super) fn known_sockets() -> impl Iterator<Item = PathBuf> {
    let hosts = docker_host().into_iter().chain([podman_host()]);
    let found = hosts.filter_map(|host| host.strip_prefix("unix://").map(PathBuf::from));
    found.chain([USUAL_SOCKET.into()]).flat_map(std::fs::canonicalize)
}

/// The engine's own words, or the innermost cause.
pub(super) fn cause(error: &Error) -> String {
    match error {
        Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
            message.trim().into()
        }
        Error::SocketNotFoundError(_) => "there is no such socket".into(),
        _ => {
            let causes = std::iter::successors(Some(error as &dyn std::error::Error), |it| it.source());
            causes.last().map(ToString::to_string).unwrap_or_default()
        }
    }
}

pub(super) fn has_status(error: &Error, status: u16) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code, .. } if *status_code == status)
}
