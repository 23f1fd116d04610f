//! Other machines of a worker's Pod, with a tenant's credentials.

use serde_json::{Value, json};

use super::installation::{replace_operator, state_dir};
use crate::aws::{Cloud, KEY_ID, SECRET, assert_failed};
use crate::sshd::{Sshd, USER};
use crate::support::{Lab, assert_has, eventually, is_alive, kill};
use crate::verbs::secret;

fn cloud(lab: &Lab) -> Cloud {
    let cloud = Cloud::start(lab);
    let keys = json!({
        "AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_ENDPOINT_URL": cloud.url, "AWS_MAX_ATTEMPTS": "2",
    });
    lab.create(&[secret("aws", &keys)]);
    cloud
}

/// The operator's files about workers of this run that may have machines.
fn debts(run: &str) -> usize {
    let files = state_dir().join("machines").read_dir().unwrap();
    files.filter(|file| file.as_ref().unwrap().file_name().to_str().unwrap().starts_with(run)).count()
}

#[test]
#[ignore = "needs hack/cluster"]
fn each_fault_is_named_and_a_machine_is_ended_after_its_pod_its_pipeline_and_the_operator() {
    let lab = Lab::alone_in_cluster();
    let (mut cloud, sshd) = (cloud(&lab), Sshd::start(&lab));
    let mut stale = sshd.secret();
    stale["metadata"]["name"] = "stale".into();
    sshd.make_key("host_key");
    lab.create(&[stale, sshd.secret()]);
    let deaf = tokio::net::TcpSocket::new_v4().unwrap();
    deaf.bind((sshd.address.parse::<std::net::IpAddr>().unwrap(), 0).into()).unwrap();
    let host = |port, keys| json!({"kind": "ssh", "host": sshd.address, "port": port, "username": USER, "secretRef": {"name": keys}, "remoteWorkdir": "~"});
    let rented = |kind, key: &str, value: Value| json!({"kind": kind, "installAgents": [], "secretRef": {"name": "aws"}, key: value});
    cloud.fail("RunTask", 400, "ThrottlingException", 2);
    cloud.fail("TerminateInstances", 403, "UnauthorizedOperation", 1000);
    lab.start(json!({"concurrency": 8, "nodes": [
        {"id": "done", "prompt": "echo kept", "target": host(sshd.port, "ssh")},
        {"id": "dropped", "prompt": "echo $$ >pids; sleep 600", "target": host(sshd.port, "ssh"), "dependsOn": ["done"]},
        {"id": "unreached", "prompt": "true", "target": host(deaf.local_addr().unwrap().port(), "ssh")},
        {"id": "changed", "prompt": "true", "target": host(sshd.port, "stale")},
        {"id": "throttled", "prompt": "true", "target": rented("ecs", "cpu", "512".into())},
        {"id": "shared", "prompt": "true", "target": rented("ec2", "shared", "box".into()), "retries": 1},
        {"id": "reclaimed", "prompt": "touch /mnt/began; sleep 600", "target": rented("ec2", "spot", true.into()), "dependsOn": ["shared"]},
    ]}));
    let shell = sshd.pids("pids")[0];
    lab.unit_in("Failed", "changed");
    sshd.drop_connections();
    cloud.take("began");
    cloud.ask(&json!(["reclaim"]));
    lab.try_verb("wait pipeline/test").expect(1);

    let (nodes, status) = (lab.nodes(), lab.status());
    assert_eq!((&nodes["done"]["output"], &nodes["shared"]["status"]), (&json!("kept"), &json!("completed")));
    for (node, cause) in [
        ("dropped", "lost the connection to"),
        ("unreached", "Connection refused"),
        ("changed", "its host key has changed"),
        ("throttled", "AWS throttled RunTask (ThrottlingException) in each of 2 tries"),
        ("reclaimed", "was a spot instance, and AWS has reclaimed it"),
    ] {
        assert_failed(&nodes[node], "Lost", &[cause]);
    }
    eventually("the shell there to end", || !is_alive(shell));
    let said = ["cannot end agentflow-", "(`box`, in us-east-1)", "UnauthorizedOperation"];
    assert_has(status["message"].as_str().unwrap(), &said);

    lab.kubectl("delete pipeline/test");
    replace_operator(&lab);
    let run = status["run"].as_str().unwrap();
    assert!(cloud.left().starts_with("instance") && debts(run) == 1);
    cloud.fail("TerminateInstances", 403, "UnauthorizedOperation", 0);
    eventually("the machine to go", || cloud.left().is_empty() && debts(run) == 0);
    eventually("the Pods to go", || lab.kubectl("get pods -o name").is_empty());
}

#[test]
#[ignore = "needs hack/cluster"]
fn machines_go_with_a_pod_that_is_killed_and_with_a_deleted_pipeline() {
    let lab = Lab::in_cluster();
    let mut cloud = cloud(&lab);
    let target = json!({"kind": "ec2", "installAgents": [], "secretRef": {"name": "aws"}, "shared": "box"});
    let prompt = "env | grep AWS_ || touch /mnt/began; sleep 600";
    lab.start(json!({"nodes": [{"id": "a", "prompt": prompt, "target": target, "retries": 1, "retryBackoffSeconds": 0}]}));
    cloud.take("began");

    // Its first process takes all the others along, so another Pod must sweep.
    let run = lab.status()["run"].as_str().unwrap().to_owned();
    let id = format!("--id={run}-w1");
    let keeper = lab.program("pgrep").args(["-f", &format!("^agentflow pod keeper {id}")]).output().unwrap();
    kill(String::from_utf8(keeper.stdout).unwrap().trim().parse().unwrap());
    cloud.take("began");
    assert_eq!((cloud.sent("TerminateInstances").len(), cloud.left().as_str()), (1, "instance group"));
    assert!(cloud.sent("RunInstances")[0].to_string().contains("agentflow.agentflow.svc"));

    lab.kubectl("delete secret/aws pipeline/test");
    eventually("the machine to go", || cloud.left().is_empty() && debts(&run) == 0);
    eventually("the Pods to go", || lab.kubectl("get pods -o name").is_empty());
}
