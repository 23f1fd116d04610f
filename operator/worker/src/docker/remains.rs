//! Sees to it that no container outlives its attempt.
//!
//! A guest ends with its stream, and the engine then removes its container. That leaves one that was never
//! started, or has been frozen; so each is recorded in a file, for whoever outlives the worker.

use std::fs;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;
use bollard::query_parameters::{EventsOptions, RemoveContainerOptions, WaitContainerOptions};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::engine::{cause, connect, has_status};
use super::sweeper::Sweeper;
use crate::attempt::Attempt;
use crate::local;

/// Ends the name of a record while the engine may still be creating its container.
const UNSURE: &str = "creating";
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

/// A file that has a container's name.
pub(super) struct Record {
    path: PathBuf,
    content: Content,
}

#[derive(Serialize, Deserialize)]
struct Content {
    socket: PathBuf,
    sweeper: Sweeper,
}

fn records(scratch: &Path, worker: &str) -> PathBuf {
    scratch.join(format!("{worker}.containers"))
}

impl Record {
    pub(super) fn before_creating(
        attempt: &Attempt,
        name: &str,
        socket: &Path,
        sweeper: Sweeper,
    ) -> Result<Self, String> {
        let path = records(&attempt.scratch, &attempt.worker).join(name).with_extension(UNSURE);
        let content = Content { socket: socket.into(), sweeper };
        let write = || local::write_private(&path, &serde_json::to_vec(&content)?);
        write().map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        Ok(Self { path, content })
    }

    /// `None` if another process has come first, or it was never written whole.
    fn read(path: PathBuf) -> Option<Self> {
        Some(Self { content: serde_json::from_slice(&fs::read(&path).ok()?).ok()?, path })
    }

    pub(super) fn created(&mut self) {
        let path = self.path.with_extension("");
        if fs::rename(&self.path, &path).is_ok() {
            self.path = path;
        }
    }

    /// For a container that has died. False if that takes its removal first.
    pub(super) async fn disarm(&mut self) -> bool {
        let was_exposed = self.content.sweeper.exposure.is_some();
        let is_disarmed = self.content.sweeper.disarm().await;
        if was_exposed && is_disarmed {
            // Or whoever finds the record would take the bits of later nodes' files too.
            _ = serde_json::to_vec(&self.content).map(|json| fs::write(&self.path, json));
        }
        is_disarmed
    }

    async fn removed(mut self, docker: &Docker) {
        let name = self.name();
        self.content.sweeper.sweep(docker, &name).await;
        _ = fs::remove_file(self.path);
    }

    /// If that fails the record stays, for a later try.
    pub(super) async fn remove(self, docker: &Docker) {
        if remove(docker, &self.name()).await.is_ok() {
            self.removed(docker).await;
        }
    }

    fn name(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into()
    }

    async fn settle(self) -> Result<(), String> {
        let docker = connect(&self.content.socket).await.map_err(|error| cause(&error))?;
        let mut tries = if self.path.extension().is_some() { 30 } else { 0 };
        while !remove(&docker, &self.name()).await.map_err(|error| cause(&error))? && tries > 0 {
            tries -= 1;
            sleep(Duration::from_millis(100)).await;
        }
        self.removed(&docker).await;
        Ok(())
    }
}

/// Removes what containers are left of a worker that has ended. It blocks.
pub fn remove_containers_of(worker: &str, scratch: &Path) {
    let dir = records(scratch, worker);
    // Two callers would remove each other's sweepers.
    let _alone = fs::File::open(&dir).inspect(|it| _ = it.lock());
    let files = fs::read_dir(dir).into_iter().flatten().flatten();
    let settling: Vec<_> = files.filter_map(|file| Record::read(file.path())).map(Record::settle).collect();
    if settling.is_empty() {
        return;
    }
    let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else { return };
    let settled =
        runtime.block_on(async { timeout(PATIENCE * 2, futures::future::join_all(settling)).await });
    for error in settled.into_iter().flatten().filter_map(Result::err) {
        tracing::warn!(worker, error, "cannot remove a container");
    }
}

/// Kills it, and waits until it is gone. False if there was none.
pub(super) async fn remove(docker: &Docker, name: &str) -> Result<bool, Error> {
    let options = RemoveContainerOptions { force: true, v: true, link: false };
    match docker.remove_container(name, Some(options)).await {
        Err(error) if has_status(&error, 404) => Ok(false),
        // The engine is at it already.
        Err(error) if has_status(&error, 409) => {
            let options = WaitContainerOptions { condition: "removed".into() };
            let mut removal = pin!(docker.wait_container(name, Some(options)));
            timeout(PATIENCE, removal.next()).await.map(|_| true).or(Err(error))
        }
        removed => removed.map(|()| true),
    }
}

/// How a container ended.
#[derive(Clone, Copy)]
pub(super) struct Death {
    pub(super) status: i32,
    pub(super) blow: Option<Blow>,
}

/// What the engine saw happen to a container's processes.
#[derive(Clone, Copy)]
pub(super) enum Blow {
    OutOfMemory,
    Signal,
}

/// Returns as soon as its last process has ended. `wait` answers only once its network is taken down.
pub(super) async fn death(docker: &Docker, name: String) -> Option<Death> {
    let filters = [("container".into(), vec![name])];
    // With the engine's recent past, in case it dies before this is heard.
    let options = EventsOptions { since: Some("1".into()), until: None, filters: Some(filters.into()) };
    let (mut events, mut blow) = (pin!(docker.events(Some(options))), None);
    loop {
        let event = events.next().await?.ok()?;
        match event.action.as_deref() {
            Some("oom") => blow = Some(Blow::OutOfMemory),
            Some("kill") => blow = Some(Blow::Signal),
            Some("die") => {
                return Some(Death { status: event.actor?.attributes?.get("exitCode")?.parse().ok()?, blow });
            }
            _ => {}
        }
    }
}
