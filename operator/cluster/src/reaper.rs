//! Removes the containers of worker Pods that are gone. The chart runs one on each machine with an engine.
//!
//! A container ends by itself when its worker does, unless it is frozen or was never started.

use std::time::Duration;

use anyhow::{Result, anyhow};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use tokio::signal::unix::{SignalKind, signal};

const PAUSE: Duration = Duration::from_secs(3);

/// Runs until `SIGTERM`, or until the engine cannot be reached: a restarted one has a new socket to be mounted.
pub async fn run_reaper() -> Result<()> {
    let mut terminated = signal(SignalKind::terminate())?;
    let client = crate::api::connect().await?;
    loop {
        agentflow_worker::remove_orphans(async |label| is_gone(&client, label).await)
            .await
            .map_err(|why| anyhow!(why))?;
        if tokio::time::timeout(PAUSE, terminated.recv()).await.is_ok() {
            return Ok(());
        }
    }
}

/// False while that is not known, as when the API server is away or the namespace is another release's.
async fn is_gone(client: &kube::Client, label: &str) -> bool {
    let [namespace, name, uid] = label.split('/').collect::<Vec<_>>()[..] else { return false };
    let lives = |pod: Pod| {
        let phase = pod.status.and_then(|status| status.phase);
        pod.metadata.uid.as_deref() == Some(uid) && !matches!(phase.as_deref(), Some("Succeeded" | "Failed"))
    };
    Api::<Pod>::namespaced(client.clone(), namespace)
        .get_opt(name)
        .await
        .is_ok_and(|pod| !pod.is_some_and(lives))
}
