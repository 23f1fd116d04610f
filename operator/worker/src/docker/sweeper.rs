//! Tidies up after a container, in whose directories other users may have written.

use std::fs;
use std::path::{Path, PathBuf};
use std::pin::pin;

use bollard::Docker;
use bollard::errors::Error;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::CreateContainerOptions;
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::engine::cause;
use super::remains::{PATIENCE, remove};
use super::set_id::Exposure;

/// The engine may still be creating the sweeper of a worker that was killed.
const TRIES: usize = 3;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Sweeper {
    /// Holds the runtime directory and nothing else.
    pub(super) dir: PathBuf,
    /// Runs [`empty_directory`] there as root.
    pub(super) container: ContainerCreateBody,
    /// With the container that disarms it as root.
    #[serde(default)]
    pub(super) exposure: Option<(Exposure, Box<ContainerCreateBody>)>,
    pub(super) platform: String,
}

impl Sweeper {
    /// Does what this user can about set-id files. False if the rest takes a container.
    pub(super) async fn disarm(&mut self) -> bool {
        if let Some((exposure, _)) = self.exposure.clone()
            && spawn_blocking(move || exposure.disarm()).await.unwrap_or(false)
        {
            self.exposure = None;
        }
        self.exposure.is_none()
    }

    /// It takes the name of the container that has gone, so that one record stands for both.
    pub(super) async fn sweep(&mut self, docker: &Docker, name: &str) {
        self.disarm().await;
        if let Some((_, container)) = &self.exposure {
            for _ in 0..TRIES {
                if self.run(docker, name, container, "cannot look for a container's set-id files").await {
                    break;
                }
            }
        }
        for _ in 0..TRIES {
            let dir = self.dir.clone();
            _ = spawn_blocking(move || fs::remove_dir_all(dir)).await;
            if !self.dir.exists() {
                return;
            }
            self.run(docker, name, &self.container, "cannot remove a container's files").await;
        }
    }

    /// Whether it has run.
    async fn run(
        &self,
        docker: &Docker,
        name: &str,
        container: &ContainerCreateBody,
        otherwise: &str,
    ) -> bool {
        let ran = Box::pin(self.try_run(docker, name, container)).await;
        _ = remove(docker, name).await;
        ran.inspect_err(|error| tracing::warn!(name, error = cause(error), "{otherwise}")).is_ok()
    }

    async fn try_run(
        &self,
        docker: &Docker,
        name: &str,
        container: &ContainerCreateBody,
    ) -> Result<(), Error> {
        let options = CreateContainerOptions { name: Some(name.into()), platform: self.platform.clone() };
        docker.create_container(Some(options), container.clone()).await?;
        docker.start_container(name, None).await?;
        // It may be gone already.
        let waited = tokio::time::timeout(PATIENCE, pin!(docker.wait_container(name, None)).next()).await;
        waited.map(drop).map_err(|_| Error::RequestTimeoutError)
    }
}

/// Removes what it can of all that is in `dir`, and follows no link there.
pub fn empty_directory(dir: &Path) {
    for path in fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()) {
        _ = fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path));
    }
}
