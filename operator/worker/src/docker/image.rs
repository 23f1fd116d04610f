//! Pulls an image when that is needed, and shows the progress on the node's stderr.

use std::collections::HashMap;

use agentflow_crds::{DockerOptions, Pull};
use agentflow_link::Stream;
use bollard::Docker;
use bollard::models::{CreateImageInfo, ImageInspect};
use bollard::query_parameters::{CreateImageOptions, InspectImageOptions};
use futures::TryStreamExt;
use serde_json::json;

use super::engine::{cause, has_status};
use super::registry;
use crate::report::Transcript;

/// The image of a target that names none.
pub const DEFAULT: &str = "agentflow-agents:latest";

/// The error is a message for people.
pub(super) async fn ensure(
    docker: &Docker,
    name: &str,
    options: &DockerOptions,
    transcript: &Transcript,
) -> Result<ImageInspect, String> {
    let platform = options.platform.as_deref();
    if options.pull != Pull::Always {
        match inspect(docker, name, platform)
            .await?
            .filter(|image| platform.is_none_or(|it| is_for(it, image)))
        {
            Some(image) => return Ok(image),
            // Whoever took that name on Docker Hub is not to be run.
            None if name == DEFAULT => {
                return Err(format!(
                    "the image `{name}` is missing; build it with `docker build --target all-agents -t {name} .` \
                     in AgentFlow's source, or set `target.image`"
                ));
            }
            None if options.pull == Pull::Never => {
                return Err(format!("the image `{name}` is missing, and `--pull` is `never`"));
            }
            None => {}
        }
    }
    pull(docker, name, platform, transcript).await.map_err(|why| format!("cannot pull `{name}`: {why}"))?;
    inspect(docker, name, platform)
        .await?
        .ok_or_else(|| format!("the image `{name}` was removed as it was pulled"))
}

/// An engine that keeps several platforms under one name shows its own, unless it is asked for another.
async fn inspect(
    docker: &Docker,
    name: &str,
    platform: Option<&str>,
) -> Result<Option<ImageInspect>, String> {
    let platform = platform.map(parts).filter(|[_, architecture, _]| !architecture.is_empty()).map(
        |[os, architecture, variant]| {
            json!({"os": os, "architecture": architecture, "variant": variant}).to_string()
        },
    );
    match docker.inspect_image(name, Some(InspectImageOptions { platform, manifests: false })).await {
        Err(error) if has_status(&error, 404) => Ok(None),
        image => image.map(Some).map_err(|error| format!("cannot use the image `{name}`: {}", cause(&error))),
    }
}

/// The system, architecture and variant, by the names that images have. What is left open is empty.
fn parts(platform: &str) -> [String; 3] {
    let platform = platform.to_lowercase();
    let mut words = platform.split('/').peekable();
    let os = words.next_if(|first| platform.contains('/') || *first == "linux").unwrap_or("linux");
    let (architecture, variant) = match (words.next().unwrap_or_default(), words.next().unwrap_or_default()) {
        ("amd64" | "x86_64" | "x86-64", "" | "v1") => ("amd64", ""),
        ("arm64" | "aarch64", "" | "8" | "v8") => ("arm64", ""),
        ("i386", _) => ("386", ""),
        other => other,
    };
    [os, architecture, variant].map(Into::into)
}

fn is_for(platform: &str, image: &ImageInspect) -> bool {
    let own = [&image.os, &image.architecture, &image.variant];
    parts(platform).iter().zip(own).all(|(part, own)| part.is_empty() || own.as_ref() == Some(part))
}

async fn pull(
    docker: &Docker,
    name: &str,
    platform: Option<&str>,
    transcript: &Transcript,
) -> Result<(), String> {
    // Without a tag, the engine would pull them all.
    let has_tag = name.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
    let options = CreateImageOptions {
        from_image: Some(name.into()),
        tag: (!has_tag).then(|| "latest".into()),
        platform: platform.unwrap_or_default().into(),
        ..Default::default()
    };
    let mut news = docker.create_image(Some(options), None, registry::credentials(name).await?);
    let mut shown = HashMap::new();
    while let Some(item) = news.try_next().await.map_err(|error| cause(&error))? {
        let line = progress(&item);
        if shown.insert(item.id, line.clone()).as_ref() != Some(&line) {
            transcript.keep(Stream::Stderr, line.as_bytes()).map_err(|failure| failure.message)?;
        }
    }
    Ok(())
}

/// In steps of a tenth.
fn progress(item: &CreateImageInfo) -> String {
    let tenths =
        item.progress_detail.as_ref().and_then(|it| it.current?.saturating_mul(10).checked_div(it.total?));
    let layer = item.id.as_ref().map(|id| format!("{id}: ")).unwrap_or_default();
    let share = tenths.filter(|it| *it > 0).map(|it| format!(" {it}0%")).unwrap_or_default();
    format!("{layer}{}{share}\n", item.status.as_deref().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_platform_is_known_by_any_of_its_names() {
        let image: ImageInspect =
            serde_json::from_value(json!({"Os": "linux", "Architecture": "arm64"})).unwrap();
        for platform in ["linux", "arm64", "linux/arm64", "linux/arm64/v8", "Linux/aarch64"] {
            assert!(is_for(platform, &image), "{platform}");
        }
        for platform in ["x86_64", "windows/arm64", "linux/arm/v7", "linux/arm64/v9"] {
            assert!(!is_for(platform, &image), "{platform}");
        }
    }
}
