//! Deleting leaves nothing behind, and never hangs.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use super::installation::{run_dir, without_operator};
use crate::conformance::pipeline;
use crate::conformance::posting::{commit, report_to};
use crate::github_server::{GitHub, TOKEN};
use crate::support::{Lab, eventually};

/// Starts a run with Units and a busy worker, and returns its directory.
fn start_busy(lab: &Lab, namespace: &str) -> PathBuf {
    let spec = json!({"nodes": [
        {"id": "done", "prompt": "true", "fanout": {"count": 30}},
        {"id": "busy", "prompt": "sleep 600", "dependsOn": ["done"]},
    ]});
    lab.write("busy.json", pipeline("test", spec).to_string());
    lab.verb(&format!("apply -f busy.json -n {namespace}"));
    eventually("the Units", || lab.list(&format!("units -n {namespace}")).len() == 31);
    let dir = run_dir(&lab.get(&format!("pipeline/test -n {namespace}"))["status"]);
    assert!(dir.exists());
    dir
}

#[track_caller]
fn await_nothing_left(lab: &Lab, dirs: &[PathBuf]) {
    eventually("the objects to be gone", || {
        lab.kubectl("get pipelines,units,pods,secrets -o name").is_empty()
    });
    eventually("the run directories to be gone", || !dirs.iter().any(|dir| dir.exists()));
}

#[test]
#[ignore = "needs hack/cluster"]
fn deleting_a_pipeline_leaves_nothing_of_any_of_its_runs() {
    let lab = Lab::in_cluster();
    lab.start(json!({"nodes": [{"id": "a", "prompt": "true"}]}));
    lab.verb("wait pipeline/test");
    let dirs = [run_dir(&lab.status()), start_busy(&lab, lab.namespace())];
    lab.kubectl("delete pipeline test --cascade=foreground");
    await_nothing_left(&lab, &dirs);
}

#[test]
#[ignore = "needs hack/cluster"]
fn deleting_a_namespace_leaves_nothing() {
    let lab = Lab::in_cluster();
    let namespace = lab.second_namespace();
    let dir = start_busy(&lab, &namespace);
    lab.kubectl(&format!("delete namespace {namespace}"));
    await_nothing_left(&lab, &[dir]);
}

#[test]
#[ignore = "needs hack/cluster"]
fn deleting_does_not_wait_for_an_operator_that_is_down() {
    let lab = Lab::alone_in_cluster();
    let namespace = lab.second_namespace();

    let (github, commit) = (GitHub::start(&lab), commit('a'));
    let report = report_to(&lab, &github, &json!({"token": TOKEN}));
    lab.start_for_commit(
        &json!({"report": report, "nodes": [{"id": "busy", "prompt": "sleep 600"}]}),
        &commit,
    );
    eventually("a status", || github.states(&commit) == ["pending"]);
    let dirs = [run_dir(&lab.status_when("a run", |it| it["run"].is_string())), start_busy(&lab, &namespace)];
    without_operator(&lab, || {
        lab.kubectl("delete pipeline test");
        lab.kubectl(&format!("delete namespace {namespace}"));
        eventually("the worker to be gone", || lab.kubectl("get pods -o name").is_empty());
    });
    eventually("the commit's last status", || github.states(&commit) == ["pending", "error"]);
    lab.kubectl("delete secret github");
    await_nothing_left(&lab, &dirs);
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_run_directory_that_cannot_be_removed_holds_up_nothing_and_is_named_in_an_event() {
    let lab = Lab::in_cluster();
    let dir = start_busy(&lab, lab.namespace());
    // These are root's, and the operator is not root.
    fs::create_dir(dir.join("stuck")).unwrap();
    fs::write(dir.join("stuck/file"), "").unwrap();
    lab.kubectl("delete pipeline test");
    await_nothing_left(&lab, &[]);
    let run = dir.file_name().unwrap().to_str().unwrap();
    eventually("the Event", || {
        let events = lab.kubectl_list("events -A --field-selector reason=Leftovers,type=Warning");
        events.iter().any(|event| event["message"].as_str().unwrap().contains(run))
    });
    fs::remove_dir_all(dir).unwrap();
}
