//! Builds an image here, for another machine to run.

use std::path::Path;
use std::process::Stdio;

use agentflow_aws::Repository;
use agentflow_crds::ContainerEngine;
use agentflow_link::Stream;
use bollard::auth::DockerCredentials;
use bollard::query_parameters::{PushImageOptions, RemoveImageOptions};
use futures::TryStreamExt;
use tokio::process::Command;

use super::engine::{Engine, cause};
use crate::report::Transcript;

const TAG: &str = "built";

/// Builds `file` from its own directory, pushes that, and returns the image's name. The error is a message for people.
pub(crate) async fn publish(file: &Path, to: Repository, transcript: &Transcript) -> Result<String, String> {
    let (docker, name) =
        (&Engine::shared(ContainerEngine::Docker).await?.docker, format!("{}:{TAG}", to.address));
    let file = file.canonicalize().map_err(|error| format!("cannot build {}: {error}", file.display()))?;
    // Only the client knows `.dockerignore` and the newer syntax.
    let mut client = Command::new("docker");
    client.args(["build", "--tag", &name, "--file"]).arg(&file).arg(file.parent().unwrap_or(&file));
    let built = client.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let built = built.map_err(|error| format!("cannot run `docker`: {error}"))?;
    transcript.keep(Stream::Stderr, &[built.stdout, built.stderr].concat()).map_err(|it| it.message)?;
    if !built.status.success() {
        return Err(format!("cannot build {}; the node's log has the cause", file.display()));
    }
    let login =
        DockerCredentials { username: Some(to.username), password: Some(to.password), ..Default::default() };
    let options = PushImageOptions { tag: Some(TAG.into()), ..Default::default() };
    let pushed =
        docker.push_image(&to.address, Some(options), Some(login)).try_for_each(async |_| Ok(())).await;
    // Its layers stay, for the next build.
    _ = docker
        .remove_image(&name, Some(RemoveImageOptions { noprune: true, ..Default::default() }), None)
        .await;
    pushed.map_err(|error| format!("cannot push {name}: {}", cause(&error)))?;
    Ok(name)
}
