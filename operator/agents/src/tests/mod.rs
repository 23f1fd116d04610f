//! Launches and reports. `tests/e2e/agents.rs` drives the real programs.

mod launches;
mod members;
mod scripts;
mod streams;

use std::path::Path;

use agentflow_crds::{Dialect, Task};
use agentflow_link::Access;
use serde_json::{Value, json};

use crate::{Context, Error, Fleet, Gateway, Launch, launch};

fn task(fields: &Value) -> Task {
    let mut task = json!({
        "tools": "read_only", "capture": "final", "repoInstructionsMode": "inherit", "env": {}, "envFrom": [],
        "extraArgs": [], "skills": [], "mcps": [], "successCriteria": [], "timeoutSeconds": 1, "retries": 0,
        "retryBackoffSeconds": 1, "retryBackoffMaxSeconds": 1, "retryBackoffStrategy": "linear",
        "onFailureRestart": [], "target": {},
    });
    task.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_value(task).unwrap()
}

/// Launches a node with `fields`. It has a gateway if its `auth` is `api_key`, and is trusted unless they say not.
fn launch_node(fields: &Value, prompt_file: &Path) -> Result<Launch, Error> {
    let task = task(fields);
    let access = Access { dialect: Dialect::Chat, context_window: Some(77_777), output_limit: 4444 };
    let gateway = Gateway { origin: "http://127.0.0.1:1", token: "secret-token", access: &access };
    let member = serde_json::from_value(fields["member"].clone()).ok();
    let (url, authorization) = ("http://127.0.0.1:1/mcp", "Bearer secret-token");
    launch(&Context {
        task: &task,
        gateway: (fields["auth"] == "api_key").then_some(gateway),
        fleet: member.as_ref().map(|member| Fleet { member, url, authorization }),
        session: None,
        trusted: fields["trusted"] != false,
        confined: false,
        env: &|name| task.env.get(name).cloned(),
        declared: &task.env.keys().map(String::as_str).collect::<Vec<_>>(),
        dir: prompt_file.parent().unwrap(),
        runtime_dir: Path::new("/runtime"),
        prompt_file,
    })
}
