//! Reconcilers for Pipelines, Units and Agentiflows, over any store and any kind of worker.

mod admission;
mod aftermath;
mod clock;
mod controller;
mod creation;
mod dispatch;
mod drive;
mod findings;
mod history;
mod launcher;
mod lifetime;
mod machines;
mod posting;
mod reconcile;
mod references;
mod reviewed;
mod status;
mod store;
#[cfg(test)]
mod tests;
mod triggered;
mod unattended;
mod units;
mod workflows;

pub use admission::{budgets_within, forbidden_providers, graph_of, in_parts, sample_launch};
pub use controller::Controller;
pub use launcher::{Launcher, News, Order, Workspaces};
pub use posting::{Outboxes, forbidden_recipients};
pub use status::unreadable;
pub use store::{Change, Store};
pub use units::Units;
pub use workflows::Piece;

/// Runs blocking work off the runtime's threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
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
    let _thread = THREADS.acquire().await;
    blocking(work).await
}
