//! Containers that a worker Pod runs on the machine's engine, which hack/cluster has beside its own runtime.

use serde_json::{Value, json};

use super::BUSYBOX;
use super::installation::{lab_dir, with_values};
use super::tenant::WORKERS;
use crate::conformance::pipeline;
use crate::support::{Done, Lab, eventually};

fn docker(lab: &Lab, line: &str) -> String {
    let mut client = lab.bounded("docker", line);
    let host = format!("unix://{}", lab_dir().join("docker.sock").display());
    Done::from(client.env("DOCKER_HOST", host).output().unwrap()).expect(0).stdout
}

fn target() -> Value {
    json!({"kind": "docker", "image": BUSYBOX, "entrypoint": "env", "networkPolicy": {"mode": "gateway"}})
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_namespace_that_the_chart_does_not_allow_stalls() {
    let lab = Lab::in_cluster();
    let spec = json!({"nodes": [{"id": "a", "prompt": "true", "target": target()}]});
    lab.try_kubectl_apply(&pipeline("test", spec)).expect(0);
    let stalled =
        || lab.kubectl("get pipeline/test -o jsonpath={.status.conditions[?(@.type=='Stalled')].message}");
    eventually("the pipeline to stall", || stalled().contains("executors.allow.docker"));
    assert!(lab.worker_pods().is_empty());
}

#[test]
#[ignore = "needs hack/cluster"]
fn containers_share_their_pods_workspace_and_do_not_outlive_it() {
    let lab = Lab::alone_in_cluster();
    lab.kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce-", lab.namespace()));
    let engine = json!({
        "socket": lab_dir().join("docker.sock"), "group": 0, "kubeletDir": lab_dir().join("kubelet"),
        "reaperNamespace": "kube-system",
    });
    with_values(
        &lab,
        &json!({"executors": {"allow": {"docker": [lab.namespace()]}, "docker": engine}}),
        || {
            docker(&lab, &format!("load --input {}", lab_dir().join("busybox.tar").display()));
            lab.kubectl("create configmap files --from-literal given=pod");
            let nodes = json!([
                {"id": "write", "prompt": "echo $(cat given) $(id -u) > made"},
                {"id": "stay", "prompt": "cat made; sleep 600", "dependsOn": ["write"]},
            ]);
            let workspace = json!({"configMapRef": {"name": "files"}});
            let mut spec = json!({"workspace": workspace, "nodes": nodes});
            spec["nodes"].as_array_mut().unwrap().iter_mut().for_each(|node| node["target"] = target());
            lab.start(spec);
            assert_eq!(lab.first_line_of("stay"), "pod 65532");

            // Stopped, it cannot notice that its worker has gone. A paused one could not even be killed once the
            // engine had gone, so a failure here would hang the cluster's end.
            let containers = || docker(&lab, "ps --all --quiet --filter label=agentflow.node=stay");
            docker(&lab, &format!("kill --signal STOP {}", containers().trim()));
            lab.kubectl(&format!("delete pods -l {WORKERS}"));
            eventually("the container to be removed", || docker(&lab, "ps --all --quiet").is_empty());
        },
    );
}
