use std::collections::BTreeMap;

use agentflow_crds::Target;
use serde_json::{Value, json};

use crate::account::{Service, refusal};
use crate::ec2::Reservations;
use crate::scripts::{Boot, Greeting, NODE_VERSION, PACKAGES};
use crate::{Account, Names, Plan, State, Variables};

fn plan(target: Value) -> Plan {
    Plan::of(&serde_json::from_value::<Target>(target).unwrap()).unwrap()
}

fn variables(own: &[(&str, &str)], secret: &[(&str, &str)]) -> Variables {
    let secret: BTreeMap<_, _> =
        secret.iter().map(|(name, it)| ((*name).into(), it.as_bytes().into())).collect();
    let own = own.iter().chain(&[("AWS_EC2_METADATA_DISABLED", "true")]);
    Variables::of(own.map(|(name, it)| ((*name).into(), (*it).into())), &secret)
}

#[test]
fn machines_get_the_agents_that_the_tests_run() {
    let tools = include_str!("../../../hack/tools");
    assert!(PACKAGES.iter().all(|(_, package)| tools.contains(package)));
    assert!(tools.contains(&format!("nodejs={NODE_VERSION} ")));
}

#[test]
fn the_longest_user_data_fits() {
    let Plan::Ec2(instance) =
        plan(json!({"kind": "ec2", "userData": "x".repeat(9 << 10), "username": "u".repeat(32)}))
    else {
        unreachable!()
    };
    let (names, host_key, client_key) =
        (Names::new("here", "run-1-w1", "a"), "k".repeat(520), "k".repeat(81));
    let boot = Boot { machine: &names.machine, host_key: &host_key, client_key: Some(&client_key) };
    assert!(boot.user_data(&instance).len() <= 16 << 10);
}

#[test]
fn names_and_tags_suit_every_service() {
    let names = Names::new("box:/home/me & you", "uid-1-w2", "round#2.a");
    assert!(names.machine.starts_with(&Names::prefix("uid-1-w2")) && names.machine.len() <= 64);
    let values: Vec<_> = names.tags.iter().map(|it| it.value.as_str()).collect();
    assert_eq!(values[1..4], ["box:/home/me _ you", "uid-1", "round_2.a"]);
    assert_eq!(crate::names::tag("key", "AWS:/home/राम").value, "_AWS:/home/___");
    assert_eq!(names.lineage, Names::new("", "uid-1-w3", "round#2.a").lineage);
    assert_ne!(names.lineage, Names::new("", "uid-1-w2", "round_2.a").lineage);
}

#[test]
fn fargate_has_its_sizes_however_they_are_spelt() {
    for (cpu, memory, wrong) in [
        ("256", "512", None),
        (".25 vCPU", "0.5GB", None),
        ("8 vcpu", "20 GB", None),
        ("32768", "61440", None),
        ("512", "512", Some("memory")),
        ("8192", "17 GB", Some("memory")),
        ("1024", "much", Some("memory")),
        ("1000", "2048", Some("cpu")),
        ("NaN vcpu", "2048", Some("cpu")),
    ] {
        let Plan::Ecs(task) = plan(json!({"kind": "ecs", "cpu": cpu, "memory": memory})) else {
            unreachable!()
        };
        assert_eq!(task.faults().first().map(|it| it.0), wrong, "{cpu} {memory}");
    }
}

#[test]
fn sharers_differ_only_in_what_makes_the_machine() {
    let first = plan(json!({"kind": "ec2"}));
    let difference = |target| first.difference(&plan(target));
    assert_eq!(difference(json!({"kind": "ec2", "region": "us-east-1", "snapshot": true})), None);
    assert_eq!(difference(json!({"kind": "ec2", "instanceType": "c7i.large"})).unwrap(), "instanceType");
    assert_eq!(difference(json!({"kind": "ecs"})).unwrap(), "kind");
}

#[test]
fn a_secrets_key_does_not_take_the_callers_token() {
    let own = [("AWS_ACCESS_KEY_ID", "own"), ("AWS_SESSION_TOKEN", "own"), ("OPENAI_API_KEY", "own")];
    let both = variables(&own, &[("AWS_ACCESS_KEY_ID", "given\n"), ("AWS_CONFIG_FILE", "given")]);
    let names = ["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "OPENAI_API_KEY", "AWS_CONFIG_FILE"];
    assert_eq!(names.map(|it| both.get(it)), [Some("given"), None, None, None]);
}

#[tokio::test]
async fn each_service_has_its_regional_endpoint() {
    let keys = variables(&[("AWS_ACCESS_KEY_ID", "dummy"), ("AWS_SECRET_ACCESS_KEY", "dummy")], &[]);
    let url = async |region, service| Account::open(&keys, region).await.unwrap().url(service);
    assert_eq!(url("eu-west-1", Service::ECR).await, "https://api.ecr.eu-west-1.amazonaws.com/");
    assert_eq!(url("cn-north-1", Service::ECS).await, "https://ecs.cn-north-1.amazonaws.com.cn/");
    assert_eq!(url("eusc-de-east-1", Service::ECS).await, "https://ecs.eusc-de-east-1.amazonaws.eu/");
}

#[test]
fn refusals_are_told_from_what_may_pass() {
    let xml = |code: &str| {
        format!(
            "<?xml version=\"1.0\"?>\n<Response><Errors><Error><Code>{code}</Code><Message>No &amp; no. Encoded \
             authorization failure message: AAAA</Message></Error></Errors><RequestID>1</RequestID></Response>"
        )
    };
    for (status, body, expected) in [
        (403, xml("UnauthorizedOperation"), "AWS refused Act (UnauthorizedOperation): No & no."),
        (
            500,
            xml("InsufficientInstanceCapacity"),
            "AWS refused Act (InsufficientInstanceCapacity): No & no.",
        ),
        (503, xml("RequestLimitExceeded"), "AWS throttled Act (RequestLimitExceeded) in each of 3 tries"),
        (500, xml("InternalError"), "AWS did not answer Act: InternalError No & no."),
        (
            400,
            r#"{"__type": "a.b#ClientException", "message": "No."}"#.into(),
            "AWS refused Act (ClientException): No.",
        ),
        (400, xml("RequestTimeout"), "AWS did not answer Act: RequestTimeout No & no."),
        (
            400,
            r#"{"__type": "ThrottledException:http://a/#b"}"#.into(),
            "AWS throttled Act (ThrottledException) in each of 3 tries",
        ),
        (502, "<html>".into(), "AWS did not answer Act: 502 Bad Gateway"),
    ] {
        let response = http::Response::builder().status(status).body(body.into()).unwrap();
        assert_eq!(refusal("Act", &response, 3).to_string(), expected);
    }
}

#[test]
fn an_instance_without_a_public_address_is_reached_at_its_private_one() {
    let reply = "<DescribeInstancesResponse xmlns=\"http://ec2.amazonaws.com/doc/2016-11-15/\">
        <reservationSet> <item> <groupSet/> <instancesSet> <item> <instanceId>i-1</instanceId> <reason/>
        <instanceState><code>16</code><name>running</name></instanceState> <ipAddress/>
        <privateIpAddress>10.0.0.7</privateIpAddress> </item> </instancesSet> </item> </reservationSet>
        </DescribeInstancesResponse>";
    let instance = quick_xml::de::from_str::<Reservations>(reply).unwrap().instances().next().unwrap();
    assert_eq!(instance.state(), State::Running([10, 0, 0, 7].into()));
}

#[test]
fn a_greeting_gives_one_key_and_no_more() {
    let read = Greeting::read("Welcome\nagentflow: 10.0.0.1 ssh-ed25519 AAAA root@box\n").unwrap();
    assert_eq!(read, Greeting { client: [10, 0, 0, 1].into(), host_key: "ssh-ed25519 AAAA".into() });
    assert_eq!(Greeting::read("agentflow: 10.0.0.1 \n"), None);
}
