//! What hub and controllers take from the machine that they run on: its clock, threads, disk and network.
//!
//! A simulation replaces all of that for its own thread. It cannot seed tokio, so each `select!` above this is `biased`.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use agentflow_gateway::{Failure, Upstream};
use bytes::Bytes;
use futures::future::BoxFuture;
use jiff::Timestamp;
use reqwest::Response;

/// What stands in for the machine.
pub trait Simulated: Send + Sync {
    /// The time of day.
    fn now(&self) -> Timestamp;

    /// Returns when the calling task may go on.
    fn turn(self: Arc<Self>) -> BoxFuture<'static, ()>;

    /// Comes before each line that is appended.
    fn before_write(&self) -> io::Result<()>;

    /// Makes `file` durable, which is at `path` or about to be moved there.
    fn sync(&self, file: &File, path: &Path) -> io::Result<()>;

    /// A provider's answer to a metered call.
    fn call(
        self: Arc<Self>,
        upstream: &Upstream,
        body: Bytes,
    ) -> BoxFuture<'static, Result<Response, Failure>>;
}

thread_local!(static SIMULATED: RefCell<Option<Arc<dyn Simulated>>> = const { RefCell::new(None) });

/// Replaces the machine for this thread or, with `None`, puts it back.
pub fn simulate(machine: Option<Arc<dyn Simulated>>) {
    SIMULATED.set(machine);
}

pub(crate) fn simulated() -> Option<Arc<dyn Simulated>> {
    SIMULATED.try_with(|machine| machine.borrow().clone()).ok().flatten()
}

/// The time of day.
pub fn now() -> Timestamp {
    simulated().map_or_else(Timestamp::now, |machine| machine.now())
}

/// Runs blocking work off the runtime's threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    if let Some(machine) = simulated() {
        machine.turn().await;
        return work();
    }
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and drops this task next.
        Err(_) => std::future::pending().await,
    }
}

/// The same for work that waits for nothing but the disk. A thousand objects at once then take only a few threads.
pub async fn briefly<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static THREADS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(16);
    let _thread = if simulated().is_none() { THREADS.acquire().await.ok() } else { None };
    blocking(work).await
}

/// For tasks that a `watch` wakes together, which it does in any order.
pub(crate) async fn turn() {
    if let Some(machine) = simulated() {
        machine.turn().await;
    }
}

pub(crate) fn before_write() -> io::Result<()> {
    simulated().map_or(Ok(()), |machine| machine.before_write())
}

/// Makes a file durable, `how` the real machine does it.
pub(crate) fn sync(file: &File, path: &Path, how: fn(&File) -> io::Result<()>) -> io::Result<()> {
    simulated().map_or_else(|| how(file), |machine| machine.sync(file, path))
}
