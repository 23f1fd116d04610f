//! Log drivers, and an engine that its client names.

use std::process::Command;

use serde_json::json;

use super::{assert_failed, containers, docker, lab, node, output};
use crate::support::{Done, eventually, executable, gate, repo_root};

#[test]
#[ignore = "needs hack/docker-host"]
fn a_log_driver_gets_the_nodes_output_and_nothing_else() {
    let (lab, logged) = (lab(), json!(["--log-driver=json-file", "--log-opt", "max-size=3m"]));
    let client = lab.programs().join("client");
    executable(&client, "exec docker \"$@\"");
    let script = format!("echo out; echo err >&2; {}; echo last >&2; seq 100000", gate("go"));
    let target = json!({"image": "wrapped", "engine": client, "extra_args": logged});
    let mut printer = node("printer", &script, &target);
    printer["env"] = json!({"TOKEN": "hush", "WORD": "care"});
    lab.apply(&json!([
        printer,
        node("unentered", "true", &json!({"entrypoint": "false", "extra_args": logged})),
        node("unknown", "true", &json!({"extra_args": ["--log-driver=no-such"]})),
        node("mute", "true", &json!({"engine": "true"})),
    ]));
    let logs = || Done::from(Command::new("docker").args(["logs", &containers("printer")]).output().unwrap());
    eventually("the driver to have both lines", || {
        logs().stderr.ends_with("err\n") && !logs().stdout.is_empty()
    });
    assert_eq!((&*logs().stdout, &*logs().stderr), ("out\n", "entering with care\nerr\n"));
    let options =
        docker(&format!("inspect --format {{{{.HostConfig.LogConfig}}}} {}", containers("printer")));
    assert!(options.contains("max-size:3m"), "{options}");

    lab.write("go", "");
    lab.exec("local wait pipeline/test").expect(1);
    let nodes = lab.nodes();
    assert_eq!(output(&nodes, "printer").lines().count(), 100_001);
    let kept = lab.exec("local logs pipeline/test printer").expect(0);
    let kept = kept.stdout + &kept.stderr;
    assert_eq!(["entering with care", "err\n", "last\n"].map(|it| kept.matches(it).count()), [1; 3]);
    assert_failed(&nodes["unentered"], "ExitCode", "did not run its arguments");
    assert_failed(&nodes["unknown"], "LaunchFailed", "no-such");
    assert_failed(&nodes["mute"], "LaunchFailed", "the `engine` true names no socket");

    docker("tag busy busybox:1.36");
    let count = lab.ok(&format!("run {}", repo_root().join("examples/logged.yaml").display()));
    assert!(count.trim().parse::<u32>().unwrap() > 1, "{count}");
}
