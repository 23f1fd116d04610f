//! The command line's side of the host, which it starts when there is none.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::process::Stdio;
use std::time::{Duration, Instant};

use agentflow_console::streaming::{body_of, json_lines, persist};
use agentflow_console::{Applied, Backend, Chunks, Feed, Reading, Seen, Selector, Standing};
use agentflow_controllers::blocking;
use agentflow_crds::{Control, Key, Resource};
use agentflow_hub::durable::{self, At};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http_body_util::Full;
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;

use crate::api::{self, Call};
use crate::caller::Caller;
use crate::{Home, HostInfo, socket};

/// The variable that chooses between logs as `text` and as `json`.
pub const LOG_FORMAT: &str = "AGENTFLOW_LOG_FORMAT";
const START_PATIENCE: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(5);
const MAX_LOG_BYTES: u64 = 10 << 20;

/// Local mode, as a [`Backend`].
#[derive(Debug)]
pub struct Client {
    home: Home,
}

impl Client {
    /// The client of one store.
    pub fn new(home: Home) -> Self {
        Self { home }
    }

    /// The host, if there is one. One that crashed is started again.
    pub async fn host(&self) -> io::Result<Option<HostInfo>> {
        if self.home.api_socket().exists() {
            self.call(&Call::Info).await?.try_next().await
        } else {
            Ok(None)
        }
    }

    /// Cancels every run and ends the host. Returns whether there was one.
    pub async fn down(&self) -> io::Result<bool> {
        let mut found = false;
        // A host that is killed on its way down is started again, to finish the job.
        while self.home.api_socket().exists() {
            found = true;
            self.perform(&Call::Down).await?;
            let path = self.home.host_lock();
            blocking(move || File::open(&path).and_then(|lock| lock.lock_shared()).at(&path)).await?;
        }
        Ok(found)
    }

    /// Replaces the store's limits.
    pub async fn set_limits(&self, limits: agentflow_crds::Limits) -> io::Result<()> {
        self.perform(&Call::Limit(limits)).await
    }

    /// The text of a scrape.
    pub async fn metrics(&self) -> io::Result<Chunks> {
        self.request(Method::GET, agentflow_console::METRICS_PATH, Bytes::new()).await
    }

    async fn perform(&self, call: &Call) -> io::Result<()> {
        self.call::<()>(call).await?.try_collect().await
    }

    async fn call<T: DeserializeOwned + Send + 'static>(&self, call: &Call) -> io::Result<Feed<T>> {
        self.request(Method::POST, api::PATH, serde_json::to_vec(call)?.into()).await.map(json_lines)
    }

    /// Every request may be repeated, so one that got no answer is sent again.
    async fn request(&self, method: Method, uri: &str, body: Bytes) -> io::Result<Chunks> {
        let deadline = Instant::now() + START_PATIENCE;
        loop {
            let request = Request::builder().method(&method).uri(uri).header("host", "localhost");
            let request = request.body(Full::new(body.clone())).map_err(io::Error::other)?;
            let stream = self.connect(deadline).await?;
            let answer = async {
                let (mut sender, connection) =
                    hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
                tokio::spawn(connection);
                sender.send_request(request).await
            };
            match answer.await {
                Ok(response) => {
                    // Only a host that crashed is brought back by a command that it cut off.
                    let socket = self.home.api_socket();
                    let explain = move |error| {
                        if socket.exists() { error } else { io::Error::other("the host has stopped") }
                    };
                    return Ok(body_of(response).await?.map_err(explain).boxed());
                }
                Err(error) if Instant::now() > deadline => {
                    return Err(io::Error::other(error)).at(&self.home.api_socket());
                }
                Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
    }

    async fn connect(&self, deadline: Instant) -> io::Result<UnixStream> {
        let (path, mut pause) = (self.home.api_socket(), Duration::ZERO);
        loop {
            match socket::connect(&path).await {
                Ok(stream) => return Ok(stream),
                Err(error) if error.kind() == ErrorKind::PermissionDenied || Instant::now() > deadline => {
                    return Err(error).at(&path);
                }
                Err(_) => {
                    std::thread::sleep(pause);
                    self.start_host()?;
                    pause = RETRY_PAUSE.max(pause * 2).min(Duration::from_millis(500));
                }
            }
        }
    }

    /// Returns when the new host listens, or has found another in its place.
    fn start_host(&self) -> io::Result<()> {
        durable::create_dir(&self.home.host())?;
        let path = self.home.host_log();
        let log = durable::private().create(true).append(true).open(&path).at(&path)?;
        if log.metadata()?.len() > MAX_LOG_BYTES {
            log.set_len(0)?;
        }
        let mut command = tokio::process::Command::from(crate::own_program());
        // It serves later callers too, so it keeps nothing of this one but the log's format.
        command.args(["local", "host"]).arg(self.home.path()).env_clear().current_dir("/");
        command.envs(std::env::var_os(LOG_FORMAT).map(|format| (LOG_FORMAT, format)));
        // Its threads take turns, and each would otherwise keep what it has freed from the others.
        command.env("MALLOC_ARENA_MAX", "1");
        let (mut complaints, stdout) = io::pipe()?;
        command.stdin(Stdio::null()).stdout(stdout).stderr(log).spawn()?;
        drop(command);
        let mut complaint = String::new();
        complaints.read_to_string(&mut complaint)?;
        if complaint.is_empty() {
            Ok(())
        } else {
            Err(io::Error::other(format!("cannot open the store: {}", complaint.trim())))
        }
    }
}

impl Backend for Client {
    async fn apply(&self, objects: Vec<Resource>) -> io::Result<Vec<Applied>> {
        self.call::<Applied>(&Call::Apply(objects, Caller::of_this_process())).await?.try_collect().await
    }

    async fn list(&self, selector: &Selector) -> io::Result<Feed<Seen>> {
        self.call(&Call::List(selector.clone())).await
    }

    async fn standings(&self, key: &Key) -> io::Result<Feed<Standing>> {
        self.call(&Call::Standings(key.clone())).await
    }

    async fn steer(&self, key: &Key, control: Control, value: &str) -> io::Result<()> {
        self.perform(&Call::Steer(key.clone(), control, value.into(), Caller::of_this_process())).await
    }

    async fn annotate(&self, key: &Key, name: &str, value: Option<&str>) -> io::Result<()> {
        self.perform(&Call::Annotate(key.clone(), name.into(), value.map(String::from))).await
    }

    async fn delete(&self, key: &Key) -> io::Result<()> {
        persist(async || self.perform(&Call::Delete(key.clone())).await).await
    }

    async fn read(&self, _: &Key, run: &str, reading: &Reading) -> io::Result<Chunks> {
        self.request(Method::GET, &reading.uri(run), Bytes::new()).await
    }

    async fn spend(&self, namespace: &str, query: agentflow_console::SpendQuery) -> io::Result<Chunks> {
        self.request(Method::GET, &query.uri(namespace), Bytes::new()).await
    }
}
