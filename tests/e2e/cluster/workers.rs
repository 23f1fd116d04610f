//! Worker Pods.

use std::collections::HashSet;

use serde_json::json;

use super::BUSYBOX;
use crate::conformance::true_conditions;
use crate::git_server::GitServer;
use crate::support::{Lab, assert_has, eventually};

#[test]
#[ignore = "needs hack/cluster"]
fn worker_settings_reach_the_pod_and_no_api_token_does() {
    let lab = Lab::in_cluster();
    let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": lab.namespace()}, "handler": "runc"});
    lab.create(&[
        class,
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "builder"}}),
    ]);
    let toleration = json!({"key": "agents", "operator": "Exists", "effect": "NoSchedule"});
    let workers = json!({
        "image": "agentflow.dev/agentflow:dev", "imagePullPolicy": "IfNotPresent",
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "1Gi"}},
        "serviceAccountName": "builder", "nodeSelector": {"kubernetes.io/hostname": "lab"},
        "tolerations": [toleration], "runtimeClassName": lab.namespace(), "imagePullSecrets": [{"name": "registry"}],
    });
    let script = "echo $(id -u) $HOME $(touch ~/x && echo writable) $(ls /var/run/secrets/kubernetes.io 2>/dev/null); sleep 600";
    lab.start(json!({"workers": workers, "nodes": [{"id": "a", "prompt": script}]}));
    assert_eq!(lab.first_line_of("a"), "65532 /home/agent writable");

    let [pod] = &lab.worker_pods()[..] else { panic!("a run has one worker by default") };
    let spec = &pod["spec"];
    for field in ["image", "imagePullPolicy", "resources"] {
        assert_eq!(spec["containers"][0][field], workers[field]);
    }
    for field in ["serviceAccountName", "runtimeClassName", "imagePullSecrets"] {
        assert_eq!(spec[field], workers[field]);
    }
    assert_eq!(spec["nodeSelector"]["kubernetes.io/hostname"], "lab");
    assert!(spec["tolerations"].as_array().unwrap().contains(&toleration));
    assert_eq!(spec["automountServiceAccountToken"], false);
    assert_eq!(pod["metadata"]["ownerReferences"][0]["name"], "test");
    assert_eq!(pod["metadata"]["labels"]["agentflow.dev/run"], lab.status()["run"]);
}

#[test]
#[ignore = "needs hack/cluster"]
fn replicas_share_a_claim_and_the_work() {
    let lab = Lab::in_cluster();
    let script = "echo $HOSTNAME >> hosts; [ $(sort -u hosts | wc -l) = 2 ] || sleep 2";
    lab.start_here(json!({"workers": {"replicas": 2}, "nodes": [
        {"id": "work", "prompt": script, "fanout": {"count": 200}},
        {"id": "count", "prompt": "wc -l < hosts", "dependsOn": ["work"]},
    ]}));
    assert_eq!(lab.completed_nodes()["count"]["output"], "200");
    assert_eq!(lab.read("hosts").lines().collect::<HashSet<_>>().len(), 2);
    lab.await_no_workers();
}

#[test]
#[ignore = "needs hack/cluster"]
fn replicas_of_a_read_only_checkout_have_one_commit_and_cannot_write() {
    let lab = Lab::in_cluster();
    let server = GitServer::start(&lab);
    let commit = server.commit("one");
    let workspace = json!({"git": {"url": server.public_url()}, "readOnly": true});
    let script = "echo $(git rev-parse HEAD) $(touch new 2>&1); sleep 600";
    let nodes = json!([{"id": "a", "prompt": script, "fanout": {"count": 2}}]);
    lab.start(json!({"workspace": workspace, "workers": {"replicas": 2}, "nodes": nodes}));
    for id in ["a_0", "a_1"] {
        assert_has(&lab.first_line_of(id), &[&commit, "Read-only file system"]);
    }
    eventually("two workers", || lab.worker_pods().len() == 2);
    for pod in lab.worker_pods() {
        assert_eq!(
            pod["spec"]["containers"][0]["imagePullPolicy"], "Never",
            "no registry has the default image"
        );
        let line =
            format!("exec {} -- cat /workspace/repo/src/version", pod["metadata"]["name"].as_str().unwrap());
        eventually("each to have the checkout", || lab.try_kubectl(&line).stdout == "one\n");
        assert_eq!(pod["spec"]["nodeSelector"], json!({"kubernetes.io/os": "linux"}), "the chart's default");
    }
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_read_only_claim_cannot_be_written() {
    let lab = Lab::in_cluster();
    lab.write("given", "text");
    lab.start_here(json!({"workspace": {"readOnly": true}, "nodes": [{"id": "a", "prompt": "cat given >&2; touch new"}]}));
    lab.try_verb("wait pipeline/test").expect(1).says(&["text", "Read-only file system"]);
    assert!(!lab.work().join("new").exists());
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_node_may_have_a_pod_and_an_image_of_its_own() {
    let lab = Lab::in_cluster();
    let script = "[ -e /bin/busybox ] && echo {{ nodes.first.output }} in busybox $(ls -A)";
    lab.start(json!({"nodes": [
        {"id": "first", "prompt": "touch private; echo 'it'\\''s'"},
        {"id": "own", "prompt": script, "dependsOn": ["first"], "target": {"kind": "pod", "image": BUSYBOX}},
        {"id": "last", "prompt": "[ ! -e /bin/busybox ] && ls; sleep 600", "dependsOn": ["own"]},
    ]}));
    assert_eq!(lab.first_line_of("last"), "private");
    assert_eq!(lab.nodes()["own"]["output"], "it's in busybox");
    eventually("the node's Pod to go with its attempt", || lab.worker_pods().len() == 1);
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_worker_that_cannot_start_shows_its_cause_until_an_edit_mends_it() {
    let lab = Lab::in_cluster();
    let nodes = json!([{"id": "a", "prompt": "echo ran"}]);
    for (workers, cause) in [
        (json!({"image": "lab.local/absent:1"}), "lab.local/absent:1"),
        (json!({"resources": {"requests": {"cpu": 1000}}}), "Insufficient cpu"),
        (json!({"runtimeClassName": "absent"}), "RuntimeClass \"absent\" not found"),
    ] {
        lab.start(json!({"workers": workers, "nodes": nodes}));
        let status = lab.status_saying(cause);
        assert_eq!(
            (&status["reason"], true_conditions(&status)),
            (&json!("WorkerUnavailable"), vec!["Stalled"])
        );
    }
    lab.start(json!({"nodes": nodes}));
    assert_eq!(lab.completed_nodes()["a"]["output"], "ran");
    lab.await_no_workers();
}

#[test]
#[ignore = "needs hack/cluster"]
fn edits_that_are_lost_with_a_worker_fail_the_run() {
    let lab = Lab::in_cluster();
    lab.start(json!({"nodes": [
        {"id": "edit", "prompt": "echo change > file"},
        {"id": "use", "prompt": "echo $PPID; [ ! -e file ] || sleep 600", "dependsOn": ["edit"], "retries": 3},
    ]}));
    lab.lose_worker_of("use");
    for line in ["wait pipeline/test", "retry pipeline/test --wait"] {
        assert_ne!(lab.try_verb(line).code, Some(0));
        let status = lab.status();
        assert_eq!((&status["phase"], &status["reason"]), (&json!("Failed"), &json!("WorkspaceLost")));
        assert_eq!(lab.nodes()["use"]["attempts"], 1);
    }
    lab.await_no_workers();
}

#[test]
#[ignore = "needs hack/cluster"]
fn stop_leaves_no_pod_whether_running_or_pending() {
    let lab = Lab::in_cluster();
    let own = |cpu| json!({"kind": "pod", "resources": {"requests": {"cpu": cpu}}});
    let stubborn = "trap '' TERM; echo up; sleep 600";
    lab.start(json!({"nodes": [
        {"id": "shared", "prompt": stubborn},
        {"id": "own", "prompt": stubborn, "target": own("1m")},
        {"id": "pending", "prompt": "true", "target": own("1000")},
    ]}));
    assert_eq!(["shared", "own"].map(|id| lab.first_line_of(id)), ["up", "up"]);
    eventually("three Pods", || lab.worker_pods().len() == 3);
    lab.verb("stop pipeline/test");
    assert_eq!(lab.status()["units"]["cancelled"], 3);
    lab.await_no_workers();
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_thousand_orphans_leave_no_zombie_in_a_worker() {
    let lab = Lab::in_cluster();
    let zombies = "grep -ls '^State:.Z' /proc/[0-9]*/status";
    lab.start(json!({"nodes": [
        {"id": "orphans", "prompt": "for _ in $(seq 10); do (sleep 0.05 &); done >/dev/null 2>&1", "fanout": {"count": 100}},
        {"id": "check", "prompt": format!("sleep 0.2; while {zombies}; do sleep 0.2; done >&2; cat /proc/1/comm"),
         "dependsOn": ["orphans"], "timeoutSeconds": 30},
    ]}));
    assert_eq!(lab.completed_nodes()["check"]["output"], "agentflow");
}
