//! What someone with only kubectl sees.

use std::fs;

use serde_json::{Value, json};

use crate::conformance::{pipeline, true_conditions};
use crate::support::{Done, Feed, Lab, assert_has, eventually, repo_root};

pub(super) fn one_node(prompt: &str) -> Value {
    json!({"nodes": [{"id": "a", "prompt": prompt}]})
}

#[test]
#[ignore = "needs hack/cluster"]
fn the_quickstart_gives_what_local_mode_gives() {
    let lab = Lab::in_cluster();
    let in_repository = |program, line| {
        Done::from(lab.bounded(program, line).current_dir(repo_root()).output().unwrap()).expect(0).stdout
    };
    let mut rows = Feed::of(lab.bounded("kubectl", "get pipelines -w"));
    in_repository("kubectl", "apply -f examples/quickstart.yaml");
    assert_has(&rows.next().unwrap(), &["NAME", "PHASE", "UNITS", "AGE"]);
    assert!(rows.any(|row| row.contains("Completed")));
    lab.kubectl("wait --for condition=Ready pipeline/quickstart");

    in_repository(crate::support::PROGRAM, "local apply -f examples/quickstart.yaml --wait");
    assert_eq!(lab.verb("output pipeline/quickstart"), lab.ok("local output pipeline/quickstart"));
    eventually("a Unit", || !lab.list("units").is_empty());
    assert_has(&lab.kubectl("get agentflow -o name"), &["pipeline.agentflow.dev/quickstart", "unit."]);
    lab.await_no_workers();
}

#[test]
#[ignore = "needs hack/cluster"]
fn the_crds_are_small_apply_plainly_and_explain_themselves() {
    let lab = Lab::in_cluster();
    let files: Vec<_> = fs::read_dir(repo_root().join("charts/agentflow/crds")).unwrap().collect();
    assert!(!files.is_empty());
    for file in files {
        let text = fs::read(file.unwrap().path()).unwrap();
        assert!(text.len() < 200 << 10);
        lab.write("crd.yaml", text);
        lab.kubectl("apply -f crd.yaml");
    }
    let explain = "explain pipeline.spec.workspace.git";
    eventually("the schema to be published", || lab.try_kubectl(explain).code == Some(0));
    assert_has(&lab.kubectl(explain), &["secretRef", "commit"]);
}

#[test]
#[ignore = "needs hack/cluster"]
fn common_mistakes_fail_at_apply() {
    let lab = Lab::in_cluster();
    let node = json!({"id": "a", "prompt": "true"});
    let git = json!({"url": "https://example.com/a.git"});
    for (field, spec) in [
        ("nodes", json!({"nodes": []})),
        ("nodes", json!({"nodes": [node, node]})),
        ("agent", json!({"nodes": [{"id": "a", "prompt": "true", "agent": "bash"}]})),
        ("concurrency", json!({"concurrency": 0, "nodes": [node]})),
        ("depends_on", json!({"nodes": [{"id": "a", "prompt": "true", "depends_on": []}]})),
        ("fanout", json!({"nodes": [{"id": "a", "prompt": "true", "fanout": {"count": 2, "values": [1]}}]})),
        ("claimName", json!({"workspace": {"git": git, "claimName": "work"}, "nodes": [node]})),
        ("replicas", json!({"workers": {"replicas": 2}, "nodes": [node]})),
    ] {
        lab.try_kubectl_apply(&pipeline("test", spec)).expect(1).says(&[field]);
    }
    lab.try_kubectl_apply(&pipeline(&"n".repeat(64), one_node("true"))).expect(1).says(&["63"]);
    assert!(lab.list("pipelines").is_empty());
}

#[test]
#[ignore = "needs hack/cluster"]
fn what_only_the_planner_finds_stalls_with_the_message_of_validate() {
    let lab = Lab::in_cluster();
    let spec = json!({"nodes": [{"id": "a", "prompt": "true", "dependsOn": ["b"]},
                                {"id": "b", "prompt": "true", "dependsOn": ["a"]}]});
    lab.write("x.json", pipeline("test", spec).to_string());
    lab.kubectl("apply -f x.json");
    let status = lab.status_when("a verdict", |status| status["reason"] == "InvalidSpec");
    assert_eq!((&status["phase"], true_conditions(&status)), (&json!("Failed"), vec!["Stalled", "Finished"]));
    let message = status["message"].as_str().unwrap();
    assert_has(message, &["dependsOn"]);
    lab.exec("validate x.json").expect(2).says(&[message]);
    assert!(lab.worker_pods().is_empty());

    lab.try_kubectl_apply(&pipeline("test", one_node("echo mended"))).expect(0);
    assert_eq!(lab.completed_nodes()["a"]["output"], "mended");
}

#[test]
#[ignore = "needs hack/cluster"]
fn describe_shows_the_events_of_each_run() {
    let lab = Lab::in_cluster();
    for id in ["breaks", "crumbles"] {
        lab.start(json!({"nodes": [{"id": id, "prompt": "exit 3"}]}));
        lab.try_verb("wait pipeline/test").expect(1);
        let run = lab.status()["run"].take();
        eventually("an Event for the start and one for the failure", || {
            let described = lab.kubectl("describe pipeline test");
            let events = described.rsplit_once("\nEvents:").unwrap().1;
            let has =
                |parts: &[&str]| events.lines().any(|line| parts.iter().all(|part| line.contains(part)));
            has(&["Normal", "Started", run.as_str().unwrap()]) && has(&["Warning", "NodeFailed", id])
        });
    }
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_hundred_reapplies_launch_nothing_and_the_spec_stays_as_written() {
    let lab = Lab::in_cluster();
    let manifest = pipeline("test", lab.here(one_node("echo ran >> runs")));
    lab.try_kubectl_apply(&manifest).expect(0);
    lab.verb("wait pipeline/test");
    let settled = lab.status();
    lab.write("fifty.yaml", format!("---\n{manifest}\n").repeat(50));
    assert_eq!(lab.kubectl("apply -f fifty.yaml").matches("unchanged").count(), 50);
    lab.kubectl("apply --server-side -f fifty.yaml");
    lab.verb("wait pipeline/test");
    let stored = lab.kubectl_list("pipelines").remove(0);
    assert_eq!((&stored["spec"], &stored["metadata"]["generation"]), (&manifest["spec"], &json!(1)));
    assert_eq!((lab.status(), lab.read("runs")), (settled, "ran\n".into()));
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_malformed_object_stops_no_other_and_can_be_mended() {
    let lab = Lab::in_cluster();
    // The schema has to admit any string here, since a fan-out may fill it in.
    let malformed = json!({"nodes": [{"id": "a", "prompt": "true", "retries": "many"}]});
    lab.try_kubectl_apply(&pipeline("malformed", malformed)).expect(0);
    lab.start(one_node("echo well"));
    assert_eq!(lab.completed_nodes()["a"]["output"], "well");
    lab.kubectl("wait --for condition=Stalled pipeline/malformed --timeout 2m");
    assert_has(&lab.kubectl("get pipeline malformed -o jsonpath={.status}"), &["InvalidSpec", "retries"]);
    assert_has(&lab.verb("get pipelines"), &["test"]);

    lab.try_kubectl_apply(&pipeline("malformed", one_node("true"))).expect(0);
    lab.verb("wait pipeline/malformed");
}
