//! What a Pod's status means for its worker.

use agentflow_controllers::News;
use kube::api::DynamicObject;
use serde_json::Value;

/// The reasons for which every container waits at first.
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];
/// Why every Pod with a new claim waits at first. Telling it would stall the run, and a sync tool would give up.
const BINDING: &str = "unbound immediate PersistentVolumeClaims";

pub(super) fn of(name: &str, pod: &DynamicObject) -> News {
    let status = &pod.data["status"];
    let list = |field: &str| status[field].as_array().into_iter().flatten();
    let containers = || list("initContainerStatuses").chain(list("containerStatuses"));
    let disrupted = list("conditions").find(|it| it["type"] == "DisruptionTarget" && it["status"] == "True");

    // An injected sidecar keeps a Pod running after its worker.
    let has_left =
        list("containerStatuses").any(|it| it["name"] == "worker" && it["state"].get("terminated").is_some());
    if has_left || matches!(status["phase"].as_str(), Some("Succeeded" | "Failed")) {
        // A sidecar is stopped after the worker, and an init container that fails is the last to have started.
        let failed = containers()
            .filter(|it| !has_left || it["name"] == "worker")
            .map(|it| &it["state"]["terminated"])
            .rfind(|end| end["exitCode"].as_i64().is_some_and(|code| code != 0));
        let ended =
            failed.map(|end| match end["message"].as_str().and_then(|text| text.trim().lines().last()) {
                Some(last_words) => last_words.trim_start_matches("error: ").into(),
                None => {
                    format!("{}, exit status {}", end["reason"].as_str().unwrap_or_default(), end["exitCode"])
                }
            });
        return News::Gone(match disrupted.and_then(explain).or_else(|| explain(status)) {
            None if pod.metadata.deletion_timestamp.is_some() => format!("the Pod {name} was deleted"),
            cause => format!(
                "the Pod {name} ended: {}",
                cause.or(ended).unwrap_or_else(|| "its worker left".into())
            ),
        });
    }
    let unscheduled = list("conditions").find(|it| it["type"] == "PodScheduled" && it["status"] == "False");
    let unscheduled =
        unscheduled.filter(|it| !it["message"].as_str().is_some_and(|why| why.contains(BINDING)));
    let stuck = containers().find_map(|container| {
        container["state"]
            .get("waiting")
            .filter(|it| it["reason"].as_str().is_some_and(|why| !STARTING.contains(&why)))
    });
    News::Waiting(
        unscheduled.or(stuck).and_then(explain).map(|cause| format!("the Pod {name} cannot start: {cause}")),
    )
}

/// What a Pod that was asked a question has come to, once it has ended or cannot start.
pub(super) fn answer(name: &str, pod: &DynamicObject) -> Option<Result<String, String>> {
    let end = end_of_worker(pod);
    match (end.filter(|end| end["exitCode"] == 0).and_then(|end| end["message"].as_str()), of(name, pod)) {
        (Some(answer), _) => Some(Ok(answer.into())),
        (None, News::Gone(cause)) => Some(Err(cause)),
        (None, News::Waiting(_)) => None,
    }
}

/// For a worker's Pod that has ended: whether its keeper has left no machine, and what it has said of them.
pub(super) fn of_machines(pod: &DynamicObject) -> Option<(bool, Option<String>)> {
    let end = end_of_worker(pod).unwrap_or(&Value::Null);
    let report = end["message"].as_str().and_then(|it| it.strip_prefix(crate::pod::MACHINES_REPORT));
    matches!(of("", pod), News::Gone(_)).then(|| (end["exitCode"] == 0, report.map(Into::into)))
}

fn end_of_worker(pod: &DynamicObject) -> Option<&Value> {
    let mut containers = pod.data["status"]["containerStatuses"].as_array().into_iter().flatten();
    containers.find(|it| it["name"] == "worker").map(|it| &it["state"]["terminated"])
}

fn explain(what: &Value) -> Option<String> {
    let parts: Vec<_> = ["reason", "message"].iter().filter_map(|field| what[field].as_str()).collect();
    (!parts.is_empty()).then(|| parts.join(": "))
}
