//! What an operator finds when it starts, and what other tools leave behind.

use serde_json::{Value, json};

use super::dns;
use super::installation::{replace_operator, with_values, without_operator};
use super::tenant::volume;
use crate::conformance::pipeline;
use crate::support::{Lab, assert_has, eventually, gate};

#[test]
#[ignore = "needs hack/cluster"]
fn a_pod_that_was_waiting_is_adopted_and_never_started_twice() {
    let lab = Lab::alone_in_cluster();
    let nodes = json!([{"id": "a", "prompt": format!("echo x >> ran; {}", gate("go"))}]);
    lab.start_here(json!({"workers": {"nodeSelector": {"late": lab.namespace()}}, "nodes": nodes}));
    lab.status_saying("Unschedulable");
    replace_operator(&lab);
    lab.kubectl(&format!("label nodes --all --overwrite late={}", lab.namespace()));
    eventually("the node to run", || !lab.read("ran").is_empty() && lab.status()["reason"].is_null());
    lab.kubectl("delete pods --all");
    lab.try_verb("wait pipeline/test").expect(1).says(&["a failed (Lost)"]);
    assert_eq!(lab.read("ran"), "x\n");
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_retry_finds_its_claim_when_nothing_had_completed() {
    let lab = Lab::alone_in_cluster();
    let class = lab.namespace();
    lab.create(&[volume(&format!("{class}-own"), &lab.work().join("volume"), class)]);
    with_values(&lab, &json!({"workspace": {"storageClass": class}}), || {
        lab.start(json!({"nodes": [{"id": "a", "prompt": "[ -e tried ] || { touch tried; exit 1; }"}]}));
        lab.try_verb("wait pipeline/test").expect(1);
        lab.verb("retry pipeline/test --wait");
    });
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_unit_speaks_only_for_its_own_namespace_and_an_orphan_never_runs() {
    let lab = Lab::alone_in_cluster();
    lab.start_here(json!({"nodes": [{"id": "a", "prompt": format!("touch began; {}", gate("go"))}]}));
    eventually("the node to run", || lab.work().join("began").exists());
    let other = lab.second_namespace();
    let unit = |name: &str| -> Value {
        let metadata =
            json!({"name": name, "namespace": other, "labels": {"agentflow.dev/run": lab.status()["run"]}});
        json!({"apiVersion": "agentflow.dev/v1alpha1", "kind": "Unit", "metadata": metadata, "spec": {"id": "a", "agent": "shell"}})
    };
    without_operator(&lab, || lab.create(&[unit("forged-0"), unit("orphan-1")]));
    // A later object shows that the operator has listed them, and has then heard of the deletion.
    let pass = |name: &str| {
        lab.write(
            "later.json",
            pipeline(name, json!({"nodes": [{"id": "b", "prompt": "true"}]})).to_string(),
        );
        lab.verb("apply -f later.json --wait");
    };
    pass("listed");
    lab.kubectl(&format!("delete unit forged-0 -n {other}"));
    pass("heard");
    lab.write("go", "");
    assert_eq!(lab.completed_nodes()["a"]["status"], "completed");
    let orphan = lab.get(&format!("unit/orphan-1 -n {other}"))["status"].take();
    assert_eq!(
        ["phase", "reason", "run"].map(|it| &orphan[it]),
        [&json!("Pending"), &Value::Null, &Value::Null]
    );
}

#[test]
#[ignore = "needs hack/cluster"]
fn stopping_a_unit_outlasts_the_operators_absence() {
    let lab = Lab::alone_in_cluster();
    lab.start(json!({"nodes": [{"id": "a", "prompt": "sleep 600"}]}));
    lab.unit_in("Running", "a");
    let mut stop = None;
    without_operator(&lab, || {
        stop = Some(
            lab.verb_command(&format!("stop {}", lab.verb("get units -o name").trim())).spawn().unwrap(),
        );
        eventually("the deletion", || lab.list("units").is_empty());
    });
    assert!(stop.unwrap().wait().unwrap().success());
    assert_eq!(lab.list("units")[0]["status"]["phase"], "Cancelled");
}

#[test]
#[ignore = "needs hack/cluster"]
fn workers_that_lose_the_operators_address_show_in_the_status_and_find_it_by_name() {
    let lab = Lab::alone_in_cluster();
    let prompt = format!("echo x >> ran; {}", gate("go"));
    // In an image without glibc, the resolver is the one that we bring.
    let busybox = json!({"kind": "pod", "image": super::BUSYBOX});
    lab.start_here(
        json!({"nodes": [{"id": "a", "prompt": prompt}, {"id": "b", "prompt": prompt, "target": busybox}]}),
    );
    eventually("the nodes to run", || lab.read("ran") == "x\nx\n");
    let address = || lab.kubectl("get service agentflow -n agentflow -o jsonpath={.spec.clusterIP}");
    let old = address();
    lab.kubectl("delete service agentflow -n agentflow");
    // Otherwise Helm's new Service could draw the same address.
    let squat = format!("create service clusterip squatter --tcp 9443 --clusterip {old}");
    eventually("the old address to be free", || lab.try_kubectl(&squat).code == Some(0));
    with_values(&lab, &json!({}), || replace_operator(&lab));
    lab.status_saying("out of touch");

    dns::serve(&lab, "agentflow.agentflow.svc.cluster.local", address().parse().unwrap());
    lab.write("go", "");
    lab.verb("wait pipeline/test");
    assert_eq!(lab.read("ran"), "x\nx\n");
}

#[test]
#[ignore = "needs hack/cluster"]
fn our_apply_drops_what_kubectl_had_set_and_replaces_the_run_that_it_blocked() {
    let lab = Lab::in_cluster();
    let nodes = json!([{"id": "a", "prompt": "true"}]);
    lab.try_kubectl_apply(&pipeline(
        "test",
        json!({"workers": {"nodeSelector": {"no": "such"}}, "nodes": nodes}),
    ))
    .expect(0);
    lab.status_saying("Unschedulable");
    assert_has(&lab.start(json!({"nodes": nodes})), &["configured"]);
    lab.verb("wait pipeline/test");
    assert_has(&lab.start(json!({"nodes": nodes})), &["unchanged"]);
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_new_operator_neither_doubles_nor_drops_a_webhook() {
    use crate::conformance::triggers::a_restart_neither_doubles_nor_drops_what_was_accepted as check;
    let lab = Lab::alone_in_cluster();
    check(&lab, || replace_operator(&lab));
}
