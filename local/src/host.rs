//! The one process that writes a store. Commands start it when they need it, and it leaves when it is idle.

use std::fs::{self, File, TryLockError};
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use agentflow_controllers::{Controller, Outboxes, blocking};
use agentflow_crds::Control;
use agentflow_hub::durable::{self, At};
use agentflow_hub::{Commons, Runs, Switchboard};
use agentflow_triggers::Door;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde::{Deserialize, Serialize};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::api::Api;
use crate::launcher::ProcessLauncher;
use crate::store::FileStore;
use crate::{Home, socket};

const IDLE_LIFE: Duration = Duration::from_mins(2);
const LOOK_AROUND: Duration = Duration::from_secs(2);
/// On the way down, how long clients get to read the end of their runs.
const FAREWELL: Duration = Duration::from_millis(500);
/// Runs that have not stopped by then are left to the next host.
const STOP_PATIENCE: Duration = Duration::from_secs(20);

/// A running host.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HostInfo {
    /// Its process id.
    pub pid: u32,
    /// Where it speaks HTTP.
    pub url: String,
    /// Its release.
    pub version: String,
    /// How many objects it is working on.
    pub active_runs: usize,
}

/// Serves `home`, unless another host does. Closing stdout tells the starter that it may connect.
pub async fn run_host(home: Home) -> anyhow::Result<()> {
    _ = rustix::process::setsid();
    stop_ignoring_signals();
    close_fds::set_fds_cloexec(3, &[]);
    agentflow_worker::raise_file_limit();
    let lock = durable::private().create(true).append(true).open(home.host_lock()).at(&home.host_lock())?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(()),
        locked => locked.at(&home.host_lock())?,
    }
    // Held until the process is gone, which is what `down` waits for.
    std::mem::forget(lock);
    let runs = Arc::new(Runs::in_store(home.path())?);
    durable::remove_unfinished(home.path());
    let switchboard = Switchboard::new(Commons::in_store(home.path(), &runs, home.limits()?)?);
    let store = FileStore::open(home.clone())?;
    let (links, clients) = (socket::listen(&home.link_socket())?, socket::listen(&home.api_socket())?);
    rustix::stdio::dup2_stdout(File::open("/dev/null")?)?;

    let url = format!("unix://{}", home.api_socket().display());
    let info =
        HostInfo { pid: std::process::id(), url, version: env!("CARGO_PKG_VERSION").into(), active_runs: 0 };
    let api = Api {
        store: store.clone(),
        runs: runs.clone(),
        home: home.clone(),
        switchboard: switchboard.clone(),
        info,
        down: Arc::new(Notify::new()),
    };
    let launcher = ProcessLauncher { home: home.clone(), store: store.clone() };
    let door = Door::default();
    let controller = Controller {
        door: door.clone(),
        store: Arc::new(store),
        launcher,
        runs,
        switchboard: switchboard.clone(),
        outboxes: Outboxes::default(),
    };
    tokio::select! {
        () = controller.run() => anyhow::bail!("the controller has stopped"),
        () = answer_workers(links, switchboard) => Ok(()),
        () = crate::webhooks::serve(door.clone(), &home) => Ok(()),
        ended = answer_clients(clients, api, &home, &door) => Ok(ended?),
    }
}

/// `nohup` or `&` around the command that started the host would otherwise reach every later run's nodes.
#[expect(unsafe_code, reason = "there is no safe way to restore a signal's default")]
fn stop_ignoring_signals() {
    for signal in [
        libc::SIGHUP,
        libc::SIGINT,
        libc::SIGQUIT,
        libc::SIGTERM,
        libc::SIGCHLD,
        libc::SIGUSR1,
        libc::SIGUSR2,
    ] {
        // SAFETY: the default action runs no code of ours, and no handler has been installed yet.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

async fn accept(listener: &UnixListener) -> UnixStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(LOOK_AROUND).await;
            }
        }
    }
}

async fn answer_workers(listener: UnixListener, switchboard: Switchboard) {
    loop {
        // Only the user can reach the socket.
        let call = switchboard.clone().answer(accept(&listener).await, |_| true);
        tokio::spawn(async {
            call.await.inspect_err(|error| tracing::debug!(%error, "lost a worker's link"))
        });
    }
}

async fn answer_clients(listener: UnixListener, api: Api, home: &Home, door: &Door) -> io::Result<()> {
    let (store, down) = (api.store.clone(), api.down.clone());
    let service = TowerToHyperService::new(api.routes());
    let mut connections = JoinSet::new();
    let mut stopped = pin!(async {
        down.notified().await;
        door.close();
        timeout(STOP_PATIENCE, stop_everything(&store)).await
    });
    let (mut last_needed, mut ticks) = (Instant::now(), tokio::time::interval(LOOK_AROUND));
    loop {
        tokio::select! {
            stream = accept(&listener) => {
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
            Some(_) = connections.join_next() => last_needed = Instant::now(),
            _ = &mut stopped => break,
            _ = ticks.tick() => {
                if !home.api_socket().exists() {
                    // The store was deleted. Its workers notice that too, and the path may be another host's by now.
                    return Ok(());
                } else if !connections.is_empty() || store.entries().iter().any(|entry| entry.needs_host()) {
                    last_needed = Instant::now();
                } else if last_needed.elapsed() > IDLE_LIFE {
                    break;
                }
            }
        }
    }
    drop(listener);
    fs::remove_file(home.api_socket()).at(&home.api_socket())?;
    _ = timeout(FAREWELL, connections.join_all()).await;
    store.close();
    Ok(())
}

/// Stops each run, and each that was queued behind it.
async fn stop_everything(store: &FileStore) {
    while let busy @ [_, ..] =
        &store.entries().into_iter().filter(|entry| entry.is_busy()).collect::<Vec<_>>()[..]
    {
        for entry in busy {
            let (store, key) = (store.clone(), entry.object().key());
            let control = Control::cancelling(key.kind);
            let status = entry.standing.borrow().status.clone();
            // A new value for each run and each retry, once its controller has taken it up.
            let at_rest = status.is_at_rest();
            let run = status.run.or_else(|| status.trigger.map(|it| format!("{:?}", it.last_tick)));
            let value = run.zip(status.request).map(|(run, request)| format!("down {run} {request}"));
            let asked = entry
                .object()
                .meta()
                .annotations
                .as_ref()
                .and_then(|all| all.get(control.annotation()).cloned());
            if let Some(value) = value.filter(|value| asked.as_ref() != Some(value) && !at_rest) {
                _ = blocking(move || store.steer(&key, control, &value, None)).await;
            }
        }
        sleep(Duration::from_millis(20)).await;
    }
}
