//! What is asked of AWS, and with whose credentials.

use std::fs;

use serde_json::{Value, json};

use super::{Cloud, KEY_ID, RUN, SECRET, after, assert_failed, node, run_with, with_cloud};
use crate::conformance::{budgets, pipeline};
use crate::model_server::ModelServer;
use crate::support::{Done, Lab, assert_has, plain, repo_root};

/// Moto is slow to start, so these share one.
#[test]
fn machines_are_made_as_asked_and_only_with_the_users_credentials() {
    with_cloud(|lab, cloud| {
        the_example_runs_through_passing_faults_and_leaves_nothing(lab, cloud);
        requests_have_safe_defaults(cloud);
        credentials_come_from_where_users_keep_them(lab, cloud);
        a_shared_machine_lasts_for_all_rounds(lab, cloud);
        every_field_has_its_effect(lab, cloud);
    });
}

fn the_example_runs_through_passing_faults_and_leaves_nothing(lab: &Lab, cloud: &mut Cloud) {
    let example = repo_root().join("examples/aws.yaml").display().to_string();
    let report = cloud.exec(lab, &format!("doctor {example}")).expect(0).stdout;
    assert_has(
        &report,
        &["t3.medium from Ubuntu 24.04 in us-east-1: ami-0000000b", "the cluster will be made"],
    );
    assert_has(
        &lab.ok(&format!("inspect {example}")),
        &["shared as builder", "ecs 256 CPU units", "~/workspace"],
    );

    cloud.fail("DescribeImages", 503, "RequestLimitExceeded", 2);
    cloud.fail("AuthorizeSecurityGroupIngress", 400, "InvalidGroup.NotFound", 1);
    cloud.fail("DeleteSecurityGroup", 400, "DependencyViolation", 1);
    for action in ["CreateSecurityGroup", "RunInstances", "RegisterTaskDefinition", "RunTask"] {
        cloud.fail(action, 500, "ReplyLost", 1);
    }
    let result = cloud.exec(lab, &format!("run {example} --output json")).expect(0).json();
    assert_eq!(result["nodes"]["report"]["output"], "root on Fargate heard: The examples are counted.");
    assert_eq!(cloud.left(), "");
    assert_eq!((cloud.sent("TerminateInstances").len(), cloud.sent("StopTask").len()), (1, 1));
}

fn requests_have_safe_defaults(cloud: &mut Cloud) {
    let [first, again] = &cloud.sent("RunInstances")[..] else { panic!("the instance was not shared") };
    assert_eq!(first, again);
    for (field, value) in [
        ("MetadataOptions.HttpTokens", "required"),
        ("InstanceInitiatedShutdownBehavior", "terminate"),
        ("BlockDeviceMapping.1.Ebs.DeleteOnTermination", "true"),
        ("TagSpecification.1.Tag.4.Value", "send"),
    ] {
        assert_eq!(first[field], value, "{first:#}");
    }
    let task = cloud.sent("RunTask")[0].to_string();
    assert_has(&task, &["agentflow:installation", "/store", "agentflow:run", "report"]);
    assert!(!cloud.sent("RegisterTaskDefinition")[0].to_string().contains("PRIVATE KEY"));
    let ranges = |rules: Vec<Value>| rules.last().unwrap()["IpPermissions.1.IpRanges.1.CidrIp"].clone();
    assert_eq!(ranges(cloud.sent("AuthorizeSecurityGroupIngress")), "127.0.0.1/32");
    assert_eq!(ranges(cloud.sent("RevokeSecurityGroupIngress")), "0.0.0.0/0");
}

fn credentials_come_from_where_users_keep_them(lab: &Lab, cloud: &mut Cloud) {
    let keys = json!({"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET});
    let (keys, token) = (lab.write("keys.json", keys.to_string()), lab.write("token", "the-token"));
    let config = format!(
        "[profile keys]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n\
         [profile process]\ncredential_process = cat {}\n[profile broken]\ncredential_process = false\n",
        keys.display()
    );
    lab.write("../home/.aws/config", config);
    // To be told that there is no such image, a request must be signed well.
    let nodes = json!([node("a", "ec2", "true", &json!({"ami": "ami-0000000f"}))]);
    let role = ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/tenant");
    for (variables, cause) in [
        (&[][..], "there are no AWS credentials: none were found"),
        (&[("AWS_PROFILE", "keys")], "InvalidAMIID.NotFound"),
        (&[("AWS_PROFILE", "process")], "InvalidAMIID.NotFound"),
        (&[("AWS_PROFILE", "broken")], "credential process failed"),
        (&[("AWS_PROFILE", "typo")], "the profile `typo` gives none"),
        (&[role, ("AWS_WEB_IDENTITY_TOKEN_FILE", token.to_str().unwrap())], "InvalidAMIID.NotFound"),
        (
            &[("AWS_ACCESS_KEY_ID", KEY_ID), ("AWS_SECRET_ACCESS_KEY", "wrong")],
            "refused DescribeImages (AuthFailure)",
        ),
    ] {
        let mut command = cloud.anonymous(lab, RUN);
        command.envs(variables.iter().copied());
        assert_failed(&run_with(lab, command, &nodes)["a"], "LaunchFailed", &[cause]);
    }
    assert!(!lab.home().join("machines").exists(), "a key that made nothing is kept");
    assert_has(
        &Done::from(cloud.anonymous(lab, "doctor p.json").output().unwrap()).expect(1).stdout,
        &["AWS_PROFILE"],
    );
}

fn a_shared_machine_lasts_for_all_rounds(lab: &Lab, cloud: &mut Cloud) {
    let server = ModelServer::answering("nodes: []");
    let target = json!({"kind": "ec2", "installAgents": [], "shared": "box"});
    let nodes = json!([{"id": "a", "prompt": "echo x >>rounds; cp rounds /mnt", "target": target}]);
    let mut spec = budgets::spec(&server, &Value::Null, &nodes);
    (spec["optimizer"], spec["nRun"], spec["optimizeNodes"]) = ("builtin".into(), 2.into(), json!(["a"]));
    lab.write("p.json", pipeline("rounds", spec).to_string());
    cloud.exec(lab, "run p.json").expect(0);
    assert_eq!((&*fs::read_to_string(cloud.file("rounds")).unwrap(), &*cloud.left()), ("x\nx\n", ""));
}

#[test]
fn what_aws_or_a_worker_would_refuse_is_refused_first() {
    let lab = Lab::new();
    let shared = |id, key: &str, value: Value| node(id, "ec2", "true", &json!({"shared": "box", key: value}));
    let nodes = json!([
        shared("a", "secret_ref", json!({"name": "one"})),
        shared("b", "region", json!("us-east-1")),
        shared("c", "spot", json!(true)),
        shared("d", "secret_ref", json!({"name": "other"})),
        node("e", "ecs", "true", &json!({"cpu": "4 vCPU"})),
    ]);
    lab.write("p.json", plain(&nodes).to_string());
    let refused = lab.exec("validate p.json").expect(2);
    assert!(!refused.stderr.contains("nodes[1]"), "{refused:?}");
    refused.says(&[
        "nodes[2].target.spot: differs from that of `a`, which also shares `box`",
        "nodes[3].target.secret_ref: differs",
        "nodes[4].target.memory: is 2048, and with `cpu` at 4096 Fargate offers 8192, 9216",
    ]);
}

fn every_field_has_its_effect(lab: &Lab, cloud: &mut Cloud) {
    lab.program("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", "key"]).status().unwrap();
    fs::copy(lab.work().join("key.pub"), cloud.file("key.pub")).unwrap();
    let [subnet, group]: [String; 2] = serde_json::from_value(cloud.ask(&json!(["network"]))).unwrap();
    let mut instance = json!({
        "ami": "ami-0000000a", "instance_type": "c5.large", "key_name": "mine", "identity_file": "key", "spot": true,
        "subnet_id": subnet, "security_group_ids": [group], "user_data": "echo 'größer' >/etc/motto", "shared": "box",
    });
    let first = node("first", "ec2", "cat /etc/motto; env | grep -c AWS_ >seen; pwd", &instance);
    let script = "[ -e /mnt/tried ] || { touch /mnt/tried; false; }";
    let mut again = node("again", "ec2", script, &json!({"terminate": false}));
    (again["retries"], again["retry_backoff_seconds"]) = (1.into(), 0.into());
    (instance["terminate"], instance["snapshot"]) = (false.into(), true.into());
    instance["install_agents"] = json!(["pi", "kimi"]);
    let task = json!({
        "cluster": "mine", "image": "123456789012.dkr.ecr.us-east-1.amazonaws.com/app", "subnets": [subnet],
        "security_groups": [group], "assign_public_ip": false, "remote_workdir": "/srv/../tmp",
    });
    let last = after(node("last", "ec2", "cat seen", &instance), "first");
    let task = node("task", "ecs", "echo $FROM_IMAGE; pwd -P; ! env | grep -e AWS_ -e BOOT_KEY", &task);
    lab.write("test.json", plain(&json!([first, last, task])).to_string());
    let groups = cloud.sent("CreateSecurityGroup").len();
    cloud.exec(lab, "local apply -f test.json --wait").expect(0);

    let nodes = lab.nodes();
    assert_eq!(nodes["first"]["output"], "größer\n/home/ubuntu/workspace", "{nodes:#}");
    assert_eq!(nodes["last"]["output"], "0", "{nodes:#}");
    assert_eq!(
        nodes["task"]["output"], "123456789012.dkr.ecr.us-east-1.amazonaws.com/app\n/tmp",
        "{nodes:#}"
    );
    assert_has(&fs::read_to_string(cloud.file("installed")).unwrap(), &["pi-coding-agent@", "kimi-code@"]);
    let log = lab.exec("local logs pipeline/test last").expect(0);
    assert_has(
        &(log.stdout + &log.stderr),
        &["leaves the image agentflow-", "`terminate: false` leaves the instance i-"],
    );
    let launch = cloud.sent("RunInstances").pop().unwrap().to_string();
    assert_has(&launch, &["ami-0000000a", "c5.large", "\"mine\"", "\"spot\"", &subnet, &group]);
    assert_has(&cloud.sent("RunTask").pop().unwrap().to_string(), &["\"mine\"", "DISABLED", &subnet, &group]);
    assert_eq!(
        cloud.sent("RegisterTaskDefinition").pop().unwrap()["executionRoleArn"],
        "ecsTaskExecutionRole"
    );
    assert_eq!(cloud.sent("CreateSecurityGroup").len(), groups);
    lab.ok("local delete pipeline/test");
    assert_eq!(cloud.left(), "instance image");
    assert_eq!(cloud.run(lab, &json!([again]))["again"]["attempts"], 2);
    assert_eq!(cloud.left(), "instance instance group image");
    assert!(
        lab.stored_files()
            .iter()
            .all(|file| !String::from_utf8_lossy(&fs::read(file).unwrap()).contains(SECRET))
    );
}
