//! AWS machines of a worker's Pod, with a tenant's credentials.

use serde_json::json;

use crate::aws::{Cloud, KEY_ID, SECRET};
use crate::support::{Lab, eventually, kill};

#[test]
#[ignore = "needs hack/cluster"]
fn machines_go_with_a_pod_that_is_killed_and_with_a_deleted_pipeline() {
    let lab = Lab::in_cluster();
    let mut cloud = Cloud::start(&lab);
    let keys =
        json!({"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_ENDPOINT_URL": cloud.url});
    lab.create(&[
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "aws"}, "stringData": keys}),
    ]);
    let target = json!({"kind": "ec2", "installAgents": [], "secretRef": {"name": "aws"}, "shared": "box"});
    let prompt = "env | grep AWS_ || touch /mnt/began; sleep 600";
    lab.start(json!({"nodes": [{"id": "a", "prompt": prompt, "target": target, "retries": 1, "retryBackoffSeconds": 0}]}));
    cloud.take("began");

    // Its first process takes all the others along, so another Pod must sweep.
    let id = format!("--id={}-w1", lab.status()["run"].as_str().unwrap());
    let keeper = lab.program("pgrep").args(["-f", &format!("^agentflow pod keeper {id}")]).output().unwrap();
    kill(String::from_utf8(keeper.stdout).unwrap().trim().parse().unwrap());
    cloud.take("began");
    assert_eq!((cloud.sent("TerminateInstances").len(), cloud.left().as_str()), (1, "instance group"));
    assert!(cloud.sent("RunInstances")[0].to_string().contains("agentflow.agentflow.svc"));

    lab.kubectl("delete secret/aws pipeline/test");
    eventually("the machine to go", || cloud.left().is_empty());
    eventually("the Pods to go", || lab.kubectl("get pods -o name").is_empty());
}
