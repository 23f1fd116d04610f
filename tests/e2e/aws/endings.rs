//! However things go wrong, the cause is named and nothing is left.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Cloud, RUN, after, assert_failed, node, run_with, with_cloud};
use crate::support::{Lab, assert_has, eventually, gate, is_alive, kill, plain, send, with_enough_time};

const HANG: &str = "touch /mnt/began; sleep 600";

/// Moto is slow to start, so these share one.
#[test]
fn faults_and_crashes_are_named_and_leave_nothing() {
    with_cloud(|lab, cloud| {
        for step in [
            calls_that_fail,
            machines_that_do_not_come_up,
            a_reclaimed_instance_is_replaced_on_a_retry,
            a_shared_machine_goes_when_its_last_node_is_skipped_and_a_delete_ends_the_rest,
            a_killed_worker_is_swept_up_after,
            a_teardown_that_is_refused_is_named_and_made_up_for,
            a_shared_machine_that_cannot_be_ended_is_in_the_status,
            a_later_host_releases_a_shared_machine,
            machines_that_no_list_shows_are_ended,
            machines_that_nobody_outlives_end_themselves,
        ] {
            step(lab, cloud);
            assert_eq!(cloud.left(), "");
        }
    });
}

fn both(script: &str) -> Value {
    json!(["ec2", "ecs"].map(|kind| node(kind, kind, &script.replace("began", kind), &json!({}))))
}

fn apply(lab: &Lab, cloud: &Cloud, nodes: &Value) {
    lab.write("test.json", plain(nodes).to_string());
    cloud.exec(lab, "local apply -f test.json").expect(0);
}

fn calls_that_fail(lab: &Lab, cloud: &mut Cloud) {
    cloud.fail("RunInstances", 403, "UnauthorizedOperation", 1);
    cloud.fail("RunTask", 400, "ThrottlingException", 2);
    let mut command = cloud.command(lab, RUN);
    command.env("AWS_MAX_ATTEMPTS", "2");
    let nodes = run_with(lab, command, &both("true"));
    assert_failed(
        &nodes["ec2"],
        "LaunchFailed",
        &["AWS refused RunInstances (UnauthorizedOperation): As planned."],
    );
    assert_failed(&nodes["ecs"], "Lost", &["AWS throttled RunTask (ThrottlingException) in each of 2 tries"]);
}

fn a_teardown_that_is_refused_is_named_and_made_up_for(lab: &Lab, cloud: &mut Cloud) {
    // The worker tries, and then its keeper.
    cloud.fail("TerminateInstances", 403, "UnauthorizedOperation", 2);
    let nodes = cloud.run(lab, &json!([node("a", "ec2", "echo done", &json!({}))]));
    assert_failed(&nodes["a"], "Unauthorized", &["cannot end agentflow-", "UnauthorizedOperation"]);
    assert_eq!(nodes["a"]["output"], "done");

    let keys = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "other"}, "stringData": {"aws_access_key_id": "x"}});
    lab.write("keys.json", keys.to_string());
    lab.ok("local apply -f keys.json");
    let misspelt = json!([node("a", "ec2", "true", &json!({"secret_ref": {"name": "other"}}))]);
    eventually("a later run's end to remove the rest", || {
        assert_failed(
            &cloud.run(lab, &misspelt)["a"],
            "LaunchFailed",
            &["`other` has no key `AWS_ACCESS_KEY_ID`"],
        );
        cloud.left().is_empty()
    });
    let report = cloud.exec(lab, "doctor p.json").expect(1).stdout;
    assert_has(&report, &["`other` has no key `AWS_ACCESS_KEY_ID`"]);
}

/// While a node may yet be retried, its machine is not its own to end.
fn on_shared_machine(script: &str) -> Value {
    let mut node = node("a", "ec2", script, &json!({"shared": "box"}));
    node["retries"] = 1.into();
    node
}

fn a_shared_machine_that_cannot_be_ended_is_in_the_status(lab: &Lab, cloud: &mut Cloud) {
    cloud.fail("TerminateInstances", 403, "UnauthorizedOperation", 1000);
    apply(lab, cloud, &json!([on_shared_machine(HANG)]));
    cloud.take("began");
    lab.ok("local stop pipeline/test");
    let said =
        ["cannot end agentflow-", "(`box`, in us-east-1)", "UnauthorizedOperation", "stopped by request"];
    lab.exec("local wait pipeline/test").expect(1).says(&said);
    cloud.fail("TerminateInstances", 403, "UnauthorizedOperation", 0);
    lab.ok("local delete pipeline/test");
    eventually("a later run's end to remove it", || {
        cloud.run(lab, &json!([{"id": "a", "prompt": "true"}]));
        cloud.left().is_empty()
    });

    cloud.fail("CreateImage", 403, "UnauthorizedOperation", 1000);
    let mut unsaved = on_shared_machine("true");
    unsaved["target"]["snapshot"] = true.into();
    lab.write("p.json", plain(&json!([unsaved])).to_string());
    cloud.exec(lab, "run p.json").expect(0).says(&["cannot save agentflow-", "CreateImage"]);
}

fn a_later_host_releases_a_shared_machine(lab: &Lab, cloud: &mut Cloud) {
    let script = format!("touch /mnt/began; {}; rm /mnt/go", gate("/mnt/go"));
    let nodes = json!([on_shared_machine(&script), {"id": "b", "prompt": "sleep 600"}]);
    apply(lab, cloud, &nodes);
    cloud.take("began");
    let host = lab.host_pid();
    kill(host);
    eventually("the host to go", || !is_alive(host));
    apply(lab, cloud, &nodes);
    fs::write(cloud.file("go"), "").unwrap();
    lab.unit_in("Completed", "a");
    eventually("the machine to go", || cloud.left().is_empty());
    lab.ok("local delete pipeline/test");
}

fn machines_that_no_list_shows_are_ended(lab: &Lab, cloud: &mut Cloud) {
    cloud.fail("ListTasks", 200, "Empty", 1000);
    assert_eq!(cloud.run(lab, &json!([node("a", "ecs", "true", &json!({}))]))["a"]["status"], "completed");
    eventually("the task to be gone", || cloud.left().is_empty());
    cloud.fail("ListTasks", 200, "Empty", 0);
}

fn machines_that_do_not_come_up(lab: &Lab, cloud: &mut Cloud) {
    let nodes = cloud.run(
        lab,
        &json!([
            node("data", "ec2", "true", &json!({"user_data": "false\ntrue", "terminate": false})),
            node("user", "ec2", "true", &json!({"username": "admin"})),
        ]),
    );
    assert_failed(&nodes["data"], "LaunchFailed", &["the user data of the instance i-", "failed"]);
    assert_failed(&nodes["user"], "LaunchFailed", &["refused the login", "`username`"]);

    fs::write(cloud.file("bare"), "").unwrap();
    let bare = cloud.run(lab, &json!([node("a", "ecs", "true", &json!({}))]));
    assert_failed(&bare["a"], "Lost", &["has no sshd"]);
    let mute = with_enough_time(|seconds| {
        let mut mute = node("a", "ec2", "true", &json!({}));
        mute["timeout_seconds"] = seconds.into();
        Some(cloud.run(lab, &json!([mute]))["a"].take())
            .filter(|it| it.to_string().contains("Connection refused"))
    });
    assert_failed(&mute, "Timeout", &["the instance i-", "did not answer"]);
    cloud.take("bare");
}

fn a_reclaimed_instance_is_replaced_on_a_retry(lab: &Lab, cloud: &mut Cloud) {
    let spot = json!({"spot": true, "shared": "box"});
    let mut second = after(node("second", "ec2", HANG, &spot), "first");
    (second["retries"], second["retry_backoff_seconds"]) = (1.into(), 0.into());
    apply(lab, cloud, &json!([node("first", "ec2", "echo done", &spot), second]));
    for _ in 0..2 {
        cloud.take("began");
        cloud.ask(&json!(["reclaim"]));
    }
    lab.exec("local wait pipeline/test")
        .expect(1)
        .says(&["second", "was a spot instance, and AWS has reclaimed it"]);
    let nodes = lab.nodes();
    assert_eq!((&nodes["first"]["output"], &nodes["second"]["reason"]), (&json!("done"), &json!("Lost")));
    let log = lab.exec("local logs pipeline/test second");
    assert!((log.stdout + &log.stderr).contains("the machine `box` is gone, with its files"));
}

fn a_shared_machine_goes_when_its_last_node_is_skipped_and_a_delete_ends_the_rest(
    lab: &Lab,
    cloud: &mut Cloud,
) {
    let shared = json!({"shared": "box"});
    let skipped = after(node("skipped", "ec2", "true", &shared), "fails");
    let nodes = json!([
        node("fails", "ec2", "touch /mnt/ran; false", &shared),
        skipped,
        node("c", "ecs", HANG, &json!({"shared": "other"}))
    ]);
    apply(lab, cloud, &nodes);
    cloud.take("ran");
    cloud.take("began");
    eventually("the instance to go", || cloud.left() == "task definition group");
    lab.ok("local delete pipeline/test");
}

/// Starts a node on each kind of machine, and returns the pids of the worker and its keeper.
fn at_work(lab: &Lab, cloud: &Cloud) -> Vec<i32> {
    let mut nodes = both(HANG);
    let teller = json!({"id": "tell", "prompt": "echo $PPID $(cut -d' ' -f4 /proc/$PPID/stat) >workers"});
    nodes.as_array_mut().unwrap().push(teller);
    lab.write("workers", "");
    apply(lab, cloud, &nodes);
    cloud.take("ec2");
    cloud.take("ecs");
    lab.pids("workers")
}

fn a_killed_worker_is_swept_up_after(lab: &Lab, cloud: &mut Cloud) {
    // By its keeper, with no host.
    let worker = at_work(lab, cloud)[0];
    [lab.host_pid(), worker].into_iter().for_each(kill);
    eventually("the keeper to sweep", || cloud.left().is_empty());
    lab.ok("local delete pipeline/test");

    // By a later host, which has no credentials of its own.
    kill_all(lab, &at_work(lab, cloud));
    assert_eq!(cloud.left(), "instance task definition group group");
    lab.exec("local wait pipeline/test").expect(1).says(&["ec2 failed (Lost)"]);
    lab.ok("local delete pipeline/test");
}

fn kill_all(lab: &Lab, workers: &[i32]) {
    send(workers[1], Signal::STOP);
    [lab.host_pid(), workers[0], workers[1]].into_iter().for_each(kill);
}

fn machines_that_nobody_outlives_end_themselves(lab: &Lab, cloud: &mut Cloud) {
    kill_all(lab, &at_work(lab, cloud));
    fs::write(cloud.file("hurry"), "").unwrap();
    eventually("the machines to end", || cloud.left() == "definition group group");
    lab.ok("local delete pipeline/test");
}
